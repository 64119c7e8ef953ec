"""A queue in which as many go ahead at once as the pool has workers, a number that may change."""

import asyncio
from collections import deque

from swarmlens_search.workers.pool import WorkerPool


class Gate:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool, self._inside = pool, 0
        self._waiting: deque[asyncio.Event] = deque()
        pool.resize_listeners.append(self._admit)

    async def enter(self) -> None:
        self._waiting.append(turn := asyncio.Event())
        self._admit()
        try:
            await turn.wait()
        except asyncio.CancelledError:
            if turn.is_set():
                self.leave()
            else:
                self._waiting.remove(turn)
            raise

    def leave(self) -> None:
        self._inside -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._inside < self._pool.size:
            self._inside += 1
            self._waiting.popleft().set()
