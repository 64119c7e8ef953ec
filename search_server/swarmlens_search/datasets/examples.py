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
