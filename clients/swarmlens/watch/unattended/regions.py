"""Cuts a view's region out of a camera's picture, and tells whether it has changed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from swarmlens.system.blankness import CELLS, lacks_detail
from swarmlens.system.opencv import cv2

Pixels = Any  # They are in blue, green and red.

_SKETCH_CELLS = 32
_SAMPLES_A_CELL = 8


def decoded(image: bytes) -> Pixels | None:
    try:
        return cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        return None


def cut(pixels: Pixels, region: Sequence[float]) -> Pixels:
    """The edges are rounded as the server rounds those of a model's own region."""
    x, y, across, down = region or (0, 0, 1, 1)
    return pixels[_span(y, down, pixels.shape[0]), _span(x, across, pixels.shape[1])]


def sketch_of(pixels: Pixels) -> Pixels:
    """Each cell is the mean colour of many pixels, which hides a camera's noise."""
    side = _SKETCH_CELLS * _SAMPLES_A_CELL
    # Shrinking by a whole factor is several times faster than by any other.
    samples = cv2.resize(pixels, (side, side))
    return cv2.resize(samples, (_SKETCH_CELLS, _SKETCH_CELLS), interpolation=cv2.INTER_AREA)


def largest_difference(sketch: Pixels, other: Pixels) -> float:
    return cv2.norm(sketch, other, cv2.NORM_INF)


def mean_difference(sketch: Pixels, other: Pixels) -> float:
    return float(cv2.norm(sketch, other, cv2.NORM_L1) / sketch.size)


def is_blank(pixels: Pixels) -> bool:
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    return lacks_detail(cv2.resize(grey, CELLS, interpolation=cv2.INTER_AREA))


def _span(start: float, length: float, pixels: int) -> slice:
    first = min(round(start * pixels), pixels - 1)
    return slice(first, max(first + 1, round((start + length) * pixels)))
