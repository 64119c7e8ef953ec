"""How pixels are cut and scaled for a model. Training, serving and cameras must all agree."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from swarmlens.system.opencv import cv2

Pixels = NDArray[np.uint8]

JPEG_REDUCTIONS = {
    # These are only the size bits, and the colour flag is added later.
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    1: 0,
}


def reduction_for(scale: float) -> int:
    """The most by which a JPEG may be reduced as it is decoded, to keep this share of its size."""
    return next(r for r in JPEG_REDUCTIONS if r == 1 or r * scale <= 1)


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    # Halving step by step skips no pixel, and is several times faster than INTER_AREA.
    while pixels.shape[:2] != (height, width):
        size = (max(width, -(-pixels.shape[1] // 2)), max(height, -(-pixels.shape[0] // 2)))
        pixels = cast(Pixels, cv2.resize(pixels, size))
    return pixels


def span_of(start: float, length: float, pixels: int) -> slice:
    """Turns shares of a side into one pixel of it or more."""
    first = min(round(start * pixels), pixels - 1)
    return slice(first, max(first + 1, round((start + length) * pixels)))
