"""CVAT's own format for images: one XML file with the boxes, outlines or tags of every photo."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from swarmlens.datasets.boxes import NO_PHOTO, Annotation, corners_of
from swarmlens.datasets.parts import mentioned_part
from swarmlens.datasets.tree import Tree
from swarmlens.errors import InvalidInputError
from swarmlens.system.text import decoded

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def is_cvat(file: Path) -> bool:
    is_xml = file.suffix.lower() == ".xml" and file.is_file()
    return is_xml and "<annotations>" in decoded(file.read_bytes(), "replace")


def read_cvat(tree: Tree) -> Iterator[Annotation]:
    for file in tree.overviews(".xml"):
        if not is_cvat(tree.root / file):
            continue
        try:
            for image in ElementTree.fromstring(tree.read(file)).iterfind("image"):
                part = mentioned_part(image.get("subset", ""))
                if photo := tree.find(image.attrib["name"], file, part):
                    yield from _annotations(image, photo, part)
                else:
                    tree.tally.pass_over(tree.root / image.attrib["name"], NO_PHOTO)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InvalidInputError(
                f"{tree.root / file} is not a CVAT file ({error}): export it again"
            ) from None


def _annotations(image: ElementTree.Element, photo: str, part: str) -> Iterator[Annotation]:
    yield Annotation(photo, part=part)
    size = [float(image.get(side) or 0) for side in ("width", "height")]
    for shape in image:
        box: tuple[float, ...] = ()
        if shape.tag == "box":
            box = corners_of([float(shape.attrib[corner]) for corner in _CORNERS], size)
        elif shape.tag == "polygon":
            values = list(map(float, re.split("[,;]", shape.attrib["points"])))
            across, down = values[::2], values[1::2]
            box = corners_of((min(across), min(down), max(across), max(down)), size)
        elif shape.tag != "tag":
            continue
        yield Annotation(photo, shape.attrib["label"].strip(), box, part)
