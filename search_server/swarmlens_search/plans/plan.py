"""What every plan is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from swarmlens.records import Trial
from swarmlens_search.spaces.space import Candidate, Space
from swarmlens_search.trials.lab import Lab


class Plan(ABC):
    # How many trials `references` may name.
    most_references = 0

    def __init__(self, space: Space, own: Any, seed: int, planned_trials: int) -> None:
        self.space = space
        self.settings = own
        self.seed = seed
        self.planned_trials = planned_trials

    @abstractmethod
    async def run(self, lab: Lab) -> Trial | None:
        """Returns the winner. A resumed search calls it again, from the start."""

    def ordinary_candidate(self) -> Candidate:
        """The machine's speed is first measured on this one."""
        return self.space.decode([0.5] * len(self.space.genes))

    def possible_winners(self) -> list[Candidate]:
        """Time is held back for scoring the costliest of these on test data."""
        return self.space.typical_candidates()

    def references(self, trials: Sequence[Trial]) -> list[tuple[str, Trial]]:
        """Trials to score on test data beside the winner, each with its role in the report."""
        return []
