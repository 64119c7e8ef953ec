"""Runs each job in a child process, which can be killed at any moment."""

import asyncio
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import pebble

from swarmlens_core.native_output import native_output_to
from swarmlens_search.workers import worker
from swarmlens_search.workers.executor import (
    Executor,
    WorkerLostError,
    needs_tensorflow,
    threads_of,
)

# On Linux, workers are forked from a process that has imported TensorFlow but run nothing,
# so a new one is ready at once. Elsewhere each has to import it.
FORKS_WORKERS = sys.platform == "linux"
# Keras keeps some memory for every model built.
_JOBS_PER_PROCESS = 10 if FORKS_WORKERS else 40


class LocalExecutor(Executor):
    def __init__(self, size: int, datasets: Path) -> None:
        super().__init__()
        self.size, self._datasets = size, datasets
        multiprocessing.set_forkserver_preload(worker.PRELOAD)
        os.environ["PYTHONSAFEPATH"] = "1"  # workers import nothing from the current folder
        self._idle: list[_Process] = []
        self._processes: list[_Process] = []

    async def run[J, R](self, function: Callable[[J], R], job: J, seconds: float) -> R:
        if needs_tensorflow(job):
            self.warm()
        if not self._idle:
            self._processes.append(_Process(self._datasets, len(self._processes)))
            self._idle.append(self._processes[-1])
        # Starting afresh takes a second, and loses what the process has kept.
        process = max(reversed(self._idle), key=lambda one: one.suits(job))
        self._idle.remove(process)
        try:
            return await process.run(function, job, seconds)
        finally:
            self._idle.append(process)

    def widest(self) -> int:
        return self.size

    def warm(self) -> None:
        if FORKS_WORKERS:
            from multiprocessing import forkserver

            with native_output_to(sys.stderr):  # the log must get the last words of a crash
                forkserver.ensure_running()

    async def close(self) -> None:
        processes, self._processes, self._idle = self._processes, [], []
        await asyncio.gather(*(asyncio.to_thread(process.close) for process in processes))


class _Process:
    """A worker process, which is replaced when it is worn out, dies, hangs or is cancelled."""

    def __init__(self, datasets: Path, number: int) -> None:
        self._datasets, self._number = datasets, number
        # A pool of one, since a pebble pool breaks as a whole when an idle process dies.
        self._pool: pebble.ProcessPool | None = None
        self._needs = (1, False)
        self._thread = ThreadPoolExecutor(1)  # starting and stopping block

    async def run[J, R](self, function: Callable[[J], R], job: J, seconds: float) -> R:
        loop = asyncio.get_running_loop()
        try:
            future = await loop.run_in_executor(self._thread, self._schedule, function, job)
            async with asyncio.timeout(seconds):
                return await asyncio.wrap_future(future)
        except (pebble.ProcessExpired, BrokenProcessPool, TimeoutError) as error:
            self._thread.submit(self._kill)
            has_hung = isinstance(error, TimeoutError)
            raise WorkerLostError(f"hung for {seconds:.0f}s" if has_hung else "died") from None
        except asyncio.CancelledError:
            self._thread.submit(self._kill)
            raise

    def suits(self, job: object) -> bool:
        """TensorFlow fixes its threads at its first operation. Other jobs can run anywhere."""
        has_what_it_needs = self._needs == (threads_of(job), True) or not needs_tensorflow(job)
        return self._pool is not None and self._pool.active and has_what_it_needs

    def close(self) -> None:
        self._thread.submit(self._kill).result()

    def _schedule[J, R](self, function: Callable[[J], R], job: J) -> "pebble.ProcessFuture[R]":
        needs = threads, tensorflow = threads_of(job), needs_tensorflow(job)
        if not self.suits(job):
            self._kill()
        if self._pool is None:
            self._needs, start = needs, (self._datasets, threads, self._number, tensorflow)
            how: Any = multiprocessing.get_context(
                "forkserver" if FORKS_WORKERS and tensorflow else "spawn"
            )
            jobs = _JOBS_PER_PROCESS if tensorflow else 0  # 0 is no limit
            self._pool = pebble.ProcessPool(1, jobs, worker.start, start, how)
        return self._pool.schedule(function, (job,))

    def _kill(self) -> None:
        if self._pool is not None:
            self._pool.stop()
            self._pool.join()
            self._pool = None
