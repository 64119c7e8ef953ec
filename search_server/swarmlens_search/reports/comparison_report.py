"""The report of a comparison on a dataset. Only pairs in which every method has finished count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import Comparison, Dataset, Scores, Trial
from swarmlens_search.reports import comparison_parts as parts
from swarmlens_search.reports.document import Cell, Chart, Line, Report, Section, Table
from swarmlens_search.reports.standings import Metric, Standings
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

    @property
    def place(self) -> tuple[Cell, ...]:
        return self.test_share, self.method, self.run

    @property
    def is_balanced(self) -> bool:
        return self.winner.validation_balanced_accuracy is not None

    @property
    def score(self) -> float:
        """On test data, the kind of accuracy that its method was told."""
        return self.test.balanced_accuracy if self.is_balanced else self.test.accuracy


ByMethod = Mapping[str, Sequence[Run]]

_SHARE = ("test share", ".0%")
_OTHER_SCORES = [(name, ".2%") for name in ("precision", "recall", "F1")]
_MOST_LABELS_NAMED = 10


def comparison_report(
    comparison: Comparison,
    settings: Mapping[str, Mapping[str, str]],
    dataset: Dataset,
    runs: Sequence[Run],
) -> Report:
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
    subject = f"{spec.search.trials} trials a search{effort}, on {method_label(spec.search.space)}"
    sections = []
    if whole:
        accuracy = "balanced accuracy" if whole[0].is_balanced else "accuracy"
        setup = Section(
            "Methods and data",
            [_data_in_words(dataset, accuracy)],
            tables=[parts.methods_table(comparison, settings)],
        )
        metric = Metric(f"test {accuracy}", is_share=True)
        sections = [
            _findings(by_method, metric),
            _accuracy(by_method, metric, f"validation {accuracy}"),
            *(setup, _winners(by_method), _runs(whole)),
        ]
    return parts.framed(comparison, subject, len(whole) // len(methods), sections)


def _data_in_words(dataset: Dataset, accuracy: str) -> str:
    labels = dataset.labels
    named = ", ".join(labels[:_MOST_LABELS_NAMED]) + " and more" * (
        len(labels) > _MOST_LABELS_NAMED
    )
    return (
        f"The data are {dataset.images:,} images of {len(labels)} classes ({named}), stored as "
        f"{dataset.name}. Methods were told the {accuracy} on validation images, and are judged by "
        f"the {accuracy} of their winners on test images, which steered nothing."
    )


def _standings(by_method: ByMethod, metric: Metric) -> Standings:
    scores = {method: [run.score for run in runs] for method, runs in by_method.items()}
    return Standings(metric, scores, len(_by_share(by_method)))


def _summaries(by_method: ByMethod, standings: Standings) -> list[list[Cell]]:
    def others(runs: Sequence[Run]) -> list[float]:
        return [fmean(getattr(r.test, name.lower()) for r in runs) for name, _ in _OTHER_SCORES]

    return [[m, *standings.summary(m), *others(runs)] for m, runs in by_method.items()]


def _findings(by_method: ByMethod, metric: Metric) -> Section:
    standings = _standings(by_method, metric)
    texts = [
        *standings.in_words(),
        *standings.friedman_in_words("all methods"),
        "All runs draw on one dataset, so the findings are about that dataset at this budget.",
    ]
    summary = Table(
        "summary",
        f"{metric.name.capitalize()} of each search's winner over all runs, and mean other scores",
        [("method", ""), *standings.summary_columns, *_OTHER_SCORES],
        _summaries(by_method, standings),
    )
    caption = f"Wilcoxon signed-rank tests of {metric.name}, paired by test share and run"
    tables = [summary, standings.tests_table("wilcoxon", caption)]
    return Section("Findings", texts, [standings.spread("scores")], tables, in_brief=True)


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


def _accuracy(by_method: ByMethod, metric: Metric, steered_by: str) -> Section:
    shares, charts = _by_share(by_method), []
    rows: list[list[Cell]] = []
    steps: list[list[Cell]] = []
    for share, some in shares.items():
        curves = {m: np.array([run.convergence for run in runs]) for m, runs in some.items()}
        caption = "Mean convergence" + (f", with {share:.0%} kept for testing" if share else "")
        key = "convergence" + (f"-{100 * share:g}" if share and len(shares) > 1 else "")
        charts.append(Chart(key, caption, "trials", f"best {steered_by}", parts.mean_lines(curves)))
        standings = _standings(some, metric)
        rows += [[share, *row] for row in _summaries(some, standings)]
        steps += [[share, *row] for row in parts.convergence_rows(curves)]
    columns = [_SHARE, ("method", ""), *standings.summary_columns, *_OTHER_SCORES]
    caption = f"Best {steered_by} by trial"
    tables = [
        Table("shares", metric.name.capitalize(), columns, rows, long=len(shares) == 1),
        Table("convergence", caption, [_SHARE, *parts.CONVERGENCE_COLUMNS], steps, long=True),
    ]
    if len(shares) > 1:
        means = {m: [fmean(r.score for r in one[m]) for one in shares.values()] for m in by_method}
        lines = [Line(m, [100 * (share or 0) for share in shares], means[m]) for m in by_method]
        caption = f"Mean {metric.name}"
        charts.insert(0, Chart("shares", caption, "test share, %", metric.name, lines))
        caption = "The mask paper's test: Wilcoxon over the mean of each test share"
        of_means = Standings(metric, means)
        tables.append(of_means.tests_table("wilcoxon-share-means", caption, long=True))
    return Section("By test share", charts=charts, tables=tables)


PLACE_COLUMNS = [_SHARE, ("method", ""), ("run", "d")]
_RUN_COLUMNS = [*PLACE_COLUMNS, ("validation", ".2%"), ("test", ".2%")]
_RUN_COLUMNS += [("parameters", ","), ("winner", ""), ("search", "")]


def _row(run: Run) -> list[Cell]:
    won = run.winner
    scores = (won.score, run.score)
    return [*run.place, *scores, won.parameters, won.description, id_of(run.search)]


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
