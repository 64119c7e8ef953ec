"""Chooses the frozen networks that fit the limits, and how much the time allows them to see."""

import asyncio
import math
from dataclasses import dataclass, replace

from swarmlens_search.families.pretrained.features import MOST_VIEWS
from swarmlens_search.families.pretrained.fitting import MOST_IMAGES
from swarmlens_search.families.pretrained.space import Body, Pretrained, PretrainedSpace, text_of
from swarmlens_search.plans.plan import Context

_MOST_BODIES = 2
# A body is not even timed if it would take this many times the limit on the reference machine.
_HOPELESS = 1.3
# Features may take this share of the time, and less where trained networks need the most of it.
_SHARE_OF_TIME, _SHARE_OF_TIME_WITH_MUCH_DATA, _SHARE_OF_TIME_FOR_TESTING = 0.45, 0.08, 0.4
_MOST_SAMPLED, _LEAST_SAMPLED = 600, 300
# Views and further bodies add a point or two, which is worth at most this many seconds of a core.
_MOST_IMAGES_WITH_VIEWS, _MOST_SECONDS_FOR_EXTRAS = 500, 40
# Trials and folds may take this share, at about this cost for each point of the search.
_SHARE_OF_TIME_FOR_POINTS, _SECONDS_OF_A_POINT = 0.35, 0.04


@dataclass(frozen=True)
class FrozenBudget:
    # These are written as the setting `networks` is. If empty, none fits.
    bodies: str
    # The slowest of them takes this long for an image.
    seconds_per_image: float = 0.0
    # The search judges candidates on `sampled` images, and the final fit learns `fitted`.
    sampled: int = 0
    fitted: int = 0
    views: int = 1
    points: int = 0


def even_candidate(space: PretrainedSpace, body: Body) -> Pretrained:
    own = space.with_settings(networks=text_of(body))
    return own.decode(own.even_points()[0])


async def fit_budget(context: Context, space: PretrainedSpace, points: int) -> FrozenBudget:
    forecast, data = context.forecast, context.data
    images = min(MOST_IMAGES, len(data.train) + len(data.validation))
    is_scarce = data.folds is not None or images <= 2 * _MOST_SAMPLED
    core_seconds = (forecast.seconds_left() or math.inf) * forecast.workers
    for_features = core_seconds * (_SHARE_OF_TIME if is_scarce else _SHARE_OF_TIME_WITH_MUCH_DATA)
    needed = images if data.folds is not None else min(images, _LEAST_SAMPLED)
    for_testing = core_seconds * _SHARE_OF_TIME_FOR_TESTING / max(1, context.search.test_images)
    timed = await _fitting_bodies(context, space, min(for_features / needed, for_testing))
    if not timed:
        return FrozenBudget("")
    seconds, extras = list(timed.values()), min(for_features, _MOST_SECONDS_FOR_EXTRAS)
    sampled = min(images, _MOST_SAMPLED, max(needed, int(min(for_features / seconds[0], images))))
    has_views = images <= _MOST_IMAGES_WITH_VIEWS and images * MOST_VIEWS * seconds[0] <= extras
    views = MOST_VIEWS if has_views else 1
    count = len(timed) if max(sampled, needed) * views * sum(seconds) <= extras else 1
    slowest = max(seconds[:count])
    fitted = max(sampled, needed, int(min(for_features / slowest, images)))
    budget = FrozenBudget(",".join(map(text_of, list(timed)[:count])), slowest, sampled, fitted)
    affordable = _SHARE_OF_TIME_FOR_POINTS * (forecast.seconds_left() or math.inf)
    points = int(min(points, affordable / _SECONDS_OF_A_POINT / max(1, sampled / 200)))
    return replace(budget, views=views, points=points)


async def _fitting_bodies(
    context: Context, space: PretrainedSpace, most_seconds: float
) -> dict[Body, float]:
    """Gives the first bodies that fit, with the seconds that each takes for an image."""
    limit = min(1000 * most_seconds, context.tracked.search.spec.max_latency_ms or math.inf)
    waiting = [b for b in space.bodies if sum(n.milliseconds for n in b) <= _HOPELESS * limit]
    waiting, found = waiting or list(space.bodies[-1:]), dict[Body, float]()

    async def seconds_of(body: Body) -> float | None:
        candidate = even_candidate(space, body)
        seconds = (await context.limits.footprint(candidate)).latency_ms / 1000
        is_quick = seconds <= most_seconds or body == space.bodies[-1]
        return seconds if is_quick and await context.limits.excess(candidate) <= 1 else None

    while waiting and len(found) < _MOST_BODIES:
        some, waiting = waiting[: _MOST_BODIES - len(found)], waiting[_MOST_BODIES - len(found) :]
        some = [b for b in some if await context.search.fetcher.has(n.backbone for n in b)]
        context.tracked.update(activity="timing pretrained networks")
        timed = zip(some, await asyncio.gather(*map(seconds_of, some)), strict=True)
        found |= {body: seconds for body, seconds in timed if seconds is not None}
    return found
