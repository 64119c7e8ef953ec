"""The life that searches and comparisons share: queued, running, ended, and perhaps resumed."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from swarmlens.api.records import Job, SearchState
from swarmlens_core.faults import for_client

_log = logging.getLogger(__name__)


class Lifecycle[J: Job](ABC):
    """Runs each job of one kind as a task. Requests that change a job take turns."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._changing = asyncio.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    @abstractmethod
    def job(self, name: str) -> J: ...

    async def settled(self) -> None:
        """Returns once every change asked for so far has been made."""
        async with self._changing:
            return

    async def close(self) -> None:
        """Stops all work, and leaves unfinished jobs queued for the next start."""
        async with self._changing:
            await self._interrupt(self._tasks, SearchState.QUEUED)

    async def cancel(self, name: str) -> J:
        async with self._changing:
            await self._interrupt([self.job(name).name], SearchState.CANCELLED)
            return self.job(name)

    async def resume(self, name: str) -> J:
        async with self._changing:
            if (job := self.job(name)).state in (SearchState.CANCELLED, SearchState.FAILED):
                await self._interrupt([job.name], SearchState.QUEUED)
                await self._set_state(job.name, SearchState.QUEUED, error="")
                self._start(job.name)
            return self.job(name)

    @abstractmethod
    async def _work(self, name: str) -> None:
        """Takes the job from wherever it stands to its success, or raises."""

    @abstractmethod
    async def _set_state(self, name: str, state: SearchState, **fields: Any) -> None:
        """Stores the state of a job that is not running."""

    def _start(self, name: str) -> None:
        task = self._tasks[name] = asyncio.create_task(self._run(name))
        task.add_done_callback(lambda _: self._tasks.pop(name))

    async def _interrupt(self, names: Iterable[str], state: SearchState) -> None:
        tasks = {name: self._tasks[name] for name in names if name in self._tasks}
        for task in tasks.values():
            task.cancel()
        for name, task in tasks.items():
            await asyncio.wait([task])
            if not self.job(name).ended:
                await self._set_state(name, state)

    async def _run(self, name: str) -> None:
        try:
            await self._work(name)
        except Exception as error:
            cause = for_client(error.exceptions[0] if isinstance(error, ExceptionGroup) else error)
            _log.error("%s failed: %s", name, cause)
            await self._set_state(name, SearchState.FAILED, error=str(cause))
        else:
            _log.info("%s succeeded", name)
