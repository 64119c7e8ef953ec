"""Datasets with boxes: Pascal VOC and YOLO, as Kaggle and Roboflow export them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from swarmlens.errors import InvalidInputError
from swarmlens.listing.images import ListedImage, listed
from swarmlens.listing.walking import PART_FOLDERS, is_image

_NAME_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")

Labelled = tuple[str, tuple[float, ...]]


def list_boxes(root: Path, paths: Sequence[str]) -> list[ListedImage]:
    """A listed image for each box. Empty if the folder has no such annotations."""
    others = [PurePosixPath(path) for path in paths if not is_image(path)]
    if not others:
        return []
    photos: dict[str, list[PurePosixPath]] = defaultdict(list)
    for photo in map(PurePosixPath, filter(is_image, paths)):
        photos[photo.stem].append(photo)
    of_photos = [file for file in others if file.stem in photos]
    voc, yolo = ([f for f in of_photos if f.suffix.lower() == kind] for kind in (".xml", ".txt"))
    names = [] if voc or not yolo else _class_names(root, others, yolo)
    images, annotated = [], set()
    for file in voc or (yolo if names else []):
        photo = _photo_of(file, photos[file.stem])
        part = _part_of(photo)
        if part and _part_of(file) not in ("", part):
            continue  # its own photo is missing, and this is a namesake
        annotated.add(photo)
        # Roboflow names the changed copies of one photo alike, up to this mark.
        group = photo.stem.partition(".rf.")[0] if ".rf." in photo.stem else str(photo)
        for label, box in _voc(root / file) if voc else _yolo(root / file, names):
            if not (all(map(math.isfinite, box)) and box[0] <= box[2] and box[1] <= box[3]):
                raise InvalidInputError(f"{root / file} has a box whose corners are out of order")
            images.append(listed(root, str(photo), label, group, part, box))
    if images:
        _require_mostly_annotated(root, [*chain(*photos.values())], annotated, (voc or yolo)[0])
    return images


def _require_mostly_annotated(
    root: Path, photos: list[PurePosixPath], annotated: set[PurePosixPath], example: PurePosixPath
) -> None:
    """A stray annotation must not turn folders of classes into a few boxes."""
    begun = {photo.parent for photo in annotated}
    untouched = [photo for photo in photos if photo.parent not in begun]
    if untouched and len(annotated) < len(photos) / 2:
        raise InvalidInputError(
            f"{root / example} has boxes, but the photos in {(root / untouched[0]).parent} have "
            "none: remove the annotations to label by folder, or the photos that lack them"
        )


def _part_of(path: PurePosixPath) -> str:
    return next(filter(None, (PART_FOLDERS.get(name.lower()) for name in path.parts)), "")


def _photo_of(annotation: PurePosixPath, namesakes: list[PurePosixPath]) -> PurePosixPath:
    """The one whose folders are most like the annotation's."""
    shared = [len(set(photo.parent.parts) & set(annotation.parent.parts)) for photo in namesakes]
    best = [photo for photo, count in zip(namesakes, shared, strict=True) if count == max(shared)]
    if len(best) > 1:
        raise InvalidInputError(f"{annotation} could describe {best[0]} or {best[1]}: rename one")
    return best[0]


def _voc(file: Path) -> Iterator[Labelled]:
    try:
        tree = ElementTree.parse(file)
        sides = [float(tree.findtext(f"size/{side}") or 0) for side in ("width", "height")]
        for thing in tree.iterfind("object"):
            if not (label := thing.findtext("name", "").strip()):
                raise ValueError("an object has no name")
            corners = (float(thing.findtext(f"bndbox/{corner}", "")) for corner in _CORNERS)
            scales = sides * 2 if min(sides) > 0 else [1] * 4
            yield label, tuple(corner / side for corner, side in zip(corners, scales, strict=True))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InvalidInputError(f"{file} is not a Pascal VOC file ({error})") from None


def _yolo(file: Path, names: Sequence[str]) -> Iterator[Labelled]:
    for number, line in enumerate(_text_of(file).splitlines(), 1):
        if not line.strip():
            continue
        try:
            index, *values = map(float, line.split())
            if not (index.is_integer() and 0 <= index < len(names)):
                raise ValueError(f"there is no class {index:g}")
            if len(values) >= 6 and len(values) % 2 == 0:  # an outline
                box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
            else:
                x, y, width, height = values
                box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            if max(values) > 1.01:
                raise ValueError("its numbers must be shares of the image, from 0 to 1")
        except ValueError as error:
            raise InvalidInputError(f"{file}, line {number}, is not a YOLO box ({error})") from None
        yield names[int(index)], box


def _class_names(
    root: Path, files: Sequence[PurePosixPath], annotations: Sequence[PurePosixPath]
) -> list[str]:
    for file in files:
        if file.suffix.lower() in (".yaml", ".yml") and (names := _yaml_names(root / file)):
            return names
    lists = {
        tuple(line.strip() for line in _text_of(root / file).strip().splitlines())
        for file in files
        if file.name.lower() in _NAME_FILES
    }
    if len(lists) > 1:
        raise InvalidInputError(f"{root} has lists of class names that differ: keep one")
    # Text files beside the images of class folders may be captions.
    if not lists and any("labels" in file.parts for file in annotations):
        raise InvalidInputError(f"{root} has YOLO labels but no class names: add a classes.txt")
    return list(lists.pop()) if lists else []


def _yaml_names(file: Path) -> list[str]:
    import yaml

    try:
        # This loader leaves a class called "no" or "01" as it is written.
        names = yaml.load(_text_of(file), yaml.BaseLoader).get("names", [])
        if isinstance(names, dict):
            names = [names[str(number)] for number in range(len(names))]
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise TypeError("names must be a list")
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise InvalidInputError(f"{file} does not list the class names ({reason})") from None
    return names


def _text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{file} cannot be read: save it as UTF-8") from None
