"""Image files as frames. They are sent as they are, so this needs no image library."""

import re
from collections.abc import Iterator
from pathlib import Path

from swarmlens.cameras.source import Shot, Source
from swarmlens.errors import InvalidInputError
from swarmlens.image_files import read_image_file
from swarmlens.listing import image_paths
from swarmlens.records import Frame


class FolderSource(Source):
    """Unrelated stills or, given a rate, the frames of one recording."""

    def __init__(self, path: Path, rate: float | None = None) -> None:
        self.rate = rate
        if path.is_dir():
            self._files = [str(path / name) for name in sorted(image_paths(path), key=_by_number)]
        else:
            self._files = [str(path)]
        if not self._files:
            raise InvalidInputError(f"{path} has no images")

    def __iter__(self) -> Iterator[Shot]:
        for number, file in enumerate(self._files):
            try:
                image = read_image_file(file)
            except (OSError, InvalidInputError):
                image = b""  # which gets an error of its own, while the stream goes on
            yield Shot(Frame(number, image, self.rate and number / self.rate), file=file)


def _by_number(name: str) -> list[str | int]:
    """Sorts frame2 before frame10."""
    return [
        int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))
    ]
