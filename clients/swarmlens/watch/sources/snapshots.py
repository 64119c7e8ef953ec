"""A camera whose URL gives one picture at each request."""

import time
from http.client import HTTPException
from typing import Any

from swarmlens.api.limits import MAX_IMAGE_BYTES
from swarmlens.errors import UnavailableError
from swarmlens.watch.sources.live import Capture, jpeg_capture
from swarmlens.watch.sources.source import STALL_SECONDS, stream_name
from swarmlens.watch.sources.web import Fetcher

_SECONDS_BETWEEN_WITHOUT_A_RATE = 0.2
_LONGEST_WAIT_SECONDS = 0.2


class SnapshotCamera:
    def __init__(self, fetcher: Fetcher, first_response: Any, rate: float | None) -> None:
        self._fetcher, self._response = fetcher, first_response
        self._least_gap = 0.0 if rate else _SECONDS_BETWEEN_WITHOUT_A_RATE
        self._asked = time.monotonic()

    def grab(self, due: float) -> Capture | None:
        if self._response is None:
            wait = max(due, self._asked + self._least_gap) - time.monotonic()
            time.sleep(min(max(wait, 0), _LONGEST_WAIT_SECONDS))
            if wait > _LONGEST_WAIT_SECONDS:
                return None
        self._asked = time.monotonic()
        try:
            with self._response or self._fetcher.get(STALL_SECONDS) as response:
                self._response, image = None, response.read(MAX_IMAGE_BYTES)
                is_whole = image and not response.length and not response.read(1)
        except (OSError, HTTPException, ValueError):
            is_whole = False
        if not is_whole:
            raise UnavailableError(f"{stream_name(self._fetcher.url)} has stopped sending pictures")
        return jpeg_capture(image)

    def close(self) -> None:
        if self._response:
            self._response.close()
