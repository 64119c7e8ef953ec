"""Answers each stream's requests in order, fairly, and on every core that is free."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from swarmlens.errors import OverloadedError, SwarmlensError, UnavailableError
from swarmlens_core.faults import for_client
from swarmlens_inference import metrics
from swarmlens_inference.threads import Threads
from swarmlens_inference.turns import Turn

MAX_STREAMS = 1024
_READ_AHEAD = 8
_LIVE_WAIT_SECONDS = 0.5


class Conversation[Request, Response](Protocol):
    """What one protocol does with the requests of one stream."""

    def take_quickly(self, request: Request, done: Callable[[Response], None]) -> bool:
        """Takes a request that is too small for a job of its own, and says whether it did."""

    def is_live(self, request: Request) -> bool: ...

    def answer(self, request: Request, turn: Turn) -> Response: ...

    def refusal(self, request: Request, error: SwarmlensError) -> Response: ...


@dataclass(slots=True)
class _Entry:
    request: Any
    arrived: float
    response: Any = None


class Streams:
    """All of a server's open streams, which share its threads."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._open: set[_Stream[Any, Any]] = set()
        self._stopping = False

    async def answer[Request, Response](
        self, requests: AsyncIterator[Request], conversation: Conversation[Request, Response]
    ) -> AsyncGenerator[Response]:
        if len(self._open) >= MAX_STREAMS:
            raise OverloadedError(f"the server has its limit of {MAX_STREAMS} streams: try another")
        if not self._stopping:
            stream = _Stream(requests, conversation, self._threads)
            self._open.add(stream)
            metrics.STREAMS.inc()
            try:
                while (response := await stream.next_response()) is not None:
                    yield response
            finally:
                stream.abandon()
                self._open.remove(stream)
                metrics.STREAMS.dec()
        if self._stopping:
            raise UnavailableError("the server is stopping")

    def stop(self) -> None:
        """Reads no more. Each stream ends once what it has read is answered."""
        self._stopping = True
        for stream in self._open:
            stream.reader.cancel()


class _Stream[Request, Response]:
    def __init__(
        self,
        requests: AsyncIterator[Request],
        conversation: Conversation[Request, Response],
        threads: Threads,
    ) -> None:
        self._conversation = conversation
        self._threads = threads
        self._unsent: deque[_Entry] = deque()
        self._unstarted: deque[_Entry] = deque()
        self._running = 0
        self._last_turn: Turn | None = None
        self._room = asyncio.Semaphore(_READ_AHEAD - 1)  # It is taken after each read.
        self._news = asyncio.Event()
        self.reader = asyncio.create_task(self._read(requests))
        self.reader.add_done_callback(lambda _: self._news.set())

    async def next_response(self) -> Response | None:
        while not self._unsent or self._unsent[0].response is None:
            if self.reader.done() and not self._unsent:
                return None if self.reader.cancelled() else self.reader.result()
            self._news.clear()
            await self._news.wait()
        self._room.release()
        response: Response = self._unsent.popleft().response
        return response

    def abandon(self) -> None:
        self.reader.cancel()
        self._unstarted.clear()

    async def _read(self, requests: AsyncIterator[Request]) -> None:
        async for request in requests:
            entry = _Entry(request, perf_counter())
            self._unsent.append(entry)
            if not self._conversation.take_quickly(request, partial(self._answered, entry)):
                self._unstarted.append(entry)
                self._start_jobs()
            if self._room.locked():
                self._shed_backlog()
            await self._room.acquire()

    def _shed_backlog(self) -> None:
        """Refuses waiting live frames, so that newer ones do not grow old in gRPC's buffers."""
        while len(self._unstarted) > 1 and self._conversation.is_live(self._unstarted[0].request):
            self._shed_now(self._unstarted.popleft())

    def _shed_now(self, entry: _Entry) -> None:
        self._answered(entry, self._shed(entry))

    def _start_jobs(self) -> None:
        # A stream runs one job at a time, so that streams take turns, or more while threads idle.
        while self._unstarted and (not self._running or self._threads.has_idle):
            entry = self._unstarted.popleft()
            if self._is_stale(entry):
                self._shed_now(entry)
                continue
            self._running += 1
            self._last_turn = Turn(self._last_turn)
            self._threads.start(
                partial(self._respond, entry, self._last_turn), partial(self._done, entry)
            )

    def _respond(self, entry: _Entry, turn: Turn) -> Response:
        try:
            metrics.QUEUE.observe(perf_counter() - entry.arrived)
            if self._is_stale(entry):
                return self._shed(entry)
            return self._conversation.answer(entry.request, turn)
        except Exception as error:
            metrics.REFUSED.inc()
            return self._conversation.refusal(entry.request, for_client(error))
        finally:
            turn.end()

    def _done(self, entry: _Entry, response: object) -> None:
        self._answered(entry, response)
        self._running -= 1
        self._start_jobs()

    def _answered(self, entry: _Entry, response: object) -> None:
        entry.request, entry.response = None, response
        self._news.set()

    def _is_stale(self, entry: _Entry) -> bool:
        late = perf_counter() - entry.arrived > _LIVE_WAIT_SECONDS
        return late and self._conversation.is_live(entry.request)

    def _shed(self, entry: _Entry) -> Response:
        metrics.SHED.inc()
        error = OverloadedError("the server is overloaded and shed this frame: send fewer")
        return self._conversation.refusal(entry.request, error)
