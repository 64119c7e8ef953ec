"""Worker processes that running searches share."""

import asyncio
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import pebble

from swarmlens.errors import SwarmlensError
from swarmlens_search import worker

J = TypeVar("J")
R = TypeVar("R")

# On Linux, workers are forked from a process that has imported TensorFlow but run nothing,
# so a new one is ready at once. Elsewhere each has to import it.
FORKS_WORKERS = sys.platform == "linux"
# Keras keeps some memory for every model built.
_JOBS_PER_PROCESS = 10 if FORKS_WORKERS else 40
_RERUNS = 2


class WorkerLostError(SwarmlensError):
    """The job's process died on every try."""


class Worker:
    """One process at a time, replaced when it is worn out, dies or is cancelled."""

    def __init__(self, context: Any, datasets: Path) -> None:
        self._context = context
        self._datasets = datasets
        # A pool of one, since a pebble pool breaks as a whole when an idle process dies.
        self._pool: pebble.ProcessPool | None = None
        self._threads = 1
        self._thread = ThreadPoolExecutor(1)  # starting and stopping block

    async def run(self, function: Callable[[J], R], job: J) -> R:
        loop = asyncio.get_running_loop()
        for _ in range(1 + _RERUNS):
            try:
                future = await loop.run_in_executor(self._thread, self._schedule, function, job)
                return await asyncio.wrap_future(future)
            except (pebble.ProcessExpired, BrokenProcessPool):
                self._thread.submit(self._kill)
            except asyncio.CancelledError:
                self._thread.submit(self._kill)
                raise
        raise WorkerLostError(
            f"its worker died {1 + _RERUNS} times, perhaps for lack of memory: "
            "use fewer --workers, or a lower image_size or batch_size"
        )

    def close(self) -> None:
        self._thread.submit(self._kill)
        self._thread.shutdown()

    def _schedule(self, function: Callable[[J], R], job: J) -> "pebble.ProcessFuture[R]":
        # TensorFlow fixes its threads at its first operation.
        threads = getattr(job, "threads", 1)
        if self._pool is not None and not (self._pool.active and threads == self._threads):
            self._kill()
        if self._pool is None:
            self._threads = threads
            self._pool = pebble.ProcessPool(
                1, _JOBS_PER_PROCESS, worker.start, (self._datasets, threads), self._context
            )
        return self._pool.schedule(function, (job,))

    def _kill(self) -> None:
        if self._pool is not None:
            self._pool.stop()
            self._pool.join()
            self._pool = None


class WorkerPool:
    """Lends `size` workers, each to the waiting search that holds the fewest.

    A search that holds none never waits: another's long trial must not cost it its deadline.
    """

    def __init__(self, size: int, datasets: Path) -> None:
        self.size = size
        self._datasets = datasets
        self._context = multiprocessing.get_context("forkserver" if FORKS_WORKERS else "spawn")
        self._context.set_forkserver_preload(worker.PRELOAD)
        os.environ["PYTHONSAFEPATH"] = "1"  # workers import nothing from the current folder
        self._idle: list[Worker] = []
        self._held: Counter[str] = Counter()
        self._waiting: list[tuple[str, asyncio.Event, int]] = []

    def warm(self) -> None:
        """Starts TensorFlow's slow import, so that it overlaps with the upload."""
        if FORKS_WORKERS:
            from multiprocessing import forkserver

            forkserver.ensure_running()

    def share(self) -> int:
        """How many workers a search that holds none can expect."""
        return max(1, self.size // (len(+self._held) + 1))

    @asynccontextmanager
    async def lend(self, search: str, places: int = 1) -> AsyncIterator[Worker]:
        """A job on several threads takes the places of as many workers."""
        request = (search, asyncio.Event(), places)
        self._waiting.append(request)
        self._grant()
        try:
            await request[1].wait()
            lent = self._idle.pop() if self._idle else Worker(self._context, self._datasets)
            try:
                yield lent
            finally:
                self._idle.append(lent)
        finally:
            if request[1].is_set():
                self._held -= Counter({search: places})
            else:
                self._waiting.remove(request)
            self._grant()

    async def close(self) -> None:
        """Ends the idle workers. The pool stays usable."""
        idle, self._idle = self._idle, []
        await asyncio.gather(*(asyncio.to_thread(one.close) for one in idle))

    def _grant(self) -> None:
        while self._waiting:
            request = min(self._waiting, key=lambda request: self._held[request[0]])
            search, granted, places = request
            if self._held[search] and self._held.total() >= self.size:
                return
            self._waiting.remove(request)
            self._held[search] += places
            granted.set()
