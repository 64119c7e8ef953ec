"""Finds the images of a dataset on disk, with their labels, groups and parts."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from swarmlens.errors import InvalidInputError
from swarmlens.limits import MAX_IMAGE_BYTES, MIB
from swarmlens.manifest import MANIFEST_NAME, read_manifest
from swarmlens.names import dataset_name
from swarmlens.records import TEST, TRAIN, VALIDATION

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp"),
    *(".tif", ".tiff", ".heic", ".heif"),
)
_PART_FOLDERS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True)
class Record:
    """What a dataset says about one file. `path` is relative, with forward slashes."""

    path: str
    label: str
    group: str
    part: str


@dataclass(frozen=True)
class ListedImage:
    record: Record
    file: str

    def read(self) -> bytes:
        """Empty if the file cannot be read, so that it is named with other unreadable images."""
        try:
            return read_image_file(self.file)
        except OSError:
            return b""


def read_image_file(file: str | Path) -> bytes:
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs as much as the read)
        if os.fstat(stream.fileno()).st_size > MAX_IMAGE_BYTES:
            raise InvalidInputError(
                f"{file} is over the limit of {MAX_IMAGE_BYTES // MIB} MiB: save it smaller"
            )
        return stream.readall()


def name_by_content(records: Iterable[tuple[Record, str]]) -> str:
    """The name of the dataset with these records and these SHA-256 digests of their files."""
    rows = sorted((r.path, r.label, r.group, r.part, digest) for r, digest in records)
    return dataset_name(hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:32])


def name_of(images: Iterable[ListedImage]) -> str:
    return name_by_content((i.record, hashlib.sha256(i.read()).hexdigest()) for i in images)


def list_dataset(source: str | Path) -> list[ListedImage]:
    """Lists a folder of class folders, a folder of parts, or a manifest."""
    source = Path(source)
    if source.is_file() and source.suffix.lower() == ".csv":
        return _list_manifest(source)
    if not source.is_dir():
        raise InvalidInputError(f"{source} is not a folder or a CSV manifest")
    manifests = [file for file in source.iterdir() if file.name.lower() == MANIFEST_NAME]
    return _list_manifest(manifests[0]) if manifests else _list_folders(source)


def image_paths(folder: Path) -> Iterator[str]:
    """The image files below a folder, relative to it, without hidden and system files."""
    root = folder.resolve()

    def walk(relative: str) -> Iterator[str]:
        for entry in sorted(os.scandir(root / relative), key=lambda entry: entry.name):
            path = relative + entry.name
            if _is_hidden(entry.name):
                continue
            is_image = entry.name.lower().endswith(IMAGE_SUFFIXES)
            if entry.is_symlink() and (is_image or entry.is_dir()):
                _require_inside(root, path)
            if entry.is_dir(follow_symlinks=False):
                yield from walk(path + "/")
            elif is_image:
                yield path

    return walk("")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not _is_hidden(p.name))


def _require_inside(root: Path, path: str) -> None:
    if not Path(os.path.realpath(root / path)).is_relative_to(root):
        raise InvalidInputError(f"{path} leads outside {root}: copy it into that folder")


def _parts_of(paths: list[str]) -> list[str]:
    """The part of each path if they are laid out in part folders, or else empty names."""
    tops = [path.partition("/")[0] for path in paths]
    parts = [_PART_FOLDERS.get(top.lower(), "") for top in tops]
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


def _list_folders(root: Path) -> list[ListedImage]:
    paths = list(image_paths(root))
    if not paths:
        raise InvalidInputError(f"{root} has no images: it needs a folder of images for each class")
    images = []
    parts = _parts_of(paths)
    for path, part in zip(paths, parts, strict=True):
        folders = path.split("/")[1 if part else 0 : -1]
        if not folders:
            raise InvalidInputError(f"{root / path} has no label: move it into a class's folder")
        images.append(_listed(root, path, folders[0], "", part))
    _require_filled_classes(root, images)
    return images


def _require_filled_classes(root: Path, images: list[ListedImage]) -> None:
    labels = {image.record.label for image in images}
    if images[0].record.part:
        folders = [c for part in _subfolders(root) for c in _subfolders(part)]
    else:
        folders = _subfolders(root)
    for folder in folders:
        if _text(folder.name) not in labels:
            raise InvalidInputError(f"{folder} has no images: add some, or remove the folder")


def _list_manifest(manifest: Path) -> list[ListedImage]:
    root = manifest.parent.resolve()
    rows = read_manifest(manifest)
    for row in rows:
        _require_inside(root, row.path)
    paths = [_relative(root, row.path) for row in rows]
    return [
        _listed(root, path, row.label, row.group, part)
        for row, path, part in zip(rows, paths, _parts_of(paths), strict=True)
    ]


def _relative(root: Path, path: str) -> str:
    if not path.startswith(("/", "..")) and not PureWindowsPath(path).drive:
        return path
    return (root / path).resolve().relative_to(root).as_posix()


def _listed(root: Path, path: str, label: str, group: str, part: str) -> ListedImage:
    record = Record(_text(path), _text(label), _text(group), part)
    return ListedImage(record, os.path.join(root, path))  # noqa: PTH118


def _text(name: str) -> str:
    """One spelling for accents, which macOS stores decomposed, and valid UTF-8 for the wire."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
