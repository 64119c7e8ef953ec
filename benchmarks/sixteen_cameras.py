"""`swarmlens run` on 16 H.264 cameras over RTSP, beside a plain loop for each camera.

The cameras show a street photo with a sensor's noise and something that moves. In the region lies a
bean leaf, which gives way to one of another class every ten seconds. With --restless, it also sways
in every frame. The plain loops run before and after swarmlens, on the same streams.
"""

import argparse
import bisect
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from fractions import Fraction
from itertools import count
from pathlib import Path

from harness import BUILD, HERE, PLAIN_ENVIRONMENT, megabytes, real_data, swarmlens

sys.path.append(str(HERE.parent / "tests"))

import av
import cv2
import numpy as np
import psutil

from real_servers import Broker, RtspServer, Run, Subscriber, add_h264
from swarmlens import InferenceClient
from swarmlens.launch import ServerProcess

CAMERAS, RATE, SIZE, BITS_A_SECOND = 16, 5, (1280, 720), 1_000_000
LEFT, TOP, SIDE = 768, 180, 360
# A loop of under 1,024 frames would rightly be taken for a frozen camera.
SCENES, FRAMES_A_SCENE, FRAMES_A_KEYFRAME = 24, 50, 2 * RATE
FRAMES = SCENES * FRAMES_A_SCENE
SECONDS_TO_SETTLE = 12


def default_model() -> Path:
    if not (file := BUILD / "beans_default.onnx").exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        data = real_data("photos") / "beans/given"
        swarmlens("search", data, "--out", file, "--home", BUILD / "home")
    return file


def scenes(model: Path) -> list[tuple[str, Path]]:
    """Takes the classes in turn, and their clearest photos, as this measures no accuracy."""
    files = sorted((real_data("photos") / "beans/given").glob("*/*"))
    with ServerProcess("inference", model) as server, InferenceClient(server.address) as client:
        found = [verdict.predictions[0] for verdict in client.classify_many(files)]
    ranked = sorted(zip(found, files, strict=True), key=lambda one: -one[0].confidence)
    labels = sorted({prediction.label for prediction in found})
    by_label = [[(label, file) for p, file in ranked if p.label == label] for label in labels]
    return [by_label[n % len(labels)][n // len(labels)] for n in range(SCENES)]


def scene_at(frame: int) -> int:
    """The changes fall on every place between two keyframes."""
    starts = [n * FRAMES_A_SCENE + n % FRAMES_A_KEYFRAME for n in range(SCENES)]
    return bisect.bisect(starts, frame % FRAMES) - 1


def clip(shown: list[tuple[str, Path]], restless: bool) -> Path:
    if (file := BUILD / f"sixteen-cameras{'-restless' * restless}.mp4").exists():
        return file
    rng = np.random.default_rng(0)
    photo = cv2.imread(str(sorted((real_data("mask_scenes") / "images").iterdir())[3]))
    street = cv2.resize(photo, SIZE, interpolation=cv2.INTER_CUBIC)
    noise = rng.normal(0, 2, (SIZE[1] + 200, SIZE[0] + 200, 1)).repeat(3, 2).round().astype(np.int8)
    leaves = [cv2.resize(cv2.imread(str(leaf)), (SIDE, SIDE)) for _, leaf in shown]
    with av.open(file, "w") as out:
        stream = add_h264(out, SIZE, RATE, b=str(BITS_A_SECOND))
        for number in range(FRAMES):
            frame, passing = street.copy(), number * 17 % (LEFT - 160)
            frame[400:680, passing : passing + 120] = street[100:380, 500:620]
            top = TOP + restless * (number % 2 * 6 - 3)
            frame[top : top + SIDE, LEFT : LEFT + SIDE] = leaves[scene_at(number)]
            y, x = rng.integers(0, 200, 2)
            frame = cv2.add(frame, noise[y : y + SIZE[1], x : x + SIZE[0]], dtype=cv2.CV_8U)
            out.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        out.mux(stream.encode())
    return file


def feed(server: RtspServer, file: Path, changes: list, stop: threading.Event) -> None:
    """Sends the clip to every camera's path, each from another place, and notes each change."""
    with av.open(file) as source, ExitStack() as stack:
        packets = [(bytes(p), p.is_keyframe) for p in source.demux() if p.size]
        outs = [stack.enter_context(server.publishing(f"c{n}")) for n in range(CAMERAS)]
        streams = [out.add_stream_from_template(source.streams[0]) for out in outs]
        began = time.monotonic()
        for tick in count():
            if stop.wait(began + tick / CAMERAS / RATE - time.monotonic()):
                return
            number, camera = divmod(tick, CAMERAS)
            frame = number + camera * 7 * FRAMES_A_KEYFRAME
            data, is_keyframe = packets[frame % FRAMES]
            packet = av.Packet(data)
            packet.is_keyframe, packet.stream = is_keyframe, streams[camera]
            packet.time_base, packet.pts, packet.dts = Fraction(1, RATE), number, number
            if scene_at(frame) != scene_at(frame - 1):
                # At worst the scene changed just after the frame before this one was due.
                changes.append((began + (tick / CAMERAS - 1) / RATE, camera, scene_at(frame)))
            outs[camera].mux(packet)


def cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(one.cpu_times()[:2]) for one in (process, *process.children(recursive=True)))


def plain_loops(model: Path, server: RtspServer, folder: Path, seconds: float) -> float:
    urls = [f"{server.url}/c{n}" for n in range(CAMERAS)]
    region, answers = f"{LEFT},{TOP},{SIDE},{SIDE}", folder / "answers"
    command = [sys.executable, HERE / "plain_camera_loops.py", model, region, *urls]
    with (
        answers.open("wb") as out,
        psutil.Popen(command, stdout=out, stderr=subprocess.DEVNULL, env=PLAIN_ENVIRONMENT) as peer,
    ):
        time.sleep(SECONDS_TO_SETTLE)
        used, written = cpu_seconds(peer), answers.stat().st_size
        time.sleep(seconds)
        used, frames = cpu_seconds(peer) - used, (answers.stat().st_size - written) / 2
        memory = megabytes(peer.pid)
        peer.kill()
    # They may still be working off the frames from their start, so their time counts by the frame.
    cores, rate = used / frames * CAMERAS * RATE, frames / seconds
    print(f"plain loops: {cores:.3f} cores, {rate:.1f} frames a second, {memory:.0f} MB")
    return cores


def product(
    model: Path, server: RtspServer, folder: Path, seconds: float, changes: list, labels: list[str]
) -> float:
    region = [LEFT / SIZE[0], TOP / SIZE[1], SIDE / SIZE[0], SIDE / SIZE[1]]
    with Broker(folder) as broker, Subscriber(broker) as subscriber:
        (file := folder / "cameras.toml").write_text(
            f'mqtt = {{host = "127.0.0.1", port = {broker.port}}}\n'
            + "".join(
                f'[cameras.c{n}]\nsource = "{server.url}/c{n}"\n'
                f"views.leaf = {{model = '{model}', region = {region}}}\n"
                for n in range(CAMERAS)
            )
        )
        launched = time.monotonic()
        with Run(file) as run:
            run.until(lambda: len({event["camera"] for event in run.events}) == CAMERAS)
            print(f"swarmlens: every view had a state after {time.monotonic() - launched:.1f} s")
            time.sleep(max(0, launched + SECONDS_TO_SETTLE - time.monotonic()))
            began, used, memory = time.monotonic(), cpu_seconds(run.process), []
            first = len(run.events)
            for tenth in range(11):
                time.sleep(max(0, began + tenth * seconds / 10 - time.monotonic()))
                memory.append(round(megabytes(run.process.pid)))
            cores = (cpu_seconds(run.process) - used) / (time.monotonic() - began)
            faults = [event["reason"] for event in run.events[first:] if event["reason"]]
    delays = [
        next(
            (
                at - changed
                for at, *message in subscriber.heard
                if at > changed and message == [f"swarmlens/c{camera}/leaf/state", labels[scene]]
            ),
            np.inf,
        )
        for changed, camera, scene in changes
        if began < changed < began + seconds - 3
    ]
    p50, p99, worst = np.percentile(delays, (50, 99, 100), method="higher")
    print(f"swarmlens: {cores:.3f} cores; MB at each tenth: {memory}; faults: {faults}")
    print(
        f"{len(delays)} changes reached MQTT in {p50:.2f} s, {p99:.2f} at p99, {worst:.2f} at most"
    )
    return cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--peer-seconds", type=float, default=30)
    parser.add_argument("--restless", action="store_true")
    chosen = parser.parse_args()
    shown = scenes(model := default_model())
    file, changes, stop = clip(shown, chosen.restless), [], threading.Event()
    with tempfile.TemporaryDirectory() as name, RtspServer(folder := Path(name)) as server:
        (feeder := threading.Thread(target=feed, args=(server, file, changes, stop))).start()
        try:
            time.sleep(1)
            before = plain_loops(model, server, folder, chosen.peer_seconds)
            labels = [label for label, _ in shown]
            ours = product(model, server, folder, chosen.seconds, changes, labels)
            after = plain_loops(model, server, folder, chosen.peer_seconds)
        finally:
            stop.set()
            feeder.join()
    print(f"swarmlens takes {2 * ours / (before + after):.0%} of the plain loops' CPU")


if __name__ == "__main__":
    main()
