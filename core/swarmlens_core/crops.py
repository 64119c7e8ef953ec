"""Cuts a model's input from a picture. Training and serving both come through here."""

from swarmlens.records import CropRule
from swarmlens_core.detector_file import SHA256
from swarmlens_core.faces import Face
from swarmlens_core.pictures import Picture, Pixels

_FACE_SCALE = 1.0


def crop_rule(height: int, width: int, *, faces: bool) -> CropRule:
    """The rule for new models."""
    return CropRule(height, width, *((True, _FACE_SCALE, SHA256) if faces else ()))


def crop(picture: Picture, rule: CropRule, face: Face | None) -> Pixels:
    if face is None:
        return picture.resized(rule.width, rule.height)
    return picture.square(*face.centre, face.side * rule.face_scale, rule.width)
