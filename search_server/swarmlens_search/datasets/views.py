"""A view is a dataset decoded once for one crop rule. Workers map it into memory and share it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from swarmlens.records import CropRule
from swarmlens.serial import from_plain

# Part of every view's key: raise it when decoding, detection or cropping changes.
_PREPROCESSING_VERSION = 1


@dataclass(frozen=True)
class ViewKey:
    """Names a view without naming a place on any disk."""

    dataset_id: str
    rule: CropRule

    def folder(self, datasets: Path) -> Path:
        digest = hashlib.sha256(repr((_PREPROCESSING_VERSION, self.rule)).encode()).hexdigest()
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
    IMAGES = "images.u8"
    FINDINGS = "findings.json"

    def __init__(self, datasets: Path, key: ViewKey) -> None:
        self.key = key
        self._folder = key.folder(datasets)

    @cached_property
    def images(self) -> np.ndarray[tuple[int, ...], np.dtype[np.uint8]]:
        """A row for each file of the dataset; black where the file has a problem."""
        flat = np.memmap(self._folder / self.IMAGES, np.uint8, mode="r")
        return np.asarray(flat).reshape(-1, self.key.rule.height, self.key.rule.width, 3)

    def findings(self) -> Findings:
        return from_plain(Findings, json.loads((self._folder / self.FINDINGS).read_bytes()))
