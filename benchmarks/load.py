"""One load generator for every server: streams that each keep a few requests in flight."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import NamedTuple

import aiohttp
import grpc
import numpy as np

from swarmlens.v1 import inference_pb2, open_inference_pb2

WARM_UP_SECONDS = 0.5
_CLIENT_OFFSET = 7  # frames; so that the clients do not all send the same one


class Protocol(NamedTuple):
    method: str
    # From a frame's number to its request's bytes, which are put together beforehand.
    request: Callable[[int], bytes]
    # From a response's bytes to its number of predictions. It raises on an error.
    rows: Callable[[bytes], int]


class Result(NamedTuple):
    rate: float
    p99_ms: float
    rows: float


def frames_for_swarmlens(images: Sequence[bytes], rate: float | None) -> Protocol:
    message = inference_pb2.StreamFramesRequest
    packed = [message(image=image).SerializeToString() for image in images]

    def request(number: int) -> bytes:
        stamp = message(frame=number, capture_time=rate and number / rate)
        return packed[number % len(packed)] + stamp.SerializeToString()

    def rows(data: bytes) -> int:
        return _predictions(inference_pb2.Verdict.FromString(data))

    return Protocol("/swarmlens.v1.InferenceService/StreamFrames", request, rows)


def photos_over_grpc(images: Sequence[bytes]) -> Protocol:
    packed = [inference_pb2.ClassifyRequest(images=[one]).SerializeToString() for one in images]

    def rows(data: bytes) -> int:
        (verdict,) = inference_pb2.ClassifyResponse.FromString(data).verdicts
        return _predictions(verdict)

    return Protocol("/swarmlens.v1.InferenceService/Classify", _in_turn(packed), rows)


def photos_over_http(images: Sequence[bytes]) -> Protocol:
    return Protocol("/v1/classify", _in_turn(images), lambda t: len(json.loads(t)["predictions"]))


def frames_for_triton(images: Sequence[bytes]) -> Protocol:
    return _open_inference("frames", "encoded", None, images, streamed=True)


def crops_for(model: str, *, streamed: bool) -> Protocol:
    crop = np.random.default_rng(0).integers(0, 256, (1, 100, 100, 3), np.uint8)
    return _open_inference(model, "image", list(crop.shape), [crop.tobytes()], streamed=streamed)


def _predictions(verdict: inference_pb2.Verdict) -> int:
    if verdict.HasField("error"):
        raise RuntimeError(verdict.error.message)
    return len(verdict.predictions)


def _in_turn(requests: Sequence[bytes]) -> Callable[[int], bytes]:
    return lambda number: requests[number % len(requests)]


def _open_inference(
    model: str, name: str, shape: list[int] | None, contents: Sequence[bytes], *, streamed: bool
) -> Protocol:
    def pack(content: bytes) -> bytes:
        message = open_inference_pb2.ModelInferRequest(model_name=model)
        message.inputs.add(name=name, datatype="UINT8", shape=shape or [len(content)])
        message.raw_input_contents.append(content)
        if name == "image":
            message.outputs.add(name="probabilities")
        return message.SerializeToString()

    def rows(data: bytes) -> int:
        if not streamed:
            return int(open_inference_pb2.ModelInferResponse.FromString(data).outputs[0].shape[0])
        answer = open_inference_pb2.ModelStreamInferResponse.FromString(data)
        if answer.error_message:
            raise RuntimeError(answer.error_message)
        return int(answer.infer_response.outputs[0].shape[0])

    method = f"/inference.GRPCInferenceService/Model{'Stream' * streamed}Infer"
    return Protocol(method, _in_turn([pack(content) for content in contents]), rows)


def own_channel(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])


@asynccontextmanager
async def _caller(address: str, method: str) -> AsyncIterator[Callable[[bytes], Awaitable[bytes]]]:
    """An address that is a URL gets HTTP, and any other gRPC."""
    if not address.startswith("http://"):
        async with own_channel(address) as channel:
            yield channel.unary_unary(method)
        return
    async with aiohttp.ClientSession(address, raise_for_status=True) as session:

        async def post(body: bytes) -> bytes:
            async with session.post(method, data=body) as response:
                return await response.read()

        yield post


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
                    await call.write(protocol.request(next(numbers)))
                found = protocol.rows(await call.read())
                going = note(sent.popleft(), found)
            await call.done_writing()

    async def calls(first: int) -> None:
        async with _caller(address, protocol.method) as call:
            for number in count(first):
                sent = time.perf_counter()
                if not note(sent, protocol.rows(await call(protocol.request(number)))):
                    return

    async def everyone() -> None:
        client = stream if in_flight else calls
        await asyncio.gather(*(client(_CLIENT_OFFSET * n) for n in range(clients)))

    asyncio.run(everyone())
    return Result(
        len(rows) / seconds, 1000 * float(np.percentile(latencies, 99)), float(np.mean(rows))
    )
