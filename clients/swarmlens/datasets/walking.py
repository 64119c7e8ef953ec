"""Walks a folder, through the links in it, and tells the kinds of files apart."""

import os
import re
from collections.abc import Container, Iterator
from operator import attrgetter
from pathlib import Path

from swarmlens.datasets.tally import Tally
from swarmlens.errors import InvalidInputError
from swarmlens.system.files import exists

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".dib", ".gif", ".webp"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".pbm", ".pgm", ".ppm", ".pnm"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".3gp", ".mts", ".m2ts", ".ogv", ".h264", ".mjpeg", ".mjpg"),
)
MOST_DEPTH = 200
HIDDEN, NOT_AN_IMAGE = "hidden", "not a kind of file that is read"
_SYSTEM_FILES = ("__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini")


def image_paths(folder: Path) -> Iterator[str]:
    return filter(is_image, walk(folder, Tally()))


def images_at(path: Path, tally: Tally | None = None) -> list[str]:
    """A file alone, or a folder's images in order of name, with frame2 before frame10."""
    if not path.is_dir():
        return [str(path)]
    tally, names = tally or Tally(), []
    for name in walk(path, tally):
        if is_image(name):
            names.append(name)
        elif not name.endswith("/"):
            tally.pass_over(path / name, NOT_AN_IMAGE)
    if not names:
        raise InvalidInputError(f"{path} has no images")
    return [str(path / name) for name in sorted(names, key=_by_number)]


def walk(root: Path, tally: Tally, tops: Container[str] | None = None) -> Iterator[str]:
    """What lies below `root`, or only in its folders `tops`. A folder's path ends in a slash."""
    followed: set[Path] = set()
    stack = [("", _entries(root))]
    while stack:
        above, entries = stack[-1]
        for entry in entries:
            tally.require_time()
            path = above + entry.name
            if is_system_file(entry.name):
                continue
            is_link = entry.is_symlink()
            # A broken link counts as a file, so that it is reported as unreadable.
            kind = Path(entry) if is_link else entry
            if is_hidden(entry.name):
                tally.pass_over(root / path, HIDDEN)
            elif kind.is_file() or (is_link and not exists(Path(entry))):
                yield path
            elif not kind.is_dir():
                tally.pass_over(root / path, "a pipe or a device")
            elif not above and tops is not None and entry.name not in tops:
                continue
            elif is_link and not _leads_to_more(root, Path(entry), followed):
                tally.pass_over(root / path, "a link to a folder that is listed already, or a loop")
            else:
                require_shallow(root, len(stack))
                yield path + "/"
                try:
                    stack.append((path + "/", _entries(entry.path)))
                    break
                except PermissionError:
                    tally.pass_over(root / path, "a folder that you may not read")
        else:
            stack.pop()


def _entries(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    return iter(sorted(os.scandir(folder), key=attrgetter("name")))


def _leads_to_more(root: Path, link: Path, followed: set[Path]) -> bool:
    root, target = root.resolve(), link.resolve()
    is_loop = root.is_relative_to(target) or link.parent.resolve().is_relative_to(target)
    is_in_sight = target.is_relative_to(root) and not any(
        map(is_hidden, target.relative_to(root).parts)
    )
    is_new = target not in followed
    followed.add(target)
    return is_new and not (is_loop or is_in_sight)


def require_shallow(source: Path, depth: int) -> None:
    if depth > MOST_DEPTH:
        raise InvalidInputError(
            f"{source} has folders more than {MOST_DEPTH} deep: move the images further up"
        )


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def is_hidden(name: str) -> bool:
    return name.startswith(".")


def is_system_file(name: str) -> bool:
    return name in _SYSTEM_FILES or name.startswith("._")


def _by_number(name: str) -> list[str | int]:
    pieces = re.split(r"(\d+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
