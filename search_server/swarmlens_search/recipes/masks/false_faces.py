"""Lets the detector itself find faces in pictures that have none.

It takes an oval with a few dark spots for a face, and these are the very things that the network
will be shown. The pictures are heaps of scraps from the photos, each too small to hold a face.
"""

import math
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.faces import FaceDetector
from swarmlens_core.pictures import Pixels

_HEAP_SIDE, _SCRAPS, _LOOKS_AT_A_HEAP = 256, 220, 24
_LEAST_RADIUS, _MOST_RADIUS = 3, 40
_SIDE_OF_A_SCRAP = 0.28  # This is a share of its photo's side.
# It is lower than in serving, since near misses look the same and are many more.
_LEAST_SCORE = 0.4
_LEAST_FACE = 16


def false_faces(
    detector: FaceDetector,
    images: Pixels,
    rows: NDArray[np.int32],
    face_scale: float,
    rng: np.random.Generator,
) -> list[Pixels]:
    """Crops all that is found in one new heap of these rows' scraps, which may be nothing."""
    heap, crops = _heap(images[rng.choice(rows, rng.integers(2, 12))], rng), []
    for _ in range(_LOOKS_AT_A_HEAP):
        look = _look_at(heap, rng)
        for face in detector.detect(look, _LEAST_SCORE):
            if face.side >= _LEAST_FACE:
                size = round(face.side * face_scale)
                crop = cv2.getRectSubPix(look, (size, size), face.centre)
                crops.append(cast(Pixels, cv2.resize(crop, images.shape[1:3])))
    return crops


def _heap(photos: Pixels, rng: np.random.Generator) -> Pixels:
    """As in a real scene, there are a few large things and many small ones."""
    heap = np.zeros((_HEAP_SIDE + 2 * _MOST_RADIUS,) * 2 + (3,), np.uint8)
    radii = np.geomspace(_MOST_RADIUS, _LEAST_RADIUS, _SCRAPS).astype(int)
    heap[:] = _scrap(photos[0], len(heap), rng)
    for radius in radii.tolist():
        cover, centre = np.zeros((2 * radius, 2 * radius), np.uint8), (radius, radius)
        axes = radius - 1, round(radius * rng.uniform(0.2, 0.9))
        cv2.ellipse(cover, centre, axes, rng.uniform(0, 180), 0, 360, 1, cv2.FILLED)
        scrap = _scrap(photos[rng.integers(len(photos))], len(cover), rng)
        top, left = rng.integers(len(heap) - len(cover), size=2)
        cv2.copyTo(scrap, cover, heap[top : top + len(cover), left : left + len(cover)])
    return heap


def _scrap(photo: Pixels, size: int, rng: np.random.Generator) -> Pixels:
    """A scrap is either stretched, or repeated into a texture as of soil or leaves."""
    side = math.ceil(_SIDE_OF_A_SCRAP * len(photo))
    top, left = rng.integers(len(photo) - side, size=2)
    repeats = 1 if rng.random() < 0.6 else rng.uniform(1, 1 + size / 8)
    matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), size / side / repeats)
    scrap = photo[top : top + side, left : left + side]
    return cast(Pixels, cv2.warpAffine(scrap, matrix, (size, size), borderMode=cv2.BORDER_REFLECT))


def _look_at(heap: Pixels, rng: np.random.Generator) -> Pixels:
    """Turned, scaled and tinted anew, one heap gives other finds."""
    middle = len(heap) / 2
    zoom = math.exp(rng.uniform(-0.4, 0.6))
    matrix = cv2.getRotationMatrix2D((middle, middle), rng.uniform(0, 360), zoom)
    matrix[:, 2] -= _MOST_RADIUS
    look = cv2.warpAffine(heap, matrix, (_HEAP_SIDE,) * 2, borderMode=cv2.BORDER_WRAP)
    order = rng.permutation(3) if rng.random() < 0.3 else np.arange(3)
    look = cv2.transform(look, np.eye(3)[order] * np.exp(rng.normal(0.1, 0.2, 3)))
    return cast(Pixels, cv2.GaussianBlur(look, (0, 0), rng.uniform(0.3, 1.5)))
