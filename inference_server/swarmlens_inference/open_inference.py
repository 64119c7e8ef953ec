"""The Open Inference Protocol, as Triton's and KServe's clients speak it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from importlib.metadata import version

import numpy as np

from swarmlens.api.records import Prediction
from swarmlens.errors import InvalidInputError, NotFoundError, SwarmlensError
from swarmlens.v1 import open_inference_pb2 as pb
from swarmlens_core.faults import for_client
from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_core.pictures import Pixels
from swarmlens_inference import metrics, tensors
from swarmlens_inference.crop_batches import CropBatches, Probabilities, is_quick
from swarmlens_inference.pipeline import Answer, Pipeline
from swarmlens_inference.registry import Registry
from swarmlens_inference.stills import answer_stills
from swarmlens_inference.streams import Streams
from swarmlens_inference.threads import Threads, settle
from swarmlens_inference.tracker import FaceTracker
from swarmlens_inference.turns import Turn

_MOST_IN_A_STREAMED_BATCH = 64  # it is one job, which runs on one core


class OpenInferenceServicer:
    """It needs no gRPC context, so the REST form makes the same calls."""

    def __init__(
        self, registry: Registry, threads: Threads, streams: Streams, batches: CropBatches
    ) -> None:
        self._registry = registry
        self._threads = threads
        self._streams = streams
        self._batches = batches
        self._loop = asyncio.get_running_loop()

    async def ServerLive(self, request: object, context: object = None) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=True)

    async def ServerReady(self, request: object, context: object = None) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=bool(self._registry.all()))

    async def ModelReady(
        self, request: pb.ModelReadyRequest, context: object = None
    ) -> pb.ModelReadyResponse:
        try:
            _pipeline(self._registry, request.name, request.version)
        except NotFoundError:
            return pb.ModelReadyResponse(ready=False)
        return pb.ModelReadyResponse(ready=True)

    async def ServerMetadata(
        self, request: object, context: object = None
    ) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name="swarmlens", version=version("swarmlens"))

    async def ModelMetadata(
        self, request: pb.ModelMetadataRequest, context: object = None
    ) -> pb.ModelMetadataResponse:
        return tensors.metadata(_pipeline(self._registry, request.name, request.version).model)

    async def ModelInfer(
        self, request: pb.ModelInferRequest, context: object = None
    ) -> pb.ModelInferResponse:
        pipeline = _pipeline(self._registry, request.model_name, request.model_version)
        given = tensors.read_input(request, pipeline.model)
        if isinstance(given, list):
            answers = await answer_stills(self._threads, pipeline, given, cropped=_cropped(request))
            return tensors.response(request, pipeline.model, _rows(pipeline, answers))
        if not is_quick(pipeline, len(given)):
            return await self._threads.run(partial(_classify_crops, request, pipeline, given))
        probabilities: asyncio.Future[Probabilities] = self._loop.create_future()
        self._batches.add(pipeline, given, partial(settle, probabilities))
        return _answer_crops(request, pipeline, given, await probabilities)

    async def ModelStreamInfer(
        self, requests: AsyncIterator[pb.ModelInferRequest], context: object = None
    ) -> AsyncIterator[pb.ModelStreamInferResponse]:
        conversation = _Requests(self._registry, self._batches)
        async with aclosing(self._streams.answer(requests, conversation)) as answers:
            async for answer in answers:
                yield answer


class _Requests:
    def __init__(self, registry: Registry, batches: CropBatches) -> None:
        self._registry = registry
        self._batches = batches
        self._tracker = FaceTracker()

    def take_quickly(
        self, request: pb.ModelInferRequest, done: Callable[[pb.ModelStreamInferResponse], None]
    ) -> bool:
        if not request.inputs or request.inputs[0].name != INPUT:
            return False
        try:
            pipeline, crops = self._read(request)
        except SwarmlensError:
            return False  # `answer` refuses it.
        if isinstance(crops, list) or not is_quick(pipeline, len(crops)):
            return False

        def classified(outcome: Probabilities | Exception) -> None:
            if isinstance(outcome, Exception):
                metrics.REFUSED.inc()
                done(self.refusal(request, for_client(outcome)))
            else:
                answer = _answer_crops(request, pipeline, crops, outcome)
                done(pb.ModelStreamInferResponse(infer_response=answer))

        self._batches.add(pipeline, crops, classified)
        return True

    def is_live(self, request: pb.ModelInferRequest) -> bool:
        return False

    def answer(self, request: pb.ModelInferRequest, turn: Turn) -> pb.ModelStreamInferResponse:
        pipeline, given = self._read(request)
        if not isinstance(given, list):
            answer = _classify_crops(request, pipeline, given)
            return pb.ModelStreamInferResponse(infer_response=answer)
        cropped = _cropped(request)
        if len(given) == 1 and "capture_time" in request.parameters:
            stated = request.parameters["capture_time"]
            time = stated.double_param or stated.int64_param
            answers = [pipeline.frame(given[0], time, self._tracker, turn, cropped=cropped)]
        else:
            answers = pipeline.stills(given, cropped=cropped)
        try:
            rows = _rows(pipeline, answers)
        # The error is not raised on, since it would then be counted twice.
        except SwarmlensError as error:
            return self.refusal(request, error)
        return pb.ModelStreamInferResponse(
            infer_response=tensors.response(request, pipeline.model, rows)
        )

    def refusal(
        self, request: pb.ModelInferRequest, error: SwarmlensError
    ) -> pb.ModelStreamInferResponse:
        empty = pb.ModelInferResponse(id=request.id)
        return pb.ModelStreamInferResponse(error_message=str(error), infer_response=empty)

    def _read(self, request: pb.ModelInferRequest) -> tuple[Pipeline, Pixels | list[bytes]]:
        pipeline = _pipeline(self._registry, request.model_name, request.model_version)
        given = tensors.read_input(request, pipeline.model)
        if len(given) > _MOST_IN_A_STREAMED_BATCH:
            raise InvalidInputError(
                f"in a stream, a batch takes at most {_MOST_IN_A_STREAMED_BATCH} images: split it"
            )
        return pipeline, given


def _pipeline(registry: Registry, name: str, model_version: str) -> Pipeline:
    if model_version not in ("", tensors.VERSION):
        raise NotFoundError(f"every model has only the version {tensors.VERSION}")
    return registry.get(name)


def _cropped(request: pb.ModelInferRequest) -> bool:
    return "cropped" in request.parameters and request.parameters["cropped"].bool_param


def _classify_crops(
    request: pb.ModelInferRequest, pipeline: Pipeline, crops: Pixels
) -> pb.ModelInferResponse:
    return _answer_crops(request, pipeline, crops, pipeline.probabilities(crops))


def _answer_crops(
    request: pb.ModelInferRequest, pipeline: Pipeline, crops: Pixels, probabilities: Probabilities
) -> pb.ModelInferResponse:
    metrics.ANSWERED.inc(len(crops))
    predictions: list[Prediction] = []
    if [output.name for output in request.outputs] != [OUTPUT]:
        nowhere = [None] * len(crops)
        predictions = pipeline.predictions(probabilities, crops, nowhere, nowhere)
    rows = tensors.Rows(probabilities, predictions, range(len(crops)))
    return tensors.response(request, pipeline.model, rows)


def _rows(pipeline: Pipeline, answers: Sequence[Answer | SwarmlensError]) -> tensors.Rows:
    probabilities = [np.empty((0, len(pipeline.model.labels)), np.float32)]
    predictions: list[Prediction] = []
    indices: list[int] = []
    for index, answer in enumerate(answers):
        if isinstance(answer, SwarmlensError):  # the protocol has no error for one element
            raise type(answer)(f"image {index}: {answer}")
        probabilities.append(answer.probabilities)
        predictions += answer.predictions
        indices += [index] * len(answer.predictions)
    return tensors.Rows(np.concatenate(probabilities), predictions, indices)
