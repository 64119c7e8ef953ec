"""The report of a comparison on benchmarks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from swarmlens.api.names import method_label
from swarmlens.api.records import Comparison
from swarmlens_search.benchmarks.catalogue import BENCHMARKS
from swarmlens_search.benchmarks.running import Outcome
from swarmlens_search.jobs.comparisons.entrants import CONTROL
from swarmlens_search.jobs.comparisons.on_benchmarks import Pair
from swarmlens_search.methods.method import Array
from swarmlens_search.reports import comparison_parts as parts
from swarmlens_search.reports import significance
from swarmlens_search.reports.document import Cell, Chart, Ranking, Report, Section, Table
from swarmlens_search.reports.standings import Metric, Standings
from swarmlens_search.settings import read_settings

_REGRET, _RELATIVE = Metric("regret", is_share=False), Metric("relative regret", is_share=False)
_MOST_METHODS_WITH_OPEN_TESTS = 6


class _Results:
    """All runs on one benchmark."""

    def __init__(self, name: str, methods: list[str], pairs: list[Pair], trials: int) -> None:
        self.name, self.pairs = name, pairs
        self.outcomes = {m: [pair.outcomes[n] for pair in pairs] for n, m in enumerate(methods)}
        regrets = {m: [one.regret for one in some] for m, some in self.outcomes.items()}
        self.standings = Standings(_REGRET, regrets)
        self.means = {method: fmean(some) for method, some in regrets.items()}
        self.curves = {
            m: np.array([_curve(o, trials) for o in some]) for m, some in self.outcomes.items()
        }

    def section(self, *, alone: bool) -> Section:
        standings, runs = self.standings, len(self.pairs)
        suffix = "" if alone else "-" + self.name.replace("/", "-")
        summary = Table(
            f"summary{suffix}",
            f"Regret on {self.name}, over {runs:,} runs; lower is better",
            [("method", ""), *standings.summary_columns, ("distinct trials", ".1f")],
            [
                [method, *standings.summary(method), fmean(one.distinct for one in some)]
                for method, some in self.outcomes.items()
            ],
        )
        tests = standings.tests_table(
            f"wilcoxon{suffix}",
            f"Wilcoxon signed-rank tests on {self.name}, paired by run",
            long=not alone or len(self.means) > _MOST_METHODS_WITH_OPEN_TESTS,
        )
        lines = parts.mean_lines(self.curves)
        convergence = Chart(
            f"convergence{suffix}",
            f"Mean regret of the choice after each trial, on {self.name}",
            *("trials", "mean regret", lines),
            percent_y=False,
            log_y=all(min(line.y) > 0 for line in lines),
        )
        return Section(
            "Findings" if alone else self.name,
            [*standings.in_words(), *standings.friedman_in_words("all methods")],
            [standings.spread(f"scores{suffix}"), convergence],
            [summary, tests],
            in_brief=alone,
        )


def benchmark_report(
    comparison: Comparison, settings: Mapping[str, Mapping[str, str]], pairs: Sequence[Pair]
) -> Report:
    spec, trials = comparison.spec, comparison.spec.search.trials or 0
    methods = [method_label(method) for method in spec.methods]
    by_name = {name: [p for p in pairs if p.benchmark == name] for name in spec.benchmarks}
    results = [_Results(name, methods, own, trials) for name, own in by_name.items() if own]
    sections = [one.section(alone=len(spec.benchmarks) == 1) for one in results]
    if results and len(spec.benchmarks) > 1:
        sections.insert(0, _overall(results, methods))
    if results:
        sections.append(_setup(comparison, settings, results))
    subject = spec.benchmarks[0] if len(by_name) == 1 else f"{len(by_name)} benchmarks"
    runs = len({pair.run for pair in pairs})
    return parts.framed(comparison, f"{trials} trials a run, on {subject}", runs, sections)


def _curve(outcome: Outcome, trials: int) -> Array:
    starts, regrets = zip(*outcome.leaders, strict=True)
    return np.repeat(regrets, np.diff([*starts, trials + 1]))


def _overall(results: list[_Results], methods: list[str]) -> Section:
    across = Standings(_REGRET, {m: [one.means[m] for one in results] for m in methods})
    # A run has one seed on all benchmarks, so its luck is shared and it counts as one pair.
    by_run: dict[int, list[list[float]]] = defaultdict(list)
    for one in results:
        for pair in one.pairs:
            by_run[pair.run].append([o.regret / (one.means[CONTROL] or 1) for o in pair.outcomes])
    relative = np.transpose([np.mean(rows, axis=0) for rows in by_run.values()]).tolist()
    pooled = Standings(_RELATIVE, dict(zip(methods, relative, strict=True)))
    ranking = Ranking(
        "ranks",
        "Mean rank over the benchmarks; a bar joins methods that Nemenyi's test cannot tell apart",
        across.mean_ranks,
        significance.critical_difference(len(methods), len(results)),
    )
    texts = [
        "Relative regret is a run's regret over the mean of random search, averaged over the "
        "benchmarks. These findings compare runs, so they are about these benchmarks.",
        *pooled.in_words(),
        "To speak of other problems, each benchmark counts once, by its mean regret. Two mean "
        f"ranks must then differ by {ranking.critical_difference:.2f} to be significant.",
        *across.friedman_in_words(f"the {len(results)} benchmarks"),
    ]
    summary = Table(
        "summary",
        f"Relative regret over {pooled.pairs:,} runs; lower is better",
        [("method", ""), *pooled.summary_columns, ("mean rank by benchmark", ".2f")],
        [[m, *pooled.summary(m), across.mean_ranks[m]] for m in methods],
    )
    regrets = Table(
        "regrets",
        "Mean regret on each benchmark",
        [("benchmark", ""), *((method, _REGRET.spec) for method in methods)],
        [[one.name, *one.means.values()] for one in results],
    )
    tests = pooled.tests_table(
        "wilcoxon",
        "Wilcoxon signed-rank tests of relative regret, paired by run",
        long=len(methods) > _MOST_METHODS_WITH_OPEN_TESTS,
    )
    figures = ranking, pooled.spread("scores")
    return Section("Findings", texts, figures, [summary, regrets, tests], in_brief=True)


def _setup(
    comparison: Comparison, settings: Mapping[str, Mapping[str, str]], results: list[_Results]
) -> Section:
    shared = comparison.spec.search
    texts = [
        "A method sees a noisy error for each point, the same for all methods of a run, and its "
        "choice is the point with the lowest. Regret is that point's true mean error less the "
        "least there is. A point that it has tried before costs no trial, until it has made "
        f"{shared.settings['free_repeats']} such repeats for each trial of its budget."
    ]
    for one in results:
        kind = BENCHMARKS[one.name]
        words = kind.in_words(one.name, read_settings(kind.Settings, shared.settings))
        texts.append(f"{one.name} is {words}.")
    named = [("benchmark", "")]
    steps = [[one.name, *row] for one in results for row in parts.convergence_rows(one.curves)]
    runs: list[list[Cell]] = [
        [one.name, method, pair.run, o.regret, o.distinct, o.proposals, o.seconds, o.chosen]
        for one in results
        for pair in one.pairs
        for method, o in zip(one.outcomes, pair.outcomes, strict=True)
    ]
    columns = [("method", ""), ("run", "d"), ("regret", ".4g"), ("distinct trials", "d")]
    columns += [("proposals", "d"), ("seconds", ".3f"), ("choice", "")]
    tables = [
        parts.methods_table(comparison, settings),
        Table("convergence", "Regret by trial", named + parts.CONVERGENCE_COLUMNS, steps, True),
        Table("runs", f"All {len(runs):,} runs", named + columns, runs, long=True),
    ]
    return Section("Methods and benchmarks", texts, tables=tables)
