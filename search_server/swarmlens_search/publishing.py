"""The models that inference servers follow. Each is a copy, which outlives its search."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from swarmlens.api.names import id_of, published_name, search_name
from swarmlens.api.records import PublishedModel
from swarmlens.errors import InvalidInputError, NotFoundError
from swarmlens.system.files import write_whole
from swarmlens_core.model_file import Classifier
from swarmlens_core.stored import remove_hidden_folders, remove_whole
from swarmlens_search.store.notifier import Notifier

_log = logging.getLogger(__name__)

# A withdrawn name keeps an empty file, so that replicas that were away still learn of it.
_WITHDRAWN = b""


class Published:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        # Replaced models are kept by name and search, so that a rollback outlives its search.
        self._replaced = folder / "replaced"
        remove_hidden_folders(self._replaced)
        self._models: dict[str, PublishedModel] = {}
        for file in folder.glob("[!.]*.onnx"):
            try:
                self._models[file.stem] = _described(file.stem, file.read_bytes())
            except InvalidInputError as error:
                _log.error("%s needs publishing again: %s", file, error)
        self._changes = Notifier()
        self._writing = asyncio.Lock()

    def all(self) -> list[PublishedModel]:
        return [model for _, model in sorted(self._models.items()) if not model.withdrawn]

    async def publish(self, name: str, file: bytes) -> PublishedModel:
        stem = id_of(published_name(name))
        async with self._writing:
            model = await asyncio.to_thread(_described, stem, file)
            await asyncio.to_thread(self._write, stem, file)
            self._models[stem] = model
        self._changes.announce()
        return model

    async def withdraw(self, name: str) -> None:
        await self.publish(self._known(name), _WITHDRAWN)

    async def watch(self) -> AsyncIterator[list[PublishedModel]]:
        while True:
            changed = self._changes.next
            yield list(self._models.values())
            await changed.wait()

    def file(self, name: str) -> bytes:
        return (self._folder / f"{self._known(name)}.onnx").read_bytes()

    def replaced(self, name: str, search: str) -> bytes | None:
        """The model of this search that was last replaced under this name."""
        file = self._replaced_file(id_of(published_name(name)), search_name(search))
        return file.read_bytes() if file.exists() else None

    def _replaced_file(self, stem: str, search: str) -> Path:
        return self._replaced / stem / f"{id_of(search)}.onnx"

    def _write(self, stem: str, file: bytes) -> None:
        current, old = self._folder / f"{stem}.onnx", self._models.get(stem)
        if file != _WITHDRAWN and old and old.search:
            kept = self._replaced_file(stem, old.search)
            kept.parent.mkdir(parents=True, exist_ok=True)
            write_whole(kept, current.read_bytes())
        write_whole(current, file)
        if file == _WITHDRAWN and (self._replaced / stem).exists():
            remove_whole(self._replaced / stem)

    def _known(self, name: str) -> str:
        stem = id_of(published_name(name))
        if stem not in self._models or self._models[stem].withdrawn:
            raise NotFoundError(f"no model is published as {stem}")
        return stem


def _described(stem: str, file: bytes) -> PublishedModel:
    if file == _WITHDRAWN:
        return PublishedModel(published_name(stem), withdrawn=True)
    digest, search = hashlib.sha256(file).hexdigest(), Classifier(file).model.search
    return PublishedModel(published_name(stem), digest, len(file), search)
