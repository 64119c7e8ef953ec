"""Reads a camera without pause and keeps only its newest frame, so delay cannot build up."""

import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple, Protocol

from swarmlens.cameras.freshness import Repeats
from swarmlens.cameras.source import STALL_SECONDS, Shot, Source
from swarmlens.errors import UnavailableError
from swarmlens.records import Frame

_SECONDS_BEFORE_REOPENING = 0.5
_TRIES_AT_THE_START = 3


class Capture(NamedTuple):
    # Encoding may be put off, as many pictures are never sent.
    encode: Callable[[], bytes]
    # Equal for equal pictures.
    checksum: int
    # Whether it owes nothing to the pictures before it.
    is_keyframe: bool = True


def jpeg_capture(jpeg: bytes) -> Capture:
    """Only the scan counts, since the headers before it may hold the time."""
    return Capture(lambda: jpeg, zlib.crc32(jpeg.rpartition(b"\xff\xda")[2]))


class Device(Protocol):
    """An open camera. It raises when it fails, and when it stalls for `STALL_SECONDS`."""

    def grab(self) -> Capture:
        """Waits for a picture."""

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
        self._failures_in_a_row = 0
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
            self._news.wait_for(
                lambda: self._newest or self._failures_in_a_row >= _TRIES_AT_THE_START
            )
            if self.problem:
                raise UnavailableError(self.problem)

    def close(self) -> None:
        self._closed.set()
        with self._news:
            self._news.notify_all()
        # Python must not exit while a camera library is in the middle of a read.
        self._reader.join(4 * STALL_SECONDS)

    def _read(self) -> None:
        number, repeats = 0, Repeats()  # a frozen camera stays so when it is opened again
        while not self._closed.is_set():
            try:
                with closing(self._open_device()) as device:
                    while not self._closed.is_set():
                        capture, now = device.grab(), time.monotonic()
                        repeats.require_change(capture.checksum, capture.is_keyframe, now)
                        self._publish(_Grabbed(number, now, capture.encode), "")
                        number += 1
            except Exception as error:  # camera libraries raise all kinds
                self._publish(None, str(error) or "the camera failed")
                if self.on_problem:
                    with suppress(Exception):  # a closed log must not end the camera
                        self.on_problem(self.problem)
                self._closed.wait(_SECONDS_BEFORE_REOPENING)

    def _publish(self, grabbed: _Grabbed | None, problem: str) -> None:
        with self._news:
            self._newest, self.problem = grabbed, problem
            self._failures_in_a_row = self._failures_in_a_row + 1 if problem else 0
            self._news.notify_all()
