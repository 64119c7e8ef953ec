"""A dataset decoded once, at some input sizes. This is a cache, which workers map into memory."""

import hashlib
import json
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarmlens.api.conversion import from_plain
from swarmlens.api.records import CropRule
from swarmlens_core.pictures import Pixels
from swarmlens_core.stored import remove_whole

# This is part of every key, so raise it when decoding, detection or cropping changes.
_PREPROCESSING_VERSION = 2
_MOST_SPARE_DECODINGS = 2
_IMAGES_PER_READ = 256


@dataclass(frozen=True)
class DecodingKey:
    """Names a decoding without naming a place on any disk."""

    dataset_id: str
    # The rules differ only in size, and the smallest comes first.
    rules: tuple[CropRule, ...]
    # Faces with a side of fewer pixels than this are left out.
    least_face: int = 0

    def rule(self, shape: tuple[int, int]) -> CropRule:
        return next(rule for rule in self.rules if (rule.height, rule.width) == shape)

    def folder(self, datasets: Path) -> Path:
        digest = hashlib.sha256(repr((_PREPROCESSING_VERSION, self)).encode()).hexdigest()
        return datasets / self.dataset_id / "views" / digest[:16]


@dataclass(frozen=True)
class Findings:
    """What decoding showed, with an entry for each file of the dataset."""

    problems: list[str]
    # Files with the same number have the same pixels.
    twins: list[int]
    # Files with the same number look like copies of one photo.
    lookalikes: list[int]
    fingerprints: list[str] = field(default_factory=list)


class DecodedImages:
    MARKS = "marks.f32"
    FINDINGS = "findings.json"

    def __init__(self, datasets: Path, key: DecodingKey) -> None:
        self.key = key
        self._folder = key.folder(datasets)

    @staticmethod
    def images_file(height: int, width: int) -> str:
        return f"{height}x{width}.u8"

    def images(self, shape: tuple[int, int]) -> Pixels:
        """A row for each file of the dataset; black where the file has a problem."""
        flat = np.memmap(self._folder / self.images_file(*shape), np.uint8, mode="r")
        return np.asarray(flat).reshape(-1, *shape, 3)

    def marks(self) -> NDArray[np.float32]:
        """Five points of each face, as shares of its crop. It is empty for whole pictures."""
        return np.fromfile(self._folder / self.MARKS, np.float32).reshape(-1, 5, 2)

    def findings(self) -> Findings:
        return from_plain(Findings, json.loads((self._folder / self.FINDINGS).read_bytes()))


def trim_decodings(decodings: Path, keep: Container[Path]) -> None:
    """Makes room for one more decoding of a dataset."""
    spare = [decoding for decoding in decodings.glob("[!.]*/") if decoding not in keep]
    for decoding in sorted(spare, key=lambda decoding: -decoding.stat().st_mtime)[
        _MOST_SPARE_DECODINGS:
    ]:
        remove_whole(decoding)


def in_pieces(
    answer: Callable[[Pixels], NDArray[np.float32]], decoding: Pixels, rows: NDArray[np.integer]
) -> NDArray[np.float32]:
    """The answers for these rows of a decoding, of which only a few are in memory at once."""
    starts = range(0, len(rows), _IMAGES_PER_READ)
    return np.concatenate([answer(decoding[rows[s : s + _IMAGES_PER_READ]]) for s in starts])
