"""Tells whether pictures show nothing, from what is decoded of them already."""

from collections.abc import Sequence

import cv2
import numpy as np

from swarmlens.system.blankness import CELLS, lack_detail
from swarmlens_core.pictures import Picture, Pixels, resize


def cells_of(picture: Picture) -> Pixels:
    return resize(picture.pixels(0), *CELLS)


def are_blank(cells: Sequence[Pixels]) -> list[bool]:
    """Judges them together, since each call of OpenCV makes the threads hand over Python's lock."""
    return lack_detail(cv2.cvtColor(np.concatenate(cells), cv2.COLOR_RGB2GRAY)) if cells else []
