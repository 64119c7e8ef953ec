"""Fits trials into a time limit: first by cutting effort, and only then their number."""

import time
from dataclasses import dataclass

from swarmlens_search.evaluators.costs import too_little_time
from swarmlens_search.evaluators.forecast import Forecast

# Swarms drift to longer training than the space's average, and workers idle between generations.
_HEADROOM = 1.3
# The finals get the larger share if not even the shortest trials would all fit.
_MOST_FOR_FINALS, _MOST_FOR_FINALS_IF_TIGHT = 0.35, 0.5
_SHORTEST_TRIAL = 0.2  # of the least effort; a trial stopped there still beats no model


@dataclass(frozen=True)
class Schedule:
    effort: float = 1.0
    # This time is held back from the stages, to train their best candidates for longer.
    final_seconds: float = 0.0


def fit_schedule(
    forecast: Forecast, rounds: int, stages: int, wanted_effort: float, limit: float | None
) -> Schedule:
    if forecast.deadline is None:
        return Schedule(wanted_effort)
    seconds, typical = forecast.deadline - time.monotonic(), forecast.typical
    least = min(typical.least_effort, wanted_effort)
    if (lacking := stages * typical.seconds(least * _SHORTEST_TRIAL) - seconds) > 0:
        raise too_little_time(limit or 0, lacking)

    def effort_within(available: float) -> float:
        return typical.effort_for(available / rounds / _HEADROOM)

    if least == wanted_effort or effort_within(seconds) >= wanted_effort:
        return Schedule(wanted_effort)
    spare = max(0.0, seconds - stages * typical.seconds(least))
    share = _MOST_FOR_FINALS_IF_TIGHT if effort_within(seconds) < least else _MOST_FOR_FINALS
    final_seconds = min(share * seconds, typical.most_seconds, spare)
    return Schedule(max(least, effort_within(seconds - final_seconds)), final_seconds)
