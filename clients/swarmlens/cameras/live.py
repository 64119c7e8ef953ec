"""Reads a camera without pause and keeps only its newest frame, so delay cannot build up."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple, Protocol

from swarmlens.cameras.source import STALL_SECONDS, Shot, Source
from swarmlens.errors import UnavailableError
from swarmlens.records import Frame

_SECONDS_BEFORE_REOPENING = 0.5


class Device(Protocol):
    """An open camera. It raises when it fails, and when it stalls for `STALL_SECONDS`."""

    def grab(self) -> Callable[[], bytes]:
        """Waits for a picture. Encoding it may be put off, as many are never sent."""

    def close(self) -> None: ...


class _Grabbed(NamedTuple):
    number: int
    time: float
    encode: Callable[[], bytes]


class LiveSource(Source):
    """Never ends until it is closed: a camera that fails is opened again."""

    live = True

    def __init__(self, open_device: Callable[[], Device], rate: float | None = None) -> None:
        self.rate = rate
        self._open_device = open_device
        self._newest: _Grabbed | None = None
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __iter__(self) -> Iterator[Shot]:
        due = 0.0
        while not self._closed.wait(max(0.0, due - time.monotonic())):
            with self._news:
                self._news.wait_for(lambda: self._newest or self._closed.is_set())
                grabbed, self._newest = self._newest, None
            if grabbed:
                if self.rate:
                    due = max(due + 1 / self.rate, time.monotonic() + 0.5 / self.rate)
                frame = Frame(grabbed.number, grabbed.encode(), grabbed.time, live=True)
                yield Shot(frame, grabbed.time)

    def require_picture(self) -> None:
        with self._news:
            self._news.wait_for(lambda: self._newest or self.problem)
            if self.problem:
                raise UnavailableError(self.problem)

    def close(self) -> None:
        self._closed.set()
        with self._news:
            self._news.notify_all()
        # Python must not exit while a camera library is in the middle of a read.
        self._reader.join(4 * STALL_SECONDS)

    def _read(self) -> None:
        number = 0
        while not self._closed.is_set():
            try:
                with closing(self._open_device()) as device:
                    while not self._closed.is_set():
                        encode = device.grab()
                        self._publish(_Grabbed(number, time.monotonic(), encode), "")
                        number += 1
            except Exception as error:  # camera libraries raise all kinds
                self._publish(None, str(error) or "the camera failed")
                if self.on_problem:
                    self.on_problem(self.problem)
                self._closed.wait(_SECONDS_BEFORE_REOPENING)

    def _publish(self, grabbed: _Grabbed | None, problem: str) -> None:
        with self._news:
            self._newest, self.problem = grabbed, problem
            self._news.notify_all()
