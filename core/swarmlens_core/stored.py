"""What both servers do with what they store: check its format, and remove a folder whole."""

import secrets
import shutil
from pathlib import Path

from swarmlens.errors import InvalidInputError


def require_format(what: str, kind: str, found: int, newest: int) -> None:
    if found > newest:
        raise InvalidInputError(
            f"{what} has {kind} format {found}, and this release reads up to {newest}: "
            "upgrade swarmlens"
        )


def remove_whole(folder: Path) -> None:
    """Hides it first, so that a crash cannot leave half of it in sight. It needs no free space."""
    shutil.rmtree(folder.rename(folder.with_name(f".deleted-{secrets.token_hex(4)}")))


def remove_hidden_folders(parent: Path) -> None:
    """Clears what a crash left of drafts and of `remove_whole`."""
    for leftover in parent.glob(".*/"):
        shutil.rmtree(leftover)
