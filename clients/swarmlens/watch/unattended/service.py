"""Puts cameras, views, the server and the outputs together, and runs them until it is stopped."""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from swarmlens.errors import InvalidInputError, SwarmlensError, UnavailableError
from swarmlens.system.extras import require_extra
from swarmlens.system.opencv import cv2
from swarmlens.watch.events import Event
from swarmlens.watch.outputs import Output, Outputs
from swarmlens.watch.unattended.camera import SILENT_SECONDS, Camera
from swarmlens.watch.unattended.outputs.keeper import Keeper
from swarmlens.watch.unattended.outputs.log import LogWriter
from swarmlens.watch.unattended.outputs.metrics import Metrics
from swarmlens.watch.unattended.outputs.mqtt import Mqtt, tls_context
from swarmlens.watch.unattended.outputs.pins import Pins
from swarmlens.watch.unattended.outputs.webhook import Webhook
from swarmlens.watch.unattended.server_link import ServerLink
from swarmlens.watch.unattended.settings import Settings, key_of
from swarmlens.watch.unattended.view import View, mismatch
from swarmlens.watch.unattended.view_state import ViewState

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKS = 0.1


def check(settings: Settings) -> None:
    """Loads the models, or asks the server for them. It opens no camera and no output."""
    _require_usable_outputs(settings)
    with ServerLink(settings) as server:
        try:
            _require_fitting_models(settings, server)
        except UnavailableError as error:
            _log.warning("the models were not checked: %s", error)


class Service:
    def __init__(self, settings: Settings, log: Path, printer: Output) -> None:
        self._settings, self._log, self._printer = settings, log, printer
        self._outputs = Outputs()
        self._keepers = {names: Outputs() for names in settings.views}
        self._errors: queue.SimpleQueue[Exception] = queue.SimpleQueue()
        self._views: list[View] = []

    def run(self) -> None:
        """Returns once every source has ended, which only recordings do."""
        settings = self._settings
        _require_usable_outputs(settings)
        _set_opencv_up_for_many_cameras()
        # The outputs are innermost, so that they hear of the end before anything slow is closed.
        with ExitStack() as stack:
            server = stack.enter_context(ServerLink(settings))
            if settings.has_own_server:  # Another's server may come later, and is waited for.
                _require_fitting_models(settings, server)
            cameras = self._open_cameras(server, stack)
            stack.callback(self._say_losses)
            for outputs in (*self._keepers.values(), self._outputs):
                stack.enter_context(outputs)
            self._add_outputs()
            for view in self._views:
                stack.callback(view.stop)
                self._start(view.run)
            self._start(server.keep_asking)
            self._watch([self._start(partial(_play, *one)) for one in cameras.items()])

    def losses(self) -> dict[str, int]:
        return {str(output): lost for output, lost in self._outputs.lost.items()}

    def _open_cameras(self, server: ServerLink, stack: ExitStack) -> dict[Camera, list[View]]:
        cameras: dict[Camera, list[View]] = {}
        # All are stopped before any is waited for.
        waiting = stack.enter_context(ExitStack())
        for name, chosen in self._settings.cameras.items():
            try:
                camera = waiting.enter_context(closing(Camera(chosen)))
            except SwarmlensError as error:
                raise type(error)(f"cameras.{name}.source: {error}") from None
            stack.callback(camera.stop)
            cameras[camera] = [
                View(
                    ViewState(name, key, view.hold, self._tell),
                    view,
                    camera,
                    server,
                    self._keepers[name, key],
                )
                for key, view in chosen.views.items()
            ]
            self._views += cameras[camera]
        return cameras

    def _add_outputs(self) -> None:
        settings, add = self._settings, self._outputs.add
        add(LogWriter(self._log, settings.log.most_events, list(settings.views)))
        add(self._printer)
        if any(view.chosen.pins for view in self._views):
            add(Pins([(pin, view.state) for view in self._views for pin in view.chosen.pins]))
        if settings.metrics:
            add(Metrics(settings.metrics, self._views, self.losses))
        for number, webhook in enumerate(settings.webhooks, 1):
            add(Webhook(webhook, number))
        if settings.mqtt:
            add(Mqtt(settings.mqtt, self._views))
        for names, view in settings.views.items():
            if view.keep:
                self._keepers[names].add(Keeper(view.keep, *names, view.keep_most))

    def _tell(self, event: Event) -> None:
        with suppress(Exception):  # An output's error is raised by the main thread.
            self._outputs.send(event, live=True)

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._errors.put(error)

        (thread := threading.Thread(target=guarded, daemon=True)).start()
        return thread

    def _watch(self, players: Sequence[threading.Thread]) -> None:
        """Reading a state is what notices a silence."""
        while any(player.is_alive() for player in players) or not self._errors.empty():
            if not self._errors.empty():
                raise self._errors.get()
            self._outputs.require_working()
            for view in self._views:
                view.state()
            time.sleep(_SECONDS_BETWEEN_CHECKS)

    def _say_losses(self) -> None:
        for output, lost in self.losses().items():
            if lost:
                _log.warning("the output %s lost %d of the events", output, lost)


def _set_opencv_up_for_many_cameras() -> None:
    # Streams would open one at a time, so a silent camera would hold up all the others.
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
    # FFmpeg would first count twenty frames of each stream, to learn a rate that is not needed.
    os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_flags;prefer_tcp|fpsprobesize;0")
    cv2.setNumThreads(0)  # Each camera has a thread already, and OpenCV's own would spin.


def _play(camera: Camera, views: Sequence[View]) -> None:
    # A recording would be over, in part or whole, before its models were there.
    while not camera.is_live and not all(view.is_ready for view in views):
        time.sleep(_SECONDS_BETWEEN_CHECKS)
    for picture in camera.pictures():
        for view in views:
            view.offer(picture)
    give_up = time.monotonic() + SILENT_SECONDS
    for view in views:
        while not view.is_answered and time.monotonic() < give_up:
            time.sleep(_SECONDS_BETWEEN_CHECKS)
        view.stop("the recording has ended")


def _require_usable_outputs(settings: Settings) -> None:
    if settings.mqtt:
        tls_context(settings.mqtt)
    for names, view in settings.views.items():
        if view.pins:
            require_extra("pi", f"{key_of(*names)}.pins")


def _require_fitting_models(settings: Settings, server: ServerLink) -> None:
    server.ask_for_all()
    for names, view in settings.views.items():
        if not (model := server.models.get(view.model)):
            fault = server.fault(view.model, time.monotonic())
            raise InvalidInputError(f"{key_of(*names)}.model: {fault}")
        if fault := mismatch(model, view):
            raise InvalidInputError(f"{key_of(*names)}.{fault}")
