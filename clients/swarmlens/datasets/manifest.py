"""Reads a CSV file of labels: `manifest.csv`, or a table that some other program wrote."""

import csv
import io
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swarmlens.api.limits import MAX_DATASET_IMAGES
from swarmlens.api.records import TEST
from swarmlens.datasets.parts import named_part
from swarmlens.datasets.tally import Tally
from swarmlens.errors import InvalidInputError
from swarmlens.system.text import decoded

MANIFEST_NAME = "manifest.csv"
ONE_HOT_NAME = "_classes.csv"
COLUMNS = ("path", "label", "group")

# Headers are compared in lower case, without spaces, hyphens and underscores.
_PATHS = (
    *("path", "filepath", "filepaths", "imagepath", "imgpath", "relativepath", "filename"),
    *("filenames", "fname", "file", "files", "imagefile", "imagefilename", "imagename", "imgname"),
    *("image", "images", "img", "photo", "imageid", "imgid", "idcode", "id", "name"),
)
_LABELS = ("labels", "labelname", "class", "classes", "classname", "classlabel", "category")
_RARER_LABELS = ("target", "tag", "species", "breed", "diagnosis", "classid", "labelid")
_SPLITS = ("split", "subset", "set", "dataset", "partition", "part", "usage", "phase")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MOST_LINES_ABOVE_HEADER = 1000
_MOST_HEADER_CHARACTERS = 100_000


class Row(NamedTuple):
    path: str
    label: str
    group: str
    part: str
    # The box is in pixels. The image's width and height follow if the table has them.
    box: tuple[float, ...] = ()
    size: tuple[float, ...] = ()


class _Header(NamedTuple):
    delimiter: str
    rows_above: int
    cells: list[str]
    keys: list[str]


def manifest_in(folder: Path) -> Path:
    """The folder's manifest, in whatever case its name is, or where a new one would go."""
    found = (file for file in folder.iterdir() if file.name.lower() == MANIFEST_NAME)
    return next(found, folder / MANIFEST_NAME)


def is_table(file: Path) -> bool:
    """Whether this is a CSV file whose header has columns for images and labels."""
    if file.suffix.lower() != ".csv" or not file.is_file():
        return False
    with file.open("rb") as start:
        return _header(file, decoded(start.read(_MOST_HEADER_CHARACTERS), "replace")) is not None


def read_manifest(manifest: Path, tally: Tally) -> list[Row]:
    """A row's label is empty only where the table says that its image has none."""
    try:
        text = decoded(manifest.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
        if not (header := _header(manifest, text)):
            raise InvalidInputError(
                f"{manifest} needs a header line with the columns path and label"
            )
        _require_few_enough(manifest, text, header)
        rows = list(_rows(manifest, text, header, tally))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InvalidInputError(
            f"{manifest} cannot be read ({error}): save it as CSV UTF-8"
        ) from None
    if not any(row.label for row in rows):
        raise InvalidInputError(f"{manifest} lists no images with a label")
    return rows


def _header(manifest: Path, text: str) -> _Header | None:
    """The first line that names the columns, with whichever delimiter does so."""
    is_one_hot = manifest.name.lower() == ONE_HOT_NAME
    labels = {"label", *_LABELS, *_RARER_LABELS}
    for delimiter in ",;\t|":
        start = io.StringIO(text[:_MOST_HEADER_CHARACTERS], newline=None)
        reader = csv.reader(start, delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(islice(reader, _MOST_LINES_ABOVE_HEADER)):
            keys = [re.sub(r"[\s_-]", "", cell.lower()) for cell in cells]
            if set(keys) & set(_PATHS) and (keys[1:] if is_one_hot else set(keys) & labels):
                return _Header(delimiter, number, [cell.strip() for cell in cells], keys)
    return None


def _lines(text: str, header: _Header) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=header.delimiter, skipinitialspace=True)
    below = islice(reader, header.rows_above + 1, None)
    return ((reader.line_num, cells) for cells in below if "".join(cells).strip())


def _require_few_enough(manifest: Path, text: str, header: _Header) -> None:
    if text.count("\n") > MAX_DATASET_IMAGES and any(
        islice(_lines(text, header), MAX_DATASET_IMAGES, None)
    ):
        raise InvalidInputError(
            f"{manifest} is too long: a dataset takes at most {MAX_DATASET_IMAGES:,} images"
        )


def _rows(manifest: Path, text: str, header: _Header, tally: Tally) -> Iterator[Row]:
    keys = header.keys
    path_key = next(key for key in _PATHS if key in keys)
    is_one_hot = manifest.name.lower() == ONE_HOT_NAME
    label_key = "" if is_one_hot else _label_key(manifest, header)
    split_key = "" if is_one_hot else _split_key(text, header)
    # With the manifest's own header, each row is a whole image whatever else it says.
    has_boxes = set(_CORNERS) <= set(keys) and (path_key, label_key) != COLUMNS[:2]
    for number, cells in _lines(text, header):
        tally.require_time()
        cells = [cell.strip() for cell in cells]
        if cells == header.cells:  # of a second table that was pasted below
            continue
        named = dict(zip(keys, cells, strict=False))
        path, split = named.get(path_key, ""), split_key and named.get(split_key, "")
        try:
            if any(cells[len(keys) :]):
                raise ValueError("has more cells than the header: quote text with commas")
            if not (part := named_part(split)) and split:
                raise ValueError(
                    f"has the {split_key} {split!r}: write train, val or test, or rename the column"
                )
            label = _one_hot(header, cells, path_key) if is_one_hot else named.get(label_key, "")
            if not path or "\0" in path or not (label or is_one_hot or part == TEST):
                raise ValueError("needs both a path and a label")
            box, size = _box(named) if has_boxes else ((), ())
        except ValueError as fault:
            raise InvalidInputError(f"{manifest}, line {number}, {fault}") from None
        group = "" if is_one_hot else named.get("group", "")
        yield Row(posixpath.normpath(path.replace("\\", "/")), label, group, part, box, size)


def _label_key(manifest: Path, header: _Header) -> str:
    tiers = ([k for k in header.keys if k in tier] for tier in (["label"], _LABELS, _RARER_LABELS))
    first, *rest = next(filter(None, tiers))
    if rest:
        raise InvalidInputError(
            f"{manifest} has the columns {first} and {rest[0]}: call only the one to learn label"
        )
    return first


def _split_key(text: str, header: _Header) -> str:
    """A column with a name such as `set` may hold anything, so its cells decide."""
    for key in filter(header.keys.__contains__, _SPLITS):
        at = header.keys.index(key)
        cells = {cell.strip() for _, cells in _lines(text, header) for cell in cells[at : at + 1]}
        if key == "split" or all(map(named_part, cells - {""})):
            return key
    return ""


def _one_hot(header: _Header, cells: list[str], path_key: str) -> str:
    at = header.keys.index(path_key)
    marks = {name: cell for name, cell in zip(header.cells, cells, strict=False) if name}
    path = marks.pop(header.cells[at], "")
    marks = {name: mark.removesuffix(".0") for name, mark in marks.items()}
    if len(marks) < sum(map(bool, header.cells)) - 1 or set(marks.values()) - {"0", "1"}:
        raise ValueError("needs a 0 or a 1 for each class")
    labels = [name for name, mark in marks.items() if mark == "1" and name != "Unlabeled"]
    if len(labels) > 1:
        raise ValueError(
            f"gives {path} several labels ({', '.join(labels)}), and a classifier learns one for "
            "each image: keep one, or remove the line"
        )
    return "".join(labels)


def _box(named: dict[str, str]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    try:
        corners = tuple(float(named.get(corner, "")) for corner in _CORNERS)
        return corners, tuple(float(named.get(side) or 0) for side in ("width", "height"))
    except ValueError:
        raise ValueError("has a box that is not four numbers, written like 1234.5") from None
