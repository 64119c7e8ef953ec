"""Frames and tensors a second against Triton, with the load generator on the same cores.

Triton is run with one and with two instances, and its better result counts.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack

from harness import HERE, PLAIN_ENVIRONMENT, mask_model

# isort: split
import load
import recordings
from swarmlens.launch import ServerProcess
from triton_peer import triton

SIZES = ((640, 480), (1920, 1080))


def report(case: str, ours: load.Result, peers: list[load.Result]) -> None:
    peer = max(peers)
    print(
        f"{case:44} {ours.rate:6.0f}/s  p99 {ours.p99_ms:5.1f} ms  {ours.rows:.2f} faces | Triton "
        f"{peer.rate:5.0f}/s  p99 {peer.p99_ms:5.1f} ms  {peer.rows:.2f} faces | "
        f"{ours.rate / peer.rate:.2f}×",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement")
    parser.add_argument("--only", choices=("frames", "tensors"))
    arguments = parser.parse_args()
    model, seconds = mask_model(), arguments.seconds
    with ExitStack() as stack:
        server = stack.enter_context(ServerProcess("inference", model, env=PLAIN_ENVIRONMENT))
        tritons = [stack.enter_context(triton(model, instances)) for instances in (1, 2)]

        def frames(case: str, images: list[bytes], rate: float | None, clients: int) -> float:
            mine, theirs = load.frames_for_swarmlens(images, rate), load.frames_for_triton(images)
            ours = load.flat_out(server.address, mine, clients, 2, seconds)
            peers = [load.flat_out(peer, theirs, clients, 2, seconds) for peer in tritons]
            report(f"{case}, {clients} client{'s' * (clients > 1)}", ours, peers)
            return ours.rate

        if arguments.only != "tensors":
            rates = {}
            for width, height in SIZES:
                for faces in (1, 8, 0):
                    images, case = (
                        recordings.recording(width, height, faces),
                        f"{width}×{height}, {faces} faces",
                    )
                    rates[width, faces] = frames(case, images, recordings.RATE, 16)
                    if faces == 1:
                        frames(case, images, recordings.RATE, 1)
            frames("unrelated stills (mask_scenes)", recordings.stills(), None, 16)
            command = [sys.executable, HERE / "keras_loop.py"]
            done = subprocess.run(command, env=PLAIN_ENVIRONMENT, capture_output=True, check=True)
            loop = float(done.stdout)
            print(f"predict loop, 640×480, 1 face: {loop:.1f}/s | {rates[640, 1] / loop:.0f}×")

        if arguments.only != "frames":
            cases = {
                "single calls, 1 client": (1, 0),
                "single calls, 8 clients": (8, 0),
                "stream, 8 in flight": (1, 8),
            }
            for case, shape in cases.items():
                ours = load.flat_out(server.address, load.crops_for(model.stem), *shape, seconds)
                peers = [
                    load.flat_out(peer, load.crops_for(name), *shape, seconds)
                    for peer in tritons
                    for name in ("crops", "batched_crops")
                ]
                report(f"tensors, {case}", ours, peers)


if __name__ == "__main__":
    main()
