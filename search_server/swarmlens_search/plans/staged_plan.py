"""Plans of a fixed number of trials: fit the time, run the stages, give the rest to the best."""

import math
from abc import abstractmethod

from pydantic import Field

from swarmlens.api.records import Trial
from swarmlens_search import settings
from swarmlens_search.evaluators.evaluator import Allowance
from swarmlens_search.families.space import Candidate
from swarmlens_search.plans.plan import Context, Plan
from swarmlens_search.plans.staged_schedule import Schedule, fit_schedule
from swarmlens_search.plans.stages import run_finals
from swarmlens_search.store.ranking import is_cut


class StagedPlan(Plan):
    class Settings(settings.Settings):
        effort: float = Field(1.0, gt=0, le=1)

    # Under a time limit, each stage gets at least one trial.
    stage_count = 1

    async def run(self, context: Context) -> Trial | None:
        tracked, forecast, wanted = context.tracked, context.forecast, self.settings.effort
        rounds = self.rounds(forecast.workers)
        tracked.update(estimated_seconds=rounds * forecast.typical.seconds(wanted))
        limit = tracked.search.spec.time_limit_seconds
        schedule = await tracked.schedule(
            Schedule, lambda: fit_schedule(forecast, rounds, self.stage_count, wanted, limit)
        )
        compromises = []
        if schedule.effort < wanted:
            share = f"{schedule.effort * 100:.2g}%"
            compromises.append(
                f"to keep the time limit, the method's trials had {share} of their epochs"
            )
        tracked.update(
            activity="searching", cuts=tuple(compromises), planned_trials=self.planned_trials
        )

        scoring = max(map(forecast.costs.testing, self.space.typical_candidates()))
        until = forecast.deadline and forecast.deadline - max(schedule.final_seconds, scoring)
        # A single stage has room for a trial before the finals, so it need not take their time.
        may_overstay = self.stage_count > 1 or not schedule.final_seconds
        allowance = Allowance(until, schedule.final_seconds, may_overstay)
        trials = await self.stages(context, schedule.effort, allowance)
        if any(map(is_cut, trials)):
            whole = sum(not is_cut(trial) for trial in trials)
            compromises.append(
                f"there was time for {whole} of {self.planned_trials} trials to finish"
            )
        if (schedule.final_seconds or schedule.effort < wanted) and (
            finals := await run_finals(
                context, self.space, trials, only_once=self.is_enough(trials)
            )
        ):
            reached = max(t.epochs / self.space.candidate_of(t).epochs for t in finals)
            count = len({trial.point for trial in finals})
            compromises.append(
                f"the best {count} {'was' if count == 1 else 'were'} trained again, "
                f"for up to {reached:.0%} of the epochs"
            )
        tracked.update(cuts=tuple(compromises))
        return tracked.search.best

    @abstractmethod
    async def stages(
        self, context: Context, effort: float, allowance: Allowance
    ) -> list[Trial]: ...

    def possible_winners(self) -> list[Candidate]:
        """Without references, each stage holds back the time for scoring its own candidates."""
        return super().possible_winners() if self.most_references else []

    def rounds(self, workers: int) -> int:
        """How many trials run one after another."""
        return math.ceil(self.planned_trials / workers)

    def is_enough(self, trials: list[Trial]) -> bool:
        return False

    def seeds(self, count: int) -> list[int]:
        return [(self.seed + offset) % 2**32 for offset in range(count)]
