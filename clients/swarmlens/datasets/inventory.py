"""What a folder holds, file by file, also while it is not yet a dataset that can be searched."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from swarmlens.datasets.folders import list_folders
from swarmlens.datasets.formats import list_folder
from swarmlens.datasets.groups import with_groups
from swarmlens.datasets.images import ListedImage, as_text
from swarmlens.datasets.manifest import ONE_HOT_NAME, manifest_in, read_manifest
from swarmlens.datasets.parts import named_part
from swarmlens.datasets.recordings import is_recorded
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.tree import Tree, folder_of, folders_of
from swarmlens.datasets.walking import is_image, is_video
from swarmlens.errors import InvalidInputError


@dataclass(frozen=True)
class Photo:
    """A photo or a video. `path` is spelt as on disk, from the folder and with forward slashes."""

    id: str  # It stays the same when the file is moved, and changes with its content.
    path: str
    size: int
    modified: int
    label: str = ""
    group: str = ""
    part: str = ""
    live_video: str = ""  # The video of a live photo goes wherever the photo goes.

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def class_depth(self) -> int | None:
        """How many folders lie above its class's folder, if it is in one."""
        folders = list(map(as_text, folders_of(self.path)))
        return folders.index(self.label) if self.label in folders else None

    @property
    def class_folder(self) -> str:
        return "/".join(folders_of(self.path)[: (self.class_depth or 0) + 1])


@dataclass
class Inventory:
    photos: list[Photo]  # Those beside the class folders have no label.
    empty_folders: dict[str, str] = field(default_factory=dict)  # They are listed by label.
    problem: str = ""  # It says why a search would refuse the folder.
    follows_folders: bool = True  # If not, moving a file would not change its label.


def take_inventory(root: Path) -> Inventory:
    try:
        images, inventory = list_folder(root, Tally()), Inventory([])
    except InvalidInputError as error:
        images, inventory = _unfinished(root, str(error))
    start = len(os.path.join(root, ""))  # noqa: PTH118 (a Path for each file is slow)
    by_path = {image.file[start:]: image.record for image in with_groups(images)}
    videos = {path.rpartition(".")[0]: path for path in by_path if is_video(path)}
    for path, record in by_path.items():
        if photo := photo_at(root, path, record.label, record.group, record.part):
            if videos and is_image(path) and (video := videos.get(path.rpartition(".")[0])):
                photo = replace(photo, live_video=video)
            inventory.photos.append(photo)
    live = {photo.live_video for photo in inventory.photos}
    inventory.photos = [photo for photo in inventory.photos if photo.path not in live]
    inventory.follows_folders = not _has_own_manifest(root) and all(
        not r.label or (not r.box and r.path == as_text(path) and r.label in r.path.split("/"))
        for path, r in by_path.items()
    )
    return inventory


def photo_at(
    root: Path, path: str, label: str = "", group: str = "", part: str = ""
) -> Photo | None:
    try:
        status = os.lstat(f"{root}/{path}")
    except FileNotFoundError:
        return None
    identity = status.st_ino if status.st_ino and status.st_nlink == 1 else path
    facts = ascii((identity, status.st_size, status.st_mtime_ns)).encode()
    digest = hashlib.blake2s(facts, digest_size=8).hexdigest()
    return Photo(digest, path, status.st_size, status.st_mtime_ns, label, group, part)


def _unfinished(root: Path, problem: str) -> tuple[list[ListedImage], Inventory]:
    """Reads a folder with no photos, loose photos or empty classes."""
    tree, images = Tree(root, Tally()), []
    files = tree.photos + tree.videos
    with suppress(InvalidInputError):
        images = list_folders(tree, files, strict=False)
    images = images or [tree.listed(p, p.partition("/")[0]) for p in files if "/" in p]
    classes = {Photo("", i.record.path, 0, 0, i.record.label).class_folder for i in images}
    parents, labels = set(map(folder_of, classes)) or {""}, {i.record.label for i in images}
    empty = {
        label: folder
        for folder in tree.folders
        if folder_of(folder) in parents
        and (label := as_text(folder.rpartition("/")[2])) not in labels
        and not named_part(label)
    }
    loose = [tree.listed(path, "") for path in tree.photos if "/" not in path]
    # What plainly shows as loose photos, an empty class or too few classes needs no more words.
    is_plain = loose or empty or (len(labels) < 2 and not tree.others)
    return images + loose, Inventory([], empty, "" if is_plain else problem)


def _has_own_manifest(root: Path) -> bool:
    """A recorded folder follows its files. Any other table would pass new photos over."""
    try:
        manifest = manifest_in(root)
        if manifest.is_file():
            return not is_recorded(read_manifest(manifest, Tally()))
    except InvalidInputError:
        return True
    return (root / ONE_HOT_NAME).is_file()
