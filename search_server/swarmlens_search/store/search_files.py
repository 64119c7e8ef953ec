"""The files of one search: its split, the weights worth keeping, its model and its front."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.names import id_of, search_name
from swarmlens.api.records import FrontModel, Image
from swarmlens.system.files import write_whole
from swarmlens_core.stored import remove_whole


class SearchFiles:
    def __init__(self, folder: Path) -> None:
        self.model = folder / "model.onnx"
        self.start_model = folder / "start.onnx"
        self._folder = folder
        self._images = folder / "images.json"
        self._front = folder / "front.json"

    def images(self) -> Sequence[Image]:
        """The list is empty until the dataset has been split."""
        if not self._images.exists():
            return ()
        status = self._images.stat()
        return _read_images(self._images, (status.st_mtime_ns, status.st_size))

    def save_images(self, images: Sequence[Image]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_whole(self._images, json.dumps([vars(image) for image in images]).encode())

    def beside(self, search: str) -> "SearchFiles":
        """The files of another search in the same home."""
        return SearchFiles(self._folder.with_name(id_of(search_name(search))))

    def save_start_model(self, file: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.start_model, file)

    def weights(self, trial: int) -> Path:
        return self._folder / f"weights-{trial}.npz"

    def has_weights(self, trial: int) -> bool:
        return self.weights(trial).exists()

    def front(self) -> Sequence[FrontModel]:
        """The front is empty until it has been measured."""
        plain = json.loads(self._front.read_bytes()) if self._front.exists() else ()
        return [from_plain(FrontModel, model) for model in plain]

    def save_front(self, front: Sequence[FrontModel]) -> None:
        write_whole(self._front, json.dumps(list(map(to_plain, front))).encode())

    def keep_only_weights(self, trials: Sequence[int]) -> None:
        for file in self._folder.glob("weights-*.npz"):
            if file not in map(self.weights, trials):
                file.unlink()

    def delete(self) -> None:
        if self._folder.exists():
            remove_whole(self._folder)


@lru_cache(maxsize=1)  # The cache serves the pages of one listing.
def _read_images(file: Path, version: object) -> Sequence[Image]:
    return tuple(
        Image(**fields | {"box": tuple(fields["box"])}) for fields in json.loads(file.read_bytes())
    )
