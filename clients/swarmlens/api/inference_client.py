"""The client of the inference server."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from swarmlens.api.batching import Numbered, batches, bytes_in, files_in, verdicts_of
from swarmlens.api.connection import Connection
from swarmlens.api.conversion import from_message
from swarmlens.api.given_images import AnyImage, files_or_errors, with_file
from swarmlens.api.limits import INFERENCE_ADDRESS
from swarmlens.api.outbox import Outbox
from swarmlens.api.records import Frame, Model, Prediction, Verdict
from swarmlens.api.status import error_of
from swarmlens.errors import NOT_EQUIPPED, RETRYABLE
from swarmlens.v1 import inference_pb2 as pb
from swarmlens.v1.inference_pb2_grpc import InferenceServiceStub

_IMAGES_PER_BATCH = 64
_BATCHES_IN_FLIGHT = 3


@dataclass(frozen=True)
class _Replica:
    for_batches: InferenceServiceStub
    for_frames: InferenceServiceStub


class InferenceClient(Connection):
    """Classifies images and streams. `model` may be left out if the server has only one.

    Given several addresses with commas, it uses one replica, and the next when that one fails.
    Threads and camera loops can share one client.

        with InferenceClient("127.0.0.1:7451") as client:
            print(client.classify("photo.jpg"))
    """

    _server_command = "swarmlens-inference-server"
    _default_address = INFERENCE_ADDRESS

    def __init__(
        self, address: str | None = None, *, model: str = "", connection: str | Path | None = None
    ) -> None:
        super().__init__(address, connection=connection)
        self.model = model
        self._switching = threading.Lock()
        # A call holds on to its replica, so a channel stays in here for as long as it is in use.
        self._in_use = WeakValueDictionary[object, _Replica]()
        self.reconnect()

    def reconnect(self) -> None:
        """Gives later calls new channels, and lets running calls go on with theirs.

        After a failed lookup of a name, an old channel would wait for up to two minutes.
        """
        with self._switching:
            self._replicas = deque(map(self._connect, self._targets))
            for channel in [one for one in self._channels if one not in self._in_use]:
                self._channels.remove(channel)
                channel.close()

    def _connect(self, target: str) -> _Replica:
        patient = self._open(target)
        for_frames = self._open(target, impatient=True) if len(self._targets) > 1 else patient
        replica = _Replica(InferenceServiceStub(patient), InferenceServiceStub(for_frames))
        self._in_use[patient] = self._in_use[for_frames] = replica
        return replica

    def _pass_over(self, failed: _Replica) -> None:
        with self._switching:
            if self._replicas[0] is failed:  # Another call may have moved on already.
                self._replicas.rotate()

    def get_model(self, name: str | None = None) -> Model:
        """The default is the client's model. An empty name asks for the server's only one."""
        request = pb.GetModelRequest(name=self.model if name is None else name)
        answer = self._anywhere(lambda one: self._call(one.for_frames.GetModel, request))
        return from_message(Model, answer)

    def list_models(self) -> list[Model]:
        pages = self._anywhere(
            lambda one: list(self._pages(one.for_frames.ListModels, pb.ListModelsRequest()))
        )
        return [from_message(Model, model) for page in pages for model in page.models]

    def _anywhere[T](self, call: Callable[[_Replica], T]) -> T:
        for _ in range(len(self._replicas) - 1):
            with suppress(*RETRYABLE):
                return call(replica := self._replicas[0])
            self._pass_over(replica)
        return call(self._replicas[0])

    def classify(self, image: AnyImage, *, cropped: bool = False) -> tuple[Prediction, ...]:
        """Gives one prediction for each face, largest first, or one for the whole image.

        The image is a path, a file's bytes, an open file, a PIL image, or an array in RGB order.
        """
        (verdict,) = self.classify_many([image], cropped=cropped)
        if verdict.error:
            raise verdict.error
        return verdict.predictions

    def classify_many(
        self, images: Iterable[AnyImage], *, cropped: bool = False, model: str = ""
    ) -> Iterator[Verdict]:
        """Gives a verdict for each image, in order. A bad image's verdict carries its error."""
        in_flight: deque[tuple[list[Numbered], pb.ClassifyRequest, _Replica, Any]] = deque()

        def oldest_verdicts() -> Iterator[Verdict]:
            batch, request, replica, call = in_flight.popleft()
            try:
                with self._own_errors():
                    response = call.result()
            except RETRYABLE:
                self._pass_over(replica)
                response = self._anywhere(lambda r: self._call(r.for_batches.Classify, request))
            return verdicts_of(batch, response.verdicts, _verdict)

        for batch in batches(enumerate(files_or_errors(images)), bytes_in, _IMAGES_PER_BATCH):
            files = files_in(batch)
            request = pb.ClassifyRequest(model=model or self.model, images=files, cropped=cropped)
            replica = self._replicas[0]
            call = replica.for_batches.Classify.future(request, metadata=self._metadata)
            in_flight.append((batch, request, replica, call))
            if len(in_flight) == _BATCHES_IN_FLIGHT:
                yield from oldest_verdicts()
        while in_flight:
            yield from oldest_verdicts()

    def stream(
        self, frames: Iterable[Frame], *, cropped: bool = False, in_flight: int = 4
    ) -> Iterator[Verdict]:
        """Gives a verdict for each frame, in order.

        `frames` is read in another thread, and only while fewer than `in_flight` frames are
        unanswered, so a live source can hand over its newest frame.
        """
        outbox = Outbox(map(with_file, frames), lambda frame: frame)
        return (verdict for _, verdict in self.stream_from(outbox, self.model, cropped, in_flight))

    def stream_from[T](
        self, outbox: Outbox[T], model: str, cropped: bool, in_flight: int
    ) -> Iterator[tuple[T, Verdict]]:
        """If every replica fails, the outbox still holds what is unanswered."""
        failures, others = 0, len(self._replicas) - 1
        while True:
            replica = self._replicas[0]
            requests = (_request(frame, model, cropped) for frame in outbox.to_send())
            try:
                for answer in self._stream_to(replica, requests, in_flight):
                    verdict = _verdict(answer.frame, answer)
                    if isinstance(verdict.error, NOT_EQUIPPED) and failures < others:
                        raise verdict.error
                    failures = 0
                    yield outbox.answered(), verdict
                return
            except RETRYABLE:
                self._pass_over(replica)
                failures += 1
                if failures > others or outbox.has_failed:
                    raise

    def _stream_to(
        self, replica: _Replica, requests: Iterator[pb.StreamFramesRequest], in_flight: int
    ) -> Iterator[pb.Verdict]:
        room = threading.Semaphore(in_flight)
        ended = threading.Event()

        def while_room() -> Iterator[pb.StreamFramesRequest]:
            while room.acquire() and not ended.is_set() and (request := next(requests, None)):
                yield request

        try:
            with self._sending(while_room()) as guarded:
                for answer in self._responses(replica.for_frames.StreamFrames, guarded):
                    room.release()
                    yield answer
        finally:
            ended.set()
            room.release()


def _request(frame: Frame, model: str, cropped: bool) -> pb.StreamFramesRequest:
    return pb.StreamFramesRequest(
        model=model,
        image=frame.image,
        cropped=cropped,
        frame=frame.id,
        capture_time=frame.capture_time,
        live=frame.live,
    )


def _verdict(frame: int, message: pb.Verdict) -> Verdict:
    if message.HasField("error"):
        return Verdict(frame, error=error_of(message.error.code, message.error.message))
    predictions = tuple(map(_prediction, message.predictions))
    return Verdict(frame, predictions, None, message.width, message.height, message.blank)


def _prediction(message: pb.Prediction) -> Prediction:
    box, by_label = tuple(message.box) or None, dict(sorted(message.probabilities.items()))
    track = message.track if message.HasField("track") else None
    return Prediction(
        message.label, message.confidence, message.sure, box, message.unknown, by_label, track
    )
