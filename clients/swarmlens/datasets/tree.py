"""The files of one dataset's folder, and what became of each."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import cached_property
from pathlib import Path

from swarmlens.api.records import TRAIN
from swarmlens.datasets.images import ListedImage, Record, as_text
from swarmlens.datasets.parts import part_in
from swarmlens.datasets.tally import Tally
from swarmlens.datasets.walking import NOT_AN_IMAGE, is_image, is_video, walk
from swarmlens.errors import InvalidInputError
from swarmlens.system.text import decoded

_MOST_OVERVIEWS = 32


class Tree:
    """Paths are relative to `root`, with forward slashes."""

    def __init__(self, root: Path, tally: Tally, tops: Container[str] | None = None) -> None:
        self.root, self.tally = root, tally
        self.photos: list[str] = []
        self.videos: list[str] = []
        self.others: list[str] = []
        self.folders: list[str] = []
        # Why a file is not used. A file that was read for its labels has an empty reason.
        self.reasons: dict[str, str] = {}
        self._prefix = os.path.join(root, "")  # noqa: PTH118 (a Path for each file is slow)
        for path in walk(root, tally, tops):
            if is_image(path):
                self.photos.append(path)
            elif path.endswith("/"):
                self.folders.append(path[:-1])
            else:
                (self.videos if is_video(path) else self.others).append(path)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [path for path in self.others if path.lower().endswith(suffixes)]

    def overviews(self, suffix: str) -> list[str]:
        """Files that may describe the whole dataset. Many in one folder describe a photo each."""
        files = self.with_suffix(suffix)
        counts = Counter(map(folder_of, files))
        return [file for file in files if counts[folder_of(file)] <= _MOST_OVERVIEWS]

    def read(self, path: str) -> bytes:
        """A file of labels, which then does not count as passed over."""
        self.tally.require_time()
        self.reasons[path] = ""
        with open(self._prefix + path, "rb") as file:  # noqa: PTH123
            return file.read()

    def text(self, path: str) -> str:
        try:
            return decoded(self.read(path))
        except UnicodeDecodeError:
            raise InvalidInputError(
                f"{self.root / path} cannot be read: save it as UTF-8"
            ) from None

    def listed(
        self, path: str, label: str, group: str = "", part: str = "", box: tuple[float, ...] = ()
    ) -> ListedImage:
        self.tally.require_time()
        record = Record(as_text(path), as_text(label), group and as_text(group), part, box)
        return ListedImage(record, self._prefix + path)

    def count_unused(self, images: Iterable[ListedImage], reason: str) -> None:
        """`reason` is for the photos and videos that were given none of their own."""
        used = {image.file for image in images}
        for paths, usual in ((self.photos + self.videos, reason), (self.others, NOT_AN_IMAGE)):
            for path in paths:
                if self._prefix + path not in used and (why := self.reasons.get(path, usual)):
                    self.tally.pass_over(self._prefix + path, why)

    def at(self, path: str) -> str | None:
        """The file with this path, however its accents are stored."""
        if path in self._paths or os.path.isfile(self._prefix + path):  # noqa: PTH113
            return path
        return self._by_text.get(as_text(path))

    def find(self, name: str, named_in: str, part: str = "", label: str = "") -> str | None:
        """The photo that a file of labels means by a name that may lack its folders or suffix."""
        name = posixpath.normpath(as_text(name).replace("\\", "/"))
        stem = stem_of(name) if is_image(name) or is_video(name) else posixpath.basename(name)
        found = [p for p in self.by_stem.get(stem, ()) if _ends_alike(as_text(p), name)]
        if len(found) < 2:
            return next(iter(found), None)
        near = set(folders_of(named_in))

        def fit(path: str) -> tuple[bool, bool, bool, int]:
            folders = folders_of(path)
            is_same_part = part_in(folders) == (part or TRAIN)
            return is_same_part, label in folders, is_image(path), len(near.intersection(folders))

        second, best = sorted(found, key=fit)[-2:]
        if fit(second) == fit(best):
            raise InvalidInputError(
                f"{name} in {self.root / named_in} could be {second} or {best}: give its whole path"
            )
        return best

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for path in self.photos + self.videos:
            stems[as_text(stem_of(path))].append(path)
        return dict(stems)

    @cached_property
    def _paths(self) -> set[str]:
        return {*self.photos, *self.videos, *self.others}

    @cached_property
    def _by_text(self) -> dict[str, str]:
        return {as_text(path): path for path in sorted(self._paths)}


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_of(path: str) -> tuple[str, ...]:
    return tuple(path.split("/")[:-1])


def _ends_alike(path: str, name: str) -> bool:
    return any(
        f"/{own}".endswith(f"/{name}") or name.endswith(f"/{own}")
        for own in (path, path.rpartition(".")[0])
    )
