"""Image files as frames. They are sent as they are, so this needs no image library."""

from collections.abc import Iterator
from pathlib import Path

from swarmlens.api.records import Frame
from swarmlens.datasets.image_files import image_or_error
from swarmlens.datasets.walking import images_at
from swarmlens.watch.sources.source import Shot, Source


class FolderSource(Source):
    """Its images are unrelated stills or, given a rate, the frames of one recording."""

    def __init__(self, path: Path, rate: float | None = None) -> None:
        self.rate, self.has_stills = rate, rate is None
        self._files = images_at(path)

    def __iter__(self) -> Iterator[Shot]:
        for number, file in enumerate(self._files):
            time, image = self.rate and number / self.rate, image_or_error(file)
            if isinstance(image, bytes):
                yield Shot(Frame(number, image, time), file=file)
            else:
                yield Shot(Frame(number, b"", time), file=file, error=image)
