"""What a listing says about each image, and the name that a dataset gets from its content."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

from swarmlens.api.names import dataset_name
from swarmlens.datasets.image_files import read_or_empty


@dataclass(frozen=True)
class Record:
    """What a dataset says about one file, or one box in it. `path` has forward slashes."""

    path: str
    label: str
    group: str
    part: str
    # Left, top, right and bottom, as shares of the upright image's sides or else in pixels.
    box: tuple[float, ...] = ()


@dataclass(frozen=True)
class ListedImage:
    record: Record
    file: str
    # An unpacked archive, or a video's frames, are deleted when the last of their images goes.
    scratch: object = field(default=None, repr=False, compare=False)
    # A group that was given its name means the same in any dataset. One from a file's name may not.
    has_named_group: bool = False

    def read(self) -> bytes:
        return read_or_empty(self.file)

    def changed(self, **fields: Any) -> Self:
        """The same file, with these fields of its record replaced."""
        return replace(self, record=replace(self.record, **fields))


def name_by_content(records: Iterable[tuple[Record, str]]) -> str:
    """The name of the dataset with these records and these SHA-256 digests of their files."""
    rows = sorted((r.path, r.label, r.group, r.part, digest, *r.box) for r, digest in records)
    return dataset_name(hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:32])


def name_of(images: Iterable[ListedImage]) -> str:
    @lru_cache(maxsize=1)  # the boxes of one photo come together
    def digest(file: str) -> str:
        return hashlib.sha256(read_or_empty(file)).hexdigest()

    return name_by_content((image.record, digest(image.file)) for image in images)


def as_text(name: str) -> str:
    """Gives accents one spelling, since macOS decomposes them, and makes the name valid UTF-8."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
