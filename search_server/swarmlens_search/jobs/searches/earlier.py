"""Finds an earlier search that has already shown trained networks to lose on these images."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from swarmlens.api.records import Search, SearchState, Trial
from swarmlens.errors import NotFoundError
from swarmlens_search.jobs.searches.preparation import Preparation
from swarmlens_search.store.tracking import TrackedSearch

_MOST_LOOKED_AT = 20
_LEAST_SHARED = 0.8  # of the new search's images


class Searches(Protocol):
    preparation: Preparation

    def all(self) -> Sequence[TrackedSearch]: ...

    async def trials_of(self, tracked: TrackedSearch) -> list[Trial]: ...


async def earlier_contest(searches: Searches, search: Search) -> Search | None:
    """It must have had the same request, and nearly the same images."""
    own = await asyncio.to_thread(searches.preparation.digests, search.spec.dataset)
    for tracked in reversed(searches.all()[-_MOST_LOOKED_AT:]):
        old = tracked.search
        if old.state is not SearchState.SUCCEEDED or not old.best:
            continue
        if replace(old.spec, dataset=search.spec.dataset) != search.spec:
            continue
        try:
            theirs = await asyncio.to_thread(searches.preparation.digests, old.spec.dataset)
        except NotFoundError:  # It has just been deleted.
            continue
        is_alike = old.best.space == search.spec.space and len(own & theirs) >= _LEAST_SHARED * len(
            own
        )
        if is_alike and any(trial.folds for trial in await searches.trials_of(tracked)):
            return old
    return None
