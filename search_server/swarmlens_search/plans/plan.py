"""What every plan does: fit the time, run its stages, and give what is left to the best."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic import Field

from swarmlens.records import Trial
from swarmlens_search import settings
from swarmlens_search.lab import Lab
from swarmlens_search.plans.schedule import Schedule, fit_schedule
from swarmlens_search.plans.stages import is_cut, run_finals
from swarmlens_search.spaces.space import Space

_FINAL_ROUNDS = 3


class Plan(ABC):
    class Settings(settings.Settings):
        effort: float = Field(1.0, gt=0, le=1)

    # Under a time limit, each stage gets at least one trial.
    stage_count = 1
    # How many trials `references` may name.
    most_references = 0

    def __init__(self, space: Space, own: Any, seed: int, planned_trials: int) -> None:
        self.space = space
        self.settings = own
        self.seed = seed
        self.planned_trials = planned_trials

    async def run(self, lab: Lab) -> None:
        tracked = lab.tracked
        if tracked.schedule is None:
            fitted = fit_schedule(
                lab, self.rounds(lab.workers), self.stage_count, self.settings.effort
            )
            tracked.schedule = asdict(fitted)
            await tracked.save()
        schedule = Schedule(**tracked.schedule)
        cuts = []
        if schedule.effort < self.settings.effort:
            cuts.append(f"the method's trials had {schedule.effort * 100:.2g}% of their epochs")
        tracked.update(activity="searching", cuts=tuple(cuts), planned_trials=self.planned_trials)

        lab.later_seconds = schedule.final_seconds
        until = lab.deadline and lab.deadline - schedule.final_seconds
        trials = await self.stages(lab, schedule.effort, until)
        if any(map(is_cut, trials)):
            whole = sum(not is_cut(trial) for trial in trials)
            cuts.append(f"{whole} of {self.planned_trials} trials ran to their end")
        rounds = 1 if self.is_enough(trials) else _FINAL_ROUNDS
        if schedule.final_seconds and (finals := await run_finals(lab, trials, rounds)):
            reached = max(trial.epochs / trial.hyperparameters["epochs"] for trial in finals)
            cuts.append(f"the best {len(finals)} were trained again, for up to {reached:.0%}")
        tracked.update(cuts=tuple(cuts))

    @abstractmethod
    async def stages(self, lab: Lab, effort: float, until: float | None) -> list[Trial]: ...

    def rounds(self, workers: int) -> int:
        """How many trials run one after another."""
        return math.ceil(self.planned_trials / workers)

    def is_enough(self, trials: list[Trial]) -> bool:
        return False

    def references(self, trials: Sequence[Trial]) -> list[tuple[str, Trial]]:
        """Trials to score on test data beside the winner, each with its role in the report."""
        return []

    def seeds(self, count: int) -> list[int]:
        return [(self.seed + offset) % 2**32 for offset in range(count)]
