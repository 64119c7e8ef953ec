"""Says what a folder still lacks before it is worth training on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from swarmlens.datasets.editing import EditableFolder, counted
from swarmlens.datasets.inventory import Photo
from swarmlens.datasets.videos import MOST_FRAMES
from swarmlens.datasets.walking import is_video

ENOUGH_PHOTOS = 30
# The split needs one for training, one for validation and one for testing.
_ENOUGH_GROUPS = 3


@dataclass(frozen=True)
class Lack:
    text: str
    label: str = ""
    blocks: bool = False  # Training cannot start until it is mended.


def lacks_of(folder: EditableFolder) -> list[Lack]:
    by_label, inventory = defaultdict(list), folder.inventory
    for photo in inventory.photos:
        by_label[photo.label].append(photo)
    lacks = [Lack(inventory.problem, blocks=True)] if inventory.problem else []
    if loose := by_label.pop("", None):
        text = f"Move {counted(len(loose), 'unsorted photo')} to a class."
        lacks.append(Lack(text, blocks=True))
    if len(folder.labels) < 2:
        text = "Add a second class." if folder.labels else "Add two classes or more."
        lacks.append(Lack(text, blocks=True))
    return lacks + [lack for label in folder.labels for lack in _of_class(label, by_label[label])]


def _of_class(label: str, photos: list[Photo]) -> Iterator[Lack]:
    groups = len({photo.group or photo.path for photo in photos})
    pictures = sum(MOST_FRAMES if is_video(photo.path) else 1 for photo in photos)
    if not photos:
        yield Lack(f"“{label}” has no photos: add some, or remove it.", label, blocks=True)
    elif groups < _ENOUGH_GROUPS:
        more = counted(_ENOUGH_GROUPS - groups, "more recording")
        yield Lack(f"“{label}” needs {more}, in other light or from another angle.", label)
    elif pictures < ENOUGH_PHOTOS:
        yield Lack(f"“{label}” has {pictures} photos: aim for {ENOUGH_PHOTOS}.", label)
