"""Reads image files, within the limit on their size."""

import errno
import os
import stat
from pathlib import Path

from swarmlens.api.limits import MAX_IMAGE_BYTES, MIB
from swarmlens.errors import InvalidInputError

ImageOrFile = bytes | str | Path


def image_or_error(image: ImageOrFile) -> bytes | InvalidInputError:
    try:
        if not isinstance(image, bytes):
            return _read_image_file(image)
        _require_image_size("the image", len(image))
        return image
    except OSError as error:
        return InvalidInputError(f"the file cannot be read: {error.strerror}")
    except InvalidInputError as error:
        return error


def _read_image_file(file: str | Path) -> bytes:
    status = os.stat(file)  # noqa: PTH116 (a Path costs as much as the read)
    # Any other pipe than the shell's /dev/stdin or /dev/fd/N may never get a writer.
    is_from_shell = stat.S_ISFIFO(status.st_mode) and str(file).startswith(("/dev/", "/proc/"))
    if not (stat.S_ISREG(status.st_mode) or is_from_shell):
        raise OSError(errno.EINVAL, "it is a pipe, a device or a folder")
    _require_image_size(file, status.st_size)
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
        return stream.readall()


def read_or_empty(file: str) -> bytes:
    """A file that cannot be read then gets the error of an unreadable image, and stops nothing."""
    try:
        return _read_image_file(file)
    except OSError:
        return b""


def _require_image_size(name: object, size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise InvalidInputError(
            f"{name} is over the limit of {MAX_IMAGE_BYTES // MIB} MiB: save it smaller"
        )
