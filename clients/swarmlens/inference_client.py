"""The client of the inference server."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from swarmlens.batching import batches
from swarmlens.connection import Connection
from swarmlens.conversion import from_message
from swarmlens.errors import NOT_EQUIPPED, RETRYABLE, InvalidInputError
from swarmlens.image_files import ImageOrFile, image_or_error
from swarmlens.limits import INFERENCE_ADDRESS
from swarmlens.outbox import Outbox
from swarmlens.records import Frame, Model, Prediction, Verdict
from swarmlens.status import error_of
from swarmlens.v1 import inference_pb2 as pb
from swarmlens.v1.inference_pb2_grpc import InferenceServiceStub

T = TypeVar("T")
_Loaded = tuple[int, bytes | InvalidInputError]

_IMAGES_PER_BATCH = 64
_BATCHES_IN_FLIGHT = 3


class _Replica(NamedTuple):
    for_batches: InferenceServiceStub
    for_frames: InferenceServiceStub


class InferenceClient(Connection):
    """Classifies images and streams. `model` may be left out if the server has only one.

    Given several addresses with commas, it uses one replica, and the next when that one fails.
    """

    _server_command = "swarmlens-inference-server"
    _default_address = INFERENCE_ADDRESS

    def __init__(
        self, address: str | None = None, *, model: str = "", connection: str | Path | None = None
    ) -> None:
        super().__init__(address, connection=connection)
        self.model = model
        self.reconnect()

    def reconnect(self) -> None:
        """Starts afresh. After a failed lookup of a name, gRPC itself waits up to two minutes."""
        stale, self._channels, replicas = self._channels, [], deque[_Replica]()
        for target in self._targets:
            patient = self._open(target)
            for_frames = self._open(target, impatient=True) if len(self._targets) > 1 else patient
            replicas.append(_Replica(*map(InferenceServiceStub, (patient, for_frames))))
        self._replicas = replicas
        for channel in stale:
            channel.close()

    def get_model(self, name: str | None = None) -> Model:
        """The client's model by default. An empty name asks for the server's only one."""
        request = pb.GetModelRequest(name=self.model if name is None else name)
        answer = self._anywhere(lambda one: self._call(one.for_frames.GetModel, request))
        return from_message(Model, answer)

    def list_models(self) -> list[Model]:
        pages = self._anywhere(
            lambda one: list(self._pages(one.for_frames.ListModels, pb.ListModelsRequest()))
        )
        return [from_message(Model, model) for page in pages for model in page.models]

    def _anywhere(self, call: Callable[[_Replica], T]) -> T:
        for _ in range(len(self._replicas) - 1):
            with suppress(*RETRYABLE):
                return call(self._replicas[0])
            self._replicas.rotate()
        return call(self._replicas[0])

    def classify(self, image: ImageOrFile, *, cropped: bool = False) -> tuple[Prediction, ...]:
        """One prediction for each face, largest first, or one for the whole image."""
        (verdict,) = self.classify_many([image], cropped=cropped)
        if verdict.error:
            raise verdict.error
        return verdict.predictions

    def classify_many(
        self, images: Iterable[ImageOrFile], *, cropped: bool = False
    ) -> Iterator[Verdict]:
        """A verdict for each image, in order. A bad image's verdict carries its error."""
        in_flight: deque[tuple[list[_Loaded], pb.ClassifyRequest, _Replica, Any]] = deque()

        def oldest_verdicts() -> Iterator[Verdict]:
            batch, request, replica, call = in_flight.popleft()
            try:
                with self._own_errors():
                    response = call.result()
            except RETRYABLE:
                if self._replicas[0] is replica:
                    self._replicas.rotate()
                response = self._anywhere(lambda r: self._call(r.for_batches.Classify, request))
            answers = iter(response.verdicts)
            for index, data in batch:
                if isinstance(data, bytes):
                    yield _verdict(index, next(answers))
                else:
                    yield Verdict(index, error=data)

        loaded = enumerate(map(image_or_error, images))
        for batch in batches(loaded, _bytes_sent, _IMAGES_PER_BATCH):
            sent = [data for _, data in batch if isinstance(data, bytes)]
            request = pb.ClassifyRequest(model=self.model, images=sent, cropped=cropped)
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
        """A verdict for each frame, in order.

        `frames` is read in another thread, and only while fewer than `in_flight` frames are
        unanswered, so a live source can hand over its newest frame.
        """
        answered = self.stream_from(Outbox(frames), lambda frame: frame, cropped, in_flight)
        return (verdict for _, verdict in answered)

    def stream_from(
        self, outbox: Outbox[T], frame_of: Callable[[T], Frame], cropped: bool, in_flight: int
    ) -> Iterator[tuple[T, Verdict]]:
        """If every replica fails, the outbox still holds what is unanswered."""
        failures, others = 0, len(self._replicas) - 1
        while True:
            stub, frames = self._replicas[0].for_frames, map(frame_of, outbox.to_send())
            try:
                for answer in self._stream_to(stub, frames, cropped, in_flight):
                    verdict = _verdict(answer.frame, answer)
                    if isinstance(verdict.error, NOT_EQUIPPED) and failures < others:
                        raise verdict.error
                    failures = 0
                    yield outbox.answered(), verdict
                return
            except RETRYABLE:
                self._replicas.rotate()
                failures += 1
                if failures > others or outbox.has_failed:
                    raise

    def _stream_to(
        self, stub: InferenceServiceStub, frames: Iterator[Frame], cropped: bool, in_flight: int
    ) -> Iterator[pb.Verdict]:
        room = threading.Semaphore(in_flight)
        ended = threading.Event()

        def requests() -> Iterator[pb.StreamFramesRequest]:
            while room.acquire() and not ended.is_set() and (frame := next(frames, None)):
                yield pb.StreamFramesRequest(
                    model=self.model,
                    image=frame.image,
                    cropped=cropped,
                    frame=frame.id,
                    capture_time=frame.capture_time,
                    live=frame.live,
                )

        try:
            with self._sending(requests()) as guarded:
                for answer in self._responses(stub.StreamFrames, guarded):
                    room.release()
                    yield answer
        finally:
            ended.set()
            room.release()


def _bytes_sent(item: _Loaded) -> int:
    return len(item[1]) if isinstance(item[1], bytes) else 0


def _verdict(frame: int, message: pb.Verdict) -> Verdict:
    if message.HasField("error"):
        return Verdict(frame, error=error_of(message.error.code, message.error.message))
    predictions = tuple(
        Prediction(p.label, p.confidence, p.sure, tuple(p.box) or None) for p in message.predictions
    )
    return Verdict(frame, predictions, None, message.width, message.height, message.blank)
