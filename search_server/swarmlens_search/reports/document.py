"""What a report is made of, whatever form it is written in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Cell = str | int | float | None

# Every file of a report carries this name, by which the client knows that it may replace one.
MAKER = "swarmlens"
P_VALUE = ".3g"


@dataclass(frozen=True)
class Table:
    # Names the table in JSON and for CSV and LaTeX.
    key: str
    caption: str
    # Each column has a heading and a format specification, such as ("accuracy", ".2%").
    columns: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell]]
    # A long table is folded on the page, and left out of the text.
    long: bool = False
    # A confusion matrix is shaded on the page.
    matrix: bool = False

    def texts(self) -> list[list[str]]:
        return [
            [
                "" if cell is None else format(cell, spec)
                for cell, (_, spec) in zip(row, self.columns, strict=True)
            ]
            for row in self.rows
        ]


@dataclass(frozen=True)
class Line:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    # "line", "steps", "dots" or "star".
    style: str = "line"


@dataclass(frozen=True)
class Chart:
    # Names the figure for PDF and SVG.
    key: str
    caption: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False
    percent_y: bool = True
    log_y: bool = False


@dataclass(frozen=True)
class Spread:
    """A box and dots for each group of values."""

    key: str
    caption: str
    label: str
    values: Mapping[str, Sequence[float]]
    percent: bool


@dataclass(frozen=True)
class Ranking:
    """A critical-difference diagram."""

    key: str
    caption: str
    mean_ranks: Mapping[str, float]
    critical_difference: float

    def groups(self) -> list[tuple[float, float]]:
        """The lowest and highest rank of each longest run of methods that do not differ."""
        ranks, found = sorted(self.mean_ranks.values()), list[tuple[float, float]]()
        for place, low in enumerate(ranks):
            near = [rank for rank in ranks[place + 1 :] if rank - low < self.critical_difference]
            if near and not (found and found[-1][1] == near[-1]):
                found.append((low, near[-1]))
        return found


Figure = Chart | Spread | Ranking


@dataclass(frozen=True)
class Photo:
    jpeg: bytes
    caption: str
    path: str


@dataclass(frozen=True)
class Section:
    heading: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    photos: Sequence[Photo] = ()
    # Whether the short text form has it too.
    in_brief: bool = False


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    # These are the names and values of the few figures that head the page.
    headlines: Sequence[tuple[str, str]]
    sections: Sequence[Section]

    @property
    def tables(self) -> dict[str, Table]:
        return {table.key: table for section in self.sections for table in section.tables}

    @property
    def figures(self) -> dict[str, Figure]:
        return {figure.key: figure for section in self.sections for figure in section.charts}
