"""Reads image files, within the limit on their size."""

import os
from pathlib import Path

from swarmlens.errors import InvalidInputError
from swarmlens.limits import MAX_IMAGE_BYTES, MIB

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
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (a Path costs as much as the read)
        _require_image_size(file, os.fstat(stream.fileno()).st_size)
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
