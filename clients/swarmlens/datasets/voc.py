"""Pascal VOC: an XML file for each photo."""

from collections.abc import Iterator
from xml.etree import ElementTree

from swarmlens.datasets.boxes import Annotation, corners_of, sidecars, with_photos
from swarmlens.datasets.tree import Tree
from swarmlens.errors import InvalidInputError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(tree: Tree) -> Iterator[Annotation]:
    if not (files := sidecars(tree, ".xml")):
        return
    for file, photo in with_photos(tree, files):
        yield Annotation(photo)
        try:
            content = ElementTree.fromstring(tree.read(file))
            size = [float(content.findtext(f"size/{side}") or 0) for side in ("width", "height")]
            for thing in content.iterfind("object"):
                if not (label := thing.findtext("name", "").strip()):
                    raise ValueError("an object has no name")
                box = [float(thing.findtext(f"bndbox/{corner}", "")) for corner in _CORNERS]
                yield Annotation(photo, label, corners_of(box, size))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InvalidInputError(
                f"{tree.root / file} is not a Pascal VOC file ({error})"
            ) from None
