"""Scores mask models through the inference server, on real photos that chose nothing."""

import argparse
import timeit
from functools import partial
from pathlib import Path

from harness import real_data, swarmlens

# isort: split
import numpy as np

from swarmlens.launch import ServerProcess
from swarmlens_core.model_file import Classifier

SCENE_LABELS = ("with_mask=mask", "without_mask=no_mask", "mask_weared_incorrect=incorrect_mask")


def describe(source: str, result: dict) -> None:
    counts = {one["label"]: one["images"] for one in result["classes"]}
    greens = {label: shares["mask"] for label, shares in result["surely"].items()}
    rest = [label for label in counts if label != "mask"]
    false_greens = np.average([greens[r] for r in rest], weights=[counts[r] for r in rest])
    recalls = ", ".join(
        f"{c['label']} {c['recall']:.1%} of {c['images']}" for c in result["classes"]
    )
    print(f"  {source}: balanced {result['balanced_accuracy']:.1%} ({recalls})")
    shares = ", ".join(f"{label} {share:.1%}" for label, share in greens.items())
    print(f"    surely mask: {shares}; false greens {false_greens:.1%}; missed {result['missed']}")


def describe_things(address: str) -> None:
    """A few of these photos have a real person in them, so each sure verdict is listed."""
    sets = [real_data("photos") / name for name in ("flowers", "trashnet", "beans")]
    lines = swarmlens("classify", *sets, "--server", address, lines=True)
    found = [(line["file"], one) for line in lines for one in line["predictions"]]
    print(f"  {len(lines)} flower, waste and leaf photos: the detector finds {len(found)} faces")
    for file, one in found:
        if one["sure"]:
            print(f"    surely {one['label']} ({one['confidence']:.2f}) at {one['box']} in {file}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--home", type=Path, required=True, help="of `make mask-model`")
    parser.add_argument(
        "--selfies", action="store_true", help="also score mask_selfies and photos of things"
    )
    arguments = parser.parse_args()
    for file in arguments.models:
        classifier = Classifier(file.read_bytes())
        crop = np.zeros((1, classifier.model.crop.height, classifier.model.crop.width, 3), np.uint8)
        seconds = np.median(
            timeit.repeat(partial(classifier.probabilities, crop), number=1, repeat=500)
        )
        print(f"{file.stem}: {file.stat().st_size / 1e6:.2f} MB, {1000 * seconds:.2f} ms a face")
        with ServerProcess("inference", file) as server:
            evaluate = partial(swarmlens, "evaluate", "--server", server.address)
            scenes = evaluate(
                *(real_data("mask_scenes"), *(f"--label={pair}" for pair in SCENE_LABELS)),
                *("--min-box=24", "--test-of", "masks", "--home", arguments.home),
            )
            describe("mask_scenes", scenes)
            if arguments.selfies:
                describe("mask_selfies", evaluate(real_data("mask_selfies")))
                describe_things(server.address)


if __name__ == "__main__":
    main()
