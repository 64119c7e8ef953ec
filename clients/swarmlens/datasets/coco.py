"""COCO: one JSON file of images, annotations and categories, or one for each part."""

import json
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swarmlens.datasets.boxes import NO_PHOTO, Annotation, corners_of
from swarmlens.datasets.parts import part_in
from swarmlens.datasets.tree import Tree, folder_of, folders_of, stem_of
from swarmlens.errors import InvalidInputError
from swarmlens.system.text import decoded

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


def is_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    content = decoded(file.read_bytes(), "replace")
    return '"images"' in content and '"file_name"' in content


def read_coco(tree: Tree) -> Iterator[Annotation]:
    seen: set[tuple[object, ...]] = set()
    for file in tree.overviews(".json"):
        if not is_coco(tree.root / file):
            continue
        try:
            annotations = list(_annotations(tree, file, json.loads(tree.read(file))))
        except _MALFORMED as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InvalidInputError(
                f"{tree.root / file} is not a COCO file ({cause}): export it again"
            ) from None
        # A file of keypoints repeats boxes from the file of instances.
        yield from (annotation for annotation in annotations if annotation[:3] not in seen)
        seen.update(annotation[:3] for annotation in annotations)


def _annotations(tree: Tree, file: str, content: dict[str, Any]) -> Iterator[Annotation]:
    things = content.get("annotations")
    if not things or "caption" in things[0]:
        tree.reasons[file] = "a COCO file without labels"
        return
    part = part_in((*folders_of(file), stem_of(file)))
    labels = {str(kind["id"]): kind["name"] for kind in content["categories"]}
    photos = {}
    for image in content["images"]:
        tree.tally.require_time()
        name = image["file_name"]
        if photo := tree.find(name, file, part):
            yield Annotation(photo, part=part)
        else:
            tree.tally.pass_over(tree.root / posixpath.join(folder_of(file), name), NO_PHOTO)
        size = [float(image.get(side) or 0) for side in ("width", "height")]
        photos[str(image["id"])] = photo, size
    for thing in things:
        photo, size = photos[str(thing["image_id"])]
        if photo and thing.get("iscrowd") in (1, "1"):
            tree.tally.pass_over(tree.root / photo, "a box around a crowd")
        elif photo:
            box: tuple[float, ...] = ()
            if thing.get("bbox"):
                x, y, width, height = map(float, thing["bbox"])
                box = corners_of((x, y, x + width, y + height), size)
            if (label := labels[str(thing["category_id"])]) is None or not str(label).strip():
                raise ValueError(f"category {thing['category_id']} has no name")
            yield Annotation(photo, str(label).strip(), box, part)
