"""Main effects and analysis of variance for an orthogonal array."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

_POOLED_FACTORS = 2


@dataclass(frozen=True)
class Effect:
    level_means: tuple[float, ...]
    sum_of_squares: float
    freedom: int
    pooled: bool
    # F is None for a pooled factor, and where there is no variation to test against.
    f: float | None
    p: float | None


@dataclass(frozen=True)
class Anova:
    grand_mean: float
    effects: tuple[Effect, ...]
    error_sum_of_squares: float
    error_freedom: int


def analyse(array: Sequence[Sequence[int]], results: Sequence[Sequence[float]]) -> Anova:
    """`array` has each run's levels, and `results` its replicates.

    Without replicates a full array leaves nothing to estimate error from, so the two weakest
    factors are pooled for it.
    """
    levels, values = np.array(array), np.array(results, float)
    grand = values.mean()
    means = [[values[column == level].mean() for level in np.unique(column)] for column in levels.T]
    squares = [values.size * np.mean((np.array(some) - grand) ** 2) for some in means]
    freedoms = [len(some) - 1 for some in means]

    pooled = np.argsort(squares, kind="stable")[: _POOLED_FACTORS if values.shape[1] == 1 else 0]
    error = ((values - values.mean(axis=1, keepdims=True)) ** 2).sum() + sum(
        squares[i] for i in pooled
    )
    error_freedom = values.size - len(values) + sum(freedoms[i] for i in pooled)

    # The weakest factors understate the error, so p is corrected for every choice of the pool.
    pools, effects = math.comb(len(squares) - 1, len(pooled)), []
    for index, (some, square, freedom) in enumerate(zip(means, squares, freedoms, strict=True)):
        f = p = None
        if index not in pooled and error > 1e-18:
            f = float(square / freedom / (error / error_freedom))
            p = min(1.0, pools * float(stats.f.sf(f, freedom, error_freedom)))
        effects.append(
            Effect(tuple(map(float, some)), float(square), freedom, index in pooled, f, p)
        )
    return Anova(float(grand), tuple(effects), float(error), int(error_freedom))
