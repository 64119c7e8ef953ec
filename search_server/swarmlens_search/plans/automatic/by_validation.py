"""With much data, each rival is tried briefly, and the most promising gets the rest of the time."""

import asyncio
import math
import time
from collections.abc import Sequence

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.evaluator import Allowance
from swarmlens_search.families import space_name
from swarmlens_search.plans.automatic.contenders import Contender
from swarmlens_search.plans.ladder_budget import is_clearly_better
from swarmlens_search.plans.plan import Context, Rival
from swarmlens_search.store.ranking import ranked

_SHARE_OF_TIME_FOR_A_PROBE, _MOST_SECONDS_OF_A_PROBE = 0.07, 30
# The full training has ten times a probe's work, which cuts its errors to about this share.
_ERRORS_LEFT = 0.5
# Time is held back for scoring the frozen networks only if that takes at most this share of it.
_MOST_SHARE_HELD_BACK = 0.15


async def contest(
    context: Context, rivals: Sequence[Rival], frozen: Contender | None
) -> Trial | None:
    left, closing = context.forecast.seconds_left() or math.inf, 0.0
    if frozen and frozen.closing_seconds <= _MOST_SHARE_HELD_BACK * left:
        closing = frozen.closing_seconds
    contexts = await asyncio.gather(*(context.search.context_for(r, closing) for r in rivals))
    certainty, best = context.forecast.effective_validation, 0
    if frozen or len(rivals) > 1:
        context.tracked.update(
            activity="trying trained networks",
            planned_trials=context.tracked.search.trials + len(rivals),
        )
        seconds = min(_MOST_SECONDS_OF_A_PROBE, _SHARE_OF_TIME_FOR_A_PROBE * left)
        scores = await asyncio.gather(*map(_probe, contexts, rivals, [seconds] * len(rivals)))
        for number, score in enumerate(scores):  # An earlier rival is smaller, and so wins a tie.
            best = number if is_clearly_better(score, scores[best], certainty) else best
        if frozen and frozen.trial.score > 1 - _ERRORS_LEFT * (1 - scores[best]) + 1 / certainty:
            return frozen.trial
    trained = await rivals[best].run(contexts[best])
    if not (frozen and trained):
        return trained or (frozen.trial if frozen else None)
    deadline = context.search.deadline or math.inf
    can_close = bool(closing) or time.monotonic() + frozen.closing_seconds < deadline
    is_better = is_clearly_better(frozen.trial.score, trained.score, 4 * certainty)
    return frozen.trial if can_close and is_better else trained


async def _probe(context: Context, rival: Rival, seconds: float) -> float:
    proposal = await rival.proposal_for(context, seconds * context.forecast.costs.work_per_second)
    # The time that is left beyond its own is for starting and for validating.
    until = time.monotonic() + 2 * seconds + context.forecast.typical.overhead
    stage, allowance = f"{space_name(rival.space)} probe", Allowance(until, may_overstay=False)
    trials = await context.evaluator.evaluate(stage, 0, [proposal] if proposal else [], allowance)
    return max((trial.score for trial in ranked(trials)), default=0.0)
