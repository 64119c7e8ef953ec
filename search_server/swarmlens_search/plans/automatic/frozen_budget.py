"""Chooses the frozen networks that fit the limits, and how much the time allows them to see."""

import math
from dataclasses import dataclass

from swarmlens_search.families.pretrained.fitting import MOST_IMAGES
from swarmlens_search.families.pretrained.space import Body, Pretrained, PretrainedSpace, text_of
from swarmlens_search.plans.plan import Context

# A body is not even timed if it would take this many times the limit on the reference machine.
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
    left = forecast.seconds_left() or math.inf
    share = _SHARE_OF_TIME_WITH_MUCH_DATA if has_much_data else _SHARE_OF_TIME
    for_features, for_tests = (
        s * left * forecast.most_threads for s in (share, _SHARE_OF_TIME_FOR_TESTING)
    )
    needed = images if data.folds is not None else min(images, _LEAST_SAMPLED)
    most = min(for_features / needed, for_tests / max(1, context.search.test_images))
    for body in space.bodies:
        if seconds := await _seconds_if_it_fits(context, space, body, most):
            fitted = max(needed, int(min(for_features / seconds, images)))
            sampled = min(fitted, _LEAST_SAMPLED if has_much_data else _MOST_SAMPLED)
            for_points = (share if has_much_data else _SHARE_OF_TIME_FOR_POINTS) * left
            points = int(min(points, for_points / _SECONDS_OF_A_POINT / max(1, sampled / 200)))
            return FrozenBudget(text_of(body), seconds, sampled, fitted, points)
    return FrozenBudget("")


async def _seconds_if_it_fits(
    context: Context, space: PretrainedSpace, body: Body, most_seconds: float
) -> float | None:
    """The last body has only to keep the user's limits, however short the time is."""
    is_last, spec = body == space.bodies[-1], context.tracked.search.spec
    # Each parameter takes a byte or more, so a body that is too large need not even be fetched.
    if sum(network.backbone.parameters for network in body) > (spec.max_size_bytes or math.inf):
        return None
    most_milliseconds = min(1000 * most_seconds, spec.max_latency_ms or math.inf)
    is_hopeless = sum(network.milliseconds for network in body) > _HOPELESS * most_milliseconds
    if is_hopeless and not is_last:
        return None
    if not await context.search.fetcher.has(network.backbone for network in body):
        return None
    context.tracked.update(activity="timing pretrained networks")
    candidate = even_candidate(space, body)
    seconds = (await context.limits.footprint(candidate)).latency_ms / 1000
    fits = (is_last or seconds <= most_seconds) and await context.limits.excess(candidate) <= 1
    return seconds if fits else None
