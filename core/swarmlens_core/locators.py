"""Locators find what to classify in a picture, and cut it out. Training and serving share them."""

from collections.abc import Sequence
from pathlib import Path

from swarmlens.api.records import FACES, WHOLE_PICTURE, CropRule
from swarmlens.datasets.overlap import in_pixels, match, within
from swarmlens_core.deep_images import Levels
from swarmlens_core.detector_file import SHA256
from swarmlens_core.faces import Face, shared_detector
from swarmlens_core.pictures import Picture, Pixels


class Locator:
    """This base class takes the whole picture, or a region of it. Threads share a locator."""

    # Whether predictions say where in the picture they apply.
    has_boxes = False
    # The problem of a training image in which nothing is found.
    nothing_found = "empty: there is nothing to cut out"

    def __init__(self, detector_file: Path | None = None, region: Sequence[float] = ()) -> None:
        """It may raise NotReadyError, if something that it needs cannot be had yet."""
        self._region = region or (0, 0, 1, 1)

    def region_in(self, width: int, height: int) -> Face:
        """The part of a picture of this size that is looked at."""
        x, y, across, down = self._region
        return Face(x * width, y * height, across * width, down * height, 1)

    @classmethod
    def rule(cls, name: str, shape: tuple[int, int], scale: float, levels: Levels) -> CropRule:
        return CropRule(*shape, levels=levels, locator="" if name == WHOLE_PICTURE else name)

    def find(self, picture: Picture) -> Sequence[Face]:
        """The places to classify, largest first."""
        return [self.region_in(picture.width, picture.height)]

    def crop(self, picture: Picture, rule: CropRule, place: Face) -> Pixels:
        return picture.rectangle(place[:4], rule.width, rule.height)

    def find_labelled(
        self, picture: Picture, boxes: Sequence[tuple[float, ...]]
    ) -> list[Face | None]:
        """Finds the place in each of a dataset's boxes. An empty box gets the largest place."""
        places, wanted = self.find(picture), sorted(set(filter(None, boxes)))
        rectangles = [in_pixels(box, picture.width, picture.height) for box in wanted]
        if self.has_boxes:
            found = match(rectangles, [place[:4] for place in places])
            by_box = {wanted[box]: places[place] for box, place in found.items()}
        else:  # It has no places of its own to offer, so each box is a crop.
            cut = (within(one, picture.width, picture.height) for one in rectangles)
            by_box = {box: Face(*one, 1) for box, one in zip(wanted, cut, strict=True) if one}
        return [by_box.get(box) if box else next(iter(places), None) for box in boxes]


class FaceLocator(Locator):
    has_boxes = True
    nothing_found = "faceless: no face was found"

    def __init__(self, detector_file: Path | None = None, region: Sequence[float] = ()) -> None:
        super().__init__()
        self.detector = shared_detector(detector_file)

    @classmethod
    def rule(cls, name: str, shape: tuple[int, int], scale: float, levels: Levels) -> CropRule:
        return CropRule(*shape, True, scale, SHA256, levels)

    def find(self, picture: Picture) -> Sequence[Face]:
        return self.detector.find(picture)

    def crop(self, picture: Picture, rule: CropRule, place: Face) -> Pixels:
        return picture.square(*place.centre, place.side * rule.face_scale, rule.width)


# A plug-in adds its own.
LOCATORS: dict[str, type[Locator]] = {WHOLE_PICTURE: Locator, FACES: FaceLocator}
