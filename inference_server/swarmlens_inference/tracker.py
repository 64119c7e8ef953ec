"""Follows faces through one stream, so that most frames need no full detection."""

from typing import NamedTuple

import cv2
import numpy as np

from swarmlens_core.faces import FULL_SIDE, Face, FaceDetector, distinct
from swarmlens_core.pictures import Picture, Pixels

# By capture time. Any new face is found by a full detection, and a large one sooner, by a scan.
_MOST_SECONDS_BETWEEN_FULL = 1.15
_MOST_SECONDS_BETWEEN_SCANS = 0.195
_SCAN_WIDTH = 256  # a face a tenth of the frame wide still has 25 pixels

_TILE = 64
_TILE_TO_FACE = 1.6
_KEEP_SCORE = 0.4  # lower than for a new face, so that a faint one does not flicker
_UNCHANGED_LEVELS = 2.5  # mean difference; about the noise of a camera


class _Track(NamedTuple):
    face: Face
    # Its surroundings at the last full detection, until they change.
    anchor: Pixels | None = None


class FaceTracker:
    """Give it a stream's frames one at a time, in order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._size = (0, 0)
        self._last_full = self._last_scan = self._last_frame = -np.inf

    def expected_scale(self, picture: Picture, time: float, crop_size: float) -> float:
        """How finely to decode, so that one decoding serves the frame. Safe to ask out of turn."""
        if self._needs_full(picture, time):
            looking = FULL_SIDE / max(picture.width, picture.height)
        else:
            looking = _SCAN_WIDTH / picture.width if self._needs_scan(time) else 0
        size = max(crop_size, _TILE / _TILE_TO_FACE)
        return max([looking, *(size / track.face.side for track in self._tracks)])

    def find(self, detector: FaceDetector, picture: Picture, time: float) -> list[Face]:
        tracks = None if self._needs_full(picture, time) else self._follow(detector, picture, time)
        # Whenever a face comes or goes, a full detection has the last word.
        if tracks is None or len(tracks) != len(self._tracks):
            tracks = [_Track(face, _tile(picture, face)) for face in detector.find(picture)]
            self._size = (picture.width, picture.height)
            self._last_full = self._last_scan = time
        self._tracks, self._last_frame = tracks, time
        return [track.face for track in tracks]

    def _needs_full(self, picture: Picture, time: float) -> bool:
        goes_on = self._size == (picture.width, picture.height) and time > self._last_frame
        return not goes_on or self._next_frame(time) - self._last_full > _MOST_SECONDS_BETWEEN_FULL

    def _needs_scan(self, time: float) -> bool:
        return self._next_frame(time) - self._last_scan > _MOST_SECONDS_BETWEEN_SCANS

    def _next_frame(self, time: float) -> float:
        """When the next frame is due. What would be too late by then is done now."""
        return 2 * time - self._last_frame

    def _follow(self, detector: FaceDetector, picture: Picture, time: float) -> list[_Track]:
        # A face that has not moved keeps its box, and so gets the label that a still would.
        resting: dict[Face, Pixels] = {}
        moving: list[tuple[Face, Pixels]] = []
        for face, anchor in self._tracks:
            tile = _tile(picture, face)
            if anchor is not None and _is_unchanged(tile, anchor):
                resting[face] = anchor
            else:
                moving.append((face, tile))
        faces = [*resting, *_look_near(detector, moving)]
        if self._needs_scan(time):
            self._last_scan = time
            seen = detector.find_at(picture, min(1.0, _SCAN_WIDTH / picture.width))
            # A scan's boxes are coarse, so they yield to any box that they overlap.
            faces += [face._replace(score=_KEEP_SCORE / 2) for face in seen]
        return [_Track(face, resting.get(face)) for face in distinct(faces)]


def _tile(picture: Picture, face: Face) -> Pixels:
    return picture.square(*face.centre, face.side * _TILE_TO_FACE, _TILE)


def _is_unchanged(tile: Pixels, anchor: Pixels) -> bool:
    return cv2.norm(tile, anchor, cv2.NORM_L1) < _UNCHANGED_LEVELS * tile.size


def _look_near(detector: FaceDetector, moving: list[tuple[Face, Pixels]]) -> list[Face]:
    """Finds each face again in its tile. The tiles go through the detector as one strip."""
    if not moving:
        return []
    strip = np.concatenate([tile for _, tile in moving])
    found: dict[int, Face] = {}
    for face in detector.detect(strip, _KEEP_SCORE):  # largest first
        index = int(face.centre[1] // _TILE)
        # A much smaller face is a neighbour, which has a tile of its own.
        if (
            0 <= index < len(moving)
            and index not in found
            and face.side > _TILE / _TILE_TO_FACE / 1.6
        ):
            before = moving[index][0]
            span = before.side * _TILE_TO_FACE
            x, y = before.centre
            found[index] = face.placed(span / _TILE, x - span / 2, y - span / 2 - index * span)
    return list(found.values())
