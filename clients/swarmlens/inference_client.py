"""The client of the inference server."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from swarmlens.batching import batches
from swarmlens.connection import Connection
from swarmlens.errors import InvalidInputError, NotFoundError, OverloadedError, UnavailableError
from swarmlens.limits import INFERENCE_ADDRESS, MAX_IMAGE_BYTES, MIB
from swarmlens.listing.images import read_image_file
from swarmlens.outbox import Outbox
from swarmlens.records import Frame, Model, Prediction, Verdict
from swarmlens.serial import from_message
from swarmlens.status import error_of
from swarmlens.v1 import inference_pb2 as pb
from swarmlens.v1.inference_pb2_grpc import InferenceServiceStub

T = TypeVar("T")
ImageOrFile = bytes | str | Path
_Loaded = tuple[int, bytes | InvalidInputError]

_IMAGES_PER_BATCH = 64
_BATCHES_IN_FLIGHT = 3
# A new replica may not have fetched the model yet.
_ANOTHER_MAY_SERVE = (UnavailableError, OverloadedError, NotFoundError)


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
        self._stubs = deque(map(InferenceServiceStub, self._channels))
        self.model = model

    def get_model(self) -> Model:
        request = pb.GetModelRequest(name=self.model)
        return from_message(Model, self._anywhere(lambda stub: self._call(stub.GetModel, request)))

    def list_models(self) -> list[Model]:
        pages = self._anywhere(lambda s: list(self._pages(s.ListModels, pb.ListModelsRequest())))
        return [from_message(Model, model) for page in pages for model in page.models]

    def _anywhere(self, call: Callable[[InferenceServiceStub], T]) -> T:
        for _ in range(len(self._stubs) - 1):
            with suppress(*_ANOTHER_MAY_SERVE):
                return call(self._stubs[0])
            self._stubs.rotate()
        return call(self._stubs[0])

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
        in_flight: deque[tuple[list[_Loaded], pb.ClassifyRequest, Any]] = deque()

        def oldest_verdicts() -> Iterator[Verdict]:
            batch, request, call = in_flight.popleft()
            try:
                with self._own_errors():
                    response = call.result()
            except _ANOTHER_MAY_SERVE:
                response = self._anywhere(lambda stub: self._call(stub.Classify, request))
            answers = iter(response.verdicts)
            for index, data in batch:
                if isinstance(data, bytes):
                    yield _verdict(index, next(answers))
                else:
                    yield Verdict(index, error=data)

        loaded = enumerate(map(_load, images))
        for batch in batches(loaded, _bytes_sent, _IMAGES_PER_BATCH):
            sent = [data for _, data in batch if isinstance(data, bytes)]
            request = pb.ClassifyRequest(model=self.model, images=sent, cropped=cropped)
            call = self._stubs[0].Classify.future(request, metadata=self._metadata)
            in_flight.append((batch, request, call))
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
        outbox, failures = Outbox(frames), 0
        while True:
            try:
                for answer in self._stream_to(self._stubs[0], outbox.to_send(), cropped, in_flight):
                    verdict = _verdict(answer.frame, answer)
                    if isinstance(verdict.error, NotFoundError) and failures + 1 < len(self._stubs):
                        raise verdict.error
                    outbox.answered()
                    failures = 0
                    yield verdict
                return
            except _ANOTHER_MAY_SERVE:
                self._stubs.rotate()
                if (failures := failures + 1) >= len(self._stubs) or outbox.has_failed:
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


def _load(image: ImageOrFile) -> bytes | InvalidInputError:
    if isinstance(image, bytes):
        if len(image) > MAX_IMAGE_BYTES:
            return InvalidInputError(f"the image is over the limit of {MAX_IMAGE_BYTES // MIB} MiB")
        return image
    try:
        return read_image_file(image)
    except OSError as error:
        return InvalidInputError(f"the file cannot be read: {error.strerror}")
    except InvalidInputError as error:
        return error


def _bytes_sent(item: _Loaded) -> int:
    return len(item[1]) if isinstance(item[1], bytes) else 0


def _verdict(frame: int, message: pb.Verdict) -> Verdict:
    if message.HasField("error"):
        return Verdict(frame, error=error_of(message.error.code, message.error.message))
    predictions = tuple(
        Prediction(p.label, p.confidence, p.sure, tuple(p.box) or None) for p in message.predictions
    )
    return Verdict(frame, predictions, None, message.width, message.height)
