"""What the reports of comparisons on a dataset and on benchmarks have in common."""

from collections.abc import Mapping

import numpy as np

from swarmlens.api.names import id_of, method_label
from swarmlens.api.records import Comparison
from swarmlens_search.jobs.comparisons.entrants import Entrant
from swarmlens_search.methods import METHODS, Array
from swarmlens_search.reports.document import Cell, Line, Report, Section, Table

# Each method's name is listed with its curves, which have a row for each run.
Curves = Mapping[str, Array]

CONVERGENCE_COLUMNS = [("method", ""), ("trial", "d")]
CONVERGENCE_COLUMNS += [(name, ".4g") for name in ("mean", "lower quartile", "median")]
CONVERGENCE_COLUMNS += [("upper quartile", ".4g")]


def framed(comparison: Comparison, subject: str, pairs: int, sections: list[Section]) -> Report:
    spec = comparison.spec
    settings = "".join(f", {key}={value}" for key, value in sorted(spec.search.settings.items()))
    subtitle = f"{subject}{settings}; seeds from {spec.search.seed}; {comparison.state.lower()}"
    headlines = [
        ("methods", str(len(spec.methods))),
        ("paired runs", f"{pairs:,}"),
        ("trials", f"{comparison.trials:,}"),
        ("minutes", f"{comparison.seconds / 60:.1f}"),
    ]
    nothing = Section("Findings", ["No run has finished for every method yet."], in_brief=True)
    return Report(
        f"Comparison {id_of(comparison.name)}", subtitle, headlines, sections or [nothing]
    )


def methods_table(comparison: Comparison, settings: Mapping[str, Mapping[str, str]]) -> Table:
    """The settings that the control has too belong to the space, and are left out."""
    rows: list[list[Cell]] = []
    common = set(settings.get("random", {})) - {"agents"}
    for text in comparison.spec.methods:
        name = Entrant.parse(text).method
        title = METHODS[name].title if name in METHODS else "a method of the user's own"
        if name == "bayes-bees":
            title = "Bayesian optimisation, then the Bees Algorithm"
        own = (f"{key}={v}" for key, v in settings.get(text, {}).items() if key not in common)
        rows.append([method_label(text), title, ", ".join(own)])
    columns = [("method", ""), ("what it is", ""), ("settings", "")]
    return Table("methods", "The methods", columns, rows)


def mean_lines(curves: Curves) -> list[Line]:
    means = {method: np.mean(some, axis=0).tolist() for method, some in curves.items()}
    return [Line(method, range(1, len(mean) + 1), mean, "steps") for method, mean in means.items()]


def convergence_rows(curves: Curves) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for method, some in curves.items():
        columns = np.vstack([np.mean(some, axis=0), np.quantile(some, (0.25, 0.5, 0.75), axis=0)])
        rows += [[method, trial, *row] for trial, row in enumerate(columns.T.tolist(), 1)]
    return rows
