"""Runs one search at a time on the folder, in a thread, and keeps its model there."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from swarmlens.api.records import Search, SearchSpec
from swarmlens.api.search_client import SearchClient
from swarmlens.datasets.editing import EditableFolder
from swarmlens.errors import NotReadyError, SwarmlensError
from swarmlens.studio.advice import lacks_of
from swarmlens.studio.results import (
    MODEL_NAME,
    fingerprint_of,
    result_of,
    save_result,
    saved_result,
)

_SECONDS_TO_CANCEL = 10


@dataclass(frozen=True)
class Progress:
    state: str = "idle"  # It may also be running, cancelled or failed.
    words: str = ""
    done: float | None = None  # This is a share, where one is known.
    seconds_left: float | None = None


class _CancelledError(Exception):
    pass


class Training:
    def __init__(
        self,
        folder: EditableFolder,
        connect: Callable[[], SearchClient],
        spec: SearchSpec,
        on_model: Callable[[], None],
    ) -> None:
        self.progress = Progress()
        self._folder, self._connect, self._spec, self._on_model = folder, connect, spec, on_model
        self._cancelled, self._starting = threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None
        self._client: SearchClient | None = None

    def start(self) -> None:
        with self._starting:
            if self.progress.state == "running":
                return
            self._folder.refresh()
            if blocking := [lack.text for lack in lacks_of(self._folder) if lack.blocks]:
                raise NotReadyError(blocking[0])
            self._cancelled.clear()
            self._tell("starting")
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()

    def report(self, search: str) -> bytes:
        with self._connect() as client:
            return client.report(search)

    def close(self) -> None:
        self.cancel()
        if self._thread:
            self._thread.join(_SECONDS_TO_CANCEL)
        if self._client:
            self._client.close()

    def _run(self) -> None:
        try:
            # The client stays open, so that a home's server is still there for the next search.
            old, self._client = self._client, self._connect()
            if old:
                old.close()
            self._train(self._client)
            self.progress = Progress()
        except _CancelledError:
            self.progress = Progress("cancelled")
        except Exception as error:
            if not isinstance(error, SwarmlensError | OSError):
                logging.getLogger(__name__).exception("training failed")
            self.progress = Progress("failed", str(error))

    def _train(self, client: SearchClient) -> None:
        folder = self._folder
        with folder.held():
            self._tell("reading the photos")
            photos, fingerprint = folder.inventory.photos.copy(), fingerprint_of(folder)
            search = client.start_search(
                folder.root,
                replace(self._spec, region=folder.settings.region),
                on_progress=lambda sent: self._tell("reading the photos"),
            )
        unwanted, earlier = search.name, saved_result(folder)
        try:
            search = client.wait(search.name, self._show)
            result = result_of(search, client.list_images(search.name), photos, fingerprint)
            client.download_model(search.name, folder.own_file(MODEL_NAME))
            save_result(folder, result)
            unwanted = earlier.search if earlier else ""
            self._on_model()
        except _CancelledError:
            client.cancel_search(search.name)
            raise
        finally:
            # Each search holds a copy of the photos, so only the folder's newest stays.
            if unwanted:
                with suppress(SwarmlensError):  # Another search may use the same dataset.
                    dataset = client.get_search(unwanted).spec.dataset
                    client.delete_search(unwanted)
                    client.delete_dataset(dataset)

    def _show(self, search: Search) -> None:
        if not search.ended:
            left = search.seconds_left
            done = search.seconds / (search.seconds + left) if left else None
            self._tell(search.activity or "waiting for a free worker", done, left)

    def _tell(self, words: str, done: float | None = None, left: float | None = None) -> None:
        if self._cancelled.is_set():
            raise _CancelledError
        self.progress = Progress("running", words, done, left)
