"""Kernel ridge regression, whose answers for left-out images come without fitting again."""

from typing import NamedTuple

import numpy as np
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

    def linear(self, duals: Matrix) -> tuple[Matrix, Matrix]:
        """Turns dual coefficients into a kernel and a bias for the features as they come."""
        duals = duals.astype(np.float32)
        kernel = self.features.astype(np.float32).T @ duals - np.outer(
            self.means, duals.sum(axis=0)
        )
        kernel *= (self.scales**2)[:, None]
        return kernel, -self.means @ kernel


class Fit(NamedTuple):
    duals: Matrix
    bias: Matrix
    # These are each image's scores from a fit that leaves out its whole group.
    held_out: Matrix


def fit(
    kernel: Matrix, classes: NDArray[np.integer], groups: NDArray[np.integer], ridge: float
) -> Fit:
    """Every class weighs the same in the squared error, however many images it has."""
    counts = np.bincount(classes)
    targets = np.eye(len(counts))[classes]
    penalties = ridge * counts[classes] / counts[counts > 0].mean()
    inverse = np.linalg.inv(kernel.astype(np.float64) + _INTERCEPT + np.diag(penalties))
    duals = inverse @ targets
    held_out = targets - duals / np.diag(inverse)[:, None]
    numbers, sizes = np.unique(groups, return_counts=True)
    for own in (np.flatnonzero(groups == number) for number in numbers[sizes > 1]):
        held_out[own] = targets[own] - np.linalg.solve(inverse[np.ix_(own, own)], duals[own])
    return Fit(duals, _INTERCEPT * duals.sum(axis=0), held_out)
