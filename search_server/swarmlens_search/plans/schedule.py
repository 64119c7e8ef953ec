"""Fits a swarm into a time limit: first by cutting effort, and only then trials."""

import math
import time
from dataclasses import dataclass
from statistics import fmean

from swarmlens.errors import NotReadyError
from swarmlens_search.lab import Lab

# Below about this many images an average trial has learnt too little to be ranked.
_LEAST_IMAGES = 5000
# Swarms drift to longer training than the space's average, and workers idle between generations.
_HEADROOM = 1.3
_MOST_FOR_FINALS = 0.35


@dataclass(frozen=True)
class Schedule:
    effort: float = 1.0
    # Held back from the swarm, to train its best candidates for longer.
    final_seconds: float = 0.0


def fit_schedule(lab: Lab, trials: int) -> Schedule:
    if lab.deadline is None:
        return Schedule()
    seconds = lab.deadline - time.monotonic()
    sample = lab.space.typical_candidates()
    overhead = fmean(lab.seconds(candidate, 0) for candidate in sample)
    full = [lab.seconds(candidate, 1) for candidate in sample]
    training = max(fmean(full) - overhead, 1e-9)
    least = min(1.0, _LEAST_IMAGES / fmean(lab.images(candidate, 1) for candidate in sample))

    if (lacking := overhead + least * training - seconds) > 0:
        raise too_little_time(lab.tracked.search.spec.time_limit_seconds or 0, lacking)

    def effort_within(available: float) -> float:
        each = available / math.ceil(trials / lab.workers) / _HEADROOM
        return (each - overhead) / training

    if least == 1 or effort_within(seconds) >= 1:
        return Schedule()
    final_seconds = min(_MOST_FOR_FINALS * seconds, max(full))
    return Schedule(max(least, effort_within(seconds - final_seconds)), final_seconds)


def too_little_time(limit: float, lacking: float) -> NotReadyError:
    needed = 5 * math.ceil(1.2 * (limit + lacking) / 5)  # with room for a slower second try
    return NotReadyError(
        f"no trial can finish within {limit:g}s: this search needs about --time {needed}s or more"
    )
