"""Reads `manifest.csv`: a path, a label and an optional group for each image."""

import csv
import io
import posixpath
from dataclasses import dataclass
from pathlib import Path

from swarmlens.errors import InvalidInputError

MANIFEST_NAME = "manifest.csv"
COLUMNS = ("path", "label", "group")


@dataclass(frozen=True)
class Row:
    path: str
    label: str
    group: str


def manifest_in(folder: Path) -> Path:
    """The folder's manifest, in whatever case its name is, or where a new one would go."""
    found = (file for file in folder.iterdir() if file.name.lower() == MANIFEST_NAME)
    return next(found, folder / MANIFEST_NAME)


def read_manifest(manifest: Path) -> list[Row]:
    try:
        rows = _rows(manifest, manifest.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InvalidInputError(
            f"{manifest} cannot be read ({error}): save it as CSV UTF-8"
        ) from None
    if not rows:
        raise InvalidInputError(f"{manifest} lists no images")
    return rows


def _rows(manifest: Path, text: str) -> list[Row]:
    # The header is the first line that names the columns, with whichever delimiter does so.
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            header = [cell.strip().lower() for cell in cells]
            if {"path", "label"} <= set(header):
                lines = ([cell.strip() for cell in cells] for cells in reader)
                return [
                    _row(f"{manifest}, line {reader.line_num},", header, cells)
                    for cells in lines
                    if any(cells)
                ]
    raise InvalidInputError(f"{manifest} needs a header line with the columns path and label")


def _row(place: str, header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise InvalidInputError(f"{place} has more cells than the header: quote text with commas")
    named = dict(zip(header, cells, strict=False))
    path, label, group = (named.get(column, "") for column in COLUMNS)
    if not path or not label or "\0" in path:
        raise InvalidInputError(f"{place} needs both a path and a label")
    return Row(posixpath.normpath(path.replace("\\", "/")), label, group)
