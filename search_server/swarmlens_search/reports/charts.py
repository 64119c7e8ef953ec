"""Draws a chart as SVG."""

import io
import threading
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from swarmlens_search.reports.document import Chart

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.8, "marker": "o", "markersize": 2.5},
    "steps": {"linewidth": 1.8, "drawstyle": "steps-post"},
    "dots": {"linestyle": "none", "marker": "o", "markersize": 4, "alpha": 0.55},
    "star": {"linestyle": "none", "marker": "*", "markersize": 13, "color": "#222222"},
}
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a label with dollar signs stays text
    "svg.hashsalt": "swarmlens",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=_COLOURS),
}
_drawing = threading.Lock()  # matplotlib's settings are global


def svg(chart: Chart) -> bytes:
    with _drawing, matplotlib.rc_context(_SETTINGS):
        figure = Figure(figsize=(5.2, 3.3), layout="constrained")
        axes = figure.add_subplot(xlabel=chart.x_label, ylabel=chart.y_label)
        for line in chart.lines:
            axes.plot(line.x, line.y, label=line.label, **_STYLES[line.style])
        if chart.log_x:
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        if chart.percent_y:
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
            axes.set_ylim(top=min(axes.get_ylim()[1], 1 + 0.03 * (1 - axes.get_ylim()[0])))
        axes.grid(color="#e4e7eb", linewidth=0.7)
        if len(chart.lines) > 1:
            axes.legend(frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return file.getvalue()
