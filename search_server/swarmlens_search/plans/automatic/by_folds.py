"""With little data, a trained network must beat the frozen ones on the same folds."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from swarmlens.api.records import Trial
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families import calibration, space_name
from swarmlens_search.families.worker_jobs import Logits
from swarmlens_search.plans.automatic.contenders import (
    Contender,
    answered,
    folds_of,
    kept_weights,
    lead,
)
from swarmlens_search.plans.plan import Context, Rival
from swarmlens_search.store.ranking import ranked

FOLDS_STAGE = "folds"
# A trained network is costly, so it leaves out a quarter of the folds at a time.
QUARTERS = 4
# Frozen networks are the safer bet, so it must lead by as many standard errors as luck gives
# once in twenty times.
_LEAST_LEAD = 1.64
# A last training that the clock cuts to less than this may not be as good as its score says.
_LEAST_SHARE_OF_EPOCHS = 0.5


def quarters_of(context: Context) -> list[tuple[int, ...]]:
    folds = folds_of(context)
    return [tuple(folds[quarter::QUARTERS]) for quarter in range(min(QUARTERS, len(folds)))]


async def challenge(
    context: Context, rival: Rival, seconds: float, holder: Contender | None
) -> Contender | None:
    """Each training takes about `seconds`. It gives up once it has fallen behind the holder."""
    forecast, tracked, quarters = context.forecast, context.tracked, quarters_of(context)
    name, first = space_name(rival.space), min(len(quarters), max(2, context.forecast.workers))
    rounds = math.ceil(len(quarters) / forecast.workers) + 1
    overhead = forecast.typical.overhead
    seconds = min(seconds, 0.85 * (forecast.seconds_left() or math.inf) / rounds - overhead)
    work = max(seconds, 0.1) * forecast.costs.work_per_second
    if not (proposal := await rival.proposal_for(context, work)):
        return None
    for stored in (trial for trial in tracked.trials if trial.folds and trial.space == name):
        proposal = Proposal(stored.point, stored.effort, stored.seed)  # A resumed search keeps it.
    assert context.data.folds is not None
    logits = np.zeros((len(context.data.folds), len(context.data.labels)), np.float32)
    for generation, some in enumerate((quarters[:first], quarters[first:])):
        tracked.update(
            activity=f"cross-validating the space {name}",
            planned_trials=tracked.search.trials + len(some),
        )
        proposals = [proposal._replace(folds=folds) for folds in some]
        left = forecast.seconds_left()
        until = left and forecast.deadline and forecast.deadline - left / (rounds - generation)
        # Until a stage has a result, its trials are hurried instead of being skipped.
        stage = f"{name} {FOLDS_STAGE} {generation + 1}"
        allowance = Allowance(until or None, may_overstay=not holder)
        trials = ranked(await context.evaluator.evaluate(stage, 0, proposals, allowance))
        if len(trials) < len(some):
            return None
        for trial in trials:
            rows = context.data.without(trial.folds).validation.rows
            logits[rows] = (await kept_weights(context, trial)).left_out
        examples = answered(context, logits)
        calibrated = logits * calibration.logit_scale(logits[examples.rows], examples.classes)
        its_lead = lead(calibrated, holder.held_out, examples) if holder else math.inf
        if its_lead < 0:
            return None
    # The first one stands for them all, since the best would only have had the easiest images.
    partial = next(trial for trial in tracked.trials if trial.folds and trial.space == name)
    if its_lead < _LEAST_LEAD:
        return Contender(partial, calibrated)
    tracked.update(activity="training on all the images", planned_trials=tracked.search.trials + 1)
    evaluator = context.evaluator.with_data(held_out=logits)
    (final,) = await evaluator.evaluate(
        f"{name} final", 0, [proposal], Allowance(forecast.deadline)
    )
    if ranked([final]) and final.epochs >= _LEAST_SHARE_OF_EPOCHS * partial.epochs:
        return Contender(final, calibrated)
    cause = f"the last training failed ({final.error})" if final.error else "time ran out"
    note = f"{cause}, so the model has learnt from only three quarters of the images"
    weights = await _calibrated_on_all(context, partial, logits)
    return Contender(partial, calibrated, weights=weights, cuts=(note,))


async def _calibrated_on_all(context: Context, partial: Trial, logits: Logits) -> bytes:
    """Its own quarter may lack a class, of which it could then never be sure."""
    own, every = context.data.without(partial.folds).validation, answered(context, logits)
    had, scale = (calibration.logit_scale(logits[part.rows], part.classes) for part in (own, every))
    probabilities = softmax(scale * logits[every.rows], axis=1)
    thresholds = calibration.pooled_sure_thresholds(probabilities, every.classes)
    return (await kept_weights(context, partial)).calibrated(scale / had, thresholds).dump()


def chosen(contenders: Sequence[Contender], examples: Examples) -> Contender:
    """The first one holds its place until another leads it on these examples."""
    holder, *others = contenders
    for other in others:
        if lead(other.held_out, holder.held_out, examples) >= _LEAST_LEAD:
            holder = other
    return holder


def honest_logits(context: Context, contenders: Sequence[Contender]) -> Logits:
    """Each quarter is answered by the contender that the other quarters would have chosen."""
    logits = np.zeros_like(contenders[0].held_out)
    for data in map(context.data.without, quarters_of(context)):
        rows = data.validation.rows
        logits[rows] = chosen(contenders, data.train).held_out[rows]
    return logits
