"""Searches for the best head on frozen networks, and repeats that search inside each fold."""

import asyncio
import time
from collections.abc import Callable

import numpy as np

from swarmlens_search.evaluators.costs import testing_seconds, too_little_time
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.pretrained.folds import InnerSearch
from swarmlens_search.families.pretrained.space import Pretrained, PretrainedSpace
from swarmlens_search.families.worker_jobs import TrainJob
from swarmlens_search.methods.method import Method
from swarmlens_search.plans.automatic.contenders import Contender, cross_validated, kept_weights
from swarmlens_search.plans.automatic.frozen_budget import FrozenBudget, fit_budget
from swarmlens_search.plans.plan import Context
from swarmlens_search.plans.stages import run_method
from swarmlens_search.store.ranking import EVEN, SEARCH, ranked
from swarmlens_search.workers import worker

FIT = "fit"

_SECONDS_OF_AN_EXPORT = 2.0
_SHARE_OF_TIME_FOR_SEARCHING = 0.7


async def search_frozen(
    context: Context,
    space: PretrainedSpace,
    method: type[Method],
    points: int,
    seed: int,
    *,
    has_rivals: bool,
) -> Contender | None:
    """Gives nothing if no pretrained network can be had within the limits."""
    tracked, data = context.tracked, context.data
    fitted = None
    if not tracked.has_schedule(FrozenBudget):
        # The timing uses one worker, and the others would otherwise only start after it.
        await _run_on_each_worker(context, worker.do_nothing, None)
        fitted = await fit_budget(context, space, points, has_rivals=has_rivals)
    budget = await tracked.schedule(FrozenBudget, lambda: fitted or FrozenBudget(""))
    if not budget.body:
        return None
    space = space.with_settings(networks=budget.body)
    closing = _SECONDS_OF_AN_EXPORT + testing_seconds(
        context.search.test_images, budget.seconds_per_image, context.forecast.most_threads
    )
    deadline = context.search.deadline and context.search.deadline - closing
    context = context._replace(evaluator=context.evaluator.within(space))
    images, (start,) = len(data.train) + len(data.validation), space.even_points()
    points, effort = max(0, budget.points - 2), budget.sampled / images

    tracked.update(activity="computing features", planned_trials=points + 2)
    await _compute_features(context, space.decode(start), budget.fitted / images)
    trials = await context.evaluator.evaluate(EVEN, 0, [Proposal(start, effort, seed)], Allowance())
    if not ranked(trials):
        return None

    now = time.monotonic()
    until = deadline and now + _SHARE_OF_TIME_FOR_SEARCHING * (deadline - now)
    held_out = None
    if data.folds is not None:
        tracked.update(activity="cross-validating")
        inner = InnerSearch(
            space, method, points, budget.sampled, seed, until and (now + until) / 2
        )
        held_out = await cross_validated(context, space.decode(start), inner)
    tracked.update(activity="searching")
    trials += await run_method(
        context,
        SEARCH,
        method.on(space.problem(points), np.random.default_rng(seed)),
        points=points,
        effort=effort,
        seeds=[seed],
        allowance=Allowance(until, may_overstay=False),
    )

    tracked.update(activity="fitting the best")
    evaluator = context.evaluator.with_data(held_out=held_out)
    best = Proposal(ranked(trials)[0].point, budget.fitted / images, seed)
    fits = ranked(await evaluator.evaluate(FIT, 0, [best], Allowance()))
    if held_out is None:
        held_out = np.zeros(
            (len(await asyncio.to_thread(tracked.files.images)), len(data.labels)), "f4"
        )
        for fit in fits:
            *_, rows, logits = (await kept_weights(context, fit)).arrays
            held_out[rows.astype(np.intp)] = logits
    return Contender((fits or ranked(trials))[0], held_out, closing)


async def _compute_features(context: Context, candidate: Pretrained, effort: float) -> None:
    """Workers that are given the same job share out its images through their cache."""
    images = context.forecast.images(candidate, effort)
    job = TrainJob(context.data, candidate, images, 0, needs_weights=False)
    try:
        async with asyncio.timeout_at(context.search.deadline):
            await _run_on_each_worker(context, worker.train, job)
    except TimeoutError:  # What has been computed stays in the cache for the next try.
        limit = context.tracked.search.spec.time_limit_seconds or 0
        raise too_little_time(limit, limit) from None


async def _run_on_each_worker[J](context: Context, function: Callable[[J], object], job: J) -> None:
    pool = context.search.pool

    async def run() -> None:
        async with pool.lend(context.tracked.name):
            await pool.run(function, job)

    await asyncio.gather(*(run() for _ in range(context.forecast.most_threads)))
