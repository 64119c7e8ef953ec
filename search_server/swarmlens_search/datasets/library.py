"""Keeps datasets on disk: the original files in one pack, and a record for each."""

import hashlib
import json
import math
import mmap
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.limits import MAX_CLASSES, MAX_DATASET_BYTES, MAX_DATASET_IMAGES
from swarmlens.api.names import dataset_name, id_of
from swarmlens.api.records import PARTS, Dataset
from swarmlens.datasets import Record, name_by_content
from swarmlens.errors import InvalidInputError, NotFoundError
from swarmlens.system.files import write_whole
from swarmlens_core.stored import remove_hidden_folders, remove_whole, require_format

FORMAT_VERSION = 1

_MAX_TEXT_LENGTH = 4096
# What parts two words. Between digits, or before one, such a sign may mean something.
_GAP = re.compile(r"(?<=[^\W\d_])(?:[ _]+(?=[^\W_])|[ _-]+(?=[^\W\d_]))")


@dataclass(frozen=True)
class StoredFile:
    record: Record
    sha256: str
    offset: int
    size: int


class StoredDataset:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        plain = json.loads((folder / "dataset.json").read_bytes())
        require_format(f"dataset {folder.name}", "dataset", plain["format_version"], FORMAT_VERSION)
        self.summary = from_plain(Dataset, plain)

    @cached_property
    def files(self) -> list[StoredFile]:
        """Files are ordered by content, so that no result depends on names or upload order."""
        rows = json.loads((self.folder / "records.json").read_bytes())
        return [
            StoredFile(Record(path, label, group, part, tuple(box)), *rest)
            for (path, label, group, part, box), *rest in rows
        ]

    @contextmanager
    def pack(self) -> Iterator[mmap.mmap]:
        with (
            (self.folder / "files.pack").open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pack,
        ):
            yield pack


class Upload:
    """A dataset on its way in. Nothing is visible until `finish`."""

    def __init__(self, draft: Path) -> None:
        self._draft = draft
        self._pack = (draft / "files.pack").open("wb")
        self._files: list[StoredFile] = []

    def add(self, files: Iterable[tuple[Record, bytes | None]]) -> None:
        """A record without data is another box in the previous file."""
        for record, data in files:
            _check(record)
            require_within_limits(len(self._files) + 1, self._pack.tell() + len(data or b""))
            if data is None:
                if not self._files:
                    raise InvalidInputError("the first file of an upload needs its data")
                self._files.append(replace(self._files[-1], record=record))
                continue
            digest = hashlib.sha256(data).hexdigest()
            self._files.append(StoredFile(record, digest, self._pack.tell(), len(data)))
            self._pack.write(data)

    def finish(self, announced: int = 0) -> Dataset:
        # To gRPC, a client that hangs up can look like one that has finished.
        if announced and announced != len(self._files):
            raise InvalidInputError(
                f"{len(self._files)} of {announced} files arrived: upload again"
            )
        files = sorted(
            self._files, key=lambda f: (f.sha256, f.record.box, f.record.label, f.record.path)
        )
        summary = _summarise(files)
        self._pack.flush()
        os.fsync(self._pack.fileno())
        self.close()
        rows = [(astuple(f.record), f.sha256, f.offset, f.size) for f in files]
        write_whole(self._draft / "records.json", json.dumps(rows).encode())
        plain = to_plain(summary) | {"format_version": FORMAT_VERSION}
        write_whole(self._draft / "dataset.json", json.dumps(plain).encode())
        folder = self._draft.with_name(id_of(summary.name))
        try:
            self._draft.rename(folder)
        except OSError:
            if not folder.exists():  # If the folder exists, the same content is there already.
                raise
        return summary

    def close(self) -> None:
        self._pack.close()


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        remove_hidden_folders(folder)
        for views in folder.glob("*/views/"):
            remove_hidden_folders(views)

    @contextmanager
    def upload(self) -> Iterator[Upload]:
        with tempfile.TemporaryDirectory(prefix=".upload", dir=self.folder) as draft:
            upload = Upload(Path(draft))
            try:
                yield upload
            finally:
                upload.close()

    def get(self, name: str) -> StoredDataset:
        name = dataset_name(name)
        try:
            return StoredDataset(self.folder / id_of(name))
        except FileNotFoundError:
            raise NotFoundError(f"there is no {name}: upload it first") from None

    def list(self) -> list[Dataset]:
        return [StoredDataset(folder).summary for folder in sorted(self.folder.glob("[!.]*/"))]

    def delete(self, name: str) -> None:
        remove_whole(self.get(name).folder)


def require_within_limits(images: int, size: int) -> None:
    if images > MAX_DATASET_IMAGES or size > MAX_DATASET_BYTES:
        raise InvalidInputError(
            f"a dataset takes at most {MAX_DATASET_IMAGES:,} images and "
            f"{MAX_DATASET_BYTES // 2**30} GiB: upload a part of it"
        )


def _check(record: Record) -> None:
    if max(len(record.path), len(record.label), len(record.group)) > _MAX_TEXT_LENGTH:
        raise InvalidInputError(f"a path, label or group is over {_MAX_TEXT_LENGTH} characters")
    if not record.label:
        raise InvalidInputError(f"{record.path} has no label")
    if record.box and not (len(record.box) == 4 and all(map(math.isfinite, record.box))):
        raise InvalidInputError(f"a box of {record.path} is not four numbers")
    if record.part and record.part not in PARTS:
        raise InvalidInputError(f"the part of {record.path} must be one of {', '.join(PARTS)}")


def _plain_spelling(label: str) -> str:
    text = _GAP.sub("", " ".join(label.split()))
    return text.casefold() if len(text) > 1 else text  # single letters may really differ by case


def _summarise(files: list[StoredFile]) -> Dataset:
    labels = sorted({file.record.label for file in files})
    size = sum(size for _, size in {(file.offset, file.size) for file in files})
    if len(labels) > MAX_CLASSES:
        raise InvalidInputError(
            f"the dataset has {len(labels):,} classes: the limit is {MAX_CLASSES:,}"
        )
    if not size:
        raise InvalidInputError("every file of the dataset is empty or missing: check its paths")
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault(_plain_spelling(label), label)) != label:
            raise InvalidInputError(
                f"the labels {other!r} and {label!r} differ only in case or spacing: make them "
                "the same, or clearly different"
            )
    parts = {file.record.part for file in files}
    return Dataset(
        name=name_by_content((file.record, file.sha256) for file in files),
        images=len(files),
        size_bytes=size,
        labels=tuple(labels),
        parts=tuple(part for part in PARTS if part in parts),
        has_boxes=any(file.record.box for file in files),
        images_without_part=sum(not file.record.part for file in files),
    )
