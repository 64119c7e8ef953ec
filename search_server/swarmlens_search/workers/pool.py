"""The workers that running searches share."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from swarmlens_search.workers.executor import Executor, WorkerLostError

_RERUNS = 2
_SLOWEST = 10  # times a job's predicted time
UNPREDICTED_SECONDS = 60


class WorkerPool:
    """Lends the executor's places, each to the waiting search that holds the fewest.

    A search that holds none never waits: another's long trial must not cost it its deadline.
    """

    def __init__(self, executor: Executor, patience: float) -> None:
        self.executor, self._patience = executor, patience
        self._held: Counter[str] = Counter()
        self._waiting: list[tuple[str, asyncio.Event, int]] = []
        self.resize_listeners = [self._grant]
        executor.on_resize = self._tell_of_resize

    @property
    def size(self) -> int:
        return self.executor.size

    def share(self) -> int:
        """How many workers a search that holds none can expect."""
        return max(1, self.size // (len(self._held) + 1))

    @asynccontextmanager
    async def lend(self, search: str, places: int = 1) -> AsyncIterator[None]:
        """Lends places in which to call `run`. A job takes a place for each of its threads."""
        request = (search, asyncio.Event(), places)
        self._waiting.append(request)
        self._grant()
        try:
            await request[1].wait()
            yield
        finally:
            if request[1].is_set():
                self._held -= Counter({search: places})
            else:
                self._waiting.remove(request)
            self._grant()

    async def run[J, R](
        self, function: Callable[[J], R], job: J, predicted_seconds: float = UNPREDICTED_SECONDS
    ) -> R:
        for _ in range(1 + _RERUNS):
            try:
                return await self.executor.run(
                    function, job, self._patience + _SLOWEST * predicted_seconds
                )
            except WorkerLostError as error:
                last = str(error)
        raise WorkerLostError(
            f"its worker was lost {1 + _RERUNS} times (the last {last}), perhaps for lack of "
            "memory: use fewer --workers, or a lower image_size or batch_size. The server's log "
            "shows any other cause"
        )

    def _tell_of_resize(self) -> None:
        for listener in self.resize_listeners:
            listener()

    def _grant(self) -> None:
        while self._waiting:
            request = min(self._waiting, key=lambda request: self._held[request[0]])
            search, granted, places = request
            if self._held[search] and self._held.total() >= self.size:
                return
            self._waiting.remove(request)
            self._held[search] += places
            granted.set()
