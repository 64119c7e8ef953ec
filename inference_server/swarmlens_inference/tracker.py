"""Follows faces through one stream, so that most frames need no full detection."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from swarmlens_core.faces import Face, FaceDetector, Region, distinct, full_scale
from swarmlens_core.pictures import CROP_DETAIL, Picture, Pixels
from swarmlens_inference.identities import Identities
from swarmlens_inference.motion import ScanHistory, sketch

# Times are capture times. Where the picture has changed, a coarse scan finds large new faces and a
# fine scan finds any. The whole picture is looked at again now and then, whatever the scans say.
# The first two are just off 0.2 and 1.2, so that rounding never decides at 5 frames a second.
_MOST_SECONDS_BETWEEN_COARSE = 0.195
_MOST_SECONDS_BETWEEN_FINE = 1.201
_SECONDS_BETWEEN_FULL = 10  # Each stream adds up to as much again.
_COARSE_WIDTH = 224  # A face a tenth of the frame wide still has 22 pixels.
_MOST_SCANNED_FINELY = 0.75  # Beyond this share of a picture, full detection costs little more.

# These values were set by hand for YuNet, and tried on the recordings of benchmarks/recordings.py.
_TILE = 64
_TILE_TO_FACE = 1.6
_FACE_IN_TILE = _TILE / _TILE_TO_FACE
_LEAST_FACE_IN_TILE = _FACE_IN_TILE / 1.6  # A smaller face is a neighbour with its own tile.
_KEEP_SCORE = 0.4  # It is lower than for a new face, so that a faint one does not flicker.
_UNCHANGED_LEVELS = 2.5  # This mean difference is just above those recordings' noise of 2 levels.


class _Track(NamedTuple):
    face: Face
    anchor: Pixels | None = None  # It keeps the tile of the last full detection until that changes.


class FaceTracker:
    """Finds the faces in a stream's frames, which it must be given one at a time, in order."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self.identities = Identities()
        self._size = (0, 0)
        self._next_full = self._last_frame = -np.inf
        self._coarse, self._fine = ScanHistory(), ScanHistory()

    def expected_scale(self, picture: Picture, time: float, crop_size: float) -> float:
        """Says how finely to decode so that once is enough. It may be called out of turn."""
        is_full = self._needs_full(picture, time)
        looking = full_scale(picture) if is_full else self._scans_due(picture, time)[0]
        size = CROP_DETAIL * max(crop_size, _FACE_IN_TILE)
        return max([looking, *(size / track.face.side for track in self._tracks)])

    def find(self, detector: FaceDetector, picture: Picture, time: float) -> list[Face]:
        tracks, sketched = None, None
        scale, scans = self._scans_due(picture, time)
        if not self._needs_full(picture, time):
            sketched = sketch(picture) if scans else None
            region = None if sketched is None else scans[0].changed_region(picture, sketched)
            is_large = (
                region and region.area > _MOST_SCANNED_FINELY * picture.width * picture.height
            )
            if not (is_large and self._fine in scans):
                tracks = self._follow(detector, picture, scale, region)
        # Whenever a face comes or goes, a full detection has the last word.
        if tracks is None or len(tracks) != len(self._tracks):
            tracks = [_Track(face, _tile(picture, face)) for face in detector.find(picture)]
            sketched, scans = sketch(picture), [self._fine, self._coarse]
            self._size = (picture.width, picture.height)
            # The picture staggers this time, so that cameras started together fall out of step.
            self._next_full = time + _SECONDS_BETWEEN_FULL * (1 + int(sketched.sum()) % 100 / 100)
        faces = [track.face for track in tracks]
        if sketched is not None:
            for scan in scans:
                scan.note(picture, sketched, time, faces)
        self._tracks, self._last_frame = tracks, time
        return faces

    def _needs_full(self, picture: Picture, time: float) -> bool:
        goes_on = self._size == (picture.width, picture.height) and time > self._last_frame
        return not goes_on or time >= self._next_full

    def _scans_due(self, picture: Picture, time: float) -> tuple[float, list[ScanHistory]]:
        """Gives the scale to scan at, and the kinds of scan that this stands for, finest first."""
        next_frame = 2 * time - self._last_frame  # A scan that would be late then is done now.
        if next_frame - self._fine.time > _MOST_SECONDS_BETWEEN_FINE:
            return full_scale(picture), [self._fine, self._coarse]
        if next_frame - self._coarse.time > _MOST_SECONDS_BETWEEN_COARSE:
            return min(1.0, _COARSE_WIDTH / picture.width), [self._coarse]
        return 0.0, []

    def _follow(
        self, detector: FaceDetector, picture: Picture, scale: float, region: Region | None
    ) -> list[_Track]:
        seen = detector.find_at(picture, scale, region) if region else []
        whole = (face for face in seen if region and region.holds(face))
        exact = [face for face in whole if face.side * scale >= _FACE_IN_TILE]

        # A face that has not moved keeps its box, and so gets the label that a still would.
        resting: dict[Face, Pixels] = {}
        moving: list[tuple[Face, Pixels]] = []
        for face, anchor in self._tracks:
            if anchor is not None and _is_unchanged(_tile(picture, face), anchor):
                resting[face] = anchor
            elif not any(math.dist(face.centre, other.centre) < face.side / 2 for other in exact):
                moving.append((face, _tile(picture, face)))
        # A scan's boxes yield to any box that they overlap.
        scanned = (face._replace(score=_KEEP_SCORE / 2) for face in seen)
        faces = distinct([*resting, *_look_near(detector, moving), *scanned])
        return [_Track(face, resting.get(face)) for face in faces]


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
    for face in detector.detect(strip, _KEEP_SCORE):  # The largest come first.
        index = int(face.centre[1] // _TILE)
        if 0 <= index < len(moving) and index not in found and face.side > _LEAST_FACE_IN_TILE:
            before = moving[index][0]
            span = before.side * _TILE_TO_FACE
            x, y = before.centre
            found[index] = face.placed(span / _TILE, x - span / 2, y - span / 2 - index * span)
    return list(found.values())
