"""Writes a report as a page, JSON, CSV, text, LaTeX, figures, or an archive for a paper."""

import base64
import csv
import io
import json
import textwrap
import zipfile
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import jinja2

from swarmlens.errors import InvalidInputError
from swarmlens.system.spreadsheets import inert
from swarmlens.system.text import printable, table_lines
from swarmlens_search.reports import latex
from swarmlens_search.reports.document import MAKER, Report, Table

FORMS = ("html", "json", "csv", "text", "tex", "pdf", "svg", "zip")

_MOST_ROWS_ON_THE_PAGE = 2000


def render(report: Report, form: str, part: str) -> bytes:
    """`part` is the key of a table or of a figure, or is empty for the default."""
    tables, figures = report.tables, report.figures
    match form:
        case "csv":
            default = "trials" if "trials" in tables else "runs"
            return _csv(_chosen("table", tables, part or default))
        case "tex" if part:
            return latex.table_file(_chosen("table", tables, part)).encode()
        case "tex":
            return latex.document(report, with_figures=False).encode()
        case "pdf" if figures and not part:
            return bytes(_charts().pdf(figures.values()))
        case "pdf":
            return bytes(_charts().pdf([_chosen("figure", figures, part)]))
        case "svg":
            return bytes(_charts().svg(_chosen("figure", figures, part or next(iter(figures), ""))))
        case "zip":
            return _archive(report)
    return {"html": _html, "json": _json, "text": _text}[form](report).encode()


def _charts() -> Any:
    return import_module("swarmlens_search.reports.charts")  # matplotlib takes most of a second


def _chosen[T](kind: str, choices: Mapping[str, T], key: str) -> T:
    if not choices:
        raise InvalidInputError(f"the report has no {kind} yet")
    if key.lower() not in choices:
        raise InvalidInputError(f"there is no {kind} {key!r}: choose from {', '.join(choices)}")
    return choices[key.lower()]


def _archive(report: Report) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = MAKER.encode()
        archive.writestr("report.tex", latex.document(report, with_figures=True))
        for key, table in report.tables.items():
            archive.writestr(f"data/{key}.csv", _csv(table))
            if len(table.rows) <= _MOST_ROWS_ON_THE_PAGE:
                archive.writestr(f"tables/{key}.tex", latex.table_file(table))
        for key, figure in report.figures.items():
            archive.writestr(f"figures/{key}.pdf", _charts().pdf([figure]))
            archive.writestr(f"figures/{key}.svg", _charts().svg(figure))
    return file.getvalue()


def _html(report: Report) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters |= {"svg": _charts().svg, "base64": lambda data: base64.b64encode(data).decode()}
    return pages.get_template("report.html").render(report=report, most_rows=_MOST_ROWS_ON_THE_PAGE)


def _json(report: Report) -> str:
    tables = {
        key: [
            dict(zip((name for name, _ in table.columns), row, strict=True)) for row in table.rows
        ]
        for key, table in report.tables.items()
    }
    notes = {
        section.heading: section.paragraphs for section in report.sections if section.paragraphs
    }
    return json.dumps({"title": report.title, "notes": notes, "tables": tables}, allow_nan=False)


def _csv(table: Table) -> bytes:
    text = io.StringIO()
    rows = [[name for name, _ in table.columns], *table.rows]
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads accents


def _text(report: Report) -> str:
    blocks = []
    for section in report.sections:
        if section.in_brief:
            blocks += [textwrap.fill(printable(text), 100) for text in section.paragraphs]
            for table in section.tables:
                if not table.long:
                    lines = table_lines([name for name, _ in table.columns], table.texts())
                    blocks.append("\n".join([printable(table.caption), *lines]))
    return "".join(f"\n{block}\n" for block in blocks)
