"""Reads a camera without pause and keeps only its newest frame, so delay cannot build up."""

import math
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, NamedTuple, Protocol

from swarmlens.api.records import Frame
from swarmlens.errors import UnavailableError
from swarmlens.watch.sources.freshness import FreezeDetector
from swarmlens.watch.sources.pace import Pace
from swarmlens.watch.sources.source import STALL_SECONDS, Shot, Source

_SECONDS_BEFORE_REOPENING = 0.5
_TRIES_AT_THE_START = 3


class Capture(NamedTuple):
    encode: Callable[[], bytes]  # Encoding is put off, as many pictures are never sent.
    checksum: int  # Equal pictures have equal checksums.
    is_keyframe: bool = True  # A keyframe owes nothing to the pictures before it.
    pixels: Any = None  # A camera that has decoded the picture gives it here, as BGR.


def jpeg_capture(jpeg: bytes) -> Capture:
    """Only the picture's data is summed, since the headers before it may hold the time."""
    return Capture(lambda: jpeg, zlib.crc32(jpeg.rpartition(b"\xff\xda")[2]))


class Device(Protocol):
    """An open camera. It raises when it fails, and when it stalls for `STALL_SECONDS`."""

    def grab(self, due: float) -> Capture | None:
        """Waits for a picture. Before the time `due` none is needed, so it may give None."""

    def close(self) -> None: ...


class LiveSource(Source):
    """This source ends only when it is closed: a camera that fails is opened again."""

    live = True

    def __init__(self, open_device: Callable[[], Device], rate: float | None = None) -> None:
        self.rate = rate
        self.last_heard = -math.inf  # The camera was known to work at this `time.monotonic`.
        self._open_device = open_device
        self._newest: tuple[Capture, int, float] | None = None
        self._failures_in_a_row = 0
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __iter__(self) -> Iterator[Shot]:
        for capture, number, taken in self.captures():
            yield Shot(Frame(number, capture.encode(), taken, live=True), taken)

    def captures(self) -> Iterator[tuple[Capture, int, float]]:
        """Gives each picture before it is encoded, with its number and the time of its arrival."""
        while not self._closed.is_set():
            with self._news:
                self._news.wait_for(lambda: self._newest or self._closed.is_set())
                grabbed, self._newest = self._newest, None
            if grabbed:
                yield grabbed

    def require_picture(self) -> None:
        with self._news:
            self._news.wait_for(
                lambda: self._newest or self._failures_in_a_row >= _TRIES_AT_THE_START
            )
            if self.problem:
                raise UnavailableError(self.problem)

    def stop(self) -> None:
        """Begins to close, and does not wait."""
        self._closed.set()
        with self._news:
            self._news.notify_all()

    def close(self) -> None:
        self.stop()
        # Python must not exit while a camera library is in the middle of a read.
        self._reader.join(4 * STALL_SECONDS)

    def _read(self) -> None:
        number, freezes = 0, FreezeDetector()  # A frozen camera stays so when it is opened again.
        while not self._closed.is_set():
            try:
                with closing(self._open_device()) as device:
                    pace = Pace(self.rate)
                    while not self._closed.is_set():
                        capture = device.grab(pace.due)
                        self.last_heard = now = time.monotonic()
                        if capture:
                            freezes.require_change(capture.checksum, capture.is_keyframe, now)
                            if pace.takes(now):
                                self._publish((capture, number, now), "")
                        number += 1
            except Exception as error:  # Camera libraries raise errors of all kinds.
                self._publish(None, str(error) or "the camera failed")
                if self.on_problem:
                    with suppress(Exception):  # A listener's error must not end the camera.
                        self.on_problem(self.problem)
                self._closed.wait(_SECONDS_BEFORE_REOPENING)

    def _publish(self, grabbed: tuple[Capture, int, float] | None, problem: str) -> None:
        with self._news:
            self._newest, self.problem = grabbed, problem
            self._failures_in_a_row = self._failures_in_a_row + 1 if problem else 0
            self._news.notify_all()
