"""The default search on datasets of unusual sizes and shapes, with its memory."""

import argparse
import math
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from harness import real_data

# isort: split
import cv2
import numpy as np
import psutil

from default_search import summary, timed_search


def subset(name: str, folder: Path, counts: dict[str, list[int]]) -> None:
    """`counts` gives, for each part, how many images each class gets."""
    labels = sorted(path for path in real_data(name).iterdir() if path.is_dir())
    for number, label in enumerate(labels):
        files = iter(sorted(label.iterdir()))
        for part, each in counts.items():
            (into := folder / part / label.name).mkdir(parents=True)
            for _ in range(each[number]):
                shutil.copy(next(files), into)


def few(folder: Path) -> None:
    subset("digits", folder, {"train": [20] * 10, "test": [200] * 10})


def imbalanced(folder: Path) -> None:
    subset("cracks", folder, {"train": [2500, 50], "test": [500, 500]})


def many(folder: Path) -> None:
    """200,000 grey images of 96×48, of the numbers 00 to 99 on blotchy ground."""
    rng = np.random.default_rng(0)
    for number in range(100):
        (into := folder / f"{number:02}").mkdir()
        for index in range(2000):
            ground = rng.integers(0, 150, (6, 12), np.uint8)
            image = cv2.resize(ground, (96, 48), interpolation=cv2.INTER_CUBIC)
            place = int(rng.integers(2, 40)), int(rng.integers(28, 46))
            font, scale = int(rng.integers(0, 8)), rng.uniform(0.8, 1.3)
            cv2.putText(image, into.name, place, font, scale, int(rng.integers(170, 256)), 2)
            cv2.imwrite(str(into / f"{index}.jpg"), image)


CASES = {"few": (few, "1m"), "imbalanced": (imbalanced, "1m"), "many": (many, "5m")}


def unpageable_megabytes(mark: str) -> float:
    """Anonymous memory of the processes whose command holds `mark`, and of their children."""
    marked = [p for p in psutil.process_iter(["cmdline"]) if mark in str(p.info["cmdline"])]
    total = 0
    with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        for process in {*marked, *(child for p in marked for child in p.children(recursive=True))}:
            words = Path(f"/proc/{process.pid}/smaps_rollup").read_text().split()
            total += int(words[words.index("Pss_Anon:") + 1]) if words else 0
    return total * 1024 / 1e6


def measure(case: str, seed: int) -> str:
    (write, limit), done, readings = CASES[case], threading.Event(), [(0.0, 0.0)]
    with tempfile.TemporaryDirectory() as scratch:

        def watch() -> None:
            while not done.wait(3):
                with suppress(FileNotFoundError):
                    decoded = sum(file.stat().st_size for file in homes.rglob("*.u8"))
                    readings.append((unpageable_megabytes(scratch), decoded / 1e6))

        (data := Path(scratch, "data")).mkdir()
        (homes := Path(scratch, "homes")).mkdir()
        write(data)
        threading.Thread(target=watch, daemon=True).start()
        search = timed_search(data, "--space=compact", "--time", limit, "--seed", seed, under=homes)
        done.set()
    memory, decoded = np.max(readings, axis=0)
    return f"{summary(search)}; {decoded:,.0f} MB decoded, at most {memory:,.0f} MB of memory"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar=" ".join(CASES))
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--leave-gb", type=float, help="fill all of the machine's other memory")
    arguments = parser.parse_args()
    spare = psutil.virtual_memory().available - 1e9 * (arguments.leave_gb or math.inf)
    _ballast = np.ones(int(max(0, spare)), np.uint8)
    for case in arguments.cases:
        print(f"{case}: {measure(case, arguments.seed)}", flush=True)


if __name__ == "__main__":
    main()
