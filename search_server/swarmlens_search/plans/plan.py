"""What every plan is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.evaluator import Evaluator
from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.store.tracking import TrackedSearch


class Context(NamedTuple):
    """What a running plan works with. It reports its progress to `tracked`."""

    evaluator: Evaluator
    forecast: Forecast
    limits: ModelLimits
    tracked: TrackedSearch


class Plan(ABC):
    """Decides which trials a search runs, at what effort, and which one wins."""

    # How many trials `references` may name.
    most_references = 0

    def __init__(self, space: Space, own: Any, seed: int, planned_trials: int) -> None:
        self.space = space
        self.settings = own
        self.seed = seed
        self.planned_trials = planned_trials

    @abstractmethod
    async def run(self, context: Context) -> Trial | None:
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
