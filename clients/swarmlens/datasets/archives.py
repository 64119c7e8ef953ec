"""Unpacks a ZIP or tar archive into a temporary folder, and never past its limits or its edge."""

import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from swarmlens.api.limits import MAX_DATASET_BYTES, MAX_DATASET_IMAGES, MIB
from swarmlens.datasets.coco import is_coco
from swarmlens.datasets.cvat import is_cvat
from swarmlens.datasets.manifest import MANIFEST_NAME, is_table
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.walking import (
    HIDDEN,
    NOT_AN_IMAGE,
    is_hidden,
    is_image,
    is_system_file,
    is_video,
    require_shallow,
)
from swarmlens.datasets.yolo import NAME_FILES
from swarmlens.errors import InvalidInputError, SwarmlensError

_TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_NOT_UTF_8 = "its names are not in UTF-8; unpack it yourself, and give the folder"
_MOST_ENTRIES = 3 * MAX_DATASET_IMAGES  # an image may have an annotation, and a macOS twin
_MADE_ON_UNIX = 3


class _Entry(NamedTuple):
    name: str
    size: int
    is_link: bool
    open: Callable[[], IO[bytes] | None]


def is_archive(file: Path) -> bool:
    return file.name.lower().endswith((".zip", *_TAR_SUFFIXES))


def unpacked(archive: Path, tally: Tally) -> tuple[TemporaryDirectory[str], Path]:
    """The temporary folder, and the dataset's folder within it."""
    scratch = TemporaryDirectory(prefix="swarmlens-")
    room = min(MAX_DATASET_BYTES, shutil.disk_usage(scratch.name).free)
    entries = (
        _zip_entries(archive, room) if archive.suffix.lower() == ".zip" else _tar_entries(archive)
    )
    try:
        total = 0
        for count, entry in enumerate(entries, 1):
            _require_within(archive, count, total := total + entry.size, room)
            _write(archive, entry, Path(scratch.name), tally)
    except Exception as error:  # Each kind of compression has errors of its own.
        scratch.cleanup()
        if isinstance(error, SwarmlensError):
            raise
        cause = _NOT_UTF_8 if isinstance(error, UnicodeDecodeError) else error
        raise InvalidInputError(f"{archive} cannot be unpacked: {cause}") from None
    return scratch, _unwrapped(Path(scratch.name), tally)


def _zip_entries(archive: Path, room: int) -> Iterator[_Entry]:
    with _opened_zip(archive) as opened:
        files = [info for info in opened.infolist() if not info.filename.endswith(("/", "\\"))]
        _require_within(archive, len(files), sum(info.file_size for info in files), room)
        for info in files:
            is_link = stat.S_ISLNK(info.external_attr >> 16)
            yield _Entry(info.filename, info.file_size, is_link, partial(opened.open, info))


def _opened_zip(archive: Path) -> zipfile.ZipFile:
    try:
        # macOS and Linux write UTF-8 names without saying so.
        return zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        # Python writes the standard's code page 437. Windows writes its own, and does not name it.
        opened = zipfile.ZipFile(archive)
        if all(info.create_system == _MADE_ON_UNIX for info in opened.infolist()):
            return opened
        opened.close()
        raise


def _tar_entries(archive: Path) -> Iterator[_Entry]:
    sizes: dict[str, int] = {}
    with tarfile.open(archive) as opened:
        for info in opened:
            if not info.isdir():
                # A hard link names an earlier file of the archive, and is read from there.
                size = sizes[info.name] = sizes[info.linkname] if info.islnk() else info.size
                is_link = not (info.isfile() or info.islnk())
                yield _Entry(info.name, size, is_link, partial(opened.extractfile, info))
        # tarfile takes a missing or damaged header for the end, which is a block of zeros.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short or damaged")


def _require_within(archive: Path, entries: int, size: int, room: int) -> None:
    if entries > _MOST_ENTRIES:
        raise InvalidInputError(f"{archive} has more than {_MOST_ENTRIES:,} files")
    if size > room:
        raise InvalidInputError(
            f"{archive} unpacks to more than {room / 1e9:,.1f} GB, which is the limit or all the "
            "room in the temporary folder"
        )


def _write(archive: Path, entry: _Entry, folder: Path, tally: Tally) -> None:
    path = PureWindowsPath(entry.name)  # A Windows path takes either slash.
    if path.anchor or ".." in path.parts:
        raise InvalidInputError(f"{entry.name} leads outside {archive}: pack it again")
    require_shallow(archive, len(path.parts) - 1)
    if any(map(is_system_file, path.parts)):
        return
    if any(map(is_hidden, path.parts)):
        tally.pass_over(archive / entry.name, HIDDEN)
        return
    if entry.is_link:
        raise InvalidInputError(f"{entry.name} in {archive} is a link: pack the file itself")
    file = folder.joinpath(*path.parts)
    file.parent.mkdir(parents=True, exist_ok=True)
    if source := entry.open():
        with source, file.open("xb") as target:
            while piece := source.read(MIB):
                tally.require_time()
                target.write(piece)


def _unwrapped(folder: Path, tally: Tally) -> Path:
    """Goes down through folders that only wrap another, but not into a lone class."""
    while len(inner := [path for path in folder.iterdir() if path.is_dir()]) == 1:
        beside = sorted(set(folder.iterdir()) - set(inner))
        if any(map(_belongs_to_dataset, beside)):
            break
        below = [file.name.lower() for file in inner[0].iterdir()]
        is_labelled = any(name.endswith((MANIFEST_NAME, ".xml", ".txt")) for name in below)
        is_class = any(map(is_image, below)) or all(map(is_video, below))
        if is_class and not is_labelled:
            break
        for file in beside:
            tally.pass_over(file, NOT_AN_IMAGE)
        folder = inner[0]
    return folder


def _belongs_to_dataset(file: Path) -> bool:
    if is_image(file.name) or file.name.lower().endswith((MANIFEST_NAME, ".yaml")):
        return True
    if file.name.lower() in NAME_FILES:  # class folders may come with such a list too
        return any(file.parent.glob("*/*.txt")) or any(file.parent.glob("*/labels/"))
    return is_table(file) or is_coco(file) or is_cvat(file)
