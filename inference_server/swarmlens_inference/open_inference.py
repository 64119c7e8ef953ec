"""The Open Inference Protocol, as Triton's and KServe's clients speak it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from functools import partial
from importlib.metadata import version

import numpy as np

from swarmlens.api.records import Prediction
from swarmlens.errors import InvalidInputError, NotFoundError, SwarmlensError
from swarmlens.v1 import open_inference_pb2 as pb
from swarmlens_core.model_file import INPUT
from swarmlens_core.pictures import Pixels
from swarmlens_core.visibility import can_be_judged
from swarmlens_inference import metrics, tensors
from swarmlens_inference.pipeline import Answer, Pipeline
from swarmlens_inference.registry import Registry
from swarmlens_inference.stills import answer_stills
from swarmlens_inference.streams import Streams
from swarmlens_inference.threads import Threads
from swarmlens_inference.tracker import FaceTracker
from swarmlens_inference.turns import Turn

_QUICK_SECONDS = 0.001
_MOST_IN_A_STREAMED_BATCH = 64  # it is one job, which runs on one core


class OpenInferenceServicer:
    """It needs no gRPC context, so the REST form makes the same calls."""

    def __init__(self, registry: Registry, threads: Threads, streams: Streams) -> None:
        self._registry = registry
        self._threads = threads
        self._streams = streams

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
            rows = _rows(pipeline, answers)
        elif _is_quick(pipeline, len(given)):
            rows = _rows_of_crops(pipeline, given)
        else:
            rows = await self._threads.run(partial(_rows_of_crops, pipeline, given))
        return tensors.response(request, pipeline.model, rows)

    async def ModelStreamInfer(
        self, requests: AsyncIterator[pb.ModelInferRequest], context: object = None
    ) -> AsyncIterator[pb.ModelStreamInferResponse]:
        async with aclosing(self._streams.answer(requests, _Requests(self._registry))) as answers:
            async for answer in answers:
                yield answer


class _Requests:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._tracker = FaceTracker()

    def is_quick(self, request: pb.ModelInferRequest) -> bool:
        try:
            tensor, pipeline = request.inputs[0], self._registry.get(request.model_name)
            return tensor.name == INPUT and _is_quick(pipeline, tensor.shape[0])
        except (IndexError, SwarmlensError):
            return True  # to refuse

    def is_live(self, request: pb.ModelInferRequest) -> bool:
        return False

    def answer(self, request: pb.ModelInferRequest, turn: Turn) -> pb.ModelStreamInferResponse:
        pipeline = _pipeline(self._registry, request.model_name, request.model_version)
        given = tensors.read_input(request, pipeline.model)
        if len(given) > _MOST_IN_A_STREAMED_BATCH:
            raise InvalidInputError(
                f"in a stream, a batch takes at most {_MOST_IN_A_STREAMED_BATCH} images: split it"
            )
        if not isinstance(given, list):
            rows = _rows_of_crops(pipeline, given)
        else:
            cropped = _cropped(request)
            if len(given) == 1 and "capture_time" in request.parameters:
                time = request.parameters["capture_time"].double_param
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


def _pipeline(registry: Registry, name: str, model_version: str) -> Pipeline:
    if model_version not in ("", tensors.VERSION):
        raise NotFoundError(f"every model has only the version {tensors.VERSION}")
    return registry.get(name)


def _cropped(request: pb.ModelInferRequest) -> bool:
    return "cropped" in request.parameters and request.parameters["cropped"].bool_param


def _is_quick(pipeline: Pipeline, crops: int) -> bool:
    return crops * pipeline.seconds_per_crop < _QUICK_SECONDS


def _rows_of_crops(pipeline: Pipeline, crops: Pixels) -> tensors.Rows:
    probabilities = pipeline.probabilities(crops)
    metrics.ANSWERED.inc(len(crops))
    judgeable = [can_be_judged(one, None, pipeline.model.visibility) for one in crops]
    predictions = pipeline.predictions(probabilities, [None] * len(crops), judgeable)
    return tensors.Rows(probabilities, predictions, range(len(crops)))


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
