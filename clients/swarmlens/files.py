"""Writing a file and removing a folder, each whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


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


def remove_whole(folder: Path) -> None:
    """Hides it first, so that a crash cannot leave half of it in sight. It needs no free space."""
    shutil.rmtree(folder.rename(folder.with_name(f".deleted-{secrets.token_hex(4)}")))


def remove_hidden_folders(parent: Path) -> None:
    """Clears what a crash left of drafts and of `remove_whole`."""
    for leftover in parent.glob(".*/"):
        shutil.rmtree(leftover)
