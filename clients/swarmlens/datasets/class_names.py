"""Which names a new class's folder may have."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from swarmlens.api.limits import MAX_CLASSES
from swarmlens.api.records import TEST
from swarmlens.datasets.images import as_text
from swarmlens.datasets.parts import UNLABELLED, named_part, parts_among
from swarmlens.datasets.walking import is_system_file
from swarmlens.errors import InvalidInputError

_MOST_CHARACTERS = 60
# The name must suit a folder on any system, and not be hidden, or a formula in a spreadsheet.
_UNFIT = re.compile(r'[\\/:*?"<>|]|^[.=+@-]|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I)


def new_class_name(typed: str, others: Collection[str]) -> str:
    """Tidies the name, and raises unless a search would read it as one more class."""
    name = as_text(" ".join(typed.split()))
    if not 0 < len(name) <= _MOST_CHARACTERS:
        raise InvalidInputError(f"give the class a name of up to {_MOST_CHARACTERS} characters")
    if _UNFIT.search(name) or is_system_file(name) or not name.isprintable():
        raise InvalidInputError(f"“{name}” cannot name a folder: use letters, digits and spaces")
    if alike := [other for other in others if _plain(other) == _plain(name)]:
        raise InvalidInputError(f"there is a class “{alike[0]}” already: choose another name")
    if len(others) >= MAX_CLASSES:
        raise InvalidInputError(f"a dataset takes at most {MAX_CLASSES:,} classes: remove one")
    if _would_be_a_part(name, others):
        raise InvalidInputError(
            f"a folder “{name}” would be read as a part of the split: choose another name"
        )
    return name


def _plain(name: str) -> str:
    return re.sub(r"(?<=\D)[ _-]+", "", name).casefold()


def _would_be_a_part(name: str, others: Collection[str]) -> bool:
    if named_part(name) not in (TEST, UNLABELLED):
        with suppress(InvalidInputError):
            return bool(others and parts_among(Path(), [(top,) for top in (name, *others)]))
    return True
