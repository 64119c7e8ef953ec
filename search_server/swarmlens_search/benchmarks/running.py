"""One run of one method on a benchmark."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarmlens_search.benchmarks.benchmark import Benchmark
from swarmlens_search.methods.method import Method, Problem, checked_points


@dataclass(frozen=True)
class Outcome:
    # Each time that the lowest error seen fell: the trial, from 1, and that point's true regret.
    leaders: tuple[tuple[int, float], ...]
    chosen: str
    proposals: int
    distinct: int
    seconds: float

    @property
    def regret(self) -> float:
        return self.leaders[-1][1]


def run(kind: type[Method], settings: Any, benchmark: Benchmark, trials: int) -> Outcome:
    """As in a search, a known point keeps its error, and the lowest error seen wins."""
    began = time.perf_counter()
    problem = Problem(benchmark.axes, trials, lambda point: benchmark.keys(np.array([point]))[0])
    method = kind.on(problem, np.random.default_rng(benchmark.seed), settings)
    free = benchmark.settings.free_repeats * trials
    known: dict[Hashable, float] = {}
    leaders: list[tuple[int, float]] = []
    spent = proposals = first_size = 0
    lowest = math.inf
    while True:
        points = checked_points(method, method.ask((spent - first_size) / (trials - first_size)))
        errors = []
        for row, key in enumerate(benchmark.keys(points)):
            proposals += 1
            if key not in known:
                spent += 1
                known[key], regret = benchmark.evaluate(points[row])
                if known[key] < lowest:
                    lowest, chosen = known[key], points[row].copy()
                    leaders.append((spent, regret))
            elif proposals - len(known) > free:
                spent += 1
            if spent == trials:
                words, seconds = benchmark.describe(chosen), time.perf_counter() - began
                return Outcome(tuple(leaders), words, proposals, len(known), seconds)
            errors.append(known[key])
        first_size = first_size or spent
        method.tell(points, np.array(errors))
