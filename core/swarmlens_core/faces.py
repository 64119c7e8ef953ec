"""Finds faces with YuNet in onnxruntime."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.detector_file import read_detector
from swarmlens_core.detector_graph import STRIDES, adapt
from swarmlens_core.pictures import Picture, Pixels
from swarmlens_core.runtime import open_session

SCORE_THRESHOLD = 0.6
OVERLAP_THRESHOLD = 0.3
_FULL_SIDE = 640
_PORTRAIT_SIDE = 256
_CLOSE_UP_SIDE = 160


class Face(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    score: float
    # These are the eyes, nose and mouth's corners, from the box's centre and as shares of it.
    marks: tuple[float, ...] = ()

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def side(self) -> float:
        return max(self.width, self.height)

    def placed(self, scale: float, left: float = 0, top: float = 0) -> "Face":
        x, y, width, height, score, marks = self
        return Face(x * scale + left, y * scale + top, width * scale, height * scale, score, marks)


class Region(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def holds(self, face: Face) -> bool:
        across = self.left <= face.x and face.x + face.width <= self.right
        return across and self.top <= face.y and face.y + face.height <= self.bottom


class FaceDetector:
    """Finds faces in pictures. It is safe to share between threads."""

    def __init__(self, file: Path | bytes | None = None) -> None:
        self._session = open_session(
            adapt(file if isinstance(file, bytes) else read_detector(file))
        )

    def find(self, picture: Picture) -> list[Face]:
        """Full detection: every face of the picture, largest first."""
        faces = self.find_at(picture, full_scale(picture))
        longer_side = max(picture.width, picture.height)
        if faces or longer_side <= _PORTRAIT_SIDE:
            return faces
        # A face that fills the picture can be too large for YuNet at full size.
        return self.find_at(picture, _CLOSE_UP_SIDE / longer_side)

    def find_at(self, picture: Picture, scale: float, region: Region | None = None) -> list[Face]:
        """The faces seen in the picture at `scale` times its size, in its own pixels."""
        width, height = (max(1, round(side * scale)) for side in (picture.width, picture.height))
        left, top, right, bottom = (
            (int(n * scale) for n in region) if region else (0, 0, width, height)
        )
        pixels = picture.resized(width, height)[top : bottom + 1, left : right + 1]
        return [face.placed(1 / scale, left / scale, top / scale) for face in self.detect(pixels)]

    def detect(self, pixels: Pixels, threshold: float = SCORE_THRESHOLD) -> list[Face]:
        """The same boxes as `cv2.FaceDetectorYN` gives for these pixels, largest first."""
        below, right = (-side % STRIDES[-1] for side in pixels.shape[:2])
        if below or right:
            padded = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT)
            pixels = cast(Pixels, padded)
        scores, offsets = self._session.run(None, {"rgb": pixels[None]})
        (hits,) = (scores.ravel() >= threshold).nonzero()
        if not hits.size:
            return []
        cells, offsets = _cells(*pixels.shape[:2])[hits], offsets[0].T[hits]
        sizes = np.exp(offsets[:, 2:4]) * cells[:, 2:]
        corners = (cells[:, :2] + offsets[:, :2]) * cells[:, 2:] - sizes / 2
        rows = np.concatenate([corners, sizes, scores[0].T[hits]], axis=1)
        # Each face has several hits, and only the one that is kept is worth building.
        kept = _surest(rows[:, :4].astype(np.int32), rows[:, 4])
        offsets, shares = offsets[kept], (cells[:, 2:] / sizes)[kept]
        marks = (offsets[:, 4:].reshape(-1, 5, 2) - offsets[:, None, :2]) * shares[:, None]
        found = zip(rows[kept].tolist(), marks.reshape(-1, 10).tolist(), strict=True)
        return _largest_first(Face._make([*row, tuple(own)]) for row, own in found)


def full_scale(picture: Picture) -> float:
    longer_side = max(picture.width, picture.height)
    return 1.0 if longer_side <= _PORTRAIT_SIDE else _FULL_SIDE / longer_side


def distinct(faces: Sequence[Face]) -> list[Face]:
    """Keeps the surest of faces that overlap, and sorts them largest first."""
    boxes = [(int(f.x), int(f.y), int(f.width), int(f.height)) for f in faces]
    return _largest_first(faces[index] for index in _surest(boxes, [f.score for f in faces]))


def _surest(boxes: Any, scores: Any) -> NDArray[np.intp]:
    return np.array(cv2.dnn.NMSBoxes(boxes, scores, 0, OVERLAP_THRESHOLD), np.intp)


def _largest_first(faces: Iterable[Face]) -> list[Face]:
    return sorted(faces, key=lambda face: -face.width * face.height)


@cache
def shared_detector(file: Path | bytes | None) -> FaceDetector:
    """One detector for the process, loaded when something first needs it."""
    return FaceDetector(file)


@lru_cache(maxsize=64)
def _cells(height: int, width: int) -> NDArray[np.float32]:
    """Column, row and stride of each output cell."""
    levels = []
    for stride in STRIDES:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(levels).astype(np.float32)
