"""Learns each set of `photos` from `given/`, and scores the served model on `unseen/`.

Options that it does not know are passed on to `swarmlens search`.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean

from harness import real_data, swarmlens
from swarmlens.launch import ServerProcess


def main() -> None:
    _, options = argparse.ArgumentParser(description=__doc__).parse_known_args()
    accuracies = []
    for photos in sorted(real_data("photos").glob("*/")):
        with tempfile.TemporaryDirectory() as home:
            model, began = Path(home, "model.onnx"), time.monotonic()
            with ServerProcess("search", "--home", home) as server:
                there = ("--server", server.address, "--out", model)
                search = swarmlens("search", photos / "given", *there, *options)
                seconds = time.monotonic() - began
            with ServerProcess("inference", model) as server:
                unseen = swarmlens("evaluate", photos / "unseen", "--server", server.address)
        accuracies.append(unseen["accuracy"])
        print(
            f"{photos.name}: {unseen['accuracy']:.1%} in {seconds:.0f} s, "
            f"{search['size_bytes'] / 1e6:.1f} MB, {search['latency_ms']:.1f} ms; "
            f"{search['best']['description']}",
            flush=True,
        )
    print(f"mean: {fmean(accuracies):.1%}")


if __name__ == "__main__":
    main()
