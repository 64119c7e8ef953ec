"""A camera whose URL gives one picture at each request."""

import time
from http.client import HTTPException
from typing import Any

from swarmlens.api.limits import MAX_IMAGE_BYTES
from swarmlens.errors import UnavailableError
from swarmlens.watch.sources.freshness import Renewals
from swarmlens.watch.sources.live import Capture, jpeg_capture
from swarmlens.watch.sources.source import STALL_SECONDS, stream_name
from swarmlens.watch.sources.web import Fetcher

_USUAL_RATE = 5
_LONGEST_WAIT_SECONDS = 0.2


class SnapshotCamera:
    def __init__(self, fetcher: Fetcher, first_response: Any, rate: float | None) -> None:
        self._fetcher, self._response = fetcher, first_response
        self._rate, self._renewals = rate, Renewals()
        self._not_before = 0.0

    def grab(self, due: float) -> Capture | None:
        if self._response is None:
            wait = max(due, self._not_before) - time.monotonic()
            time.sleep(min(max(wait, 0), _LONGEST_WAIT_SECONDS))
            if wait > _LONGEST_WAIT_SECONDS:
                return None
        asked = time.monotonic()
        try:
            with self._response or self._fetcher.get(STALL_SECONDS) as response:
                self._response, image = None, response.read(MAX_IMAGE_BYTES)
                is_whole = image and not response.length and not response.read(1)
        except (OSError, HTTPException, ValueError):
            is_whole = False
        if not is_whole:
            raise UnavailableError(f"{stream_name(self._fetcher.url)} has stopped sending pictures")
        capture = jpeg_capture(image)
        is_early = self._renewals.is_early(capture.checksum, asked)
        if is_early or not self._rate:  # `due` moves on only with a rate and a new picture.
            self._not_before = asked + 1 / (self._rate or _USUAL_RATE)
        return None if is_early else capture

    def close(self) -> None:
        if self._response:
            self._response.close()
