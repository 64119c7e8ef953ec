"""Datasets whose labels are the names of folders, or the cells of a manifest."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from swarmlens.errors import InvalidInputError
from swarmlens.listing.images import ListedImage, as_text, listed
from swarmlens.listing.manifest import read_manifest
from swarmlens.listing.walking import PART_FOLDERS, is_image, require_inside, subfolders


def _parts_of(paths: list[str]) -> list[str]:
    """The part of each path if they are laid out in part folders, or else empty names."""
    tops = [path.partition("/")[0] for path in paths]
    parts = [PART_FOLDERS.get(top.lower(), "") for top in tops]
    if all(parts):
        return parts
    # A class may be called "train", unless "test" or the same subfolders lie beside it.
    below: dict[bool, set[str]] = {True: set(), False: set()}
    for path, part in zip(paths, parts, strict=True):
        below[bool(part)].update(path.split("/")[1:-1][:1])
    if len(set(parts) - {""}) > 1 or len(below[True] & below[False]) > 1:
        raise InvalidInputError(
            f"{tops[parts.index('')]} lies beside {tops[parts.index(max(parts))]}: "
            "name it train, val or test, or move it out of the dataset"
        )
    return [""] * len(paths)


def list_folders(root: Path, files: Sequence[str]) -> list[ListedImage]:
    paths = list(filter(is_image, files))
    if not paths:
        raise InvalidInputError(f"{root} has no images: it needs a folder of images for each class")
    images = []
    parts = _parts_of(paths)
    for path, part in zip(paths, parts, strict=True):
        folders = path.split("/")[1 if part else 0 : -1]
        if not folders:
            raise InvalidInputError(f"{root / path} has no label: move it into a class's folder")
        images.append(listed(root, path, folders[0], "", part))
    _require_filled_classes(root, images)
    return images


def _require_filled_classes(root: Path, images: list[ListedImage]) -> None:
    labels = {image.record.label for image in images}
    if images[0].record.part:
        folders = [c for part in subfolders(root) for c in subfolders(part)]
    else:
        folders = subfolders(root)
    for folder in folders:
        if as_text(folder.name) not in labels:
            raise InvalidInputError(f"{folder} has no images: add some, or remove the folder")


def list_manifest(manifest: Path) -> list[ListedImage]:
    root = manifest.parent.resolve()
    rows = read_manifest(manifest)
    for row in rows:
        require_inside(root, row.path)
    paths = [_relative(root, row.path) for row in rows]
    return [
        listed(root, path, row.label, row.group, part)
        for row, path, part in zip(rows, paths, _parts_of(paths), strict=True)
    ]


def _relative(root: Path, path: str) -> str:
    if not path.startswith(("/", "..")) and not PureWindowsPath(path).drive:
        return path
    return (root / path).resolve().relative_to(root).as_posix()
