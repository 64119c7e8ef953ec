"""Kills a camera, the server, the broker or `swarmlens run` at random, and starts it again.

Cameras and the server are also silenced, as by a pulled cable, which is harder to notice. The two
cameras change colour all the while, so that events are under way when a blow falls.
"""

import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import cycle, pairwise
from pathlib import Path

from harness import HERE, swarmlens

sys.path.append(str(HERE.parent / "tests"))

from real_servers import Broker, H264Camera, Run, Subscriber
from samples import BLUE, GREEN, RED, eventually, write_colour_model

BLOWS, SEED = 30, 0
KINDS = ("camera killed", "camera silent", "server killed", "server silent", "broker", "service")


def keep_changing(cameras: list[H264Camera]) -> None:
    for colour in cycle((GREEN, BLUE, RED)):
        for camera in cameras:
            time.sleep(0.5)
            camera.colour = colour


def main(stack: ExitStack) -> None:
    folder, rng = Path(stack.enter_context(tempfile.TemporaryDirectory())), random.Random(SEED)
    broker = stack.enter_context(Broker(folder))
    subscriber = stack.enter_context(Subscriber(broker))
    cameras = [stack.enter_context(H264Camera(folder, RED, rate=5)) for _ in range(2)]
    threading.Thread(target=keep_changing, args=(cameras,), daemon=True).start()
    write_colour_model(folder / "m.onnx")
    (file := folder / "cameras.toml").write_text(
        f'mqtt = {{host = "127.0.0.1", port = {broker.port}}}\n'
        + "".join(
            f'[cameras.c{n}]\nsource = "{camera.url}/camera"\nviews.v.model = "m.onnx"\n'
            for n, camera in enumerate(cameras)
        )
    )
    runs = [stack.enter_context(Run(file))]

    def is_shown(camera: int) -> bool:
        topics = (f"swarmlens/c{camera}/status", f"swarmlens/c{camera}/v/status")
        return all(subscriber.latest.get(topic) == "online" for topic in topics)

    stale, back, ever_logged = defaultdict(list), defaultdict(list), {}
    eventually(lambda: is_shown(0) and is_shown(1))
    for kind in rng.sample(KINDS * (BLOWS // len(KINDS)), BLOWS):
        ever_logged |= {e["id"]: e for e in swarmlens("events", "--home", folder, lines=True)}
        time.sleep(rng.uniform(0, 1))
        camera, (server,) = cameras[number := rng.randrange(2)], runs[-1].process.children()
        blow, cure = {
            "camera killed": (camera.kill, camera.start),
            "camera silent": (camera.process.suspend, camera.process.resume),
            "server killed": (server.kill, lambda: None),
            "server silent": (server.suspend, server.kill),
            "broker": (broker.kill, broker.start),
            "service": (runs[-1].kill, lambda: runs.append(stack.enter_context(Run(file)))),
        }[kind]
        began, hit = time.monotonic(), [number] if "camera" in kind else [0, 1]
        blow()
        eventually(lambda hit=hit: not any(map(is_shown, hit)))
        stale[kind].append(time.monotonic() - began)
        time.sleep(rng.uniform(0, 1))
        began = time.monotonic()
        cure()
        eventually(lambda: is_shown(0) and is_shown(1))
        back[kind].append(time.monotonic() - began)
    runs[-1].stop()

    logged = swarmlens("events", "--home", folder, lines=True)
    told = subscriber.events() + [event for run in runs for event in run.events]
    for kind in KINDS:
        print(
            f"{kind}: shown for {max(stale[kind]):.2f} s at most, back in {max(back[kind]):.1f} s"
        )
    chains = [[event for event in logged if event["camera"] == f"c{n}"] for n in range(2)]
    print(
        f"{len(logged)} events are in the log; "
        f"gone from it: {sum(event not in logged for event in ever_logged.values())}; "
        f"printed or published, and not in it: {sum(event not in logged for event in told)}; "
        f"gaps: {sum(a['new'] != b['old'] for chain in chains for a, b in pairwise(chain))}"
    )


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
