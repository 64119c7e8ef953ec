"""The whole job in two minutes: search, serve, stream, score and light. `make demo` runs this."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from datetime import datetime
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from swarmlens import InferenceClient
from swarmlens.launch import ServerProcess
from swarmlens.watch.colours import MASK_COLOURS

FRAMES_FOR_EACH_LIGHT = 12
MOST_LIGHTS = 6


def write_digits(folder: Path) -> None:
    """The 1,797 handwritten digits in scikit-learn (Alpaydin and Kaynak, CC BY 4.0)."""
    digits = load_digits()
    for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        grey = np.round(pixels * 255 / 16).astype(np.uint8)
        Image.fromarray(grey).save(folder / str(label) / f"{number}.png")


def swarmlens(*arguments: object, capture: bool = False) -> str:
    words = list(map(str, arguments))
    if not capture:
        print(f"\n$ swarmlens {shlex.join(words)}", flush=True)
    output = subprocess.PIPE if capture else None
    done = subprocess.run([sys.executable, "-m", "swarmlens", *words], stdout=output, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def write_recording(folder: Path, files: list[Path]) -> None:
    """Holds each image before the camera for a moment."""
    folder.mkdir()
    for number in range(len(files) * FRAMES_FOR_EACH_LIGHT):
        file = files[number // FRAMES_FOR_EACH_LIGHT]
        shutil.copyfile(file, folder / f"{number}{file.suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: scikit-learn's digits")
    parser.add_argument("--faces", action="store_true")
    parser.add_argument("--time", default="90s")
    parser.add_argument("--folder", type=Path, default=Path("build"), help="for the demo's files")
    arguments = parser.parse_args()
    name = f"demo-{datetime.now():%Y%m%d-%H%M%S}"
    work = arguments.folder / name
    work.mkdir(parents=True)
    data, model, home = (
        arguments.data or work / "digits",
        work / "model.onnx",
        ("--home", work / "home"),
    )
    if not arguments.data:
        write_digits(data)

    faces = ["--faces"] if arguments.faces else []
    swarmlens(
        *("search", data, *faces, "--time", arguments.time),
        *("--name", name, "--out", model, *home),
    )
    images = map(json.loads, swarmlens("images", name, "--json", *home, capture=True).splitlines())
    examples = {image["label"]: image["path"] for image in images if image["predicted"]}
    shown = sorted(examples)[:MOST_LIGHTS]
    root = data if data.is_dir() else data.parent
    write_recording(work / "recording", [root / examples[label] for label in shown])

    print(f"\n$ swarmlens-inference-server {shlex.quote(str(model))}")
    with ServerProcess("inference", model) as running:
        server = ("--server", running.address)
        swarmlens("camera", work / "recording", "--frames", 5, *server)
        with InferenceClient(running.address) as client:
            served = client.get_model()
        if not served.folds:  # A cross-validated model has learnt from all of the images.
            swarmlens("evaluate", data, "--test-of", name, *home, *server)
        turns = zip(served.labels, cycle(("green", "yellow", "red")))
        lights = [f"--light={label}={MASK_COLOURS.get(label, colour)}" for label, colour in turns]
        print(f"\nThe lights now see an image of each of: {', '.join(shown)}")
        swarmlens("pi", "--terminal", "--source", work / "recording", *lights, *server)


if __name__ == "__main__":
    main()
