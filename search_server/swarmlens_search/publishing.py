"""The models that inference servers follow. Each is a copy, which outlives its search."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from pathlib import Path

from swarmlens.errors import NotFoundError
from swarmlens.files import write_whole
from swarmlens.names import id_of, published_name
from swarmlens.records import PublishedModel
from swarmlens_core.model_file import Classifier


class Published:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._models = {
            f.stem: _described(f.stem, f.read_bytes()) for f in folder.glob("[!.]*.onnx")
        }
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()

    def all(self) -> list[PublishedModel]:
        return [model for _, model in sorted(self._models.items())]

    async def publish(self, name: str, file: bytes) -> PublishedModel:
        stem = id_of(published_name(name))
        async with self._writing:
            model = await asyncio.to_thread(_described, stem, file)
            await asyncio.to_thread(write_whole, self._folder / f"{stem}.onnx", file)
            self._models[stem] = model
        self._changed.set()
        self._changed = asyncio.Event()
        return model

    async def watch(self) -> AsyncIterator[list[PublishedModel]]:
        while True:
            changed = self._changed
            yield self.all()
            await changed.wait()

    def file(self, name: str) -> bytes:
        if (stem := id_of(published_name(name))) not in self._models:
            raise NotFoundError(f"no model is published as {stem}")
        return (self._folder / f"{stem}.onnx").read_bytes()


def _described(stem: str, file: bytes) -> PublishedModel:
    digest, search = hashlib.sha256(file).hexdigest(), Classifier(file).model.search
    return PublishedModel(published_name(stem), digest, len(file), search)
