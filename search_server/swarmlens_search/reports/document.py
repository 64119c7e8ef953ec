"""What a report is made of, whatever form it is written in."""

from collections.abc import Sequence
from dataclasses import dataclass

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    # Names the table in JSON and for CSV.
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
    caption: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False
    percent_y: bool = True


@dataclass(frozen=True)
class Photo:
    jpeg: bytes
    caption: str
    path: str


@dataclass(frozen=True)
class Section:
    heading: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Chart] = ()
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
