"""Keeps a photo's framing from giving its label away.

Where a crop reaches past its photo, the edge's pixels repeat. Bare faces often come as tight
portraits and masked ones from whole scenes, so a network could learn the streaks and not the mask.
"""

import numpy as np

from swarmlens_core.pictures import Pixels
from swarmlens_search.recipes.masks.canvas import Canvas

_MOST_CUT = 0.2  # of the crop's side
_LEAST_RANGE = 20  # grey levels


def streaks_of(pixels: np.ndarray) -> tuple[int, int, int, int]:
    """Counts the repeated rows or columns at the top, bottom, left and right."""
    depth, counts = len(pixels) // 3, []
    for lines in (pixels[:, ::4, 1], pixels[::4, :, 1].T):
        for own in (lines[:depth], lines[: -depth - 1 : -1]):
            differs = np.abs(own.astype(np.int16) - own[0]).max(axis=1) > 2
            is_plain = np.ptp(own[0]) < _LEAST_RANGE  # as a studio's wall is
            counts.append(int(differs.argmax()) - 1 if differs.any() and not is_plain else 0)
    return counts[0], counts[1], counts[2], counts[3]


def is_whole(crop: Pixels) -> bool:
    return sum(streaks_of(crop)) < len(crop) / 10


def surround(canvas: Canvas, whole: Canvas) -> None:
    """Replaces the streaks by the hair, neck and background of a face that has room around it."""
    (top, bottom, left, right), size = streaks_of(canvas.pixels), canvas.size
    own = np.zeros((size, size), np.float32)
    own[top : size - bottom, left : size - right] = 1
    head = np.hypot((canvas.u - canvas.middle) / 1.0, (canvas.v - 0.45) / 1.3)
    cover = np.clip(2.5 - 2.5 * canvas.blurred(own, 0.15), 0, 1) * np.clip(6 * head - 5.5, 0, 1)
    tone = np.clip((canvas.skin() + 10) / (whole.skin() + 10), 0.2, 1.5).astype(np.float32)
    canvas.paint(cover.astype(np.float32), whole.pixels * tone)


def cut_off(canvas: Canvas) -> None:
    """Adds streaks, as a close-up or a face at the picture's edge has them."""
    pixels = canvas.pixels
    for lines in (pixels, pixels[::-1], pixels.swapaxes(0, 1), pixels.swapaxes(0, 1)[::-1]):
        if canvas.chance(0.6):
            depth = round(
                canvas.between(0.02, _MOST_CUT if lines is pixels else 0.14) * canvas.size
            )
            lines[:depth] = lines[depth]
