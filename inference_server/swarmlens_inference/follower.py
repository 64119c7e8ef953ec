"""Keeps a folder of model files in step with what a search server has published."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

import platformdirs

from swarmlens.api.names import id_of, published_name
from swarmlens.api.records import PublishedModel
from swarmlens.api.search_client import SearchClient
from swarmlens.errors import AlreadyExistsError, InvalidInputError, SwarmlensError
from swarmlens_core.model_file import Classifier
from swarmlens_inference.followed_files import FollowedFiles, digest

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_TRIES = 1


def default_folder(search_server: str) -> Path:
    """It is not a cache, since a replica must start from it while the search server is down."""
    return _default_folders() / digest(search_server.encode())[:16]


def _default_folders() -> Path:
    return platformdirs.user_data_path("swarmlens") / "followed"


class Follower:
    """It only writes files, each one whole and checked. The registry then swaps them in."""

    def __init__(self, connect: Callable[[], SearchClient], folder: Path) -> None:
        if folder.is_file():
            raise InvalidInputError(f"--follow needs a folder to keep models in, not {folder}")
        folder.mkdir(parents=True, exist_ok=True)
        self._connect, self._client, self._folder = connect, connect(), folder
        self._files = FollowedFiles(folder)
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
                    self._keep_up(models)
                    last_problem = ""
            except (SwarmlensError, OSError, ValueError) as error:  # the last: a closed channel
                if str(error) != last_problem and not self._closed.is_set():
                    _log.warning("cannot follow, so what is in service stays: %s", error)
                last_problem = str(error)
            self._closed.wait(_SECONDS_BETWEEN_TRIES)

    def _keep_up(self, models: list[PublishedModel]) -> None:
        by_file = {f"{id_of(published_name(model.name))}.onnx": model for model in models}
        # Only following writes to a default folder. Elsewhere, a file must be what is published.
        is_default = self._folder.parent == _default_folders()
        self._files.inherit(
            {f: self._files.digest_of(f) if is_default else m.sha256 for f, m in by_file.items()}
        )
        in_the_way = []
        for file, model in by_file.items():
            if self._files.digest_of(file) == model.sha256:
                continue
            if self._files.may_write(file):
                self._fetch(file, model)
            elif not model.withdrawn:
                in_the_way.append(str(self._folder / file))
        if in_the_way:
            raise AlreadyExistsError(
                f"--follow did not write {', '.join(in_the_way)}: "
                "move it away to serve the published model of that name"
            )

    def _fetch(self, file: str, published: PublishedModel) -> None:
        if published.withdrawn:
            self._files.replace(file, None)
            return
        if published.sha256 in self._refused:
            return
        data = self._client.publishing.download(published.name)
        if digest(data) != published.sha256:
            raise SwarmlensError(f"{published.name} does not have the announced checksum")
        try:
            Classifier(data)
        except InvalidInputError as error:
            self._refused.add(published.sha256)
            _log.error("%s cannot be served: %s; what is in service stays", published.name, error)
        else:
            self._files.replace(file, data)
