"""What every plan is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from swarmlens.api.records import Search, Trial
from swarmlens_search.evaluators.evaluator import Proposal
from swarmlens_search.evaluators.fetcher import Fetcher
from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.evaluators.training import TrainingEvaluator
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.worker_jobs import Logits, TrainingData
from swarmlens_search.store.tracking import TrackedSearch
from swarmlens_search.workers.pool import WorkerPool


@dataclass
class Outcome:
    """What a plan has learnt besides its winner. The arrays have a row for each image."""

    # These calibrated logits come from fits that left the image out. A row of zeros has none.
    held_out: Logits | None = None
    # In cross-validation: the logits that give the score, and the number of their folds.
    scored: Logits | None = None
    folds: int = 0
    warnings: list[str] = field(default_factory=list)
    # If given, these are exported in place of the winner's own weights.
    weights: bytes = b""


class Context(NamedTuple):
    """What a running plan works with. It reports its progress to `tracked`."""

    evaluator: TrainingEvaluator
    forecast: Forecast
    limits: ModelLimits
    tracked: TrackedSearch
    data: TrainingData
    search: "Surroundings"


class Surroundings(Protocol):
    """What a plan that runs other plans needs of its search."""

    pool: WorkerPool
    fetcher: Fetcher
    outcome: Outcome
    test_images: int
    # The model must be written by this time of `time.monotonic`.
    deadline: float | None

    async def context_for(self, plan: "Plan", reserve: float = 0.0) -> Context:
        """Decodes the images for the plan's space. Its trials end `reserve` seconds earlier.

        Raises TimeoutError if that time passes first.
        """

    async def earlier_contest(self) -> Search | None:
        """Finds a search of nearly the same images, in which frozen networks beat trained ones."""


class Plan(ABC):
    """Decides which trials a search runs, at what effort, and which one wins."""

    # How many trials `references` may name.
    most_references = 0
    # Whether the machine is measured by a short training before the plan runs.
    rehearses = True
    # Its trials are scored on at most this many of the validation images, if it is set.
    most_validation_images: int | None = None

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


class Rival(Plan):
    """A plan that trains networks, and that the default search can try briefly first."""

    @abstractmethod
    async def proposal_for(self, context: Context, work: float) -> Proposal | None:
        """Gives its best guess for so much work, without any search, if one is worth training."""
