"""Kernel ridge regression, whose answers for left-out images come without fitting again."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

Matrix = NDArray[np.floating]

# A constant in the kernel acts as an intercept that is hardly penalised.
_INTERCEPT = 10.0


class Standardised(NamedTuple):
    """One kind of feature, scaled so that its linear kernel has a mean diagonal of 1."""

    features: NDArray[np.float16]
    means: Matrix
    scales: Matrix
    kernel: Matrix

    @classmethod
    def of(cls, features: NDArray[np.float16]) -> "Standardised":
        centred = features.astype(np.float32)
        means, spreads = centred.mean(axis=0), centred.std(axis=0)
        # The floor keeps a feature that hardly varies from being amplified.
        scales = 1 / (spreads + 0.5 * spreads.mean() + 1e-6)
        scales /= np.linalg.norm(spreads * scales) + 1e-6
        centred -= means
        centred *= scales
        return cls(features, means, scales, centred @ centred.T)

    def scaled(self, places: NDArray[np.intp]) -> Matrix:
        return np.asarray((self.features[places] - self.means) * self.scales)


class Fit(NamedTuple):
    duals: Matrix
    bias: Matrix
    # These are each image's scores from a fit that leaves out its whole group.
    held_out: Matrix


def fit(kernel: Matrix, targets: Matrix, penalties: Matrix, groups: NDArray[np.integer]) -> Fit:
    """There is a row of targets, a penalty and a group for each image."""
    matrix = np.add(kernel, _INTERCEPT, dtype=np.float64)
    matrix[np.diag_indices_from(matrix)] += penalties
    inverse = scipy.linalg.inv(matrix, overwrite_a=True, check_finite=False, assume_a="pos")
    duals, held_out = inverse @ targets, np.array(targets, np.float64)
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):  # Groups of one size are solved together.
        own = order[starts[sizes == size, None] + np.arange(size)]
        held_out[own] -= np.linalg.solve(inverse[own[:, :, None], own[:, None]], duals[own])
    return Fit(duals, _INTERCEPT * duals.sum(axis=0), held_out)


def balanced_penalties(classes: NDArray[np.integer], ridge: float) -> Matrix:
    """With these, every class weighs the same in the squared error, however many images it has."""
    counts = np.bincount(classes)
    return np.asarray(ridge * counts[classes] / counts[counts > 0].mean())
