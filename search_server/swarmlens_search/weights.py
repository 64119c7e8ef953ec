"""What a trial leaves for the export, as bytes that hold no pickle."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Weights:
    # In the order of the stock network's, and calibrated.
    arrays: list[NDArray[np.float32]]
    sure_thresholds: list[float]

    def dump(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, np.array(self.sure_thresholds), *self.arrays)
        return file.getvalue()

    @classmethod
    def load(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            thresholds, *arrays = stored.values()
        return cls(arrays, thresholds.tolist())
