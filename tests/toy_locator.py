"""A whole locator in one file: the top left quarter of the picture."""

from swarmlens_core.faces import Face
from swarmlens_core.locators import LOCATORS, Locator


class Corner(Locator):
    has_boxes = True

    def find(self, picture):
        return [Face(0, 0, picture.width / 2, picture.height / 2, 1)]

    def crop(self, picture, rule, place):
        return picture.square(*place.centre, place.side, rule.width)


LOCATORS["corner"] = Corner
