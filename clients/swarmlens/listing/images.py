"""What a listing says about each image, and the name that a dataset gets from its content."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from swarmlens.image_files import read_or_empty
from swarmlens.names import dataset_name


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
    # An unpacked archive is deleted when the last of its images goes.
    scratch: object = field(default=None, repr=False, compare=False)

    def read(self) -> bytes:
        return read_or_empty(self.file)


def listed(
    root: Path, path: str, label: str, group: str, part: str, box: tuple[float, ...] = ()
) -> ListedImage:
    record = Record(as_text(path), as_text(label), as_text(group), part, box)
    return ListedImage(record, os.path.join(root, path))  # noqa: PTH118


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
    """One spelling for accents, which macOS stores decomposed, and valid UTF-8 for the wire."""
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())
