"""The stages that plans are made of."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from swarmlens.api.records import Trial, TrialState
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.families.space import Space
from swarmlens_search.methods.method import Array, Method, checked_points
from swarmlens_search.plans.plan import Context
from swarmlens_search.store.ranking import can_win, is_cut, merit, ranked

FINAL = "final"

_TIE_BREAK = 1e-9  # far less than one image's share of the error
_LEAST_FINAL_GAIN = 1.25  # in effort; for less, training again is not worth it


async def run_method(
    context: Context,
    stage: str,
    method: Method,
    *,
    points: int,
    effort: float,
    seeds: Sequence[int],
    allowance: Allowance,
    before: Sequence[float] = (),
    after: Sequence[float] = (),
    is_enough: Callable[[list[Trial]], bool] = lambda trials: False,
) -> list[Trial]:
    """Runs a method's generations. `before` and `after` are fixed genes around its own."""
    began, until = time.monotonic(), allowance.until
    trials: list[Trial] = []
    generation = first_size = 0
    while (done := len(trials) // len(seeds)) < points:
        # t / t_max, where the first generation is no move; or the clock, if that is ahead.
        progress = (done - first_size) / (points - first_size)
        if until and until > began:
            progress = max(progress, min(1.0, (time.monotonic() - began) / (until - began)))
        asked = checked_points(method, await asyncio.to_thread(method.ask, progress))
        taken = asked[: points - done]
        first_size = first_size or len(taken)
        proposals = [Proposal([*before, *p, *after], effort, seed) for p in taken for seed in seeds]
        ended = await context.evaluator.evaluate(stage, generation, proposals, allowance)
        trials += ended
        if len(taken) < len(asked) or any(map(is_cut, ended)) or is_enough(ended):
            break
        told: Array = np.array([trial.point for trial in ended[:: len(seeds)]])
        errors = np.reshape([_error(trial) for trial in ended], (-1, len(seeds))).mean(axis=1)
        method.tell(told[:, len(before) : len(before) + method.dimensions], errors)
        generation += 1
    return trials


def rounds_of(
    method: type[Method], settings: Any, points: int, replicates: int, workers: int
) -> int:
    """How many trials run one after another, given that each generation waits for the last."""
    first = min(points, method.points_in(0, settings))
    each = max(1, method.points_in(1, settings) - method.points_in(0, settings))
    whole, rest = divmod(points - first, each)
    return sum(math.ceil(size * replicates / workers) for size in (first, *[each] * whole, rest))


async def run_finals(
    context: Context, space: Space, trials: list[Trial], rounds: int
) -> list[Trial]:
    """Trains the best candidates again, with as much effort as the time left allows."""
    forecast = context.forecast
    assert forecast.deadline is not None
    best: dict[Any, Trial] = {}
    for trial in ranked(filter(can_win, trials)):
        best.setdefault(space.candidate_of(trial), trial)
    candidates = list(best)
    finals: list[Trial] = []
    effort = 0.0
    rounds = min(rounds, math.ceil(len(candidates) / forecast.workers))
    for generation in range(rounds):
        some = candidates[generation * forecast.workers :][: forecast.workers]
        seconds = 0.9 * (forecast.deadline - time.monotonic())
        fits = min(
            (seconds - forecast.seconds(c, 0))
            / max(forecast.seconds(c, 1) - forecast.seconds(c, 0), 1e-9)
            for c in some
        )
        # All finalists get the effort of the first round, so that their scores compare.
        effort = effort or min(1.0, max(fits, _LEAST_FINAL_GAIN * trials[0].effort))
        if fits < effort and not context.evaluator.has_begun(FINAL, generation):
            break
        with_result = sum(trial.state is not TrialState.SKIPPED for trial in trials + finals)
        context.tracked.update(
            activity="training the best for longer", planned_trials=with_result + len(some)
        )
        later = (rounds - generation - 1) * max(forecast.seconds(c, effort) for c in some)
        proposals = [Proposal(best[c].point, effort, best[c].seed) for c in some]
        finals += await context.evaluator.evaluate(
            FINAL, generation, proposals, Allowance(forecast.deadline, later)
        )
    return ranked(finals)


def _error(trial: Trial) -> float:
    if trial.validation_accuracy is None or trial.validation_loss is None:
        return math.inf
    return 1 - merit(trial) + _TIE_BREAK * math.log1p(trial.validation_loss)
