"""What the formats with boxes share: matching annotations to photos, their parts and groups."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from swarmlens.api.records import PARTS, TEST, TRAIN
from swarmlens.datasets.groups import original_of
from swarmlens.datasets.images import ListedImage, as_text
from swarmlens.datasets.parts import PLAIN_NAMES, UNLABELLED, named_part, parts_by_name
from swarmlens.datasets.tree import Tree, folder_of, folders_of, stem_of
from swarmlens.datasets.walking import is_image
from swarmlens.errors import InvalidInputError

NO_PHOTO = "an annotation without its photo"
# VOC divides its photos anew for each of these tasks.
_OTHER_VOC_TASKS = {"Layout", "Segmentation", "Action"}


class Annotation(NamedTuple):
    photo: str
    # The label is empty for a photo that was looked at, and has nothing in it.
    label: str = ""
    box: tuple[float, ...] = ()
    part: str = ""


def corners_of(box: Sequence[float], size: Sequence[float] = (0, 0)) -> tuple[float, ...]:
    """Sorts the corners, and makes them shares of the image if its size is known."""
    width, height = size if min(size) > 0 else (1, 1)
    (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
    return left / width, top / height, right / width, bottom / height


def sidecars(tree: Tree, suffix: str) -> list[str]:
    """The files of this kind that have the stem of a photo."""
    return [file for file in tree.with_suffix(suffix) if _namesakes(tree, file)]


def with_photos(tree: Tree, files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs each annotation file with the photo whose folders are most like its own."""
    tree.reasons |= dict.fromkeys(tree.with_suffix(files[0][-4:].lower()), NO_PHOTO)
    parts = _parts_by_folder([*files, *tree.photos])
    for file in files:
        own, namesakes = set(folders_of(file)), _namesakes(tree, file)
        shared = [len(own.intersection(folders_of(photo))) for photo in namesakes]
        photo, *rest = (p for p, n in zip(namesakes, shared, strict=True) if n == max(shared))
        if rest:
            raise InvalidInputError(f"{file} could describe {photo} or {rest[0]}: rename one")
        # With two parts, its own photo is missing, and this is a namesake.
        if len({parts[folder_of(photo)], parts[folder_of(file)]} - {""}) < 2:
            yield file, photo


def _namesakes(tree: Tree, file: str) -> list[str]:
    return list(filter(is_image, tree.by_stem.get(as_text(stem_of(file)), ())))


def list_annotations(tree: Tree, annotations: Sequence[Annotation]) -> list[ListedImage]:
    """A listed image for each box. Where no photo has a box, the labels are of whole photos."""
    has_boxes = any(annotation.box for annotation in annotations)
    by_photo = defaultdict(list)
    for annotation in annotations:
        if not all(map(math.isfinite, annotation.box)):
            raise InvalidInputError(f"a box of {tree.root / annotation.photo} is not four numbers")
        if annotation.label and bool(annotation.box) == has_boxes:
            by_photo[annotation.photo].append(annotation)
    if not by_photo:
        return []
    _require_mostly_annotated(tree, {annotation.photo for annotation in annotations})
    parts = _parts(tree, {photo: own[0].part for photo, own in by_photo.items()})
    return [
        tree.listed(photo, label, (original_of(photo) or photo) if box else "", parts[photo], box)
        for photo, own in by_photo.items()
        for _, label, box, _ in own
    ]


def _require_mostly_annotated(tree: Tree, annotated: set[str]) -> None:
    """A stray annotation must not turn folders of classes into a few boxes."""
    begun, parts = set(map(folder_of, annotated)), _parts_by_folder(tree.photos)
    bare = {f for f, part in parts.items() if f not in begun and part not in (TEST, UNLABELLED)}
    counted = begun | bare
    if bare and len(annotated) < sum(folder_of(photo) in counted for photo in tree.photos) / 2:
        raise InvalidInputError(
            f"{tree.root / min(annotated)} has annotations, but the photos in "
            f"{tree.root / min(bare)} have none: remove the annotations to label by folder, or the "
            "photos that lack them"
        )


def _parts(tree: Tree, stated: dict[str, str]) -> dict[str, str]:
    """The first that divides the photos: their annotations, their folders, or lists of them."""
    by_folder = _parts_by_folder(list(stated))
    for parts in (stated, {photo: by_folder[folder_of(photo)] for photo in stated}):
        if len(set(parts.values()) & set(PARTS)) > 1:
            return {photo: part if part in PARTS else "" for photo, part in parts.items()}
    in_lists = _parts_by_list(tree)
    parts = {photo: in_lists.get(photo, TRAIN) for photo in stated}
    if TRAIN in parts.values() and len(set(parts.values())) > 1:
        return parts
    # One part alone divides nothing, so it counts only by its plain name.
    return {photo: _plain_part(folders_of(photo)) for photo in stated}


def _plain_part(folders: Sequence[str]) -> str:
    return next(filter(None, (PLAIN_NAMES.get(name.lower()) for name in folders)), "")


def _parts_by_folder(paths: Sequence[str]) -> dict[str, str]:
    places = {folder: folder.split("/") for folder in set(map(folder_of, paths))}
    parts = parts_by_name({name for place in places.values() for name in place})
    return {
        folder: _plain_part(place) or next(filter(None, map(parts.get, reversed(place))), "")
        for folder, place in places.items()
    }


def _parts_by_list(tree: Tree) -> dict[str, str]:
    """Reads VOC's `ImageSets/Main/val.txt`, or the `valid.txt` of CVAT and Darknet."""
    lists = [
        (PARTS.index(part), file)
        for file in tree.with_suffix(".txt")
        if tree.reasons.get(file) != ""
        and (part := named_part(stem_of(file))) in PARTS
        and not _OTHER_VOC_TASKS.intersection(folders_of(file))
    ]
    # A photo in two lists is held out, as `trainval.txt` repeats `val.txt`.
    return {
        photo: PARTS[rank]
        for rank, file in sorted(lists)
        for line in tree.text(file).splitlines()
        if (photo := tree.find(line.strip(), file, PARTS[rank]))
    }
