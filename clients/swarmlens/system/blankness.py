"""Tells a picture that shows nothing, as from a covered lens, from one of an empty place."""

import numpy as np

from swarmlens.system.opencv import cv2

# A cell is a mean of many pixels, which hides a camera's noise.
CELLS = (40, 30)
# Cameras print their clock and name along the top and the bottom.
_CAPTION_ROWS = 5
# A few odd cells, as from hot pixels, are no scene.
_LEAST_DETAILED_CELLS = 8
# Fitted on 450 photos, whose eighth most detailed cell has 19 levels or more, and 5 at a quarter
# of their light. Drawn covers, dark or lit through, with noise of up to 20 levels, have 3 or less.
_MOST_LEVELS_OF_NO_DETAIL = 3


def lack_detail(greys: "cv2.typing.MatLike") -> list[bool]:
    """Judges pictures that are shrunk to `CELLS` and stacked, one below the other.

    Light through a cover is smooth, and so is no detail. The rows in which two pictures blur into
    each other are among those of the captions, which are left out.
    """
    each = cv2.absdiff(greys, cv2.blur(greys, (3, 3))).reshape(-1, *CELLS[::-1])
    detailed = each[:, _CAPTION_ROWS:-_CAPTION_ROWS, 1:-1] > _MOST_LEVELS_OF_NO_DETAIL
    return [int(np.count_nonzero(one)) < _LEAST_DETAILED_CELLS for one in detailed]
