"""Scores mask models through the inference server, on real photos that chose nothing."""

import argparse
import timeit
from functools import partial
from pathlib import Path

from harness import real_data, swarmlens

# isort: split
import numpy as np
from PIL import Image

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


def describe_the_darkest(folder: Path, result: dict) -> None:
    """A dark forehead is dark skin, hair or shade: the photos do not say which."""
    scored = [image for image in result["files"] if image["predicted"]]
    for what, labels, rows in (
        ("foreheads", ("mask", "no_mask"), (0.1, 0.4)),
        ("masks", ("mask",), (0.6, 0.9)),
    ):
        for label in labels:
            own = [image for image in scored if image["label"] == label]
            own.sort(key=lambda image: brightness(folder / image["path"], image["box"], rows))
            right = np.array([image["predicted"] == label for image in own])
            fifth = len(own) // 5
            print(
                f"    {label}, by {what}: recall {right[:fifth].mean():.1%} in the darkest "
                f"{fifth}, and {right[fifth:].mean():.1%} in the rest"
            )


def brightness(file: Path, box: list[float], rows: tuple[float, float]) -> float:
    grey = Image.open(file).convert("L")
    left, top, right, bottom = np.multiply(box, grey.size * 2)
    (x0, x1), (y0, y1) = (
        np.interp((0.3, 0.7), (0, 1), (left, right)),
        np.interp(rows, (0, 1), (top, bottom)),
    )
    return float(np.median(grey.crop((x0, y0, x1, y1))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--home", type=Path, required=True, help="of their searches")
    parser.add_argument("--selfies", action="store_true", help="for finished candidates only")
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
                *("--min-box=24", "--test-of", classifier.model.search, "--home", arguments.home),
            )
            describe("mask_scenes", scenes)
            describe_the_darkest(real_data("mask_scenes"), scenes)
            if arguments.selfies:
                describe("mask_selfies", evaluate(real_data("mask_selfies")))


if __name__ == "__main__":
    main()
