"""Streams a source to the inference server, and pairs each verdict with its frame."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from swarmlens.cameras.source import Shot, Source
from swarmlens.errors import RETRYABLE, InvalidInputError, NotFoundError, UnavailableError
from swarmlens.inference_client import InferenceClient
from swarmlens.outbox import Outbox
from swarmlens.records import Model, Verdict

_LIVE_IN_FLIGHT = 2
_RECORDED_IN_FLIGHT = 8
_STILLS_RATE = 10.0
_SECONDS_BEFORE_RECONNECTING = 0.2
_SECONDS_FOR_A_SERVER_TO_START = 3


@dataclass(frozen=True)
class Sighting:
    shot: Shot
    # None if no server was asked.
    verdict: Verdict | None
    # From the shot to its verdict.
    latency: float = 0.0


def in_real_time(source: Source) -> Iterator[Shot]:
    """Plays a recording at its own speed, and stills at ten a second."""
    if source.live:
        yield from source
        return
    began = time.monotonic()
    for number, shot in enumerate(source):
        due = began + number / (source.rate or _STILLS_RATE)
        time.sleep(max(0.0, due - time.monotonic()))
        began += max(0.0, time.monotonic() - due - 0.1)  # no hurry after a pause
        yield replace(shot, taken=time.monotonic())


class Feed:
    """Survives a lost server: a recording goes on with its first unanswered frame."""

    def __init__(
        self, client: InferenceClient, shots: Iterable[Shot], *, live: bool, cropped: bool = False
    ) -> None:
        self._client = client
        self._shots = Outbox(shots)
        self._live = live
        self._cropped = cropped

    def require_server(self) -> None:
        """Allows for one that was started a moment ago."""
        give_up = time.monotonic() + _SECONDS_FOR_A_SERVER_TO_START
        while time.monotonic() < give_up:
            with suppress(UnavailableError):
                self._client.get_model()
                return
            time.sleep(_SECONDS_BEFORE_RECONNECTING)
        self._client.get_model()

    def sightings(self) -> Iterator[Sighting]:
        """Until the source ends. Raises if the server is lost; it may then be called again."""
        if self._live:
            self._shots.drop_unanswered()
        in_flight = _LIVE_IN_FLIGHT if self._live else _RECORDED_IN_FLIGHT
        for shot, verdict in self._client.stream_from(
            self._shots, lambda shot: shot.frame, self._cropped, in_flight
        ):
            yield Sighting(shot, shot.refusal or verdict, time.monotonic() - shot.taken)

    def reconnecting(
        self, on_connect: Callable[[Model], None], on_loss: Callable[[str], None]
    ) -> Iterator[Sighting]:
        """Like `sightings`, but waits for the server for as long as it takes."""
        is_named = bool(self._client.model)
        while True:
            try:
                model = self._model(is_named)
                self._client.model = model.name  # also once the server has others
                on_connect(model)
                for sighting in self.sightings():
                    yield sighting
                    if sighting.verdict and isinstance(sighting.verdict.error, NotFoundError):
                        raise sighting.verdict.error
                return
            except RETRYABLE as error:
                on_loss(str(error))
                time.sleep(_SECONDS_BEFORE_RECONNECTING)
                if isinstance(error, UnavailableError):
                    self._client.reconnect()

    def _model(self, is_named: bool) -> Model:
        """The one in use or, if that is gone and nobody named it, the server's only other."""
        try:
            return self._client.get_model()
        except NotFoundError:
            if not is_named:
                with suppress(InvalidInputError):  # it has several
                    return self._client.get_model("")
            raise
