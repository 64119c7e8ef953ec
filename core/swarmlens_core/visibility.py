"""Whether a crop shows enough to be judged."""

import math

import numpy as np

from swarmlens.api.records import Visibility
from swarmlens_core.faces import Face
from swarmlens_core.pictures import Pixels


def can_be_judged(pixels: Pixels, face: Face | None, label: int, needs: Visibility | None) -> bool:
    """Says whether a face is large, bright, frontal and clearly a face enough for this label."""
    if needs is None:
        return True
    if face and (
        any(face.score < least for least in needs.least_detector_scores[label : label + 1])
        or face.side < needs.least_side
        or math.dist(face.marks[:2], face.marks[2:4]) < needs.least_eye_gap
    ):
        return False
    # The brightest part, so that dark skin or a black mask in good light is not taken for dark.
    quarter = len(pixels) // 4
    middle = pixels[quarter:-quarter:2, quarter:-quarter:2]
    return 10 * int(np.count_nonzero(middle >= needs.least_brightness)) >= middle.size
