"""Writes a report as a page, JSON, CSV or text."""

import base64
import csv
import io
import json
import textwrap

import jinja2

from swarmlens.errors import InvalidInputError
from swarmlens.system.spreadsheets import inert
from swarmlens.system.text import printable, table_lines
from swarmlens_search.reports.document import Report

FORMS = ("html", "json", "csv", "text")


def render(report: Report, form: str, table: str) -> bytes:
    if form == "csv":
        return _csv(report, table)
    return {"html": _html, "json": _json, "text": _text}[form](report).encode()


def _html(report: Report) -> str:
    from swarmlens_search.reports.charts import svg  # matplotlib takes most of a second

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters |= {"svg": svg, "base64": lambda data: base64.b64encode(data).decode()}
    return pages.get_template("report.html").render(report=report)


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


def _csv(report: Report, key: str) -> bytes:
    if key not in report.tables:
        raise InvalidInputError(
            f"there is no table {key!r}: choose from {', '.join(report.tables)}"
        )
    table, text = report.tables[key], io.StringIO()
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
