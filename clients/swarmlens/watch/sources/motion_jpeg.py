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
_END = re.compile(rb"\xff\xd9")
# An application's segment, with its length. It may hold a thumbnail, which has an end of its own.
_SEGMENT = re.compile(rb"\xff[\xe0-\xef\xfe](..)", re.DOTALL)
_LENGTH = re.compile(rb"content-length: *0*([1-9]\d{0,9})", re.IGNORECASE)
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
        end = int(length[1]) if length else self._find_end()
        self._read_up_to(end)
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

    def _find_end(self) -> int:
        at = 2
        while True:
            self._read_up_to(at + 4)
            if not (segment := _SEGMENT.match(self._unread, at)):
                return self._read_until(_END, at).end()
            at += 2 + int.from_bytes(segment[1])

    def _read_up_to(self, length: int) -> None:
        while len(self._unread) < length:
            self._read()

    def _read_until(self, marker: re.Pattern[bytes], searched: int = 0) -> re.Match[bytes]:
        while not (found := marker.search(self._unread, searched)):
            # A marker may be split between two reads.
            searched = max(searched, len(self._unread) - 2)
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
