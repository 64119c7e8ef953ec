"""What every evaluator does: it stores each proposal, and never scores the same trial twice."""

import copy
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from swarmlens.api.conversion import to_plain
from swarmlens.api.names import trial_name
from swarmlens.api.records import Trial, TrialState
from swarmlens_search.families import space_name
from swarmlens_search.families.space import Space
from swarmlens_search.store.ranking import can_win
from swarmlens_search.store.tracking import TrackedSearch


class Proposal(NamedTuple):
    point: Sequence[float]
    effort: float
    seed: int
    threads: int = 1
    # It is trained without these folds, and validated on them.
    folds: tuple[int, ...] = ()


class Allowance(NamedTuple):
    """The time that a generation may take."""

    # When it should end, on `time.monotonic`'s clock.
    until: float | None = None
    # What the plan will spend after its planned trials, for the estimate of the time left.
    later_seconds: float = 0.0
    # Whether a stage that has no result yet may run late to get one.
    may_overstay: bool = True


class Evaluator(ABC):
    def __init__(self, tracked: TrackedSearch, space: Space) -> None:
        self._tracked, self._space = tracked, space
        self._first_of_kind: dict[tuple[object, ...], int] = {}
        self._numbers: dict[tuple[str, int], list[int]] = defaultdict(list)
        for trial in tracked.trials:
            self._numbers[trial.stage, trial.generation].append(trial.number)

    def within(self, space: Space) -> Self:
        """Gives one that decodes points by these other settings of the same family."""
        other = copy.copy(self)
        other._space = space
        return other

    def has_begun(self, stage: str, generation: int) -> bool:
        return bool(self._numbers[stage, generation])

    async def abandon(self, stage: str, generation: int) -> bool:
        """Skips what an earlier run left pending. True if that generation has come to nothing."""
        trials = [self._tracked.trials[number] for number in self._numbers[stage, generation]]
        for trial in trials:
            if trial.state is TrialState.PENDING:
                await self._tracked.end_trial(replace(trial, state=TrialState.SKIPPED))
        return bool(trials) and all(
            trial.state in (TrialState.PENDING, TrialState.SKIPPED) for trial in trials
        )

    async def evaluate(
        self, stage: str, generation: int, proposals: Sequence[Proposal], allowance: Allowance
    ) -> list[Trial]:
        """The ended trials of one generation. Those stored by an earlier run take precedence."""
        numbers = self._numbers[stage, generation]
        for proposal in proposals[len(numbers) :]:
            numbers.append(await self._store(stage, generation, proposal))

        trials = self._tracked.trials
        originals = {number: self._original_of(trials[number]) for number in numbers}
        pending = [trials[n] for n in numbers if trials[n].state is TrialState.PENDING]
        new = [trial for trial in pending if originals[trial.number] == trial.number]
        await self._score(new, allowance)
        for trial in pending:
            if originals[trial.number] != trial.number:
                await self._tracked.end_trial(_sharing(trial, trials[originals[trial.number]]))
        return [trials[number] for number in numbers]

    @abstractmethod
    async def _score(self, trials: list[Trial], allowance: Allowance) -> None:
        """Ends each of these trials in the store."""

    def _amount_of_work(self, trial: Trial) -> Hashable:
        """Trials of one candidate and seed are the same trial if this is equal too."""
        return trial.effort

    async def _store(self, stage: str, generation: int, proposal: Proposal) -> int:
        number, candidate = len(self._tracked.trials), self._space.decode(proposal.point)
        trial = Trial(
            name=trial_name(self._tracked.name, number),
            number=number,
            stage=stage,
            generation=generation,
            point=tuple(map(float, proposal.point)),
            hyperparameters=candidate.hyperparameters(),
            description=candidate.describe(),
            effort=proposal.effort,
            seed=proposal.seed,
            threads=proposal.threads,
            multiply_adds=candidate.multiply_adds(),
            candidate=json.dumps(to_plain(candidate)),
            space=space_name(self._space),
            folds=proposal.folds,
            ranked_by_loss=self._space.ranks_by_loss,
        )
        await self._tracked.add_trial(trial, self._space.genes)
        return number

    def _original_of(self, trial: Trial) -> int:
        # A reference cannot win, so no trial that can may lean on it.
        candidate, work = self._space.candidate_of(trial), self._amount_of_work(trial)
        kind: tuple[object, ...] = (
            candidate,
            work,
            trial.seed,
            trial.threads,
            can_win(trial),
            trial.folds,
        )
        # A final trial is the one that keeps its weights, so it leans on no other.
        kind += (trial.ranked_by_loss and trial.stage,)
        return self._first_of_kind.setdefault(kind, trial.number)


def _sharing(trial: Trial, original: Trial) -> Trial:
    own = {key: getattr(trial, key) for key in ("name", "number", "stage", "generation", "point")}
    return replace(original, **own, seconds=0.0, same_as=original.number)
