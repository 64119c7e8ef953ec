"""Plans of a fixed number of trials: fit the time, run the stages, give the rest to the best."""

import math
from abc import abstractmethod

from pydantic import Field

from swarmlens.api.records import Trial
from swarmlens_search import settings
from swarmlens_search.evaluators.evaluator import Allowance
from swarmlens_search.plans.plan import Context, Plan
from swarmlens_search.plans.staged_schedule import Schedule, fit_schedule
from swarmlens_search.plans.stages import run_finals
from swarmlens_search.store.ranking import is_cut

_FINAL_ROUNDS = 3


class StagedPlan(Plan):
    class Settings(settings.Settings):
        effort: float = Field(1.0, gt=0, le=1)

    # Under a time limit, each stage gets at least one trial.
    stage_count = 1

    async def run(self, context: Context) -> Trial | None:
        tracked, rounds = context.tracked, self.rounds(context.forecast.workers)
        tracked.update(
            estimated_seconds=rounds * context.forecast.typical.seconds(self.settings.effort)
        )
        limit = tracked.search.spec.time_limit_seconds
        schedule = await tracked.schedule(
            Schedule,
            lambda: fit_schedule(
                context.forecast, rounds, self.stage_count, self.settings.effort, limit
            ),
        )
        compromises = []
        if schedule.effort < self.settings.effort:
            share = f"{schedule.effort * 100:.2g}%"
            compromises.append(
                f"to keep the time limit, the method's trials had {share} of their epochs"
            )
        tracked.update(
            activity="searching", cuts=tuple(compromises), planned_trials=self.planned_trials
        )

        until = context.forecast.deadline and context.forecast.deadline - schedule.final_seconds
        trials = await self.stages(
            context, schedule.effort, Allowance(until, schedule.final_seconds)
        )
        if any(map(is_cut, trials)):
            whole = sum(not is_cut(trial) for trial in trials)
            compromises.append(
                f"there was time for {whole} of {self.planned_trials} trials to finish"
            )
        rounds = 1 if self.is_enough(trials) else _FINAL_ROUNDS
        if schedule.final_seconds and (
            finals := await run_finals(context, self.space, trials, rounds)
        ):
            reached = max(t.epochs / self.space.candidate_of(t).epochs for t in finals)
            compromises.append(
                f"the best {len(finals)} were trained again, up to {reached:.0%} of their epochs"
            )
        tracked.update(cuts=tuple(compromises))
        return tracked.search.best

    @abstractmethod
    async def stages(
        self, context: Context, effort: float, allowance: Allowance
    ) -> list[Trial]: ...

    def rounds(self, workers: int) -> int:
        """How many trials run one after another."""
        return math.ceil(self.planned_trials / workers)

    def is_enough(self, trials: list[Trial]) -> bool:
        return False

    def seeds(self, count: int) -> list[int]:
        return [(self.seed + offset) % 2**32 for offset in range(count)]
