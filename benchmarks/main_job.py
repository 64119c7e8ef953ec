"""The main job as a user types it: search maskedface, serve the model, evaluate through it."""

import argparse
import tempfile
import time
from pathlib import Path

from harness import real_data, swarmlens
from swarmlens.launch import ServerProcess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default=0)
    parser.add_argument("--out", type=Path, default=Path("m.onnx"))
    arguments = parser.parse_args()
    data = real_data("maskedface")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        began = time.monotonic()
        search = swarmlens(
            *("search", data, "--faces", "--preset", "mask-paper", "--method", "bat"),
            *("--time", "10m", "--out", arguments.out, "--seed", arguments.seed, "--home", home),
        )
        seconds = time.monotonic() - began
        with ServerProcess("inference", arguments.out) as server:
            served = swarmlens(
                *("evaluate", data, "--server", server.address),
                *("--test-of", search["name"], "--home", home),
            )
    test = search["test"]
    print(f"{seconds:.0f} s, {search['trials']} trials; {'; '.join(search['cuts'])}")
    print(f"winner: {search['best']['description']}; {search['parameters']:,} parameters")
    print(f"validation {search['validation_accuracy']:.2%}, test {test['accuracy']:.2%}", end=" ")
    print(f"({test['accuracy_low']:.2%} to {test['accuracy_high']:.2%})")
    print(f"served: {served['same_as_search']} of {test['images']} predictions are the search's")


if __name__ == "__main__":
    main()
