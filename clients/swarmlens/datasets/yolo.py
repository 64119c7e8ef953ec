"""YOLO: a text file of boxes, outlines or poses for each photo, and a list of class names."""

from collections.abc import Iterator, Sequence

from swarmlens.datasets.boxes import Annotation, corners_of, sidecars, with_photos
from swarmlens.datasets.tree import Tree, folders_of
from swarmlens.errors import InvalidInputError

NAME_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels")


def read_yolo(tree: Tree) -> Iterator[Annotation]:
    if not (files := sidecars(tree, ".txt")):
        return
    names, has_poses = _from_yaml(tree) or (_from_lists(tree), False)
    if not names:
        # Text files beside the images of class folders may be captions.
        if any("labels" in folders_of(file) for file in files):
            raise InvalidInputError(
                f"{tree.root} has YOLO labels but no class names: add a classes.txt"
            )
        return
    for file, photo in with_photos(tree, files):
        yield Annotation(photo)
        for number, line in enumerate(tree.text(file).splitlines(), 1):
            if not line.strip():
                continue
            try:
                index, *values = map(float, line.split())
                if not (index.is_integer() and 0 <= index < len(names)):
                    raise ValueError(f"there is no class {index:g}")
                yield Annotation(photo, names[int(index)], _box(values, has_poses))
            except ValueError as error:
                raise InvalidInputError(
                    f"{tree.root / file}, line {number}, is not a YOLO box ({error})"
                ) from None


def _box(values: Sequence[float], has_poses: bool) -> tuple[float, ...]:
    is_outline = len(values) >= 6 and len(values) % 2 == 0
    # A pose is a box and then points, each of which may have a visibility of 0, 1 or 2.
    flags = set(values[6::3]) if len(values) % 3 == 1 else set()
    if has_poses or (flags and flags <= {0, 1, 2} and (2 in flags or not is_outline)):
        values, is_outline = values[:4], False
    if is_outline:
        box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    else:
        x, y, width, height = values
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    if max(values) > 1.01:
        raise ValueError("its numbers must be shares of the image, from 0 to 1")
    return corners_of(box)


def _from_lists(tree: Tree) -> list[str]:
    lists = {
        tuple(line.strip() for line in tree.text(file).strip().splitlines())
        for file in tree.others
        if file.rpartition("/")[2].lower() in NAME_FILES
    }
    if len(lists) > 1:
        raise InvalidInputError(f"{tree.root} has lists of class names that differ: keep one")
    return list(lists.pop()) if lists else []


def _from_yaml(tree: Tree) -> tuple[list[str], bool] | None:
    """The class names, and whether the labels are poses."""
    for file in tree.with_suffix(".yaml", ".yml"):
        import yaml

        try:
            # This loader leaves a class called "no" or "01" as it is written.
            content = yaml.load(tree.text(file), yaml.BaseLoader)
            names = content.get("names", [])
            if isinstance(names, dict):
                names = [names[str(number)] for number in range(len(names))]
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise TypeError("names must be a list")
        except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            reason = " ".join(str(error).split())
            raise InvalidInputError(
                f"{tree.root / file} does not list the class names ({reason})"
            ) from None
        if names:
            return names, "kpt_shape" in content
    return None
