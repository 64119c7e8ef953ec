"""A camera as its views see it: decoded pictures, and whether it still works."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from swarmlens.watch.sources import is_live, is_stills, open_source
from swarmlens.watch.sources.live import Capture, LiveSource, jpeg_capture
from swarmlens.watch.sources.pace import Pace
from swarmlens.watch.unattended import settings
from swarmlens.watch.unattended.regions import Pixels, decoded

# Whatever has been silent for this long is lost. The rest of three seconds is for saying so.
SILENT_SECONDS = 2.5
STARTING = "starting"


class Picture(NamedTuple):
    pixels: Pixels
    capture: Capture
    number: int
    taken: float


class Camera:
    def __init__(self, chosen: settings.Camera) -> None:
        name, self._fps = chosen.source, chosen.fps
        has_own_rate = not is_live(name) and not is_stills(name)
        self._source = open_source(
            name, fps=None if has_own_rate else chosen.fps, resolution=chosen.resolution
        )
        self.is_live, self._is_unreadable = self._source.live, False

    def pictures(self) -> Iterator[Picture]:
        """A recording plays at its own speed, and then ends."""
        for capture, number, taken in self._captures():
            pixels = decoded(capture.encode()) if capture.pixels is None else capture.pixels
            self._is_unreadable = pixels is None
            if pixels is not None:
                yield Picture(pixels, capture, number, taken)

    def fault(self, now: float) -> str:
        if self._source.problem:
            return self._source.problem
        if isinstance(self._source, LiveSource) and now - self._source.last_heard > SILENT_SECONDS:
            return STARTING if self._source.last_heard == -math.inf else "the camera is silent"
        return "the camera's picture cannot be read" if self._is_unreadable else ""

    def stop(self) -> None:
        if isinstance(self._source, LiveSource):
            self._source.stop()

    def close(self) -> None:
        self._source.close()

    def _captures(self) -> Iterator[tuple[Capture, int, float]]:
        if isinstance(self._source, LiveSource):
            yield from self._source.captures()
            return
        pace = Pace(self._fps)
        for shot in self._source.in_real_time():
            if pace.takes(shot.taken):
                yield jpeg_capture(shot.frame.image), shot.frame.id, shot.taken
