"""With much data, a brief training from scratch shows which rival should get the time left."""

import asyncio
import math
import time

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.evaluator import Allowance
from swarmlens_search.plans.automatic.contenders import Contender
from swarmlens_search.plans.ladder_budget import is_clearly_better
from swarmlens_search.plans.plan import Context, Rival
from swarmlens_search.store.ranking import ranked

PROBE = "probe"

_SHARE_OF_TIME_FOR_A_PROBE, _MOST_SECONDS_OF_A_PROBE = 0.05, 20
# The full training has many times a probe's work, which cuts its errors to about this share.
_ERRORS_LEFT = 0.5
# Time is held back for scoring the frozen networks only if that takes at most this share of it.
_MOST_SHARE_HELD_BACK = 0.15
# The ladder takes over from a fine-tuning that gave nothing only if this share of the time is left.
_LEAST_SHARE_LEFT = 0.5


async def contest(
    context: Context, scratch: Rival | None, tuning: Rival | None, frozen: Contender | None
) -> Trial | None:
    """Frozen networks speak for fine-tuning, whose own first seconds say little."""
    left, closing = context.forecast.seconds_left() or math.inf, 0.0
    if frozen and frozen.closing_seconds <= _MOST_SHARE_HELD_BACK * left:
        closing = frozen.closing_seconds
    certainty, trained = context.forecast.effective_validation, None
    own = await _get_ready(context, scratch, frozen, closing) if scratch else None
    is_behind = False
    if scratch and own and frozen:
        seconds = min(_MOST_SECONDS_OF_A_PROBE, _SHARE_OF_TIME_FOR_A_PROBE * left)
        score = await _probe(own, scratch, seconds)
        is_behind = is_clearly_better(frozen.trial.score, score, certainty)
        is_hopeless = frozen.trial.score > 1 - _ERRORS_LEFT * (1 - score) + 1 / certainty
        own = None if is_hopeless else own
    if tuning and (is_behind or not own):
        trained = await tuning.run(await _get_ready(context, tuning, frozen, closing))
        # Fine-tuning gives up early if none of its networks keeps the limits, as on slow cores.
        has_time = closing and (context.forecast.seconds_left() or 0) >= _LEAST_SHARE_LEFT * left
        own = own if has_time and not trained else None
    if scratch and own:
        trained = await scratch.run(own)
    if not (frozen and trained):
        return trained or (frozen.trial if frozen else None)
    deadline = context.search.deadline or math.inf
    can_close = bool(closing) or time.monotonic() + frozen.closing_seconds < deadline
    is_better = is_clearly_better(frozen.trial.score, trained.score, 4 * certainty)
    return frozen.trial if can_close and is_better else trained


async def _get_ready(
    context: Context, rival: Rival, frozen: Contender | None, reserve: float
) -> Context:
    """A rival may prove unable to train, so it must be ready while the frozen can still be scored.

    Once that moment has passed, as it may have in a resumed search, giving up would save nothing.
    """
    deadline = context.search.deadline
    latest = deadline - frozen.closing_seconds if frozen and deadline else 0
    async with asyncio.timeout_at(latest if latest > time.monotonic() else None):
        return await context.search.context_for(rival, reserve)


async def _probe(context: Context, rival: Rival, seconds: float) -> float:
    tracked = context.tracked
    tracked.update(
        activity="trying a network from scratch", planned_trials=tracked.search.trials + 1
    )
    proposal = await rival.proposal_for(context, seconds * context.forecast.costs.work_per_second)
    # The time that is left beyond its own is for starting and for validating.
    until = time.monotonic() + 2 * seconds + context.forecast.typical.overhead
    allowance = Allowance(until, may_overstay=False)
    trials = await context.evaluator.evaluate(PROBE, 0, [proposal] if proposal else [], allowance)
    return max((trial.score for trial in ranked(trials)), default=0.0)
