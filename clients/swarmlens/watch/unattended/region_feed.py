"""A view's region as a source for the camera loop. It knows which frames need not be sent."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from swarmlens.api.records import WHOLE_PICTURE, Frame, Model, Verdict, locator_name
from swarmlens.system.opencv import cv2
from swarmlens.watch.sources.source import Shot, Source
from swarmlens.watch.sources.video import jpeg_of
from swarmlens.watch.unattended.camera import Picture
from swarmlens.watch.unattended.regions import (
    Pixels,
    cut,
    largest_difference,
    model_input,
    sketch_of,
)

# A region has changed once any cell of its sketch is this many levels from the last one classified.
_LEVELS_OF_A_CHANGE = 8
# A change too faint for that is found by looking again after this long.
_SECONDS_A_VERDICT_LASTS = 60
# The server's tracker may take 1.2 s to find a small face, and needs frames until then.
_SECONDS_TO_FIND_FACES = 1.4
# The camera may have compressed the picture once already, so this adds as little as it can.
_JPEG_QUALITY = 95


@dataclass(frozen=True, kw_only=True)
class RegionShot(Shot):
    picture: Picture
    region: Sequence[float]
    sketch: Pixels


class RegionFeed(Source):
    """Like any live source, it keeps only its newest frame."""

    live = True

    def __init__(self, model: Model, region: Sequence[float]) -> None:
        self.model, self._region = model, region
        self.is_cropped = locator_name(model.crop) == WHOLE_PICTURE
        self._known: tuple[Pixels, Verdict, float] | None = None
        self._send_until = -math.inf
        self._newest: RegionShot | None = None
        self._news = threading.Condition()
        self._is_closed = False

    def shot_of(self, picture: Picture) -> RegionShot:
        """Its image is left empty until it is sent."""
        frame = Frame(picture.number, b"", picture.taken, live=True)
        sketch = sketch_of(cut(picture.pixels, self._region))
        return RegionShot(frame, picture.taken, picture=picture, region=self._region, sketch=sketch)

    def known_verdict(self, shot: RegionShot) -> Verdict | None:
        """Gives the last verdict, if that still holds for this shot."""
        if self._known and largest_difference(shot.sketch, self._known[0]) < _LEVELS_OF_A_CHANGE:
            _, verdict, taken = self._known
            is_current = self._send_until < shot.taken < taken + _SECONDS_A_VERDICT_LASTS
            return verdict if is_current else None
        if self.model.crop.faces:
            self._send_until = shot.taken + _SECONDS_TO_FIND_FACES
        return None

    def note(self, shot: RegionShot, verdict: Verdict) -> None:
        self._known = shot.sketch, verdict, shot.taken

    def forget(self) -> None:
        self._known = None

    def put(self, shot: RegionShot) -> None:
        with self._news:
            self._newest = shot
            self._news.notify_all()

    def __iter__(self) -> Iterator[Shot]:
        while True:
            with self._news:
                self._news.wait_for(lambda: self._newest or self._is_closed)
                shot, self._newest = self._newest, None
            if not shot:
                return
            yield replace(shot, frame=replace(shot.frame, image=self._image_of(shot.picture)))

    def close(self) -> None:
        with self._news:
            self._is_closed = True
            self._news.notify_all()

    def _image_of(self, picture: Picture) -> bytes:
        if self.is_cropped:  # A PPM loses nothing, and the server need not decode it.
            pixels = model_input(picture.capture, picture.pixels, self._region, self.model.crop)
            return cv2.imencode(".ppm", pixels)[1].tobytes()
        if self._region:
            return jpeg_of(cut(picture.pixels, self._region), _JPEG_QUALITY)
        return picture.capture.encode()
