"""The bees paper's screening: four factors at three levels, in the nine runs of an L9 array."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from swarmlens.api.records import Trial
from swarmlens.errors import InvalidInputError
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.sections.space import SectionsSpace
from swarmlens_search.plans.plan import Context
from swarmlens_search.plans.staged_plan import StagedPlan

SCREENING = "screening"
# Every pair of columns has each pair of levels once.
L9 = tuple((a, b, (a + b) % 3, (2 * a + b) % 3) for a in range(3) for b in range(3))

_commas = BeforeValidator(lambda text: [piece.strip() for piece in str(text).split(",")])
_Levels = Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], _commas]


class Taguchi(StagedPlan):
    class Settings(StagedPlan.Settings):
        depth_levels: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], _commas] = (1, 2, 3)
        learning_rate_levels: _Levels = (0.01, 0.055, 0.1)
        momentum_levels: _Levels = (0.88, 0.9, 0.92)
        l2_levels: _Levels = (1e-10, 2.5e-4, 5e-4)
        replicates: int = Field(1, ge=1, le=100)

    def __init__(self, space: SectionsSpace, own: Any, seed: int, points: int | None) -> None:
        if points is not None:
            raise InvalidInputError("taguchi always has nine runs: use --set replicates=N for more")
        columns = [getattr(own, f"{gene}_levels") for gene in space.own_genes]
        self._points = [
            space.encode(*(c[i] for c, i in zip(columns, run, strict=True))) for run in L9
        ]
        for gene, column in zip(space.own_genes, zip(*self._points, strict=True), strict=True):
            if not all(0 <= value <= 1 for value in column):
                raise InvalidInputError(f"{gene}_levels must lie within the bounds of {gene}")
        super().__init__(space, own, seed, len(L9) * own.replicates)

    async def stages(self, context: Context, effort: float, allowance: Allowance) -> list[Trial]:
        # Every trial has a seed of its own: the ANOVA takes their errors to be independent.
        seeds = iter(self.seeds(self.planned_trials))
        replicates = range(self.settings.replicates)
        proposals = [
            Proposal(point, effort, next(seeds)) for point in self._points for _ in replicates
        ]
        return await context.evaluator.evaluate(SCREENING, 0, proposals, allowance)
