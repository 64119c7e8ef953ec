"""Tells a picture that shows nothing, as from a covered lens, from one of an empty place."""

import cv2
import numpy as np

from swarmlens_core.pictures import Picture, resize

# A cell is a mean of many pixels, which hides a camera's noise.
_COLUMNS, _ROWS = 40, 30
# Cameras print their clock and name along the top and the bottom.
_CAPTION_ROWS = 5
# A few odd cells, as from hot pixels, are no scene.
_LEAST_DETAILED_CELLS = 8
# Fitted on 450 photos, whose eighth most detailed cell has 19 levels or more, and 5 at a quarter
# of their light. Drawn covers, dark or lit through, with noise of up to 20 levels, have 3 or less.
_MOST_LEVELS_OF_NO_DETAIL = 3


def is_blank(picture: Picture) -> bool:
    """Uses what is decoded already. Light that comes through a cover is smooth, so no detail."""
    grey = cv2.cvtColor(resize(picture.pixels(0), _COLUMNS, _ROWS), cv2.COLOR_RGB2GRAY)
    detail = cv2.absdiff(grey, cv2.blur(grey, (3, 3)))[_CAPTION_ROWS:-_CAPTION_ROWS, 1:-1]
    return int(np.count_nonzero(detail > _MOST_LEVELS_OF_NO_DETAIL)) < _LEAST_DETAILED_CELLS
