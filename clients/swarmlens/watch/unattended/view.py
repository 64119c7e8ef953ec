"""One question to one camera: it sends the region when that changes, and holds the steady state."""

import math
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from swarmlens.api.records import WHOLE_PICTURE, Model, Verdict, locator_name
from swarmlens.watch.events import MIXED, NOBODY, UNAVAILABLE, UNKNOWN
from swarmlens.watch.loop import CameraLoop
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Outputs
from swarmlens.watch.unattended import regions, settings
from swarmlens.watch.unattended.camera import SILENT_SECONDS, Camera, Picture
from swarmlens.watch.unattended.region_feed import RegionFeed, RegionShot
from swarmlens.watch.unattended.server_link import ServerLink
from swarmlens.watch.unattended.view_state import STOPPED, ViewState

_SECONDS_BETWEEN_LOOKS_FOR_A_MODEL = 0.1
_SECONDS_BETWEEN_UNSURE_FRAMES = 1.0
_SLOW = "the inference server does not answer in time"


class _EndedError(Exception):
    """Ends a camera loop that is waiting for its server."""


class View:
    """The camera's thread offers pictures, its own thread takes verdicts, and any reads `state`."""

    def __init__(
        self,
        state: ViewState,
        chosen: settings.View,
        camera: Camera,
        server: ServerLink,
        keepers: Outputs,
    ) -> None:
        self.camera_name, self.name, self.chosen = state.camera, state.view, chosen
        self.frames: Counter[str] = Counter(classified=0, unchanged=0)
        self._state, self._camera, self._server, self._keepers = state, camera, server, keepers
        self._lock = threading.RLock()
        self._feed: RegionFeed | None = None
        self._unanswered_since, self._why_unanswered = math.inf, _SLOW
        self._next_to_keep = -math.inf
        self._stopped, self._why_stopped = threading.Event(), ""

    @property
    def is_ready(self) -> bool:
        return self._feed is not None

    @property
    def is_answered(self) -> bool:
        return self._unanswered_since == math.inf

    def state(self) -> str:
        """Checks the camera and the server afresh, so that nothing blocked can hold a state."""
        with self._lock:
            self._fails()
            return self._state.name

    def offer(self, picture: Picture) -> None:
        if not (feed := self._feed):
            return
        shot = feed.shot_of(picture)
        with self._lock:
            if verdict := feed.known_verdict(shot):
                self.frames["unchanged"] += 1
                self._vote(verdict, shot)
            else:
                self._unanswered_since = min(self._unanswered_since, picture.taken)
                feed.put(shot)

    def run(self) -> None:
        """Runs a camera loop for each version of the model, until the view is stopped."""
        with suppress(_EndedError):
            while not self._stopped.is_set():
                model = self._server.models.get(self.chosen.model)
                if model and not mismatch(model, self.chosen):
                    self._run_with(model)
                else:
                    self._stopped.wait(_SECONDS_BETWEEN_LOOKS_FOR_A_MODEL)

    def stop(self, reason: str = STOPPED) -> None:
        with self._lock:
            self._why_stopped = self._why_stopped or reason
            self._stopped.set()
            self._fails()

    def _run_with(self, model: Model) -> None:
        feed = RegionFeed(model, self.chosen.region or model.crop.region)
        with self._lock:
            self._state.end_visits()
            self._feed = feed
        loop = CameraLoop(
            feed,
            self._server.client,
            model=model.name,
            cropped=feed.is_cropped,
            patient=True,
            on_trouble=self._lose_server,
        )
        for observation in loop:
            self._take(observation, feed)

    def _take(self, observation: Observation, feed: RegionFeed) -> None:
        shot, verdict = observation.shot, observation.verdict
        assert isinstance(shot, RegionShot) and verdict
        with self._lock:
            if verdict.error:
                self._why_unanswered = str(verdict.error)
                return
            self.frames["classified"] += 1
            if observation.latency > SILENT_SECONDS or feed is not self._feed:
                return
            feed.note(shot, verdict)
            self._vote(verdict, shot)

    def _vote(self, verdict: Verdict, shot: RegionShot) -> None:
        self._unanswered_since, self._why_unanswered = math.inf, _SLOW
        if self._fails():
            return
        # A region may well be plain, as a shut door is. Only the whole picture shows a cover.
        is_covered = verdict.blank and regions.is_blank(shot.picture.pixels)
        before = self._state.name
        self._state.see(verdict if is_covered else replace(verdict, blank=False), shot.taken)
        # A mistake that the model is sure of shows only as a change, so those are kept too.
        is_unsure = not all(prediction.sure for prediction in verdict.predictions)
        is_wanted = self._state.name != before or (is_unsure and shot.taken >= self._next_to_keep)
        if is_wanted and not is_covered:
            self._next_to_keep = shot.taken + _SECONDS_BETWEEN_UNSURE_FRAMES
            self._keepers.send(Observation(shot, verdict), live=True)

    def _lose_server(self, reason: str) -> None:
        if self._stopped.is_set():
            raise _EndedError
        with self._lock:
            self._why_unanswered = self._server.explain(reason)
            self._unanswered_since = -math.inf
            if self._feed:
                self._feed.forget()
            self._fails()

    def _fails(self) -> bool:
        now, model = time.monotonic(), self._server.models.get(self.chosen.model)
        if self._feed and (self._feed.model is not model or self._stopped.is_set()):
            self._feed.close()
            self._feed = None
            self._unanswered_since = min(self._unanswered_since, now)
        reason = (
            self._why_stopped
            or self._camera.fault(now)
            or self._server.fault(self.chosen.model, now)
            or (not self._feed and model and mismatch(model, self.chosen))
            or (now - self._unanswered_since > SILENT_SECONDS and self._why_unanswered)
        )
        if reason:
            self._state.fail(reason)
        return bool(reason)


def mismatch(model: Model, chosen: settings.View) -> str:
    """Says why a view cannot use this model, beginning with the key that is at fault."""
    if UNAVAILABLE in model.labels:
        return (
            f"model: its label {UNAVAILABLE!r} would pass for a fault: "
            f"search again with --label {UNAVAILABLE}=NEW"
        )
    of_faces = () if locator_name(model.crop) == WHOLE_PICTURE else (NOBODY, MIXED)
    states = (*model.labels, *of_faces, UNKNOWN, UNAVAILABLE)
    if odd := [state for pin in chosen.pins for state in pin.on if state not in states]:
        return f"pins: there is no state {odd[0]!r}: choose from {', '.join(states)}"
    return ""
