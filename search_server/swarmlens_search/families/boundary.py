"""Parts the summaries of real finds from those of things that a locator finds by mistake.

It is fitted after training. Training the network itself to doubt these things caught fewer of them,
and that network was worse at telling real faces apart.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# With this share of drawn faces beyond it, about 2% of real ones stop being sure, and so do two
# thirds of the detector's finds among vehicles and animals.
_SHARE_BEYOND = 0.05
_FOLDS, _LEAST_IMAGES = 5, 50


class Boundary(NamedTuple):
    """A picture is a false find if `summary @ direction` is over `limit`."""

    direction: Floats
    limit: Floats

    @classmethod
    def fit(cls, real: Floats, false: Floats) -> Self:
        """The limit is measured on real summaries that the direction was not fitted on."""
        if min(len(real), len(false)) < _LEAST_IMAGES:
            return cls.blank(real.shape[1])
        folds = np.arange(len(real)) % _FOLDS
        directions = [_discriminant(real[folds != fold], false) for fold in range(_FOLDS)]
        scores = np.hstack([real[folds == fold] @ one for fold, one in enumerate(directions)])
        limit = np.quantile(scores, 1 - _SHARE_BEYOND)
        return cls(np.mean(directions, axis=0, dtype=np.float32), np.array(limit, np.float32))

    @classmethod
    def blank(cls, width: int) -> Self:
        """It has the size of a fitted one, and nothing lies beyond it."""
        return cls(np.zeros(width, np.float32), np.array(np.inf, np.float32))


def _discriminant(real: Floats, false: Floats) -> Floats:
    """This is Fisher's direction, with half of the covariance replaced by an even spread."""
    offsets = np.vstack([real - real.mean(axis=0), false - false.mean(axis=0)])
    scatter = offsets.T @ offsets
    scatter += np.eye(len(scatter)) * (np.trace(scatter) / len(scatter) + 1e-12)
    direction = np.linalg.solve(scatter, false.mean(axis=0) - real.mean(axis=0))
    return np.asarray(direction / (np.linalg.norm(direction) + 1e-12), np.float32)
