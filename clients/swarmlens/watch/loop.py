"""The camera loop. It is the one place that waits for a lost server and tries it again."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice, tee
from typing import TYPE_CHECKING

from swarmlens.api.outbox import Outbox
from swarmlens.api.records import Model, Verdict
from swarmlens.errors import RETRYABLE, InvalidInputError, NotFoundError, UnavailableError
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs import Outputs
from swarmlens.watch.sources.source import Shot, Source
from swarmlens.watch.steady_light import SteadyLight

if TYPE_CHECKING:
    from swarmlens.api.inference_client import InferenceClient

_LIVE_IN_FLIGHT = 2
_RECORDED_IN_FLIGHT = 8
_FRAMES_FOR_RATE = 30
_SECONDS_BEFORE_RECONNECTING = 0.2
_SECONDS_FOR_A_SERVER_TO_START = 3


@dataclass(eq=False)
class CameraLoop:
    """Classifies one source's frames and tells the outputs. Several loops can share a client.

    For example, with an `Output` of your own:

        with open_source("0") as source, InferenceClient() as client, Outputs(mine) as outputs:
            CameraLoop(source, client, outputs).run()
    """

    source: Source
    client: "InferenceClient | None"  # Without a client, frames go to the outputs unclassified.
    outputs: Outputs = field(default_factory=Outputs)
    _: KW_ONLY
    model: str = ""  # The default is the client's model.
    cropped: bool = False
    frames: int | None = None  # The loop ends after this many.
    real_time: bool = False  # A recording then plays at its own speed.
    patient: bool = False  # The loop then waits for the server at the start, and for recordings.
    steady: SteadyLight | None = None
    on_connect: Callable[[Model], None] = lambda model: None  # It may raise to refuse the model.
    on_trouble: Callable[[str], None] = lambda reason: None  # It may raise to end the loop.
    _troubles_told: set[str] = field(default_factory=set, init=False)

    def run(self) -> int:
        """Runs until the source ends or is closed. It returns how many frames had an error."""
        failed = 0
        for observation in self:
            self.outputs.send(observation, self.source.live)
            failed += bool(observation.verdict and observation.verdict.error)
        return failed

    def __iter__(self) -> Iterator[Observation]:
        self.source.on_problem = self._trouble
        is_paced = self.real_time and not self.source.live
        shots = islice(self.source.in_real_time() if is_paced else self.source, self.frames)
        unclassified = ((shot, None) for shot in shots)
        times = deque([time.monotonic()], maxlen=_FRAMES_FOR_RATE)
        for shot, answer in self._answers(self.client, shots) if self.client else unclassified:
            self._troubles_told.clear()
            times.append(now := time.monotonic())
            fps = (len(times) - 1) / (now - times[0]) if now > times[0] else None
            verdict = Verdict(shot.frame.id, error=shot.error) if shot.error else answer
            light = self.steady.see(verdict, shot.taken, now) if self.steady and verdict else None
            yield Observation(shot, verdict, now - shot.taken, fps, light)

    def _answers(
        self, client: "InferenceClient", shots: Iterator[Shot]
    ) -> Iterator[tuple[Shot, Verdict]]:
        """After a lost server, a recording goes on with its first unanswered frame."""
        outbox, live = Outbox(shots, lambda shot: shot.frame), self.source.live
        in_flight = _LIVE_IN_FLIGHT if live else _RECORDED_IN_FLIGHT
        # Batches are several times quicker, where nothing is followed, paced or sent again.
        is_batched = self.source.has_stills and not (self.real_time or self.patient)
        name = wanted = self.model or client.model
        # Until a server has answered, the address may be wrong, so the wait is short.
        keeps_trying, give_up = self.patient, time.monotonic() + _SECONDS_FOR_A_SERVER_TO_START
        while True:
            try:
                model = _model_or_successor(client, name, wanted)
                name, keeps_trying, give_up = model.name, self.patient or live, 0
                self.on_connect(model)
                if is_batched:
                    shots, sent = tee(shots)
                    images = (shot.frame.image for shot in sent)
                    verdicts = client.classify_many(images, cropped=self.cropped, model=name)
                    yield from zip(shots, verdicts, strict=True)
                    return
                if live:
                    outbox.drop_unanswered()
                for shot, verdict in client.stream_from(outbox, name, self.cropped, in_flight):
                    yield shot, verdict
                    if keeps_trying and isinstance(verdict.error, NotFoundError):
                        raise verdict.error
                return
            except RETRYABLE as error:
                is_unreachable = isinstance(error, UnavailableError)
                if keeps_trying and not outbox.has_failed:
                    self._trouble(str(error))
                elif not is_unreachable or time.monotonic() > give_up:
                    raise
            time.sleep(_SECONDS_BEFORE_RECONNECTING)
            if is_unreachable:
                client.reconnect()

    def _trouble(self, reason: str) -> None:
        """Tells the outputs of each reason once, until a frame gets through."""
        self.on_trouble(reason)
        if self.steady:
            self.steady.fail(reason)
        if reason not in self._troubles_told:
            self._troubles_told.add(reason)
            self.outputs.send(reason, self.source.live)


def _model_or_successor(client: "InferenceClient", name: str, wanted: str) -> Model:
    """If the model in use is gone and nobody asked for it, the server's only model replaces it."""
    try:
        return client.get_model(name)
    except NotFoundError:
        if not wanted:
            with suppress(InvalidInputError):  # The server has several models.
                return client.get_model("")
        raise
