"""Cuts a view's region out of a camera's picture, and tells whether it has changed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from swarmlens.api.records import CropRule
from swarmlens.system.blankness import CELLS, lack_detail
from swarmlens.system.opencv import cv2
from swarmlens.system.scaling import JPEG_REDUCTIONS, reduction_for, resize, span_of
from swarmlens.watch.sources.live import Capture
from swarmlens.watch.sources.video import jpeg_of

Pixels = Any  # They are in blue, green and red.

_SKETCH_CELLS = 32
_SAMPLES_A_CELL = 8
_JPEG_BLOCK = 16
_WHOLE = (0, 0, 1, 1)


def decoded(image: bytes, reduction: int = 1) -> Pixels | None:
    flags = cv2.IMREAD_COLOR | JPEG_REDUCTIONS[reduction]
    try:
        return cv2.imdecode(np.frombuffer(image, np.uint8), flags)
    except cv2.error:
        return None


def cut(pixels: Pixels, region: Sequence[float]) -> Pixels:
    x, y, across, down = region or _WHOLE
    return pixels[span_of(y, down, pixels.shape[0]), span_of(x, across, pixels.shape[1])]


def model_input(
    capture: Capture, pixels: Pixels, region: Sequence[float], rule: CropRule
) -> Pixels:
    """Gives the very pixels that training or the server would make of the whole frame's file."""
    x, y, across, down = region or _WHOLE
    height, width = pixels.shape[:2]
    reduction = reduction_for(max(rule.width / (across * width), rule.height / (down * height)))
    if capture.pixels is None:
        is_reduced = reduction > 1 and is_jpeg(capture.encode())
        part = cut(decoded(capture.encode(), reduction) if is_reduced else pixels, region)
    else:
        # Such a frame would be saved as a JPEG. Its blocks are independent, so few need encoding.
        rows, rows_within = _blocks_around(y, down, height, reduction)
        columns, columns_within = _blocks_around(x, across, width, reduction)
        blocks: Pixels = decoded(jpeg_of(pixels[rows, columns]), reduction)
        part = blocks[rows_within, columns_within]
    return resize(part, rule.width, rule.height)


def is_jpeg(image: bytes) -> bool:
    return image.startswith(b"\xff\xd8")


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
    return lack_detail(cv2.resize(grey, CELLS, interpolation=cv2.INTER_AREA))[0]


def _blocks_around(start: float, length: float, side: int, reduction: int) -> tuple[slice, slice]:
    """Gives whole blocks that hold a span, and its place in them once they are reduced.

    A block more on each side is needed, since decoding blends the colours of neighbours.
    """
    span, block = span_of(start, length, -(-side // reduction)), _JPEG_BLOCK // reduction
    first, end = max(0, span.start // block - 1) * block, (span.stop // block + 2) * block
    return slice(first * reduction, end * reduction), slice(span.start - first, span.stop - first)
