"""How methods did on one metric over paired runs, in words, tables and charts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swarmlens_search.jobs.comparisons.design import LEAST_P, LEVEL, least_pairs
from swarmlens_search.reports import significance
from swarmlens_search.reports.document import P_VALUE, Cell, Spread, Table
from swarmlens_search.reports.significance import PairTest

ByMethod = Mapping[str, Sequence[float]]


class Metric(NamedTuple):
    name: str
    # A share is shown in per cent, and more is better. Anything else is an error.
    is_share: bool

    @property
    def spec(self) -> str:
        return ".2%" if self.is_share else ".3g"


class Standings:
    """Each method's values are in the same order of pairs. A run has `pairs_in_a_run` of them."""

    def __init__(self, metric: Metric, values: ByMethod, pairs_in_a_run: int = 1) -> None:
        self.metric, self.values, self._pairs_in_a_run = metric, values, pairs_in_a_run
        sign = -1 if metric.is_share else 1
        self._errors = {method: [sign * v for v in some] for method, some in values.items()}
        self.pairs = len(next(iter(values.values())))

    @cached_property
    def tests(self) -> list[PairTest]:
        return significance.pairwise(self._errors)

    @cached_property
    def mean_ranks(self) -> dict[str, float]:
        return significance.mean_ranks(self._errors)

    @property
    def summary_columns(self) -> list[tuple[str, str]]:
        names = ("best", "mean", "worst", "median", "standard deviation")
        return [*((name, self.metric.spec) for name in names), ("mean rank", ".2f")]

    def summary(self, method: str) -> list[Cell]:
        values = np.array(self.values[method])
        best, worst = (values.min(), values.max())[:: -1 if self.metric.is_share else 1]
        spread = float(values.std(ddof=1)) if len(values) > 1 else None
        figures = map(float, (best, values.mean(), worst, np.median(values)))
        return [*figures, spread, self.mean_ranks[method]]

    def tests_table(self, key: str, caption: str, *, long: bool = False) -> Table:
        lead = ("lead in points", "+.2f") if self.metric.is_share else ("lead", "+.3g")
        columns = [("first", ""), ("second", ""), lead, ("rank sum won", ".10g")]
        columns += [("rank sum lost", ".10g"), ("effect size", "+.2f")]
        rows: list[list[Cell]] = [
            [t.first, t.second, self._lead(t), t.wins, t.losses, t.effect_size, t.p, t.holm_p]
            for t in self.tests
        ]
        return Table(key, caption, [*columns, ("p", P_VALUE), ("Holm p", P_VALUE)], rows, long)

    def spread(self, key: str) -> Spread:
        caption = (
            f"Final {self.metric.name} of each run: the range, the quartiles, the median as a "
            "line and the mean as a diamond"
        )
        return Spread(key, caption, self.metric.name, self.values, self.metric.is_share)

    def friedman_in_words(self, over: str) -> list[str]:
        if not (found := significance.friedman(self._errors)):
            return []
        return [f"Friedman's test over {over}: χ² = {found[0]:.2f}, {_p(found[1])}."]

    def in_words(self) -> list[str]:
        wins: dict[str, list[PairTest]] = defaultdict(list)
        for test in self.tests:
            if test.holm_p < LEVEL:
                won = test if test.effect_size > 0 else test.reversed()
                wins[won.first].append(won)
        order = sorted(wins, key=self.mean_ranks.__getitem__)
        texts = [text for method in order for text in self._wins_in_words(wins[method])]
        if not texts:
            return [self._no_finding()]
        if sum(map(len, wins.values())) < len(self.tests):
            texts.append(f"The data cannot tell any other two methods apart.{self._runs_to_add()}")
        return texts

    def _wins_in_words(self, wins: list[PairTest]) -> list[str]:
        clear, name = [test for test in wins if self._lead(test) > 0], wins[0].first
        texts = []
        if len(clear) == 1:
            lead, p = self._amount(clear[0]), _p(clear[0].holm_p)
            texts.append(f"{name} beats {clear[0].second} by {lead} on average (corrected {p}).")
        elif clear:
            *others, last = sorted((t.second for t in clear), key=self.mean_ranks.__getitem__)
            p = _p(max(test.holm_p for test in clear)).replace("=", "≤")
            texts.append(f"{name} beats {', '.join(others)} and {last} (corrected {p}).")
        return texts + [
            f"{name} usually beats {test.second} (corrected {_p(test.holm_p)}), but its mean is "
            f"worse by {self._amount(test)}."
            for test in wins
            if test not in clear
        ]

    def _no_finding(self) -> str:
        runs = f"{self.pairs:,} paired run{'s' * (self.pairs > 1)}"
        text = (
            f"The data of {runs} cannot tell the methods apart: no difference is "
            f"significant at {LEVEL:.0%} after correcting for the number of comparisons. "
            "Nor do they show them equal."
        )
        if self.pairs < (least := least_pairs(len(self.values))):
            return f"{text} With so few, none could be: give --runs {self._runs(least)} or more."
        return text + self._runs_to_add()

    def _runs_to_add(self) -> str:
        """Takes the two best methods that the data cannot tell apart."""
        open_ = [test for test in self.tests if test.holm_p >= LEVEL and test.effect_size]
        if not open_:
            return ""
        test = min(open_, key=lambda t: self.mean_ranks[t.first] + self.mean_ranks[t.second])
        differences = np.subtract(self._errors[test.first], self._errors[test.second])
        pairs = significance.pairs_to_detect(differences, len(self.tests))
        runs = self._runs(max(pairs, least_pairs(len(self.values)), self.pairs + 1))
        return (
            f" If the gap between {test.first} and {test.second} is real, a new comparison of "
            f"about {runs:,} runs would show it four times in five."
        )

    def _runs(self, pairs: int) -> int:
        return -(-pairs // self._pairs_in_a_run)

    def _lead(self, test: PairTest) -> float:
        return 0.0 - test.mean_difference * (100 if self.metric.is_share else 1)

    def _amount(self, test: PairTest) -> str:
        lead = abs(self._lead(test))
        size = f"{lead:.2f} points of" if self.metric.is_share else f"{lead:.3g} in"
        return f"{size} {self.metric.name}"


def _p(p: float) -> str:
    return f"p = {p:{P_VALUE}}" if p > LEAST_P else f"p < {LEAST_P:g}"
