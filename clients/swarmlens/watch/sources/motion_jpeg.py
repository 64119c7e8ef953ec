"""Reads Motion JPEG over HTTP without OpenCV, which hides when each byte arrives."""

import re
import time
from http.client import HTTPException
from typing import Any

from swarmlens.api.limits import MAX_IMAGE_BYTES, MIB
from swarmlens.errors import UnavailableError
from swarmlens.watch.sources.freshness import LagDetector
from swarmlens.watch.sources.live import Capture, jpeg_capture
from swarmlens.watch.sources.source import STALL_SECONDS

_START = re.compile(rb"\xff\xd8\xff")
# The end of a thumbnail inside the picture is followed by more of the picture.
_END = re.compile(rb"\xff\xd9(?=\x00*(\r?\n|--|\Z))")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_TIME = re.compile(rb"x-timestamp: *(\d+\.\d+)", re.IGNORECASE)


class MotionJpegCamera:
    def __init__(self, response: Any, name: str) -> None:
        self._response, self._name = response, name
        self._socket = response.fp.raw._sock  # No public call shortens the timeout after opening.
        self._unread = bytearray()
        self._lag = LagDetector(name)
        self._last_taken = 0.0

    def grab(self, due: float) -> Capture:
        start = self._read_until(_START).start()
        first_byte, headers = time.monotonic(), bytes(self._unread[:start])
        del self._unread[:start]
        length = _LENGTH.search(headers)
        end = int(length[1]) if length else self._read_until(_END).end()
        while len(self._unread) < end:
            self._read()
        jpeg = bytes(self._unread[:end])
        del self._unread[:end]
        self._socket.settimeout(STALL_SECONDS)

        taken = float(stamp[1]) if (stamp := _TIME.search(headers)) else 0.0
        if taken > self._last_taken:  # Some cameras always state the same time.
            self._lag.require_on_time(taken, time.monotonic())
        else:
            self._lag.require_pauses(first_byte, time.monotonic())
        self._last_taken = taken
        return jpeg_capture(jpeg)

    def close(self) -> None:
        self._response.close()

    def _read_until(self, marker: re.Pattern[bytes]) -> re.Match[bytes]:
        searched = 0
        while not (found := marker.search(self._unread, searched)):
            searched = max(0, len(self._unread) - 2)  # A marker may be split between two reads.
            self._read()
        return found

    def _read(self) -> None:
        try:
            more = self._response.read1(MIB)
        except (OSError, HTTPException):
            more = b""
        if not more or len(self._unread) > MAX_IMAGE_BYTES:
            raise UnavailableError(f"{self._name} has stopped sending pictures")
        self._unread += more
