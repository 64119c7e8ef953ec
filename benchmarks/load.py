"""One load generator for every server: streams that each keep a few requests in flight."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import grpc
import numpy as np

from swarmlens.v1 import inference_pb2, open_inference_pb2

WARM_UP_SECONDS = 1.0
_CLIENT_OFFSET = 7  # frames; so that the clients do not all send the same one


class Protocol(NamedTuple):
    method: str
    # From a frame's number to its request.
    request: Callable[[int], Any]
    # From a response's bytes to its number of predictions. It raises on an error.
    rows: Callable[[bytes], int]


class Result(NamedTuple):
    rate: float
    p99_ms: float
    rows: float


def frames_for_swarmlens(images: Sequence[bytes], rate: float | None) -> Protocol:
    def request(number: int) -> Any:
        return inference_pb2.StreamFramesRequest(
            image=images[number % len(images)], frame=number, capture_time=rate and number / rate
        )

    def rows(data: bytes) -> int:
        verdict = inference_pb2.Verdict.FromString(data)
        if verdict.HasField("error"):
            raise RuntimeError(verdict.error.message)
        return len(verdict.predictions)

    return Protocol("/swarmlens.v1.InferenceService/StreamFrames", request, rows)


def frames_for_triton(images: Sequence[bytes]) -> Protocol:
    return _open_inference("frames", "encoded", None, images)


def crops_for(model: str) -> Protocol:
    crop = np.random.default_rng(0).integers(0, 256, (1, 100, 100, 3), np.uint8)
    return _open_inference(model, "image", list(crop.shape), [crop.tobytes()])


def _open_inference(
    model: str, name: str, shape: list[int] | None, contents: Sequence[bytes]
) -> Protocol:
    def request(number: int) -> Any:
        message = open_inference_pb2.ModelInferRequest(model_name=model)
        content = contents[number % len(contents)]
        message.inputs.add(name=name, datatype="UINT8", shape=shape or [len(content)])
        message.raw_input_contents.append(content)
        if name == "image":
            message.outputs.add(name="probabilities")
        return message

    def rows(data: bytes) -> int:
        answer = open_inference_pb2.ModelStreamInferResponse.FromString(data)
        if answer.error_message:
            raise RuntimeError(answer.error_message)
        return int(answer.infer_response.outputs[0].shape[0])

    return Protocol("/inference.GRPCInferenceService/ModelStreamInfer", request, rows)


def own_channel(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])


def flat_out(
    address: str, protocol: Protocol, clients: int, in_flight: int, seconds: float
) -> Result:
    """With no requests in flight, each client makes single calls, one after another."""
    start = time.perf_counter() + WARM_UP_SECONDS
    latencies, rows = [], []

    def note(sent: float, found: int) -> bool:
        now = time.perf_counter()
        if start <= now < start + seconds:
            latencies.append(now - sent)
            rows.append(found)
        return now < start + seconds

    async def stream(first: int) -> None:
        async with own_channel(address) as channel:
            call, sent, numbers = channel.stream_stream(protocol.method)(), deque(), count(first)
            going = True
            while going or sent:
                while going and len(sent) < in_flight:
                    sent.append(time.perf_counter())
                    await call.write(protocol.request(next(numbers)).SerializeToString())
                found = protocol.rows(await call.read())
                going = note(sent.popleft(), found)
            await call.done_writing()

    async def calls(first: int) -> None:
        async with own_channel(address) as channel:
            infer = channel.unary_unary(protocol.method.replace("Stream", ""))
            for number in count(first):
                sent = time.perf_counter()
                answer = await infer(protocol.request(number).SerializeToString())
                found = open_inference_pb2.ModelInferResponse.FromString(answer).outputs[0].shape[0]
                if not note(sent, found):
                    return

    async def everyone() -> None:
        client = stream if in_flight else calls
        await asyncio.gather(*(client(_CLIENT_OFFSET * n) for n in range(clients)))

    asyncio.run(everyone())
    return Result(
        len(rows) / seconds, 1000 * float(np.percentile(latencies, 99)), float(np.mean(rows))
    )
