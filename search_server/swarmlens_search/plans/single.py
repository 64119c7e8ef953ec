"""One method, from its first generation to its last."""

from typing import Any

import numpy as np
from pydantic import Field

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.evaluator import Allowance
from swarmlens_search.families.space import Space
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.plan import Context
from swarmlens_search.plans.staged_plan import StagedPlan
from swarmlens_search.plans.stages import rounds_of, run_method
from swarmlens_search.store.ranking import SEARCH


class SingleMethod(StagedPlan):
    class Settings(StagedPlan.Settings):
        iterations: int | None = Field(None, ge=0)
        replicates: int = Field(1, ge=1, le=100)
        stop_when_perfect: bool = True

    def __init__(
        self,
        space: Space,
        own: Any,
        seed: int,
        points: int | None,
        method: type[Method],
        for_method: Any,
    ) -> None:
        iterations = method.default_iterations if own.iterations is None else own.iterations
        self._points = method.points_in(iterations, for_method) if points is None else points
        self._method, self._for_method = method, for_method
        super().__init__(space, own, seed, self._points * own.replicates)

    def rounds(self, workers: int) -> int:
        replicates = self.settings.replicates
        return rounds_of(self._method, self._for_method, self._points, replicates, workers)

    async def stages(self, context: Context, effort: float, allowance: Allowance) -> list[Trial]:
        rng = np.random.default_rng(self.seed)
        return await run_method(
            context,
            SEARCH,
            self._method.on(self.space.problem(self._points), rng, self._for_method),
            points=self._points,
            effort=effort,
            seeds=self.seeds(self.settings.replicates),
            allowance=allowance,
            is_enough=self.is_enough,
        )

    def is_enough(self, trials: list[Trial]) -> bool:
        return self.settings.stop_when_perfect and any(t.validation_accuracy == 1 for t in trials)
