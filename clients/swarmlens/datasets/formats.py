"""Decides what labels a dataset: a manifest, annotations, its folders, or some other table."""

from pathlib import Path

from swarmlens.datasets.boxes import list_annotations
from swarmlens.datasets.coco import read_coco
from swarmlens.datasets.cvat import read_cvat
from swarmlens.datasets.folders import NO_CLASS, NoClassFoldersError, list_folders
from swarmlens.datasets.images import ListedImage
from swarmlens.datasets.manifest import MANIFEST_NAME, ONE_HOT_NAME, manifest_in, read_manifest
from swarmlens.datasets.recordings import is_recorded, list_recordings
from swarmlens.datasets.tables import list_rows, list_tables, located, tables_in
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.tree import Tree, folder_of, folders_of
from swarmlens.datasets.voc import read_voc
from swarmlens.datasets.yolo import read_yolo
from swarmlens.errors import InvalidInputError
from swarmlens.system.files import exists


def list_table(table: Path, tally: Tally) -> list[ListedImage]:
    rows, root = read_manifest(table, tally), table.parent
    is_manifest = table.name.lower() == MANIFEST_NAME
    # Another table may lie among much else, so only the folders that it names are walked.
    tops = {row.path.partition("/")[0] for row in rows}
    is_partial = not is_manifest and ".." not in tops and tops <= {p.name for p in root.iterdir()}
    tree = Tree(root, tally, tops if is_partial else None)
    tree.reasons[table.name] = ""
    if is_manifest and is_recorded(rows):
        images, reason = list_recordings(tree, rows), NO_CLASS
    else:
        images, reason = list_rows(tree, located(tree, table.name, rows)), f"not in {table.name}"
    tree.count_unused(images, reason)
    return images


def list_folder(root: Path, tally: Tally) -> list[ListedImage]:
    if exists(manifest := manifest_in(root)) and manifest.is_file():
        return list_table(manifest, tally)
    tree = Tree(root, tally)
    if images := _by_annotations(tree):
        reason = "without an annotation"
    elif len(manifests := _wrapped_manifests(tree)) == 1:
        return list_table(root / manifests[0], tally)
    else:
        images, reason = _by_folders_or_tables(tree)
    tree.count_unused(images, reason)
    return images


def _wrapped_manifests(tree: Tree) -> list[str]:
    return [
        file
        for file in tree.with_suffix(f"/{MANIFEST_NAME}")
        if all(photo.startswith(f"{folder_of(file)}/") for photo in tree.photos)
    ]


def _by_annotations(tree: Tree) -> list[ListedImage]:
    for read in (read_voc, read_yolo):
        if annotations := list(read(tree)):
            return list_annotations(tree, annotations)
    for read in (read_coco, read_cvat):
        annotations = list(read(tree))
        # A file that only repeats the class folders adds nothing to them.
        if any(a.label and a.label not in folders_of(a.photo) for a in annotations):
            return list_annotations(tree, annotations)
    return []


def _by_folders_or_tables(tree: Tree) -> tuple[list[ListedImage], str]:
    """The images, and why any other photo is passed over."""
    tables = tables_in(tree)
    one_hot = [table for table in tables if table.rpartition("/")[2].lower() == ONE_HOT_NAME]
    if not one_hot:
        try:
            images = list_folders(tree, tree.photos + tree.videos)
            if not tables or len({image.record.label for image in images}) > 1:
                why = "a table of labels: to use it and not the folders, give it as the dataset"
                tree.reasons |= dict.fromkeys(tables, why)
                return images, NO_CLASS
        except NoClassFoldersError as error:
            if not tables and (others := tree.overviews(".csv")):
                raise InvalidInputError(
                    f"{error}, or give {others[0]} a header with the columns path and label"
                ) from None
            if not tables:
                raise
    return list_tables(tree, one_hot or tables), f"not in {', '.join(one_hot or tables)}"
