"""Labelled rows of a dataset's decoded images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Classes = NDArray[np.int32]


@dataclass(frozen=True)
class Examples:
    rows: NDArray[np.int32]
    # The class of each row, by its number.
    classes: Classes

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: slice | NDArray[np.intp]) -> "Examples":
        return Examples(self.rows[some], self.classes[some])

    def joined(self, other: "Examples") -> "Examples":
        return Examples(
            np.hstack([self.rows, other.rows]), np.hstack([self.classes, other.classes])
        )

    def evenly(self, most: int) -> "Examples":
        """Keeps the first of each class, and cuts the largest classes first."""
        ranks = np.empty(len(self), np.intp)
        for own in (np.flatnonzero(self.classes == label) for label in np.unique(self.classes)):
            ranks[own] = np.arange(len(own))
        return self[np.sort(np.argsort(ranks, kind="stable")[:most])]
