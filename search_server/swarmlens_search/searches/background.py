"""The running tasks of searches or of comparisons, by name."""

import asyncio
from collections.abc import Coroutine, Iterable


class Background:
    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def names(self) -> list[str]:
        return list(self._tasks)

    def start(self, name: str, work: Coroutine[None, None, None]) -> None:
        task = self._tasks[name] = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._tasks.pop(name))

    async def interrupt(self, names: Iterable[str]) -> list[str]:
        """Returns those that were running, once they have stopped."""
        tasks = {name: self._tasks[name] for name in names if name in self._tasks}
        for task in tasks.values():
            task.cancel()
        if tasks:
            await asyncio.wait(tasks.values())
        return list(tasks)
