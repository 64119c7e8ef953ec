"""Keeps asking the server for its models, since a quiet view would not notice that it is gone."""

import logging
import threading
import time
from contextlib import AbstractContextManager, ExitStack
from itertools import cycle
from pathlib import Path

from swarmlens.api.inference_client import InferenceClient
from swarmlens.api.records import Model
from swarmlens.errors import RETRYABLE, InvalidInputError, NotFoundError, UnavailableError
from swarmlens.watch.unattended.camera import SILENT_SECONDS, STARTING
from swarmlens.watch.unattended.own_server import OwnServer
from swarmlens.watch.unattended.settings import Settings, key_of

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_QUESTIONS = 0.5


class ServerLink(AbstractContextManager["ServerLink"]):
    """Knows each model by the path that the settings give for it."""

    def __init__(self, settings: Settings) -> None:
        self._files = list(dict.fromkeys(view.model for view in settings.views.values()))
        self._own = OwnServer(self._files) if settings.has_own_server else None
        # A model stays the same object for as long as it is unchanged.
        self.models: dict[Path, Model] = {}
        self._missing: dict[Path, str] = {}
        self._last_heard, self._problem = time.monotonic(), ""
        self._closed, self._restarting = threading.Event(), threading.Lock()
        with ExitStack() as stack:
            if self._own:
                stack.callback(self._own.close)
                _start_with_every_model(self._own, settings)
            address = self._own.address if self._own else settings.server
            self.client = InferenceClient(address, connection=settings.connection)
            stack.callback(self.client.close)
            self._stack = stack.pop_all()

    def name_of(self, file: Path) -> str:
        """Another's server knows a model by its file's name, so that either may be written."""
        return self._own.name_of(file) if self._own else file.name.removesuffix(".onnx")

    def fault(self, file: Path, now: float) -> str:
        if self._problem or file in self._missing:
            return self._problem or self._missing.get(file, "")
        if now - self._last_heard > SILENT_SECONDS:
            return "the inference server is silent"
        return "" if file in self.models else STARTING

    def explain(self, trouble: str) -> str:
        """The client's own words would send the user to look for a server."""
        is_about_own = self._own and self._own.address in trouble
        return "the inference server has ended, and is started again" if is_about_own else trouble

    def ask_for_all(self) -> None:
        for file in self._files:
            self._ask(file)

    def keep_asking(self) -> None:
        """Asks for one model at a time, and for all of them at the start and after a loss."""
        is_lost = True
        for file in cycle(self._files):
            try:
                for one in self._files if is_lost else [file]:
                    self._ask(one)
                is_lost, self._problem = False, ""
            except RETRYABLE as error:
                is_lost, self._problem = True, self._problem or self.explain(str(error))
                self._recover()
            if self._own:
                self._own.pass_on_log()
            if self._closed.wait(_SECONDS_BETWEEN_QUESTIONS):
                return

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with self._restarting:
            self._stack.close()

    def _ask(self, file: Path) -> None:
        try:
            model = self.client.get_model(self.name_of(file))
        except NotFoundError as error:
            self._missing[file] = str(error)
        else:
            if model != self.models.get(file):
                self.models[file] = model
            self._missing.pop(file, None)
        self._last_heard = time.monotonic()

    def _recover(self) -> None:
        with self._restarting:
            if self._closed.is_set():
                return
            if self._own:
                try:
                    self._own.start()
                except UnavailableError as error:
                    self._problem = str(error)
            self.client.reconnect()


def _start_with_every_model(server: OwnServer, settings: Settings) -> None:
    try:
        server.start()
    finally:
        for names, view in settings.views.items():
            if cause := server.why_refused(view.model):
                raise InvalidInputError(
                    f"{key_of(*names)}.model: {view.model} is unusable: {cause}"
                )
