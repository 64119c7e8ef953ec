"""Friedman's test, and pairwise Wilcoxon signed-rank tests with Holm's correction."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from swarmlens_search.jobs.comparisons.design import LEAST_P, LEVEL

_POWER = 0.8
_MOST_PAIRS_FOR_EXACT = 300


@dataclass(frozen=True)
class PairTest:
    first: str
    second: str
    # Rank sums of the cases where the first has the lower error, and the higher.
    wins: float
    losses: float
    # This is the mean of the first's error minus the second's.
    mean_difference: float
    p: float
    holm_p: float

    @property
    def effect_size(self) -> float:
        """The rank-biserial correlation: 1 if the first always wins, −1 if it always loses."""
        total = self.wins + self.losses
        return (self.wins - self.losses) / total if total else 0.0

    def reversed(self) -> Self:
        names = {"first": self.second, "second": self.first}
        sums = {"wins": self.losses, "losses": self.wins}
        return replace(self, **names, **sums, mean_difference=-self.mean_difference)  # type: ignore[arg-type]


def mean_ranks(errors: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """In each case the lowest error has rank 1, and ties get mid-ranks."""
    ranks = stats.rankdata(np.round(list(errors.values()), 10), axis=0)
    return dict(zip(errors, ranks.mean(axis=1).tolist(), strict=True))


def critical_difference(methods: int, cases: int) -> float:
    """The least gap between two mean ranks that Nemenyi's test calls significant."""
    q = stats.studentized_range.ppf(1 - LEVEL, methods, math.inf) / math.sqrt(2)
    return float(q * math.sqrt(methods * (methods + 1) / (6 * cases)))


def pairs_to_detect(differences: NDArray[Any], tests: int) -> int:
    """The pairs that give Wilcoxon's test 80% power, if signed ranks go on being like these.

    It uses the normal approximation, and Bonferroni's level, which is Holm's strictest.
    """
    signed = (rounded := np.round(differences, 10))[rounded != 0]
    ranks = stats.rankdata(np.abs(signed))
    z = np.sign(signed) @ ranks / np.sqrt(ranks @ ranks)
    needed = stats.norm.isf(LEVEL / tests / 2) + stats.norm.ppf(_POWER)
    return math.ceil(len(differences) * float(needed / z) ** 2)


def friedman(errors: Mapping[str, Sequence[float]]) -> tuple[float, float] | None:
    """χ² and p; None with fewer than three methods, or if they tie in every case."""
    table = np.round(list(errors.values()), 10)
    if len(table) < 3 or not np.ptp(table, axis=0).any():
        return None
    result = stats.friedmanchisquare(*table)
    return float(result.statistic), max(LEAST_P, float(result.pvalue))


def pairwise(errors: Mapping[str, Sequence[float]]) -> list[PairTest]:
    """Each method's errors must be in the same order of cases."""
    pairs = list(itertools.combinations(errors, 2))
    # The differences are rounded, so that equal ones tie although their floats differ.
    differences = [np.round(np.subtract(errors[a], errors[b]), 10) for a, b in pairs]
    tests = [_wilcoxon(some) for some in differences]
    corrected = holm([p for *_, p in tests])
    return [
        PairTest(*pair, wins, losses, float(some.mean()), p, holm_p)
        for pair, some, (wins, losses, p), holm_p in zip(
            pairs, differences, tests, corrected, strict=True
        )
    ]


def holm(ps: Sequence[float]) -> list[float]:
    order = np.argsort(ps, kind="stable")
    stepped = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1)).clip(max=1)
    return [float(p) for p in stepped[np.argsort(order)]]


def _wilcoxon(differences: NDArray[Any]) -> tuple[float, float, float]:
    """Zeros are dropped, and ties get mid-ranks."""
    signed = differences[differences != 0]
    ranks = stats.rankdata(np.abs(signed))
    wins, losses = float(ranks[signed < 0].sum()), float(ranks[signed > 0].sum())
    if len(signed) > _MOST_PAIRS_FOR_EXACT:
        return wins, losses, max(LEAST_P, float(stats.wilcoxon(signed).pvalue))
    # With ties, as accuracies have, scipy is exact only up to 13 pairs. This is the distribution
    # of twice the rank sum over all choices of sign.
    ways = np.zeros(int(2 * min(wins, losses)) + 1)
    ways[0] = 1
    for doubled in (2 * ranks).astype(int):
        ways[doubled:] += ways[:-doubled].copy()
    return wins, losses, min(1.0, 2 * float(ways.sum()) / 2 ** len(signed))
