"""Kills one of two replicas under 16 cameras, and finds their longest waits for a verdict."""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness import PLAIN_ENVIRONMENT

# isort: split
import numpy as np

import recordings
from swarmlens import Frame, InferenceClient
from swarmlens.api.credentials import Credentials
from swarmlens.api.keys import Keys, Role
from swarmlens.launch import ServerProcess

CAMERAS, RATE, SECONDS = 16, 5, 12
KILLED_AFTER = 6


def camera(connection: Path, images: list[bytes]) -> list[float]:
    """When each of its verdicts came."""

    def frames() -> Iterator[Frame]:
        start = time.monotonic()
        for number in range(SECONDS * RATE):
            time.sleep(max(0, start + number / RATE - time.monotonic()))
            image = images[number * recordings.RATE // RATE % len(images)]
            yield Frame(number, image, time.monotonic(), live=True)

    with InferenceClient(connection=connection) as client:
        return [time.monotonic() for verdict in client.stream(frames()) if verdict.predictions]


def longest_waits(folder: Path, killed: int) -> list[float]:
    keys, images = Keys(folder / f"keys-{killed}"), recordings.recording(640, 480, 1)
    token, connection = keys.issue("cameras", Role.CAMERA), folder / "cameras.swarmlens"
    with ExitStack() as stack:
        arguments = ("inference", "--keys", keys.folder)
        replicas = [
            stack.enter_context(ServerProcess(*arguments, env=PLAIN_ENVIRONMENT)) for _ in range(2)
        ]
        both = ",".join(replica.address for replica in replicas)
        Credentials(both, keys.certificate.read_text(), token).write(connection)
        threads = stack.enter_context(ThreadPoolExecutor(CAMERAS))
        running = [threads.submit(camera, connection, images) for _ in range(CAMERAS)]
        time.sleep(KILLED_AFTER)
        replicas[killed].process.kill()
        moment = time.monotonic()
        arrivals = [one.result() for one in running]
    assert all(times[0] < moment < times[-1] - 2 for times in arrivals)
    return [max(np.diff(times)) for times in arrivals]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for killed in range(2):
            waits = longest_waits(Path(scratch), killed)
            print(
                f"replica {killed} killed: the cameras' longest waits are {min(waits):.2f} to "
                f"{max(waits):.2f} s, with a frame every {1 / RATE} s"
            )
