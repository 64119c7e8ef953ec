"""Draws figures as SVG or PDF."""

import io
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from swarmlens_search.reports.document import MAKER, Chart, Figure, Ranking, Spread

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then Paul Tol's.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222"]
_COLOURS += ["#882255", "#999933", "#332288", "#117733", "#999999", "#aa4499"]
# Dashes and markers show a line that lies under another, and tell lines apart without colour.
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (6, 1.5, 1, 1.5)))
_MARKERS = "os^Dv<PX>h*"
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.5},
    "steps": {"linewidth": 1.5, "drawstyle": "steps-post"},
    "dots": {"linestyle": "none", "marker": "o", "markersize": 4, "alpha": 0.55},
    "star": {"linestyle": "none", "marker": "*", "markersize": 13, "color": "#222222"},
}
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a label with dollar signs stays text
    "svg.hashsalt": MAKER,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
}
_WIDTH, _HEIGHT, _ROW = 5.2, 3.3, 0.24  # inches
_MOST_IN_AN_INNER_LEGEND = 4
_MOST_DOTS = 200
_GRID: dict[str, Any] = {"color": "#e4e7eb", "linewidth": 0.7}
_drawing = threading.Lock()  # matplotlib's settings are global


def svg(figure: Figure) -> bytes:
    with _own_settings() as file:
        _draw(figure).savefig(file, format="svg", metadata={"Date": None, "Creator": MAKER})
    return file.getvalue()


def pdf(figures: Iterable[Figure]) -> bytes:
    """Each figure gets a page of its own size."""
    metadata = {"CreationDate": None, "Creator": MAKER}
    with _own_settings() as file, PdfPages(file, metadata=metadata) as pages:
        for figure in figures:
            pages.savefig(_draw(figure))
    return file.getvalue()


@contextmanager
def _own_settings() -> Iterator[io.BytesIO]:
    with _drawing, matplotlib.rc_context(_SETTINGS):
        yield io.BytesIO()


def _draw(figure: Figure) -> Canvas:
    if isinstance(figure, Spread):
        return _draw_spread(figure)
    return _draw_ranking(figure) if isinstance(figure, Ranking) else _draw_chart(figure)


def _draw_chart(chart: Chart) -> Canvas:
    count = len(chart.lines)
    labels = [line.label for line in chart.lines]
    columns = max(1, int(_WIDTH / (0.6 + _inches(labels))))
    legend_rows = math.ceil(count / columns) if count > _MOST_IN_AN_INNER_LEGEND else 0
    canvas, axes = _canvas(_WIDTH, _HEIGHT + 0.18 * legend_rows, chart.x_label, chart.y_label)
    drawn = []
    for number, line in enumerate(chart.lines):
        every = max(1, len(line.x) // 5) if line.style == "steps" else 1
        own: dict[str, Any] = {
            "color": _colour(number),
            "linestyle": _DASHES[number % len(_DASHES)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "markersize": 3.5,
            "markevery": (number * every // count, every),
        }
        drawn += axes.plot(line.x, line.y, **own | _STYLES[line.style])
    if chart.log_x:
        axes.set_xscale("log")
        _log_ticks(axes.xaxis)
    elif all(float(x).is_integer() for line in chart.lines for x in line.x):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if chart.log_y:
        axes.set_yscale("log")
        _log_ticks(axes.yaxis)
    elif chart.percent_y:
        axes.yaxis.set_major_formatter(FuncFormatter(_percent))
        axes.set_ylim(top=min(axes.get_ylim()[1], 1 + 0.03 * (1 - axes.get_ylim()[0])))
    axes.grid(**_GRID)
    if legend_rows:
        canvas.legend(drawn, labels, frameon=False, loc="outside lower center", ncols=columns)
    elif count > 1:
        axes.legend(drawn, labels, frameon=False)
    return canvas


def _draw_spread(spread: Spread) -> Canvas:
    size = max(_WIDTH, 4.2 + _inches(spread.values)), max(_HEIGHT, 0.8 + _ROW * len(spread.values))
    canvas, axes = _canvas(*size, spread.label, "")
    groups, rng = list(spread.values.values()), np.random.default_rng(0)
    for row, values in enumerate(groups):
        shown = values[:_MOST_DOTS]
        heights = row + rng.uniform(-0.22, 0.22, len(shown))
        axes.plot(shown, heights, "o", markersize=2.5, alpha=0.45, color=_colour(row))
    axes.boxplot(
        groups,
        positions=range(len(groups)),
        tick_labels=list(spread.values),
        orientation="horizontal",
        widths=0.62,
        whis=(0, 100),
        showmeans=True,
        medianprops={"color": "#222222", "linewidth": 1.6},
        meanprops={"marker": "D", "markersize": 4, "mfc": "white", "mec": "#222222"},
    )
    axes.invert_yaxis()
    every = np.concatenate(groups)
    if spread.percent:
        axes.xaxis.set_major_formatter(FuncFormatter(_percent))
    elif len(above := every[every > 0]) and above.max() > 100 * np.quantile(above, 0.1):
        # The scale is linear near 0, which a run that finds the very best has as its regret.
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(np.quantile(above, 0.05))))
        axes.xaxis.set_major_formatter(FuncFormatter(_plain))
        axes.locator_params("x", numticks=7)
        axes.set_xlim(every.min(), 1.5 * every.max())
    axes.grid(axis="x", **_GRID)
    return canvas


def _draw_ranking(ranking: Ranking) -> Canvas:
    """Demšar's diagram. A bar joins methods whose ranks lie within the critical difference."""
    ranks = sorted(ranking.mean_ranks.items(), key=lambda one: one[1])
    count, groups, left = len(ranks), ranking.groups(), math.ceil(len(ranks) / 2)
    depth = 0.5 * len(groups) + left + 0.7
    width = max(_WIDTH, 3.6 + _inches(dict(ranks[:left])) + _inches(dict(ranks[left:])))
    canvas, axes = _canvas(width, 0.9 + _ROW * (depth + 1), "mean rank", "")
    end = max(count, 1 + ranking.critical_difference)
    axes.set(xlim=(1, end), ylim=(depth + 1, 0), xticks=range(1, count + 1), yticks=[])
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.spines["top"].set_visible(True)
    axes.spines[["left", "bottom"]].set_visible(False)
    for row, (low, high) in enumerate(groups, 1):
        axes.plot([low, high], [0.5 * row] * 2, color="#222222", linewidth=3, zorder=3)
    for place, (method, rank) in enumerate(ranks):
        is_left = place < left
        x, y = 1 if is_left else end, 0.5 * len(groups) + (place + 1 if is_left else count - place)
        colour = _colour(list(ranking.mean_ranks).index(method))
        axes.plot([rank, rank, x], [0, y, y], color=colour, linewidth=1.2, clip_on=False)
        text = f"{method} ({rank:.2f})"
        axes.text(x, y, f" {text} ", ha="right" if is_left else "left", va="center")
    axes.plot([1, 1 + ranking.critical_difference], [depth] * 2, "|-", color="#222", clip_on=False)
    axes.text(1, depth + 0.3, f"critical difference {ranking.critical_difference:.2f}", va="top")
    return canvas


def _canvas(width: float, height: float, x_label: str, y_label: str) -> tuple[Canvas, Axes]:
    canvas = Canvas(figsize=(width, height), layout="constrained")
    return canvas, canvas.add_subplot(xlabel=x_label, ylabel=y_label)


def _inches(labels: Iterable[str]) -> float:
    """About what the longest takes."""
    return 0.07 * max(map(len, labels), default=0)


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _log_ticks(axis: Any) -> None:
    low, high = axis.get_view_interval()
    subs = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter(FuncFormatter(_plain))
    axis.set_minor_formatter(NullFormatter())


def _plain(value: float, _: object) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e7 else f"{value:.4g}"


def _percent(value: float, _: object) -> str:
    return f"{100 * value:.4g}%"
