"""Finds where a picture has changed since it was scanned. A new face can be nowhere else."""

import math
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.faces import Face, Region
from swarmlens_core.pictures import Picture

Sketch = NDArray[np.int16]

# These values were set by hand, and tried on the made-up recordings of benchmarks/recordings.py.
_CELLS_ACROSS = 80
_LEVELS = 6  # A cell is a mean of many pixels, so a camera's noise stays well below this.
_MARGIN = 0.03  # This share of the width allows for a part of a face that looks like its ground.
_OLDER_SKETCHES = 3
_NEVER_MATCHES = -100


def sketch(picture: Picture) -> Sketch:
    rows = min(max(1, round(_CELLS_ACROSS * picture.height / picture.width)), 4 * _CELLS_ACROSS)
    return cv2.cvtColor(picture.resized(_CELLS_ACROSS, rows), cv2.COLOR_RGB2GRAY).astype(np.int16)


class ScanHistory:
    """Remembers what the picture looked like at the last few scans of one kind."""

    def __init__(self) -> None:
        self.time = -math.inf
        self._last: Sketch = np.empty((0, 0), np.int16)
        # Faces are blanked here, so that a returning face counts as motion, but a background not.
        self._faceless: deque[Sketch] = deque(maxlen=1 + _OLDER_SKETCHES)

    def note(self, picture: Picture, sketched: Sketch, time: float, faces: Sequence[Face]) -> None:
        scale, faceless = sketched.shape[1] / picture.width, sketched.copy()
        for x, y, width, height, *_ in (face.placed(scale) for face in faces):
            rows = slice(max(0, int(y)), max(0, int(y + height) + 1))
            faceless[rows, max(0, int(x)) : max(0, int(x + width) + 1)] = _NEVER_MATCHES
        if self._last.shape != sketched.shape:
            self._faceless.clear()
        self.time, self._last = time, sketched
        self._faceless.append(faceless)

    def changed_region(self, picture: Picture, sketched: Sketch) -> Region | None:
        changed = np.abs(np.array([self._last, *self._faceless]) - sketched).min(axis=0) > _LEVELS
        x, y, columns, rows = cv2.boundingRect(changed.view(np.uint8))
        if not columns:
            return None
        across, down = picture.width / sketched.shape[1], picture.height / sketched.shape[0]
        margin = _MARGIN * picture.width
        return Region(
            max(0, x * across - margin),
            max(0, y * down - margin),
            min(picture.width, (x + columns) * across + margin),
            min(picture.height, (y + rows) * down + margin),
        )
