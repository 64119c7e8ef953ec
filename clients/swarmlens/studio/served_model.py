"""Serves the folder's model to the studio alone."""

import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from swarmlens.api.credentials import Credentials
from swarmlens.api.inference_client import InferenceClient
from swarmlens.api.keys import Keys, Role
from swarmlens.api.records import Prediction
from swarmlens.errors import NotReadyError, UnavailableError
from swarmlens.launch import ServerProcess


class ServedModel:
    """Starts an inference server when it is first needed, with keys that keep other users out."""

    def __init__(self, file: Path) -> None:
        self._file, self._lock, self._running = file, threading.Lock(), ExitStack()
        self._client: InferenceClient | None = None

    def classify(self, image: bytes) -> tuple[Prediction, ...]:
        with self._lock:
            self._client = self._client or self._start()
            try:
                return self._client.classify(image)
            except UnavailableError:
                self._stop()
                raise UnavailableError(
                    "the model has stopped, and is being started again"
                ) from None

    def close(self) -> None:
        """The next picture starts a server with the file as it is then."""
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        self._client = None
        self._running.close()

    def _start(self) -> InferenceClient:
        if not self._file.is_file():
            raise NotReadyError("there is no model yet: train one")
        with ExitStack() as stack:
            keys = Keys(Path(stack.enter_context(TemporaryDirectory(prefix="swarmlens-"))))
            token = keys.issue("studio", Role.CAMERA)
            arguments = (self._file, "--keys", keys.folder, "--threads", "1")
            server = stack.enter_context(ServerProcess("inference", *arguments, tied=True))
            connection = keys.folder / "connection.json"
            Credentials(server.address, keys.certificate.read_text(), token).write(connection)
            client = stack.enter_context(InferenceClient(connection=connection))
            self._running = stack.pop_all()
        return client
