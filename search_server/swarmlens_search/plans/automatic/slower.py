"""Finds out whether frozen networks beyond the limits would do clearly better."""

import math
from dataclasses import replace

import numpy as np

from swarmlens_search.families.pretrained.space import BODIES, PretrainedSpace, bodies_in
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import TrainJob
from swarmlens_search.plans.automatic.contenders import (
    Contender,
    answered,
    balanced_accuracy,
    lead,
    mistakes,
)
from swarmlens_search.plans.automatic.frozen_budget import even_candidate
from swarmlens_search.plans.plan import Context
from swarmlens_search.workers import worker

ADVICE = "a larger model would do clearly better"

_MOST_IMAGES = 300
_MOST_SHARE_OF_TIME = 0.25
_CLEAR_LEAD = 2.0  # standard errors


async def advice_on_limits(context: Context, space: PretrainedSpace, winner: Contender) -> str:
    """Tries the most accurate body, or the usual one if the limits shut even that out."""
    best, _, usual = (bodies_in(text)[0] for text in BODIES[:3])
    is_tight = winner.trial.multiply_adds < sum(network.multiply_adds for network in usual) / 2
    body, data = usual if is_tight else best, context.data
    judged = answered(context, winner.held_out)
    seconds = min(len(judged), _MOST_IMAGES) * sum(network.milliseconds for network in body) / 1000
    has_time = seconds + 3 <= _MOST_SHARE_OF_TIME * (context.forecast.seconds_left() or math.inf)
    if not has_time or balanced_accuracy(winner.held_out, judged) > 0.97:
        return ""
    candidate, pool = even_candidate(space, body), context.search.pool
    if not await context.search.fetcher.has(network.backbone for network in body):
        return ""
    sample = judged.evenly(_MOST_IMAGES)
    job = TrainJob(replace(data, train=sample, validation=sample[:0]), candidate, len(sample), 0)
    async with pool.lend(context.tracked.name):
        trained = await pool.run(worker.train, job, seconds)
    theirs = np.zeros_like(winner.held_out)
    theirs[sample.rows] = Weights.load(trained.weights).arrays[-1]
    if lead(theirs, winner.held_out, sample, mistakes) < _CLEAR_LEAD:
        return ""
    if await context.limits.excess(candidate) <= 1:
        return ""
    footprint = await context.limits.footprint(candidate)
    return (
        f"{ADVICE}, with about {balanced_accuracy(theirs, sample):.0%} where this has "
        f"{balanced_accuracy(winner.held_out, sample):.0%}: to get it, give --max-latency "
        f"{math.ceil(1.3 * footprint.latency_ms)}ms "
        f"--max-size {math.ceil(footprint.size_bytes / 1e6)}MB"
    )
