"""Checks paths, and writes a file whole or not at all."""

import errno
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from swarmlens.errors import InvalidInputError


def exists(path: Path) -> bool:
    """`Path.exists` would also deny a file that may not be looked at. This raises the cause."""
    try:
        path.stat()
    except ValueError:  # No file can have this name.
        return False
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL):
            return False
        raise
    return True


def require_writable(file: Path) -> None:
    """Fails before the work, not after it."""
    if file.is_dir():
        raise InvalidInputError(f"{file} is a folder: name a file")
    if not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise InvalidInputError(f"{file} cannot be written: {file.parent} is no writable folder")


@contextmanager
def writing_whole(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    with writing_whole(path, mode) as file:
        file.write(data)


def keep_aside(path: Path) -> Path:
    """Copies a file to a name beside it, with a suffix that no inference server picks up."""
    data = path.read_bytes()
    copy = path.with_name(f"{path.name}.{hashlib.sha256(data).hexdigest()[:8]}.kept")
    write_whole(copy, data, path.stat().st_mode & 0o777)
    return copy
