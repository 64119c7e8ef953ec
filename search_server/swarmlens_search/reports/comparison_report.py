"""The report of a comparison. Only pairs in which every method has finished count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import Comparison, Scores, Trial
from swarmlens_search.jobs.comparisons.design import smallest_p
from swarmlens_search.reports import significance
from swarmlens_search.reports.document import Cell, Chart, Line, Report, Section, Table
from swarmlens_search.reports.significance import LEVEL, PairTest
from swarmlens_search.store.ranking import rank


@dataclass(frozen=True)
class Run:
    """One finished search."""

    search: str
    method: str
    test_share: float | None
    run: int
    winner: Trial
    test: Scores
    convergence: Sequence[float]


ByMethod = Mapping[str, Sequence[Run]]

_SHARE = ("test share", ".0%")


def comparison_report(comparison: Comparison, runs: Sequence[Run]) -> Report:
    spec = comparison.spec
    methods = [method_label(method) for method in spec.methods]
    pairs: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        pairs[run.test_share, run.run].append(run)
    whole = [run for pair in pairs.values() if len(pair) == len(methods) for run in pair]
    by_method = {method: [run for run in whole if run.method == method] for method in methods}

    effort = (
        f" at {100 * comparison.effort:.3g}% of their epochs" if 0 < comparison.effort < 1 else ""
    )
    settings = "".join(f", {key}={value}" for key, value in sorted(spec.search.settings.items()))
    subtitle = (
        f"{spec.search.trials} trials a search{effort}, on {spec.search.space}{settings}; "
        f"seeds from {spec.search.seed}; {spec.search.dataset}; {comparison.state.lower()}"
    )
    headlines = [
        ("methods", str(len(methods))),
        ("paired runs", str(len(whole) // len(methods))),
        ("trials", f"{comparison.trials:,}"),
        ("minutes", f"{comparison.seconds / 60:.1f}"),
    ]
    sections = [Section("Findings", ["No run has finished for every method yet."], in_brief=True)]
    if whole:
        sections = [_findings(by_method), _accuracy(by_method), _winners(by_method), _runs(whole)]
    return Report(f"Comparison {id_of(comparison.name)}", subtitle, headlines, sections)


def in_words(tests: Sequence[PairTest], pairs: int, least_p: float) -> list[str]:
    found = [_finding(test) for test in tests if test.holm_p < LEVEL]
    if found:
        return found + ["The data cannot tell any other two methods apart."] * (
            len(found) < len(tests)
        )
    text = (
        f"These {pairs} paired runs cannot tell the methods apart: no difference is significant "
        f"at {LEVEL:.0%} after correcting for the number of comparisons. "
        "Nor do they show them equal."
    )
    if least_p >= LEVEL:
        text += " With so few runs none could be, whatever the results: add runs."
    return [text]


def _finding(test: PairTest) -> str:
    sign = 1 if test.effect_size > 0 else -1
    better, worse = (test.first, test.second)[::sign]
    lead, p = -100 * sign * test.mean_difference, f"(corrected p = {test.holm_p:.2g})"
    if lead > 0:
        return f"{better} beats {worse} by {lead:.2f} points of test accuracy on average {p}."
    return f"{better} usually beats {worse} {p}, but its mean is {-lead:.2f} points lower."


def _findings(by_method: ByMethod) -> Section:
    errors = {method: [1 - run.test.accuracy for run in runs] for method, runs in by_method.items()}
    tests = significance.pairwise(errors)
    pairs = len(next(iter(errors.values())))
    texts = in_words(tests, pairs, smallest_p(pairs, len(errors)))
    if overall := significance.friedman(errors):
        texts.append(
            f"Friedman's test over all methods: χ² = {overall[0]:.2f}, p = {overall[1]:.2g}."
        )
    texts.append(
        "All runs draw on one dataset, so the findings are about that dataset at this budget."
    )
    summary = Table(
        "summary",
        "Test scores of each search's winner, over all runs",
        [("method", ""), *_SUMMARY_COLUMNS],
        [[method, *_summary(runs)] for method, runs in by_method.items()],
    )
    tables = [
        summary,
        _tests("wilcoxon", "Wilcoxon signed-rank tests, paired by test share and run", tests),
    ]
    return Section("Findings", texts, tables=tables, in_brief=True)


_SUMMARY_COLUMNS = [
    (name, ".2%") for name in ("best", "mean", "worst", "precision", "recall", "F1")
]


def _summary(runs: Sequence[Run]) -> list[Cell]:
    accuracies = [run.test.accuracy for run in runs]
    means = (
        fmean(getattr(run.test, name) for run in runs) for name in ("precision", "recall", "f1")
    )
    return [max(accuracies), fmean(accuracies), min(accuracies), *means]


def _tests(key: str, caption: str, tests: Sequence[PairTest], *, long: bool = False) -> Table:
    columns = [("first", ""), ("second", ""), ("lead in points", "+.2f"), ("rank sum won", "g")]
    columns += [("rank sum lost", "g"), ("effect size", "+.2f"), ("p", ".4f"), ("Holm p", ".4f")]
    rows: list[list[Cell]] = [
        [
            t.first,
            t.second,
            0.0 - 100 * t.mean_difference,
            t.wins,
            t.losses,
            t.effect_size,
            t.p,
            t.holm_p,
        ]
        for t in tests
    ]
    return Table(key, caption, columns, rows, long)


def _by_share(by_method: ByMethod) -> dict[float | None, ByMethod]:
    shares = sorted(
        {run.test_share for runs in by_method.values() for run in runs}, key=lambda s: s or 0
    )
    return {
        share: {
            m: [run for run in runs if run.test_share == share] for m, runs in by_method.items()
        }
        for share in shares
    }


def _accuracy(by_method: ByMethod) -> Section:
    shares, charts = _by_share(by_method), []
    for share, some in shares.items():
        curves = {m: np.mean([run.convergence for run in runs], axis=0) for m, runs in some.items()}
        lines = [Line(m, range(1, len(c) + 1), c.tolist(), "steps") for m, c in curves.items()]
        caption = (
            f"Mean convergence, with {share:.0%} kept for testing" if share else "Mean convergence"
        )
        charts.append(Chart(caption, "trials", "best validation score", lines))
    rows: list[list[Cell]] = [
        [share, method, *_summary(runs)]
        for share, some in shares.items()
        for method, runs in some.items()
    ]
    tables = [Table("shares", "Test scores", [_SHARE, ("method", ""), *_SUMMARY_COLUMNS], rows)]
    if len(shares) > 1:
        means = {
            m: [fmean(r.test.accuracy for r in some[m]) for some in shares.values()]
            for m in by_method
        }
        lines = [Line(m, [100 * (share or 0) for share in shares], means[m]) for m in by_method]
        charts.insert(0, Chart("Mean test accuracy", "test share, %", "test accuracy", lines))
        tests = significance.pairwise({m: [1 - mean for mean in means[m]] for m in by_method})
        caption = "The mask paper's test: Wilcoxon over the mean of each test share"
        tables.append(_tests("wilcoxon-share-means", caption, tests, long=True))
    return Section("By test share", charts=charts, tables=tables)


_RUN_COLUMNS = [_SHARE, ("method", ""), ("run", "d"), ("validation", ".2%"), ("test", ".2%")]
_RUN_COLUMNS += [("parameters", ","), ("winner", ""), ("search", "")]


def _row(run: Run) -> list[Cell]:
    won = run.winner
    scores = (won.score, run.test.accuracy)
    return [
        run.test_share,
        run.method,
        run.run,
        *scores,
        won.parameters,
        won.description,
        id_of(run.search),
    ]


def _winners(by_method: ByMethod) -> Section:
    best = (
        min(runs, key=lambda run: rank(run.winner))
        for some in _by_share(by_method).values()
        for runs in some.values()
    )
    caption = "Each method's best network by validation score"
    return Section(
        "Winning architectures",
        tables=[Table("winners", caption, _RUN_COLUMNS, list(map(_row, best)))],
    )


def _runs(runs: Sequence[Run]) -> Section:
    table = Table(
        "runs", f"All {len(runs):,} searches", _RUN_COLUMNS, list(map(_row, runs)), long=True
    )
    return Section(
        "Runs", ["Each of these searches has a report and a model of its own."], tables=[table]
    )
