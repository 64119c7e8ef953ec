"""Keeps a folder of model files in step with what a search server has published."""

import hashlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path

import platformdirs

from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens.files import write_whole
from swarmlens.names import id_of, published_name
from swarmlens.records import PublishedModel
from swarmlens.search_client import SearchClient
from swarmlens_core.model_file import Classifier

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_TRIES = 1


def default_folder(search_server: str) -> Path:
    """Not a cache: a replica must be able to start from it while the search server is down."""
    digest = hashlib.sha256(search_server.encode()).hexdigest()[:16]
    return platformdirs.user_data_path("swarmlens") / "followed" / digest


class Follower:
    """It only writes files, each one whole and checked. The registry then swaps them in."""

    def __init__(self, connect: Callable[[], SearchClient], folder: Path) -> None:
        if folder.is_file():
            raise InvalidInputError(f"--follow needs a folder to keep models in, not {folder}")
        folder.mkdir(parents=True, exist_ok=True)
        self._connect, self._client, self._folder = connect, connect(), folder
        self._closed = threading.Event()
        self._refused: set[str] = set()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _follow(self) -> None:
        last_problem = ""
        while not self._closed.is_set():
            try:
                if last_problem:  # after a failed lookup of a name, gRPC waits up to two minutes
                    self._client.close()
                    self._client = self._connect()
                for models in self._client.publishing.watch():
                    for model in models:
                        self._fetch(model)
                    last_problem = ""
            except (SwarmlensError, OSError, ValueError) as error:  # the last: a closed channel
                if str(error) != last_problem and not self._closed.is_set():
                    _log.warning("cannot follow, so what is in service stays: %s", error)
                last_problem = str(error)
            self._closed.wait(_SECONDS_BETWEEN_TRIES)

    def _fetch(self, published: PublishedModel) -> None:
        file = self._folder / f"{id_of(published_name(published.name))}.onnx"
        if published.withdrawn:
            file.unlink(missing_ok=True)
            return
        is_here = file.exists() and _digest(file.read_bytes()) == published.sha256
        if is_here or published.sha256 in self._refused:
            return
        data = self._client.publishing.download(published.name)
        if _digest(data) != published.sha256:
            raise SwarmlensError(f"{published.name} does not have the announced checksum")
        try:
            Classifier(data)
        except InvalidInputError as error:
            self._refused.add(published.sha256)
            _log.error("%s cannot be served: %s; what is in service stays", published.name, error)
        else:
            write_whole(file, data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
