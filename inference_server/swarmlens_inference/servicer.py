"""swarmlens's own inference API. It converts messages and leaves the rest to the pipeline."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from swarmlens.api.conversion import to_message
from swarmlens.api.status import code_of
from swarmlens.errors import SwarmlensError
from swarmlens.v1 import inference_pb2 as pb
from swarmlens.v1 import model_pb2
from swarmlens_core.calls import Context
from swarmlens_core.paging import page_of
from swarmlens_inference.pipeline import Answer
from swarmlens_inference.registry import Registry
from swarmlens_inference.stills import answer_stills, require_batch_size
from swarmlens_inference.streams import Streams
from swarmlens_inference.threads import Threads
from swarmlens_inference.tracker import FaceTracker
from swarmlens_inference.turns import Turn


class InferenceServicer:
    def __init__(self, registry: Registry, threads: Threads, streams: Streams) -> None:
        self._registry = registry
        self._threads = threads
        self._streams = streams

    async def Classify(self, request: pb.ClassifyRequest, context: Context) -> pb.ClassifyResponse:
        require_batch_size(len(request.images))
        pipeline = self._registry.get(request.model)
        answers = await answer_stills(
            self._threads, pipeline, request.images, cropped=request.cropped
        )
        return pb.ClassifyResponse(
            verdicts=[_verdict(*numbered) for numbered in enumerate(answers)]
        )

    async def StreamFrames(
        self, requests: AsyncIterator[pb.StreamFramesRequest], context: Context
    ) -> AsyncIterator[pb.Verdict]:
        async with aclosing(self._streams.answer(requests, _Frames(self._registry))) as verdicts:
            async for verdict in verdicts:
                yield verdict

    async def GetModel(self, request: pb.GetModelRequest, context: Context) -> model_pb2.Model:
        return to_message(model_pb2.Model, self._registry.get(request.name).model)

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Context
    ) -> pb.ListModelsResponse:
        page, token = page_of(self._registry.all(), request)
        models = [to_message(model_pb2.Model, pipeline.model) for pipeline in page]
        return pb.ListModelsResponse(models=models, next_page_token=token)


class _Frames:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._tracker = FaceTracker()
        self._only_model = ""

    def take_quickly(self, request: pb.StreamFramesRequest, done: object) -> bool:
        return False

    def is_live(self, request: pb.StreamFramesRequest) -> bool:
        return request.live

    def answer(self, request: pb.StreamFramesRequest, turn: Turn) -> pb.Verdict:
        pipeline = self._registry.get(request.model or self._only_model)
        if not request.model:  # a second model in the folder must not break this stream
            self._only_model = pipeline.model.name
        time = request.capture_time if request.HasField("capture_time") else None
        answer = pipeline.frame(request.image, time, self._tracker, turn, cropped=request.cropped)
        return _verdict(request.frame, answer)

    def refusal(self, request: pb.StreamFramesRequest, error: SwarmlensError) -> pb.Verdict:
        return _verdict(request.frame, error)


def _verdict(frame: int, answer: Answer | SwarmlensError) -> pb.Verdict:
    if isinstance(answer, SwarmlensError):
        error = pb.ImageError(code=code_of(answer).value[0], message=str(answer))
        return pb.Verdict(frame=frame, error=error)
    verdict = pb.Verdict(frame=frame, width=answer.width, height=answer.height, blank=answer.blank)
    for prediction in answer.predictions:
        verdict.predictions.add(**vars(prediction))
    return verdict
