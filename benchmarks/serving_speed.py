"""Frames and tensors a second against Triton, and HTTP against gRPC.

The load generator runs on the same cores. The servers take turns in each of several rounds, and the
median round counts. Triton is run with one and with two instances, and its better result counts.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from harness import HERE, PLAIN_ENVIRONMENT, mask_model, real_data

# isort: split
import load
import recordings
from pretrained_models import pretrained_model
from swarmlens.launch import ServerProcess
from swarmlens.models import MASK_MODEL
from triton_peer import triton

SIZES = ((640, 480), (1920, 1080))
_MOST_CORES_OF_OTHERS = 0.15


class Entrant(NamedTuple):
    address: str
    protocol: load.Protocol
    in_flight: int


class Race(NamedTuple):
    seconds: float
    rounds: int
    tries: int

    def run(self, case: str, clients: int, **teams: Sequence[Entrant]) -> dict[str, load.Result]:
        """Prints the best entrant of each team, as a multiple of the last team's."""
        entrants = [entrant for team in teams.values() for entrant in team]
        rounds = [[self._once(one, clients) for one in entrants] for _ in range(self.rounds)]
        medians = (statistics.median_low(own) for own in zip(*rounds, strict=True))
        best = {name: max(next(medians) for _ in team) for name, team in teams.items()}
        print(f"{case}, {clients} client{'s' * (clients > 1)}")
        peer, _ = list(best.values())[-1]
        for name, (result, others) in best.items():
            print(
                f"  {name:10} {result.rate:6.0f}/s {result.rate / peer.rate:5.2f}×  "
                f"p99 {result.p99_ms:5.1f} ms  {result.rows:.2f} predictions"
                + f"  (others used {others:.1f} cores)"
                * (others > _MOST_CORES_OF_OTHERS),
                flush=True,
            )
        return {name: result for name, (result, _) in best.items()}

    def _once(self, entrant: Entrant, clients: int) -> tuple[load.Result, float]:
        """Measures again if other programs took a share of the cores, and gives that share too."""
        for _ in range(self.tries):
            began, before = time.monotonic(), _seconds_of_others()
            address, protocol, in_flight = entrant
            result = load.flat_out(address, protocol, clients, in_flight, self.seconds)
            others = (_seconds_of_others() - before) / (time.monotonic() - began)
            if others <= _MOST_CORES_OF_OTHERS:
                break
        return result, others


def _seconds_of_others() -> float:
    machine, own = psutil.cpu_times(), [psutil.Process(), *psutil.Process().children(True)]
    return machine.user + machine.nice + machine.system - sum(sum(p.cpu_times()[:2]) for p in own)


def ours(model: Path, *options: str) -> ServerProcess:
    return ServerProcess("inference", model, *options, env=PLAIN_ENVIRONMENT)


@contextmanager
def tritons(model: Path, *names: str) -> Iterator[list[str]]:
    with ExitStack() as stack:
        yield [stack.enter_context(triton(model, instances, names)) for instances in (1, 2)]


def race_frames(
    race: Race, model: Path, cases: Iterable[tuple[str, list[bytes], float | None, int]]
) -> list[float]:
    """A case is its name, its frames, their rate, and the number of clients."""
    rates = []
    with ours(model) as server, tritons(model, "frames") as peers:
        for case, images, rate, clients in cases:
            mine = [Entrant(server.address, load.frames_for_swarmlens(images, rate), 2)]
            theirs = [Entrant(peer, load.frames_for_triton(images), 2) for peer in peers]
            rates.append(race.run(case, clients, swarmlens=mine, Triton=theirs)["swarmlens"].rate)
    return rates


def _recordings(faces: int, *clients: int) -> Iterator[tuple[str, list[bytes], float, int]]:
    for width, height in SIZES:
        images = recordings.recording(width, height, faces)
        for count in clients:
            yield f"{width}×{height}, {faces} faces", images, recordings.RATE, count


def crowds(race: Race) -> None:
    """These use the included model, whose eight runs take much of a frame's time."""
    race_frames(race, MASK_MODEL, _recordings(8, 16))


def frames(race: Race) -> None:
    stills = ("unrelated stills (mask_scenes)", recordings.stills(), None, 16)
    cases = [*_recordings(1, 16, 1), *_recordings(0, 16), stills]
    rate = race_frames(race, mask_model(), cases)[0]
    command = [sys.executable, HERE / "keras_loop.py"]
    loop = float(
        subprocess.run(command, env=PLAIN_ENVIRONMENT, capture_output=True, check=True).stdout
    )
    print(f"predict loop, 640×480, 1 face: {loop:.1f}/s | {rate / loop:.0f}×")


def pretrained(race: Race) -> None:
    images = recordings.recording(1920, 1080, 0)
    for case, on_region in (("whole", False), ("a region", True)):
        cases = [(f"pretrained, 1920×1080, {case}", images, recordings.RATE, 16)]
        race_frames(race, pretrained_model(on_region=on_region), cases)


def tensors(race: Race) -> None:
    model, names = mask_model(), ("crops", "batched_crops")
    last_core = f"--network-core={psutil.Process().cpu_affinity()[-1]}"
    with ours(model) as plain, ours(model, last_core) as pinned, tritons(model, *names) as peers:
        for clients, in_flight in ((1, 0), (8, 0), (1, 8)):

            def entrant(address: str, name: str = model.stem, depth: int = in_flight) -> Entrant:
                return Entrant(address, load.crops_for(name, streamed=bool(depth)), depth)

            race.run(
                f"tensors, {f'a stream with {in_flight} in flight' if in_flight else 'calls'}",
                clients,
                swarmlens=[entrant(plain.address)],
                pinned=[entrant(pinned.address)],
                Triton=[entrant(peer, name) for peer in peers for name in names],
            )


def http(race: Race) -> None:
    """gRPC makes single calls or keeps streams, whichever is quicker."""
    leaves = [file.read_bytes() for file in sorted(real_data("photos").glob("beans/unseen/*/*"))]
    for case, model, images in (
        ("photos with faces (mask_scenes)", mask_model(), recordings.stills()),
        ("photos for a pretrained model (beans)", pretrained_model(on_region=True), leaves),
    ):
        with ours(model, "--http=127.0.0.1:0") as server:
            url = next(line for line in server.log if "HTTP at" in line).split()[-1]
            calls = Entrant(server.address, load.photos_over_grpc(images), 0)
            streams = Entrant(server.address, load.frames_for_swarmlens(images, None), 1)
            posts = Entrant(url, load.photos_over_http(images), 0)
            for clients in (1, 8):
                race.run(case, clients, HTTP=[posts], gRPC=[calls, streams])


def main() -> None:
    parts = {part.__name__: part for part in (crowds, frames, pretrained, tensors, http)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tries", type=int, default=3, help="at an undisturbed measurement")
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](Race(arguments.seconds, arguments.rounds, arguments.tries))


if __name__ == "__main__":
    main()
