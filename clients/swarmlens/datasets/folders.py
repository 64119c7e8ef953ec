"""Datasets whose labels are the names of folders."""

from collections.abc import Collection, Iterable

from swarmlens.api.records import TEST, TRAIN
from swarmlens.datasets.images import ListedImage
from swarmlens.datasets.parts import (
    UNLABELLED,
    Place,
    is_filler,
    named_part,
    parts_among,
    wrapping_depth,
)
from swarmlens.datasets.tree import Tree, folder_of
from swarmlens.datasets.walking import is_video
from swarmlens.errors import InvalidInputError

NO_CLASS = "in no class's folder"

# It says how many folders lie above each place's class folder, and which part that is in.
Layout = dict[Place, tuple[int, str]]


class NoClassFoldersError(InvalidInputError):
    """The folders do not label the images, though a table beside them may."""


def list_folders(tree: Tree, paths: Iterable[str], *, strict: bool = True) -> list[ListedImage]:
    """Lists those of `paths` that have a class. If `strict`, no photo or class may be left over."""
    places = {folder: place for folder, place in _places(tree).items() if place or strict}
    if not places:
        raise InvalidInputError(
            f"{tree.root} has no images: it needs a folder of images for each class"
        )
    layout = _layout(tree, set(places.values()))
    images = []
    for path in paths:
        place = places.get(folder_of(path), ())
        depth, part = layout.get(place, (0, ""))
        if part != UNLABELLED and place[depth:]:
            images.append(tree.listed(path, place[depth], "", part))
        elif strict and part != UNLABELLED and not is_video(path):
            raise _no_label(tree, path)
    if all(part == UNLABELLED for _, part in layout.values()):
        raise _no_label(tree, (tree.photos + tree.videos)[0])
    if strict:
        _require_filled_classes(tree, layout)
    return images


def _no_label(tree: Tree, path: str) -> InvalidInputError:
    return NoClassFoldersError(f"{tree.root / path} has no label: move it into a class's folder")


def _places(tree: Tree) -> dict[str, Place]:
    """The folders that hold photos or videos. A video above or beside the parts does not count."""
    folders = set(map(folder_of, tree.photos))
    tops = {folder.partition("/")[0] for folder in folders}
    are_parts = len(tops) > 1 and all(map(named_part, tops))
    with_videos = set(map(folder_of, tree.videos))
    above = set(map(folder_of, folders | with_videos))
    for folder in with_videos - above:
        if not are_parts or named_part(folder.partition("/")[0]):
            folders.add(folder)
    return {folder: tuple(folder.split("/")) if folder else () for folder in folders}


def _layout(tree: Tree, places: set[Place]) -> Layout:
    depth = wrapping_depth(places)
    if any(len(place) <= depth for place in places):  # a lone class, or loose photos
        return dict.fromkeys(places, (0, ""))
    folder = tree.root.joinpath(*min(places)[:depth])
    if parts := parts_among(folder, [place[depth:] for place in places]):
        return _in_parts(places, depth, parts)
    return _in_classes(tree, places, depth)


def _in_classes(tree: Tree, places: set[Place], depth: int) -> Layout:
    below = {p: named_part(p[depth + 1]) if p[depth + 1 :] else "" for p in places}
    if all(below.values()) and len(set(below.values())) > 1:  # each class has its own parts
        if len({name for place in places for name in place[depth + 2 : depth + 3]}) > 1:
            raise InvalidInputError(
                f"{tree.root.joinpath(*min(places)[: depth + 1])} has parts and classes of its "
                "own: give each such folder as a dataset"
            )
        return {place: (depth, part) for place, part in below.items()}
    # Beside a single other class, "test" is a class: the opposite of "control", say.
    tops = {place[depth] for place in places}
    unlabelled = {top for top in tops if named_part(top) in (TEST, UNLABELLED)}
    if len(tops - unlabelled) < 2:
        unlabelled.clear()
    return {p: (depth, UNLABELLED if p[depth] in unlabelled else "") for p in places}


def _in_parts(places: set[Place], depth: int, parts: dict[str, str]) -> Layout:
    by_top = {top: [place for place in places if place[depth] == top] for top in parts}
    inner = [_names_at(own, depth + 1) for own in by_top.values()]
    classes = {name for names in inner if len(names) > 1 for name in names}
    layout: Layout = {}
    for top, own in by_top.items():
        level = depth + 1
        while _only_wraps(own, level, classes):
            level += 1
        # Keras needs a folder around unlabelled images, which people call "unknown".
        is_labelled = parts[top] == TRAIN or _names_at(own, level) - ({"unknown"} - classes)
        layout |= dict.fromkeys(own, (level, parts[top] if is_labelled else UNLABELLED))
    return layout


def _only_wraps(places: Collection[Place], level: int, classes: set[str]) -> bool:
    names = _names_at(places, level)
    if len(names) != 1 or names & classes or any(len(place) <= level for place in places):
        return False
    name, inner = names.pop(), _names_at(places, level + 1)
    is_repeated = all(place[level - 1] == name for place in places)
    holds_only_folders = all(place[level + 1 :] for place in places)
    return is_repeated or is_filler(name) or (holds_only_folders and len(inner) > 1)


def _names_at(places: Iterable[Place], level: int) -> set[str]:
    return {place[level] for place in places if place[level:]}


def _require_filled_classes(tree: Tree, layout: Layout) -> None:
    classes = {place[: depth + 1] for place, (depth, _) in layout.items() if place[depth:]}
    labels, parents = {place[-1] for place in classes}, {"/".join(p[:-1]) for p in classes}
    for folder in tree.folders:
        parent, _, name = folder.rpartition("/")
        if parent in parents and name not in labels and not named_part(name):
            raise NoClassFoldersError(
                f"{tree.root / folder} has no images: add some, or remove the folder"
            )
