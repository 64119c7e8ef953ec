"""Fine-tunes one pretrained network once, at the largest input that the work allows."""

import math

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.costs import testing_seconds
from swarmlens_search.evaluators.evaluator import Proposal
from swarmlens_search.families.fine_tuned.space import FineTunedSpace
from swarmlens_search.families.space import Candidate
from swarmlens_search.plans.final import run_final
from swarmlens_search.plans.plan import Context, Rival

SETTINGS = {"side": "96..192", "epochs": "30"}

# A larger input is worth its cost once this many epochs, or this many images, still fit.
_ENOUGH_EPOCHS, _ENOUGH_IMAGES = 6, 15_000
# With fewer images than this, even the smallest input learns nothing that frozen networks lack.
_LEAST_IMAGES = 1500
_MOST_ENLARGEMENT = 4
_MOST_THREADS = 8
# The final is given more images than should fit, and its schedule is hurried.
_HEADROOM = 2.0


class Tuning(Rival):
    # Scoring costs it a third as much as training, and only one comparison hangs on the score.
    most_validation_images = 2000

    def __init__(self, space: FineTunedSpace, seed: int) -> None:
        self._space = space
        super().__init__(space, None, seed, 1)

    def ordinary_candidate(self) -> Candidate:
        return self._space.decode(self._point(self._space.sides()[0]))

    def possible_winners(self) -> list[Candidate]:
        return []  # The final holds back the time for its own scoring.

    async def proposal_for(self, context: Context, work: float) -> Proposal | None:
        forecast, space = context.forecast, self._space
        enough = min(_ENOUGH_EPOCHS * forecast.train_images, _ENOUGH_IMAGES)
        smallest, *larger = space.sides()
        largest = _MOST_ENLARGEMENT * space.shapes()[0][0]
        for side in [*(side for side in reversed(larger) if side <= largest), smallest]:
            candidate = space.decode(point := self._point(side))
            each = candidate.work_per_image()
            is_enough = work / each >= (_LEAST_IMAGES if side == smallest else enough)
            if is_enough and await context.limits.excess(candidate) <= 1:
                effort = work / each / (candidate.epochs * forecast.train_images)
                return Proposal(point, min(1.0, effort), self.seed)
        return None

    async def run(self, context: Context) -> Trial | None:
        forecast, tracked = context.forecast, context.tracked
        threads = min(forecast.most_threads, _MOST_THREADS)
        # The rest of the time goes on starting and on scoring.
        seconds = 0.8 * (forecast.seconds_left() or math.inf)
        work = seconds * threads * forecast.costs.work_per_second
        proposal = await self.proposal_for(context, work)
        if not proposal:
            return None
        # The file's 8-bit layers are much quicker than a forecast from training would say.
        footprint = await context.limits.footprint(self._space.decode(proposal.point))
        testing = testing_seconds(
            context.search.test_images, footprint.latency_ms / 1000, forecast.workers
        )
        proposal = proposal._replace(effort=min(1.0, _HEADROOM * proposal.effort), threads=threads)
        tracked.update(activity="fine-tuning", planned_trials=tracked.search.trials + 1)
        return await run_final(context, proposal, forecast.deadline and forecast.deadline - testing)

    def _point(self, side: int) -> list[float]:
        return self._space.encode(
            self._space.decode(self._space.plain_point()).hyperparameters() | {"side": side}
        )
