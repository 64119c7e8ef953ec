"""Passes a camera's newest frame, and what is wrong with it, to the pages that watch."""

import asyncio
import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import WSMsgType, web

# A page that hears nothing for several beats knows that the command is frozen.
_SECONDS_BETWEEN_BEATS = 0.5
_MOST_SECONDS_LATE = 2
_SECONDS_TO_SAY_THE_END = 1


class Feed:
    """Any thread may publish. A slow page misses frames, and delays nothing.

    Each message is a line of JSON, followed by the image if `facts` is set. The page answers each.
    """

    def __init__(self, rate: float | None = None) -> None:
        self._fresh_seconds = _MOST_SECONDS_LATE + (1 / rate if rate else 0)
        self._frame: tuple[dict[str, Any], bytes, float] | None = None
        self._status: dict[str, Any] = {}
        self._viewers: set[Callable[[], object]] = set()
        self._changed = threading.Condition()

    def show(self, facts: dict[str, Any], image: bytes, taken: float) -> None:
        """`taken` is by `time.monotonic`."""
        with self._changed:
            self._frame = (facts, image, taken)
            self._publish({})

    def interrupt(self, title: str, detail: str) -> None:
        """Says why there are no frames, until the next one."""
        self._publish({"title": title, "detail": detail})

    def end(self, title: str, detail: str = "", *, keeps_verdict: bool = False) -> None:
        """Returns once the open pages have the last frame and these words, or soon after."""
        self._publish({"title": title, "detail": detail, "ended": True, "keeps": keeps_verdict})
        with self._changed:
            self._changed.wait_for(lambda: not self._viewers, _SECONDS_TO_SAY_THE_END)

    def wait_for_viewer(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._viewers, seconds)

    async def send_to(self, socket: web.WebSocketResponse) -> None:
        """Returns when the feed has ended or the page has left."""
        news = asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)
        with self._changed:
            self._viewers.add(wake)
            self._changed.notify_all()
        try:
            with suppress(ConnectionError):
                await self._send_each_change(socket, news)
        finally:
            with self._changed:
                self._viewers.remove(wake)
                self._changed.notify_all()

    async def _send_each_change(self, socket: web.WebSocketResponse, news: asyncio.Event) -> None:
        sent = None
        while True:
            news.clear()
            with self._changed:
                frame, header, image = self._frame, dict(self._status), b""
            if frame:
                header |= {"age": time.monotonic() - frame[2], "fresh": self._fresh_seconds}
            if frame and frame is not sent:
                header["facts"], image, _ = sent = frame
            await socket.send_bytes(json.dumps(header).encode() + b"\n" + image)
            if (await socket.receive()).type is not WSMsgType.TEXT or header.get("ended"):
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _SECONDS_BETWEEN_BEATS)

    def _publish(self, status: dict[str, Any]) -> None:
        with self._changed:
            if not self._status.get("ended"):
                self._status = status
            for wake in self._viewers:
                wake()


async def open_socket(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False)  # JPEG does not shrink.
    await socket.prepare(request)
    return socket
