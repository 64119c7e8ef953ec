"""The bees paper's hybrid: Bayesian optimisation, then bees on each layer's factors."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from swarmlens.api.records import Trial
from swarmlens.errors import InvalidInputError
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.factors import FactorSpace
from swarmlens_search.methods.bayes import Bayes
from swarmlens_search.methods.bees import Bees
from swarmlens_search.plans.plan import Context
from swarmlens_search.plans.staged_plan import StagedPlan
from swarmlens_search.plans.stages import FINAL, rounds_of, run_method
from swarmlens_search.store.ranking import PLAIN, RETRAINED, ranked

BAYES, BEES = "bayes", "bees"
BAYESIAN, HYBRID, DELIVERED = "bayesian", "hybrid", "delivered"


class Hybrid(StagedPlan):
    class Settings(StagedPlan.Settings):
        bayes_trials: int = Field(30, ge=1)
        bees_iterations: int = Field(1, ge=0)
        search_l2_factors: bool = False
        retrainings: int = Field(3, ge=0, le=30)

    stage_count = 4

    def __init__(
        self,
        space: FactorSpace,
        own: Any,
        seed: int,
        points: int | None,
        for_bayes: Any,
        for_bees: Any,
    ) -> None:
        factors = space.rate_factor_genes + (space.l2_factor_genes if own.search_l2_factors else ())
        self._space = space.with_factors(factors)
        if not all(0 <= gene <= 1 for gene in self._space.neutral_factors()):
            raise InvalidInputError("the range of a factor must include 1, for the first stage")
        self._for_bayes, self._for_bees = for_bayes, for_bees
        self._bayes_points, self._bees_points = (
            own.bayes_trials,
            Bees.points_in(own.bees_iterations, for_bees),
        )
        if points is not None:  # shared out in the same proportion
            if points < 2:
                raise InvalidInputError("the hybrid needs at least 2 trials, one for each stage")
            share = self._bayes_points / (self._bayes_points + self._bees_points)
            self._bayes_points = min(max(1, round(points * share)), points - 1)
            self._bees_points = points - self._bayes_points
        self.most_references = 3 + own.retrainings
        planned = 1 + self._bayes_points + self._bees_points + own.retrainings
        super().__init__(self._space, own, seed, planned)

    def rounds(self, workers: int) -> int:
        return 1 + sum(self._rounds_after_plain(workers))

    def _rounds_after_plain(self, workers: int) -> tuple[int, int, int]:
        return (
            rounds_of(Bayes, self._for_bayes, self._bayes_points, 1, workers),
            math.ceil(self.settings.retrainings / workers),
            rounds_of(Bees, self._for_bees, self._bees_points, 1, workers),
        )

    async def stages(self, context: Context, effort: float, allowance: Allowance) -> list[Trial]:
        rng, space = np.random.default_rng(self.seed), self._space
        first, neutral = len(space.own_genes), space.neutral_factors()
        seed, *other_seeds = self.seeds(1 + self.settings.retrainings)

        def share_of_time(own: int, later: int) -> Allowance:
            now, until = time.monotonic(), allowance.until
            return allowance._replace(until=until and now + (until - now) * own / (own + later))

        bayes_rounds, retrain_rounds, bees_rounds = self._rounds_after_plain(
            context.forecast.workers
        )
        plain = Proposal(np.clip(space.plain_point(), 0, 1).tolist(), effort, seed)
        trials = await context.evaluator.evaluate(
            PLAIN, 0, [plain], share_of_time(1, self.stage_count - 1)
        )

        context.tracked.update(activity="Bayesian optimisation")
        found = await run_method(
            context,
            BAYES,
            Bayes(first, rng, self._for_bayes),
            points=self._bayes_points,
            effort=effort,
            seeds=[seed],
            allowance=share_of_time(bayes_rounds, bees_rounds + retrain_rounds),
            after=neutral,
        )
        trials += found
        for winner in ranked(found)[:1]:
            context.tracked.update(activity="retraining its winner")
            again = [Proposal(winner.point, effort, other) for other in other_seeds]
            trials += await context.evaluator.evaluate(
                RETRAINED, 0, again, share_of_time(retrain_rounds, bees_rounds)
            )
            context.tracked.update(activity="bees")
            trials += await run_method(
                context,
                BEES,
                Bees(len(neutral), rng, self._for_bees),
                points=self._bees_points,
                effort=effort,
                seeds=[seed],
                allowance=allowance,
                before=winner.point[:first],
            )
        return trials

    def references(self, trials: Sequence[Trial]) -> list[tuple[str, Trial]]:
        def of(*stages: str) -> list[Trial]:
            return ranked([trial for trial in trials if trial.stage in stages])

        roles = {
            PLAIN: of(PLAIN),
            BAYESIAN: of(BAYES)[:1],
            HYBRID: of(BAYES, BEES)[:1],
            RETRAINED: of(RETRAINED),
            DELIVERED: [trial for trial in of(BAYES, BEES, FINAL)[:1] if trial.stage == FINAL],
        }
        return [(role, trial) for role, some in roles.items() for trial in some]
