"""64 cameras of 640×480 with one moving face, each sending 5 frames a second on schedule."""

import argparse
import asyncio
import gc
import time

from harness import PLAIN_ENVIRONMENT, mask_model, megabytes

# isort: split
import grpc
import numpy as np
import psutil

import recordings
from load import own_channel
from swarmlens.launch import ServerProcess
from swarmlens.v1 import inference_pb2, inference_pb2_grpc

RATE = 5
MEMORY_READINGS = 10


async def camera(
    address: str, images: list[bytes], start: float, frames: int, first: int
) -> list[tuple[float, int, int]]:
    """For each frame: seconds from its scheduled send, its status code and its faces."""

    async def send(call: grpc.aio.StreamStreamCall) -> None:
        for number in range(frames):
            due = start + number / RATE
            await asyncio.sleep(due - time.monotonic())
            image = images[(first + number * recordings.RATE // RATE) % len(images)]
            frame = inference_pb2.StreamFramesRequest(
                image=image, frame=number, capture_time=due, live=True
            )
            await call.write(frame)
        await call.done_writing()

    async with own_channel(address) as channel, asyncio.TaskGroup() as sending:
        call = inference_pb2_grpc.InferenceServiceStub(channel).StreamFrames()
        sending.create_task(send(call))
        return [
            (time.monotonic() - start - v.frame / RATE, v.error.code, len(v.predictions))
            async for v in call
        ]


async def run(server: ServerProcess, cameras: int, seconds: int) -> None:
    images, start = recordings.recording(640, 480, 1), time.monotonic() + 1
    # Cameras are not in step: they come on at any moment of the first second.
    offsets = np.random.default_rng(0).random(cameras)
    streams = asyncio.gather(
        *(
            camera(server.address, images, start + o, seconds * RATE, n)
            for n, o in enumerate(offsets)
        )
    )
    process, memory = psutil.Process(server.process.pid), []
    process.cpu_percent()
    gc.disable()  # a pause in this process would be counted against the server
    for _ in range(MEMORY_READINGS):
        await asyncio.sleep(seconds / MEMORY_READINGS)
        memory.append(await asyncio.to_thread(megabytes, process.pid))
    cores = process.cpu_percent() / 100
    delays, codes, faces = np.concatenate(await streams).T
    shed = codes == grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]
    p50, p99 = 1000 * np.percentile(delays, (50, 99))
    print(
        f"{len(delays):,} of {cameras * seconds * RATE:,} frames came back: {shed.mean():.2%} shed,"
    )
    print(f"{np.mean(faces == 1):.2%} with their face; p50 {p50:.0f} ms, p99 {p99:.0f} ms")
    print(f"server: {cores:.2f} cores; MB over the run: {', '.join(f'{m:.0f}' for m in memory)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_args()
    with ServerProcess("inference", mask_model(), env=PLAIN_ENVIRONMENT) as server:
        asyncio.run(run(server, arguments.cameras, arguments.seconds))


if __name__ == "__main__":
    main()
