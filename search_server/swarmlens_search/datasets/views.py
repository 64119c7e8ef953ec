"""A view is a dataset decoded once, at some input sizes. Workers map it into memory."""

import hashlib
import json
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from swarmlens.conversion import from_plain
from swarmlens.files import remove_whole
from swarmlens.records import CropRule
from swarmlens_core.pictures import Pixels

# Part of every view's key: raise it when decoding, detection or cropping changes.
_PREPROCESSING_VERSION = 2
_MOST_SPARE_VIEWS = 2
_IMAGES_PER_READ = 256


@dataclass(frozen=True)
class ViewKey:
    """Names a view without naming a place on any disk."""

    dataset_id: str
    # Smallest first. They differ only in size.
    rules: tuple[CropRule, ...]
    # In pixels. Smaller faces are left out.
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


class View:
    MARKS = "marks.f32"
    FINDINGS = "findings.json"

    def __init__(self, datasets: Path, key: ViewKey) -> None:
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
        """Five points of each face, as shares of its crop. Empty if the view is not of faces."""
        return np.fromfile(self._folder / self.MARKS, np.float32).reshape(-1, 5, 2)

    def findings(self) -> Findings:
        return from_plain(Findings, json.loads((self._folder / self.FINDINGS).read_bytes()))


def trim_views(views: Path, keep: Container[Path]) -> None:
    """Makes room for one more view of a dataset."""
    spare = [view for view in views.glob("[!.]*/") if view not in keep]
    for view in sorted(spare, key=lambda view: -view.stat().st_mtime)[_MOST_SPARE_VIEWS:]:
        remove_whole(view)


def in_pieces(
    answer: Callable[[Pixels], NDArray[np.float32]], view: Pixels, rows: NDArray[np.integer]
) -> NDArray[np.float32]:
    """The answers for these rows of a view, of which only a few are in memory at once."""
    starts = range(0, len(rows), _IMAGES_PER_READ)
    return np.concatenate([answer(view[rows[s : s + _IMAGES_PER_READ]]) for s in starts])
