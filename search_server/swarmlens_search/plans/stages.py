"""The stages that plans are made of."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from swarmlens.api.records import Trial, TrialState
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.families import family_of
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.methods.method import Array, Method, checked_points
from swarmlens_search.plans.plan import Context
from swarmlens_search.store.ranking import can_win, is_cut, merit, ranked

FINAL = "final"

_TIE_BREAK = 1e-9  # far less than one image's share of the error
_LEAST_FINAL_GAIN = 1.25  # in effort; for less, training again is not worth it
# These are shares of the effort that is forecast to fit. A Keras trial that has too much ends at
# the deadline, but the evaluator starts such a one only while its stage has no result.
_BOLD_AIM, _SAFE_AIM = 1.25, 0.9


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
        if len(taken) < len(asked) or is_enough(ended) or not _may_go_on(context, ended, allowance):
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
    context: Context, space: Space, trials: list[Trial], *, only_once: bool
) -> list[Trial]:
    """Trains the best candidates again, each for as long as the time left allows."""
    forecast, finals = context.forecast, list[Trial]()
    best: dict[Candidate, Trial] = {}
    # Where a few costly trials have taken the time, those that were skipped get their turn.
    skipped = (trial for trial in trials if trial.state is TrialState.SKIPPED)
    cheapest = sorted(skipped, key=lambda trial: forecast.seconds(space.candidate_of(trial), 1))
    for trial in filter(can_win, [*ranked(trials), *cheapest]):
        best.setdefault(space.candidate_of(trial), trial)
    reached = {c: trial.epochs / c.epochs or trial.effort for c, trial in best.items()}
    for generation in itertools.count():
        fits = {c: _effort_that_fits(forecast, c) for c in best}
        gaining = (c for c in best if min(1, fits[c]) >= _LEAST_FINAL_GAIN * reached[c])
        proposals, some = [], list(itertools.islice(gaining, forecast.workers))
        for one in some:
            aim = _BOLD_AIM if family_of(one).needs_tensorflow and not generation else _SAFE_AIM
            proposals.append(Proposal(best[one].point, min(1.0, aim * fits[one]), best[one].seed))
        if context.evaluator.has_begun(FINAL, generation):
            proposals = []
        elif not some:
            break
        context.tracked.update(
            activity="training the best for longer",
            planned_trials=context.tracked.search.trials + len(proposals),
        )
        may_win = [*some, *list(best)[:1], *map(space.candidate_of, finals)]
        scoring = max(map(forecast.costs.testing, may_win), default=0)
        allowance = Allowance(forecast.deadline and forecast.deadline - scoring, may_overstay=False)
        ended = await context.evaluator.evaluate(FINAL, generation, proposals, allowance)
        finals += ended
        reached |= {space.candidate_of(trial): trial.effort for trial in ended}
        if only_once or any(map(is_cut, ended)):
            break
    return ranked(finals)


def _effort_that_fits(forecast: Forecast, candidate: Candidate) -> float:
    overhead = forecast.seconds(candidate, 0)
    seconds = (forecast.seconds_left() or 0) - forecast.costs.testing(candidate) - overhead
    return seconds / max(forecast.seconds(candidate, 1) - overhead, 1e-9)


def _may_go_on(context: Context, ended: list[Trial], allowance: Allowance) -> bool:
    """A trial that was too long for the time left need not be the end of the shorter ones."""
    last = ended[-1]
    if not any(map(is_cut, ended)) or context.evaluator.has_begun(last.stage, last.generation + 1):
        return True
    is_out_of_time = any(t.shortened for t in ended) or not any(t.seconds for t in ended)
    if allowance.later_seconds or is_out_of_time:
        return False
    left = (allowance.until or 0) - time.monotonic()
    return left > context.forecast.typical.seconds(last.effort)


def _error(trial: Trial) -> float:
    if trial.validation_accuracy is None or trial.validation_loss is None:
        return math.inf
    return 1 - merit(trial) + _TIE_BREAK * math.log1p(trial.validation_loss)
