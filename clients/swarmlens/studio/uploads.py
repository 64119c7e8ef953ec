"""Checks the photos, frames and videos that a page sends, and adds them to the folder."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from swarmlens.datasets import ListedImage, Record, Tally
from swarmlens.datasets.editing import EditableFolder
from swarmlens.datasets.groups import new_recording_name
from swarmlens.datasets.inventory import Photo
from swarmlens.datasets.videos import with_frames
from swarmlens.errors import InvalidInputError
from swarmlens.web.pictures import as_jpeg

_SIDE_FOR_CHECKING = 16


class Uploads:
    def __init__(self, folder: EditableFolder) -> None:
        self._folder = folder
        self._recordings: dict[str, Iterator[str]] = {}

    def add_photo(
        self, label: str, data: bytes, step: str, name: str = "", recording: str = ""
    ) -> list[Photo]:
        """Frames with the same `recording`, which is any text, become one group."""
        as_jpeg(data, _SIDE_FOR_CHECKING)
        if recording:
            name = next(self._recordings.setdefault(recording, _frame_names()))
        return [photo] if (photo := self._folder.add(label, name, data, step)) else []

    def add_video(self, label: str, file: Path, step: str) -> list[Photo]:
        """The frames that a search would take are kept as photos, so each can be corrected."""
        try:
            frames, names = frames_of(file), _frame_names()
        except InvalidInputError:
            raise InvalidInputError("it is damaged, or is not a video") from None
        added = (self._folder.add(label, next(names), frame.read(), step) for frame in frames)
        return list(filter(None, added))


def frames_of(video: Path) -> list[ListedImage]:
    """Each frame's path is `#` and its number."""
    return with_frames([ListedImage(Record("", "", "", ""), str(video))], Tally())


def _frame_names() -> Iterator[str]:
    return map(f"{new_recording_name()}-{{:06}}.jpg".format, count())
