"""Fetches the backbones that a search needs, within its time, and tells it of the progress."""

import asyncio
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future

from swarmlens.errors import NotReadyError
from swarmlens_search.families.backbones.catalogue import Backbone
from swarmlens_search.families.backbones.fetching import fetch
from swarmlens_search.store.tracking import TrackedSearch

_SECONDS_BETWEEN_REPORTS = 0.25
_SHARE_OF_THE_TIME = 0.5


class Fetcher:
    def __init__(self, tracked: TrackedSearch, deadline: float | None) -> None:
        # This says why the first backbone that is lacking could not be had.
        self.failure = ""
        self._tracked, now = tracked, time.monotonic()
        self._until = deadline and now + _SHARE_OF_THE_TIME * (deadline - now)

    async def has(self, backbones: Iterable[Backbone]) -> bool:
        """After one failure it looks only in the cache, so that a dead network delays it once."""
        try:
            for backbone in backbones:
                await self._fetch(backbone)
        except NotReadyError as error:
            self.failure = self.failure or str(error)
            return False
        return True

    async def require(self, backbones: Iterable[Backbone]) -> None:
        if not await self.has(backbones):
            raise NotReadyError(self.failure)

    async def _fetch(self, backbone: Backbone) -> None:
        progress: list[str] = []
        done = Future[None]()

        def work() -> None:
            try:
                fetch(backbone, progress.append, only_from_cache=bool(self.failure))
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        # A download that outlasts the search goes on for the next one, but keeps no server alive.
        threading.Thread(target=work, daemon=True).start()
        waiting = asyncio.wrap_future(done)
        waiting.add_done_callback(lambda ended: ended.exception())
        while not (await asyncio.wait([waiting], timeout=_SECONDS_BETWEEN_REPORTS))[0]:
            if not progress:  # It is still looking in the cache.
                continue
            self._tracked.update(activity=progress[-1])
            if self._until and time.monotonic() > self._until:
                raise NotReadyError(
                    f"{backbone.repository} could not be fetched within the time limit: give "
                    "more --time once"
                )
        waiting.result()
