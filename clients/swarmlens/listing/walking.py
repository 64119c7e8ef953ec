"""Walks a dataset's folder, and never out of it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from swarmlens.errors import InvalidInputError
from swarmlens.records import TEST, TRAIN, VALIDATION

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp"),
    *(".tif", ".tiff", ".heic", ".heif"),
)
_ANNOTATION_SUFFIXES = (".xml", ".txt", ".yaml", ".yml", ".names", ".labels")
PART_FOLDERS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


def image_paths(folder: Path) -> Iterator[str]:
    return file_paths(folder, IMAGE_SUFFIXES)


def images_at(path: Path) -> list[str]:
    """A file alone, or a folder's images in order of name, with frame2 before frame10."""
    if not path.is_dir():
        return [str(path)]
    if not (names := sorted(image_paths(path), key=_by_number)):
        raise InvalidInputError(f"{path} has no images")
    return [str(path / name) for name in names]


def file_paths(
    folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES + _ANNOTATION_SUFFIXES
) -> Iterator[str]:
    """The files of these kinds below a folder, relative to it, without hidden and system files."""
    root = folder.resolve()

    def walk(relative: str) -> Iterator[str]:
        for entry in sorted(os.scandir(root / relative), key=lambda entry: entry.name):
            path = relative + entry.name
            if is_hidden(entry.name):
                continue
            is_wanted = entry.name.lower().endswith(suffixes)
            if entry.is_symlink() and (is_wanted or entry.is_dir()):
                require_inside(root, path)
            if entry.is_dir(follow_symlinks=False):
                yield from walk(path + "/")
            elif is_wanted:
                yield path

    return walk("")


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not is_hidden(p.name))


def require_inside(root: Path, path: str) -> None:
    if not Path(os.path.realpath(root / path)).is_relative_to(root):
        raise InvalidInputError(f"{path} leads outside {root}: copy it into that folder")


def _by_number(name: str) -> list[str | int]:
    pieces = re.split(r"(\d+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
