"""Folders that `camera --save` wrote, in which people go on to add, move and delete photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from swarmlens.datasets.folders import list_folders
from swarmlens.datasets.groups import recording_of
from swarmlens.datasets.images import ListedImage, as_text
from swarmlens.datasets.manifest import Row
from swarmlens.datasets.tables import list_rows
from swarmlens.datasets.tree import Tree


def is_recorded(rows: Sequence[Row]) -> bool:
    return any(row.group and row.group == recording_of(row.path) for row in rows)


def list_recordings(tree: Tree, rows: Sequence[Row]) -> list[ListedImage]:
    """A photo that is where its row says keeps that row. Any other has its folder's class."""
    kept, lost = [], defaultdict(list)
    for row in rows:
        if path := tree.at(row.path):
            kept.append(row._replace(path=path))
        else:
            lost[_name(row.path)].append(row)
    named = {row.path for row in kept}
    # A folder whose rows all have other labels is no class, but a day's photos, say.
    unlike = {_top(row.path) for row in kept} - {
        _top(row.path) for row in kept if as_text(_top(row.path)) == as_text(row.label)
    }
    rest = [p for p in tree.photos + tree.videos if p not in named and _top(p) not in unlike]
    images = list_rows(tree, kept)
    for image in list_folders(tree, rest, strict=False) if rest or not kept else ():
        moved = lost[_name(image.record.path)]
        group = moved.pop().group if moved else ""
        images.append(replace(image.changed(group=as_text(group)), has_named_group=bool(group)))
    for row in chain(*lost.values()):
        tree.tally.pass_over(tree.root / row.path, "deleted since it was recorded")
    return images


def _top(path: str) -> str:
    return path.partition("/")[0]


def _name(path: str) -> str:
    return as_text(path.rpartition("/")[2])
