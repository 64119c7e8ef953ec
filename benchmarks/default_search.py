"""The default search on each dataset, as a user types it, with the whole command timed."""

import argparse
import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from harness import BUILD, real_data, swarmlens

# Each has its data, time, other options and number of seeds.
CASES = {
    "maskedface": ("maskedface", "90s", ("--faces",), 3),
    "maskedface-0.9": ("maskedface", "90s", ("--faces", "--test-share=0.9"), 3),
    "digits": ("digits", "3m", (), 1),
    "cracks": ("cracks", "3m", (), 1),
    "cifar10-short": ("cifar10", "3m", (), 1),
    "cifar10": ("cifar10", "15m", (), 1),
}


def timed_search(data: Path, *options: object, under: Path | None = None) -> dict:
    """In a new home, so that nothing is cached. Each `wall` is seconds from the command's start."""
    with tempfile.TemporaryDirectory(dir=under, ignore_cleanup_errors=True) as home:
        began = datetime.now(UTC)
        search = swarmlens("search", data, *options, "--home", home, "--out", Path(home, "m.onnx"))
        wall = (datetime.now(UTC) - began).total_seconds()
        trials = swarmlens("trials", search["name"], "--home", home, lines=True)
        images = swarmlens("images", search["name"], "--home", home, lines=True)
    for trial in trials:
        trial["wall"] = (datetime.fromisoformat(trial["end_time"]) - began).total_seconds()
    return search | {"wall": wall, "each_trial": trials, "images": images}


def summary(search: dict) -> str:
    return (
        f"{search['wall']:.0f} s, {search['trials']} trials, "
        f"validation {search['validation_accuracy']:.2%}, test {search['test_accuracy']:.2%} "
        f"of {search['test']['images']:,} (balanced {search['test_balanced_accuracy']:.2%}); "
        f"{search['size_bytes'] / 1e3:.0f} kB, {search['latency_ms']:.2f} ms; "
        f"{search['best']['description']}; {search['best']['epochs']:.1f} epochs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, such as --method=pso, go to each search."
    )
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar=" ".join(CASES))
    parser.add_argument("--seed", type=int, required=True, help="the first; take an unused one")
    parser.add_argument("--seeds", type=int, help="how many, in place of each case's own number")
    arguments, others = parser.parse_known_args()
    BUILD.mkdir(parents=True, exist_ok=True)
    for case in arguments.cases:
        name, limit, options, seeds = CASES[case]
        for seed in range(arguments.seed, arguments.seed + (arguments.seeds or seeds)):
            search = timed_search(
                real_data(name), "--time", limit, "--seed", seed, *options, *others
            )
            print(f"{case}, seed {seed}: {summary(search)}", flush=True)
            (BUILD / f"trials-{case}-{seed}.json").write_text(json.dumps(search["each_trial"]))


if __name__ == "__main__":
    main()
