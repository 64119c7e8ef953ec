"""Which trials are better than which, and whose weights are therefore worth keeping."""

import math
from collections.abc import Iterable

from swarmlens.api.records import Trial, TrialState

# Their trials are there to be compared with.
PLAIN, RETRAINED = _REFERENCE_STAGES = ("plain", "retrained")
# Its trial only teaches another, and need not keep the limits.
TEACHER = "teacher"
# Most trials of these stages lose, so a family that can fit again at once keeps no weights.
EVEN, SEARCH = JUDGING_STAGES = ("even", "search")


def can_win(trial: Trial) -> bool:
    return trial.stage not in (*_REFERENCE_STAGES, TEACHER) and not trial.folds


def is_cut(trial: Trial) -> bool:
    return trial.shortened or trial.state is TrialState.SKIPPED


def merit(trial: Trial) -> float:
    """It runs from 0 to 1. By loss, it is the geometric mean of the right labels' probabilities."""
    return math.exp(-(trial.validation_loss or 0)) if trial.ranked_by_loss else trial.score


def rank(trial: Trial) -> tuple[float, float, int, int]:
    """Sorts the best trial first. The order in which trials ended plays no part."""
    assert trial.validation_loss is not None
    return -merit(trial), trial.validation_loss, trial.parameters, trial.number


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """Returns the trials that have a score, best first."""
    return sorted((trial for trial in trials if trial.state is TrialState.SUCCEEDED), key=rank)


class KeptTrials:
    """The best of each stage, every reference, and the front."""

    def __init__(self, *, with_front: bool) -> None:
        # The trials that no network of fewer multiply-adds beats.
        self.front: list[Trial] = []
        self._with_front = with_front
        self._holders: dict[object, Trial] = {}

    def would_keep(self, trial: Trial) -> bool:
        return self._takes_its_place(trial) or trial in self._front_with(trial)

    def add(self, trial: Trial) -> None:
        if self._takes_its_place(trial):
            self._holders[_place_of(trial)] = trial
        self.front = self._front_with(trial)

    def numbers(self) -> list[int]:
        return [trial.number for trial in (*self._holders.values(), *self.front)]

    def best(self) -> Trial | None:
        return min(filter(can_win, self._holders.values()), key=rank, default=None)

    def has_result(self, stage: str) -> bool:
        return any(trial.stage == stage for trial in self._holders.values())

    def _takes_its_place(self, trial: Trial) -> bool:
        holder = self._holders.get(_place_of(trial))
        return _has_weights(trial) and (holder is None or rank(trial) < rank(holder))

    def _front_with(self, trial: Trial) -> list[Trial]:
        if not (self._with_front and can_win(trial) and _has_weights(trial)):
            return self.front
        front: list[Trial] = []
        for one in ranked([*self.front, trial]):
            if not front or one.multiply_adds < front[-1].multiply_adds:
                front.append(one)
        return front


def _has_weights(trial: Trial) -> bool:
    return trial.state is TrialState.SUCCEEDED and trial.same_as is None


def _place_of(trial: Trial) -> object:
    return trial.stage if can_win(trial) else trial.number
