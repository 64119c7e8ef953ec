"""Edits a folder of class folders. Nothing is deleted or overwritten, and each edit can be undone.

Whatever is not part of the dataset lies in hidden folders, which a search passes over.
"""

import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.records import TRAIN
from swarmlens.datasets.class_names import new_class_name
from swarmlens.datasets.groups import recording_of
from swarmlens.datasets.images import as_text
from swarmlens.datasets.inventory import Photo, photo_at, take_inventory
from swarmlens.datasets.overlap import is_region
from swarmlens.datasets.parts import named_part
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.tree import folder_of, folders_of
from swarmlens.datasets.walking import is_image, is_system_file, is_video, walk
from swarmlens.errors import ForbiddenError, InvalidInputError, NotFoundError, NotReadyError
from swarmlens.system.files import exists, write_whole

OWN, REVIEW = ".studio", ".review"
REMOVED, SETTINGS = f"{OWN}/removed", f"{OWN}/settings.json"
NOT_EDITABLE = (
    "this folder's labels come from a table or from annotations, so its photos can be trained on "
    "but not edited here"
)
_MOST_STEM_BYTES = 150

Move = tuple[str, str]


@dataclass(frozen=True)
class Settings:
    # A search refuses an empty folder, so a class without photos is only a name here.
    empty_classes: tuple[str, ...] = ()
    region: tuple[float, ...] = ()


@dataclass
class _Step:
    words: str
    moves_back: list[Move]
    labels_before: Sequence[str]
    region_before: tuple[float, ...]
    key: str = ""


class EditableFolder:
    """Threads may share it. Photos are named by their ids, so no caller gives a path."""

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root.resolve()
        self._lock = threading.RLock()
        self._is_held = False
        self._steps: list[_Step] = []
        self.refresh()

    def refresh(self) -> None:
        """Reads the folder again, as other programs may change it."""
        with self._lock:
            self.settings = read_settings(self.file(SETTINGS))
            self.inventory = take_inventory(self.root)
            self.to_review = self._photos_in(REVIEW)
            self.removed = self._photos_in(REMOVED) + self._photos_in(f"{REMOVED}/{REVIEW}")
            self._by_id = {p.id: p for p in self.inventory.photos + self.to_review + self.removed}
            self._filled = {photo.label for photo in self.inventory.photos} - {""}
            self._example = next(
                (p for p in self.inventory.photos if p.label and p.part in ("", TRAIN)), None
            )

    @property
    def labels(self) -> list[str]:
        empty = {*self.inventory.empty_folders, *self.settings.empty_classes}
        return sorted(self._filled | empty, key=lambda label: (label.casefold(), label))

    @property
    def last_edit(self) -> str:
        return self._steps[-1].words if self._steps else ""

    def photo(self, photo_id: str) -> Photo:
        if not (photo := self._by_id.get(photo_id)):
            raise NotFoundError("that photo is no longer in the folder")
        return photo

    def file(self, path: str) -> Path:
        """Every file is reached through here, so nothing outside the folder is touched."""
        if (file := self.root / path).resolve() != file or not file.is_relative_to(self.root):
            raise ForbiddenError(f"{path} is behind a link, which is not followed: copy it in")
        return file

    def own_file(self, name: str) -> Path:
        """Where to write a file that is no part of the dataset."""
        self.file(OWN).mkdir(exist_ok=True)
        return self.file(f"{OWN}/{name}")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Refuses edits while the files are being read."""
        with self._lock:
            self.refresh()
            self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    def add_class(self, name: str) -> str:
        with self._editing():
            name = new_class_name(name, self.labels)
            self._apply(f"Added the class “{name}”", [], [*self.labels, name])
        return name

    def rename_class(self, label: str, name: str) -> str:
        with self._editing():
            others = self._labels_besides(label)
            name = new_class_name(name, others)
            moves = [(old, _joined(folder_of(old), name)) for old in self._folders_of(label)]
            removed = [replace(photo, label=label) for photo in self.removed]
            moves += [(p.path, self._path_in(name, p)) for p in removed if (p.class_depth or 0) > 1]
            self._apply(f"Renamed “{label}” to “{name}”", moves, [*others, name], {label: name})
        return name

    def remove_class(self, label: str) -> None:
        with self._editing():
            others, folders = self._labels_besides(label), self._folders_of(label)
            files = (f for folder in folders for f in self.file(folder).rglob("*") if f.is_file())
            paths = [file.relative_to(self.root).as_posix() for file in files]
            moves = [(path, f"{REMOVED}/{path}") for path in paths]
            self._apply(f"Removed the class “{label}”", moves, others)
            for folder in folders:
                for inner in sorted(self.file(folder).glob("**/"), reverse=True):
                    self._prune(inner)
            self.refresh()

    def add(self, label: str, name: str, data: bytes, step: str = "") -> Photo | None:
        """Photos with the same `step` are undone together. A file that is there gives None."""
        with self._editing():
            self._labels_besides(label)
            wanted = self.file(f"{self._folder_for_new(label)}/{_safe_name(name)}")
            if wanted.is_file() and wanted.read_bytes() == data:
                return None
            wanted.parent.mkdir(parents=True, exist_ok=True)
            try:
                write_whole(file := _free(wanted), data)
            except OSError:
                self._prune(wanted.parent)
                raise
            path = file.relative_to(self.root).as_posix()
            if not (step and self._steps and self._steps[-1].key == step):
                self._steps.append(_Step("", [], self.labels, self.settings.region, step))
            (last := self._steps[-1]).moves_back.append((path, f"{REMOVED}/{path}"))
            last.words = f"Added {counted(len(last.moves_back), 'photo')}"
            # Reading a large folder again would hold a recording up.
            self._filled.add(label)
            self._save_settings(self.labels, self.settings.region)
            if photo := photo_at(self.root, path, label, recording_of(path)):
                self._by_id[photo.id] = photo
                self.inventory.photos.append(photo)
            return photo

    def move(self, ids: Sequence[str], label: str) -> None:
        """Also files photos that are unsorted, removed or kept for review."""
        with self._editing():
            self._labels_besides(label)
            photos = [photo for photo in self._chosen(ids) if photo.label != label]
            moves = _with_videos([(photo, self._path_in(label, photo)) for photo in photos])
            words = f"Moved {counted(len(photos), 'photo')} to “{label}”"
            if photos:
                self._apply(words, moves, self.labels, {photo.id: label for photo in photos})

    def remove(self, ids: Sequence[str]) -> None:
        with self._editing():
            photos = [p for p in self._chosen(ids) if not p.path.startswith(f"{REMOVED}/")]
            moves = _with_videos([(photo, f"{REMOVED}/{photo.path}") for photo in photos])
            self._apply(f"Removed {counted(len(photos), 'photo')}", moves, self.labels)

    def restore(self, ids: Sequence[str]) -> None:
        with self._editing():
            photos = [p for p in self._chosen(ids) if p.path.startswith(f"{REMOVED}/")]
            moves = [(photo.path, photo.path.removeprefix(f"{REMOVED}/")) for photo in photos]
            self._apply(f"Put back {counted(len(photos), 'photo')}", moves, self.labels)

    def set_region(self, region: Sequence[float]) -> None:
        """The region is x, y, width and height in shares of the picture, or empty for all of it."""
        checked = checked_region(region)
        with self._lock:
            words = "Changed the region" if region else "Cleared the region"
            self._steps.append(_Step(words, [], self.labels, self.settings.region))
            self._save_settings(self.labels, checked)

    def undo(self) -> None:
        with self._lock:
            self._require_free()
            if not self._steps:
                raise NotReadyError("there is nothing to undo")
            step = self._steps[-1]
            self._move_all([move for move in step.moves_back if exists(self.file(move[0]))])
            self._steps.pop()
            self.refresh()
            self._save_settings(step.labels_before, step.region_before)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with self._lock:
            self._require_free()
            if not self.inventory.follows_folders:
                raise NotReadyError(NOT_EDITABLE)
            yield

    def _require_free(self) -> None:
        if self._is_held:
            raise NotReadyError("the photos are being read for training: try again in a moment")

    def _apply(
        self,
        words: str,
        moves: list[Move],
        labels: Sequence[str],
        relabelled: dict[str, str] | None = None,
    ) -> None:
        """`relabelled` has the new label of each photo's id, or of each label, that changes."""
        new, before = relabelled or {}, self.labels
        wanted = {p.id: new.get(p.id, new.get(p.label, p.label)) for p in self._by_id.values()}
        leaving = {old for old, to in moves if to.startswith(f"{REMOVED}/")}
        staying = {p.id for p in self.inventory.photos if p.path not in leaving} | new.keys()
        back = self._move_all(moves)
        self.refresh()
        # Folders' names decide the layout, so one edit could change the labels of other photos.
        found = {photo.id: photo.label for photo in self.inventory.photos}
        if any(wanted.get(i) and found.get(i, wanted[i]) != wanted[i] for i in staying):
            self._move_all(back)
            self.refresh()
            raise InvalidInputError(
                "after that edit, a search would take other folders for the classes: "
                "put each class's photos directly in its folder first"
            )
        self._steps.append(_Step(words, back, before, self.settings.region))
        self._save_settings(labels, self.settings.region)

    def _move_all(self, moves: Sequence[Move]) -> list[Move]:
        """Makes all the moves or none. It returns those that undo them."""
        done: list[tuple[Path, Path]] = []
        files = [(self.file(old), self.file(new)) for old, new in moves if old != new]
        try:
            for old, new in files:
                new.parent.mkdir(parents=True, exist_ok=True)
                is_respelt = str(old).casefold() == str(new).casefold() and new.exists()
                place = new if is_respelt and old.samefile(new) else _free(new)
                done.append((old.rename(place), old))
        except OSError:
            for new, old in reversed(done):
                new.rename(old)
            raise
        finally:
            for folder in {file.parent for move in files for file in move}:
                self._prune(folder)
        start = len(self.root.as_posix().rstrip("/")) + 1
        return [(new.as_posix()[start:], old.as_posix()[start:]) for new, old in reversed(done)]

    def _prune(self, folder: Path) -> None:
        """Removes empty folders, which a search would refuse."""
        with suppress(OSError):
            while folder not in (self.root, self.root / REVIEW):
                if not all(is_system_file(name) for name in os.listdir(folder)):  # noqa: PTH208
                    return
                for file in folder.iterdir():
                    file.unlink()
                folder.rmdir()
                folder = folder.parent

    def _chosen(self, ids: Sequence[str]) -> list[Photo]:
        photos = [self.photo(photo_id) for photo_id in dict.fromkeys(ids)]
        if gone := [photo for photo in photos if not os.path.lexists(self.root / photo.path)]:
            raise NotFoundError(f"{gone[0].path} is no longer in the folder")
        return photos

    def _labels_besides(self, label: str) -> list[str]:
        if label not in self.labels:
            raise NotFoundError(f"there is no class “{label}”: add it first")
        return [other for other in self.labels if other != label]

    def _folders_of(self, label: str) -> set[str]:
        folders = {photo.class_folder for photo in self.inventory.photos if photo.label == label}
        return folders | {self.inventory.empty_folders.get(label, "")} - {""}

    def _spelt(self, above: Sequence[str], label: str) -> str:
        """A class's folder may store its accents in another way than the label."""
        if not label.isascii():
            with suppress(FileNotFoundError):
                names = (file.name for file in self.root.joinpath(*above).iterdir())
                return next((name for name in names if as_text(name) == label), label)
        return label

    def _path_in(self, label: str, photo: Photo) -> str:
        """A photo keeps its name, which holds its group, and its part."""
        if (depth := photo.class_depth) is None:
            return f"{self._folder_for_new(label)}/{photo.name}"
        pieces = photo.path.split("/")
        return _joined(*pieces[:depth], self._spelt(pieces[:depth], label), *pieces[depth + 1 :])

    def _folder_for_new(self, label: str) -> str:
        """It lies as those of the training photos do."""
        if not (photo := self._example):
            return self._spelt((), label)
        folders, depth = folders_of(photo.path), photo.class_depth or 0
        part = [name for name in folders[depth + 1 :][:1] if photo.part and named_part(name)]
        return _joined(*folders[:depth], self._spelt(folders[:depth], label), *part)

    def _photos_in(self, folder: str) -> list[Photo]:
        if not (self.root / folder).is_dir():
            return []
        paths = (p for p in walk(self.root / folder, Tally()) if is_image(p) or is_video(p))
        return [photo for path in paths if (photo := photo_at(self.root, f"{folder}/{path}"))]

    def _save_settings(self, labels: Sequence[str], region: tuple[float, ...]) -> None:
        empty = set(labels) - self._filled - set(self.inventory.empty_folders)
        settings = Settings(tuple(sorted(empty)), region)
        if settings != self.settings:
            write_whole(self.own_file("settings.json"), json.dumps(to_plain(settings)).encode())
        self.settings = settings


def read_settings(file: Path) -> Settings:
    try:
        read = from_plain(Settings, json.loads(file.read_bytes()))
        names = (name for name in read.empty_classes if re.fullmatch(r"[^./][^/]*", name))
        return Settings(tuple(names), checked_region(read.region))
    except (FileNotFoundError, NotADirectoryError):
        return Settings()
    except (ValueError, InvalidInputError):
        raise InvalidInputError(f"{file} is damaged: delete it") from None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _joined(*names: str) -> str:
    return "/".join(filter(None, names))


def _with_videos(moves: list[tuple[Photo, str]]) -> list[Move]:
    videos = [(p.live_video, _joined(folder_of(to), Path(p.live_video).name)) for p, to in moves]
    return [(photo.path, to) for photo, to in moves] + [move for move in videos if move[0]]


def _safe_name(name: str) -> str:
    stem, _, suffix = re.split(r"[\\/]", as_text(name))[-1].rpartition(".")
    if not is_image(f".{suffix}"):
        raise InvalidInputError("it is not a kind of photo or video that swarmlens reads")
    stem = re.sub(r'[\x00-\x1f:*?"<>|]', "_", stem).lstrip(". ")
    return f"{stem.encode()[:_MOST_STEM_BYTES].decode(errors='ignore') or 'photo'}.{suffix}"


def _free(file: Path) -> Path:
    numbered = (file.with_stem(f"{file.stem} ({n})") if n > 1 else file for n in count(1))
    return next(one for one in numbered if not os.path.lexists(one))


def checked_region(region: Sequence[float]) -> tuple[float, ...]:
    if region and not is_region(region):
        raise InvalidInputError("the region must have a size, and lie within the picture")
    return tuple(region)
