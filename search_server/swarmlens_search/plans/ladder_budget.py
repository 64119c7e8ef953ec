"""How the ladder divides its work, and how large a network a given amount of work suits."""

import math
import time
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import AliasChoices, Field

from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.families.compact.space import Compact, CompactSpace

DEFAULT_TRIALS = 13
PROMOTION = 3.5  # a promoted trial has this many times a short trial's work
# What two cores do in about five minutes. It is the budget where the clock must play no part.
_UNTIMED_WORK = 12e12
_LEAST_SHORT_WORK = 4e10
_LEAST_SHORT_TRIALS_FOR_PROMOTION = 4
_LEAST_WIDTH = 32  # narrower networks learn less and are hardly quicker to train


@dataclass(frozen=True)
class Budget:
    """Work is in multiply-adds, as `Candidate.work_per_image` counts them."""

    # Store format 1 has these two under their other names.
    short_trials: Annotated[int, Field(validation_alias=AliasChoices("short_trials", "scouts"))]
    promoted: int
    short_work: Annotated[float, Field(validation_alias=AliasChoices("short_work", "scout_work"))]
    # This is the work of the final trial, if no time limit sets it.
    final_work: float


def fit_budget(forecast: Forecast, trials: int | None, overhead_seconds: float) -> Budget:
    if forecast.deadline is None:
        promoted = ((trials or DEFAULT_TRIALS) - 1) // 5
        short_trials = (trials or DEFAULT_TRIALS) - 1 - promoted
        return Budget(short_trials, promoted, _UNTIMED_WORK / 80, 0.75 * _UNTIMED_WORK)
    seconds = max(1.0, forecast.deadline - time.monotonic())
    # A longer search needs hardly more trials to find its way, so the final gets more of it:
    # exploring has 30% of 75 seconds, 18% of 5 minutes, and 10% from half an hour on.
    share = min(0.3, max(0.1, 0.3 * (75 / seconds) ** 0.35))
    exploring = share * seconds * forecast.costs.work_per_second  # of each worker
    overhead = overhead_seconds * forecast.costs.work_per_second
    most = max(DEFAULT_TRIALS, 3 * forecast.workers) if trials is None else trials
    for count in range(most - 1, 0, -1):
        promoted = max(2, count // 5) if count >= _LEAST_SHORT_TRIALS_FOR_PROMOTION + 2 else 0
        # With many workers, the sizes and the moves cannot fill one round together.
        rounds = math.ceil((count - promoted) / forecast.workers) + (forecast.workers > 2)
        long_rounds = math.ceil(promoted / forecast.workers)
        each = (exploring - (rounds + long_rounds) * overhead) / (rounds + long_rounds * PROMOTION)
        if each >= _LEAST_SHORT_WORK:
            return Budget(count - promoted, promoted, each, 0)
    return Budget(0, 0, 0, 0)


def sized_for(
    work: float, like: Compact, space: CompactSpace, train_images: int, threads: int = 1
) -> Compact:
    """Picks the width and batch size for this work, by a rule fitted on validation data."""
    # Ten times the work is best spent on 2.5 times the images, and 4 times the work for each.
    images = min(500_000 * (work / 40e12) ** 0.4, like.epochs * train_images)
    batch = max(32 if images < 60_000 else 64 if images < 400_000 else 128, 32 * threads)
    like = replace(like, batch_size=batch)
    widest = 20 * train_images**0.25  # few images cannot fill a large network
    each = (
        work / images + like.synthesis_work()
    )  # a narrower network would not make synthesis cheaper
    affordable = [
        width
        for width in space.widths()
        if width <= widest and replace(like, width=width).work_per_image() <= each
    ]
    return replace(like, width=max([_LEAST_WIDTH, *affordable]))


def is_clearly_better(one: float, other: float, images: float) -> bool:
    """Says whether it leads by more than two accuracies on so many images differ by chance."""
    error = (images * (2 - one - other) / 2 + 1) / (images + 2)
    return one - other > 2 * math.sqrt(error * (1 - error) / images)
