"""Datasets whose labels are the cells of CSV files: finds the tables, and the files they name."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from swarmlens.datasets.boxes import Annotation, corners_of, list_annotations
from swarmlens.datasets.images import ListedImage
from swarmlens.datasets.manifest import Row, is_table, read_manifest
from swarmlens.datasets.parts import (
    PLAIN_NAMES,
    UNLABELLED,
    part_in,
    parts_among,
    wrapping_depth,
)
from swarmlens.datasets.tree import Tree, folder_of, folders_of, stem_of
from swarmlens.errors import InvalidInputError


def tables_in(tree: Tree) -> list[str]:
    # A competition's sample submission has made-up labels.
    files = (file for file in tree.overviews(".csv") if "submission" not in file.lower())
    return [file for file in files if is_table(tree.root / file)]


def list_tables(tree: Tree, tables: Sequence[str]) -> list[ListedImage]:
    """Lists the images of one table, or of a table for each part or folder."""
    is_one_a_part = len(set(map(_part_of, tables)) - {""}) == len(tables)
    is_one_a_folder = len(set(map(folder_of, tables)) - {""}) == len(tables)
    if len(tables) > 1 and not (is_one_a_part or is_one_a_folder):
        raise InvalidInputError(
            f"{tree.root} has several tables of labels ({', '.join(tables)}): give the one to use"
        )
    rows: list[Row] = []
    for table in tables:
        own = located(tree, table, read_manifest(tree.root / table, tree.tally))
        part = _part_of(table) if len(tables) > 1 else ""
        rows += [row._replace(part=row.part or part) for row in own]
    return list_rows(tree, rows)


def _part_of(table: str) -> str:
    return part_in((*folders_of(table), stem_of(table)))


def located(tree: Tree, table: str, rows: Sequence[Row]) -> list[Row]:
    """The rows with their files' paths in the tree. A missing file keeps the path that it has."""
    tree.reasons[table] = ""
    paths = [_inside(tree.root, posixpath.join(folder_of(table), row.path)) for row in rows]
    found = list(map(tree.at, paths))
    # Only then are they looked for elsewhere, so that a namesake never stands in for a lost file.
    if not any(found):
        part = _part_of(table)
        found = [tree.find(row.path, table, row.part or part, row.label) for row in rows]
    if not any(found):
        raise InvalidInputError(
            f"no file that {tree.root / table} names is there, such as {tree.root / paths[0]}: "
            "give paths from the table's own folder"
        )
    return [
        row if (file or path) == row.path else row._replace(path=file or path)
        for row, path, file in zip(rows, paths, found, strict=True)
    ]


def _inside(root: Path, path: str) -> str:
    if not (path.startswith(("/", "..")) or "/.." in path or path[1:2] == ":"):
        return path
    for spell in (os.path.realpath, os.path.abspath):
        if (file := Path(spell(root / path))).is_relative_to(spell(root)):
            return file.relative_to(spell(root)).as_posix()
    raise InvalidInputError(f"{path} leads outside {root}: copy it into that folder")


def list_rows(tree: Tree, rows: Sequence[Row]) -> list[ListedImage]:
    for row in rows:
        if not row.label or row.part == UNLABELLED:
            tree.reasons[row.path] = "without a label"
    rows = [row for row in rows if row.label and row.part != UNLABELLED]
    if any(row.box for row in rows):
        return list_annotations(
            tree, [Annotation(r.path, r.label, corners_of(r.box, r.size), r.part) for r in rows]
        )
    parts = {} if any(row.part for row in rows) else _parts_by_folder(tree, rows)
    images = (
        tree.listed(row.path, row.label, row.group, row.part or parts.get(folder_of(row.path), ""))
        for row in rows
    )
    return [replace(i, has_named_group=True) if i.record.group else i for i in images]


def _parts_by_folder(tree: Tree, rows: Sequence[Row]) -> dict[str, str]:
    folders = {folder_of(row.path) for row in rows}
    places = {folder: tuple(folder.split("/")) for folder in folders}
    depth = wrapping_depth(places.values())
    places = {folder: place[depth:] or ("",) for folder, place in places.items()}
    parts = parts_among(tree.root, places.values())
    # One part alone divides nothing, so it counts only by its plain name.
    is_plain = not depth and all(top.lower() in PLAIN_NAMES for top in parts)
    if not parts or not (is_plain or len(set(parts.values())) > 1):
        return {}
    return {f: parts[place[0]].replace(UNLABELLED, "") for f, place in places.items()}
