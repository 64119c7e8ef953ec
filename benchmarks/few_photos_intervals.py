"""Checks the printed interval: five draws of 30 photos a class, each scored on the other 50.

It also counts the sure answers, on five times as many as `few_photos.py` has.
Options that it does not know go to `swarmlens search`.
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path
from statistics import fmean

from harness import real_data, swarmlens
from swarmlens.launch import ServerProcess


def draw(photos: Path, seed: int, into: Path) -> None:
    for label in sorted(folder.name for folder in photos.glob("given/*/")):
        files = sorted(photos.glob(f"*/{label}/*"))
        random.Random(seed).shuffle(files)
        for number, file in enumerate(files):
            (folder := into / ("drawn" if number < 30 else "rest") / label).mkdir(0o700, True, True)
            shutil.copy(file, folder / f"{file.parts[-3]}-{file.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-draw", type=int, required=True, help="take an unused seed")
    arguments, options = parser.parse_known_args()
    held, biases, sure, sure_and_right = [], [], [], []
    with tempfile.TemporaryDirectory() as home, ServerProcess("search", "--home", home) as searches:
        for photos in sorted(real_data("photos").glob("*/")):
            for seed in range(arguments.first_draw, arguments.first_draw + 5):
                draw(photos, seed, folder := Path(home, f"{photos.name}-{seed}"))
                there = ("--server", searches.address, "--out", folder / "model.onnx")
                test = swarmlens("search", folder / "drawn", *there, *options)["test"]
                with ServerProcess("inference", folder / "model.onnx") as server:
                    rest = swarmlens("evaluate", folder / "rest", "--server", server.address)
                low, high, truth = test["accuracy_low"], test["accuracy_high"], rest["accuracy"]
                held.append(low <= truth <= high)
                biases.append(test["accuracy"] - truth)
                surely = rest["surely"]  # Its classes are of one size.
                sure.append(fmean(sum(shares.values()) for shares in surely.values()))
                sure_and_right.append(fmean(shares[label] for label, shares in surely.items()))
                print(
                    f"{photos.name}, draw {seed}: {test['accuracy']:.1%} ({low:.1%} to {high:.1%}),"
                    f" and {truth:.1%} on the rest, {sure[-1]:.0%} sure",
                    flush=True,
                )
    print(f"held {sum(held)} times in {len(held)}; mean bias {100 * fmean(biases):+.1f} points")
    print(f"{fmean(sure):.1%} are sure, and {sum(sure_and_right) / sum(sure):.1%} of those right")


if __name__ == "__main__":
    main()
