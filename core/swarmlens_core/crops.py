"""Cuts a model's input from a picture. Training and serving both come through here."""

import math

import numpy as np

from swarmlens.records import CropRule, Visibility
from swarmlens_core.deep_images import Levels
from swarmlens_core.detector_file import SHA256
from swarmlens_core.faces import Face
from swarmlens_core.pictures import Picture, Pixels


def crop_rule(
    height: int, width: int, *, faces: bool, face_scale: float = 1.0, levels: Levels = ()
) -> CropRule:
    """The rule for new models."""
    if faces:
        return CropRule(height, width, True, face_scale, SHA256, levels)
    return CropRule(height, width, levels=levels)


def crop(picture: Picture, rule: CropRule, face: Face | None) -> Pixels:
    if face is None:
        return picture.resized(rule.width, rule.height)
    return picture.square(*face.centre, face.side * rule.face_scale, rule.width)


def can_be_judged(pixels: Pixels, face: Face | None, needs: Visibility | None) -> bool:
    """Whether a face is large enough, bright enough and turned far enough to the camera."""
    if needs is None:
        return True
    if face and (
        face.side < needs.least_side
        or math.dist(face.marks[:2], face.marks[2:4]) < needs.least_eye_gap
    ):
        return False
    # The brightest part, so that dark skin or a black mask in good light is not taken for dark.
    quarter = len(pixels) // 4
    middle = pixels[quarter:-quarter:2, quarter:-quarter:2]
    return 10 * int(np.count_nonzero(middle >= needs.least_brightness)) >= middle.size
