"""Chooses the frozen networks that fit the limits, and how much the time allows them to see."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from swarmlens_search.families.pretrained.fitting import MOST_IMAGES
from swarmlens_search.families.pretrained.space import Body, Pretrained, PretrainedSpace, text_of
from swarmlens_search.plans.plan import Context

# A body is not even timed if it is expected to take this many times the latency limit.
_HOPELESS = 1.3
# Features may take this share of the time, and less where trained networks need the most of it.
_SHARE_OF_TIME, _SHARE_OF_TIME_WITH_MUCH_DATA, _SHARE_OF_TIME_FOR_TESTING = 0.45, 0.04, 0.4
_MOST_SAMPLED, _LEAST_SAMPLED = 600, 300
# With fewer images in a class, frozen networks are likely to win, however many classes there are.
_MANY_IN_A_CLASS = 50
# Trials and folds may take this share, at about this cost for each point on 200 images.
_SHARE_OF_TIME_FOR_POINTS, _SECONDS_OF_A_POINT = 0.35, 0.04


@dataclass(frozen=True)
class FrozenBudget:
    # It is written as the setting `networks` is. If empty, none fits.
    body: str
    seconds_per_image: float = 0.0
    # The search judges candidates on `sampled` images, and the final fit learns `fitted`.
    sampled: int = 0
    fitted: int = 0
    points: int = 0


def even_candidate(space: PretrainedSpace, body: Body) -> Pretrained:
    own = space.with_settings(networks=text_of(body))
    return own.decode(own.even_points()[0])


async def fit_budget(
    context: Context, space: PretrainedSpace, points: int, *, has_rivals: bool
) -> FrozenBudget:
    """It takes the first body that fits. Choosing among them on few images does worse."""
    forecast, data = context.forecast, context.data
    images = min(MOST_IMAGES, len(data.train) + len(data.validation))
    has_full_classes = len(data.train) >= _MANY_IN_A_CLASS * len(data.labels)
    has_much_data = has_rivals and data.folds is None and images > 2 * _MOST_SAMPLED
    has_much_data &= has_full_classes
    share = _SHARE_OF_TIME_WITH_MUCH_DATA if has_much_data else _SHARE_OF_TIME
    needed = images if data.folds is not None else min(images, _LEAST_SAMPLED)
    tests = max(1, context.search.test_images)
    share_of_an_image = min(share / needed, _SHARE_OF_TIME_FOR_TESTING / tests)

    def most_seconds() -> float:
        return share_of_an_image * (forecast.seconds_left() or math.inf) * forecast.most_threads

    if not (found := await _first_that_fits(context, space, most_seconds)):
        return FrozenBudget("")
    (body, seconds), left = found, forecast.seconds_left() or math.inf
    fitted = max(needed, int(min(share * left * forecast.most_threads / seconds, images)))
    sampled = min(fitted, _LEAST_SAMPLED if has_much_data else _MOST_SAMPLED)
    for_points = (share if has_much_data else _SHARE_OF_TIME_FOR_POINTS) * left
    points = int(min(points, for_points / _SECONDS_OF_A_POINT / max(1, sampled / 200)))
    return FrozenBudget(text_of(body), seconds, sampled, fitted, points)


async def _first_that_fits(
    context: Context, space: PretrainedSpace, most_seconds: Callable[[], float]
) -> tuple[Body, float] | None:
    """Gives a body and its seconds for an image. Each timing shortens the time that is left.

    The last body has only to keep the user's limits, however short the time is.
    """
    spec = context.tracked.search.spec
    # Each timing says how many times slower this machine is than the catalogue's.
    slowdowns: list[float] = []
    for body in space.bodies:
        is_last, listed = body == space.bodies[-1], sum(network.milliseconds for network in body)
        # Each parameter takes a byte or more, so a body that is too large need not be fetched.
        if sum(network.backbone.parameters for network in body) > (spec.max_size_bytes or math.inf):
            continue
        most_milliseconds = min(
            1000 * most_seconds(), _HOPELESS * (spec.max_latency_ms or math.inf)
        )
        if listed * min(slowdowns, default=1) > most_milliseconds and not is_last:
            continue
        if not await context.search.fetcher.has(network.backbone for network in body):
            continue
        context.tracked.update(activity="timing pretrained networks")
        candidate = even_candidate(space, body)
        seconds = (await context.limits.footprint(candidate)).latency_ms / 1000
        if (is_last or seconds <= most_seconds()) and await context.limits.excess(candidate) <= 1:
            return body, seconds
        slowdowns.append(1000 * seconds / listed)
    return None
