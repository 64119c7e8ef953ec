"""Tells whether a picture shows nothing, from what is decoded of it already."""

import cv2

from swarmlens.system.blankness import CELLS, lacks_detail
from swarmlens_core.pictures import Picture, resize


def is_blank(picture: Picture) -> bool:
    return lacks_detail(cv2.cvtColor(resize(picture.pixels(0), *CELLS), cv2.COLOR_RGB2GRAY))
