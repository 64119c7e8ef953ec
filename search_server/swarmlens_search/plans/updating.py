"""Fits a finished head on frozen networks to new images and classes, in one step."""

from collections.abc import Sequence

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.pretrained.space import PretrainedSpace
from swarmlens_search.plans.automatic.contenders import cross_validated, folds_of
from swarmlens_search.plans.fine_tuning import AFTER
from swarmlens_search.plans.plan import Context, Plan
from swarmlens_search.store.ranking import ranked


class Updating(Plan):
    rehearses = False

    def __init__(self, space: PretrainedSpace, seed: int) -> None:
        self._space = space
        super().__init__(space, None, seed, 1)

    async def run(self, context: Context) -> Trial | None:
        (point,), outcome = self._space.even_points(), context.search.outcome
        context.tracked.update(activity="updating the model")
        proposals = [Proposal(point, 1, self.seed)]
        trials = ranked(await context.evaluator.evaluate(AFTER, 0, proposals, Allowance()))
        if trials and context.data.folds is not None and folds_of(context):
            outcome.scored = await cross_validated(context, self._space.decode(point))
            outcome.folds = len(folds_of(context))
        return next(iter(trials), None)

    def references(self, trials: Sequence[Trial]) -> list[tuple[str, Trial]]:
        return [(AFTER, trial) for trial in ranked(trials)]
