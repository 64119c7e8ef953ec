"""Runs jobs on a thread for each core, behind one queue."""

import asyncio
import queue
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from swarmlens.errors import OverloadedError
from swarmlens_inference import metrics

MAX_WAITING = 256


class _Place(threading.local):
    among: "Threads | None" = None  # The current thread belongs to this pool, if to any.


_place = _Place()


def step_aside() -> None:
    """A job calls this if it turns out long. A new thread takes its place, so no frame waits."""
    if threads := _place.among:
        threads._add_thread()
        _place.among = None


def outcome_of[T](work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except Exception as error:
        return error


def settle[T](future: asyncio.Future[T], outcome: T | Exception) -> None:
    if future.cancelled():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


class Threads:
    """Runs jobs in the order they come. That is fair because no caller may queue more than a few.

    It is leaner than `run_in_executor`, whose two futures cost a tenth of a small frame's time.
    """

    def __init__(self, count: int, prepare: Callable[[], None] = lambda: None) -> None:
        """Each thread calls `prepare` first."""
        self.count, self._prepare = count, prepare
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._unfinished = self._calls = 0
        # Single calls wait outside the queue, where a flood of them delays no stream.
        self._admitted = asyncio.Semaphore(2 * count)
        self._threads: set[threading.Thread] = set()
        for _ in range(count):
            self._add_thread()

    @property
    def has_idle(self) -> bool:
        return self._unfinished < self.count

    def start[T](self, work: Callable[[], T], done: Callable[[T | Exception], None]) -> None:
        """Calls `done` on the event loop with what `work` returned or raised."""
        self._unfinished += 1
        self._jobs.put((work, done))

    async def run[T](self, work: Callable[[], T]) -> T:
        """Runs a single call's work, or refuses it when the queue is full."""
        if self._calls >= self.count + MAX_WAITING:
            metrics.SHED.inc()
            raise OverloadedError("the server's queue is full: try again, with fewer calls at once")
        future: asyncio.Future[T] = self._loop.create_future()
        queued = perf_counter()

        def timed() -> T:
            metrics.QUEUE.observe(perf_counter() - queued)
            return work()

        self._calls += 1
        try:
            async with self._admitted:
                self.start(timed, partial(settle, future))
                return await future
        finally:
            self._calls -= 1

    def close(self) -> None:
        for _ in range(self.count):
            self._jobs.put(None)
        while running := [thread for thread in self._threads.copy() if thread.is_alive()]:
            running[0].join()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._work, daemon=True)
        self._threads.add(thread)
        thread.start()

    def _work(self) -> None:
        self._prepare()
        _place.among = self
        while _place.among and (job := self._jobs.get()):
            work, done = job
            self._loop.call_soon_threadsafe(self._finish, done, outcome_of(work))
            del job, work, done  # An idle thread must keep no frame in memory.
        self._threads.remove(threading.current_thread())

    def _finish(self, done: Callable[[object], None], outcome: object) -> None:
        self._unfinished -= 1
        done(outcome)
