"""From thirty pictures a class to a served model and a camera's events. `make demo` runs this.

The landscape and the flower are scikit-learn's sample photos (danielbuechele, CC BY 2.0).
"""

import argparse
import json
import shlex
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_sample_image

from swarmlens.datasets import list_dataset
from swarmlens.launch import ServerProcess

STATES = ("closed", "open", "car")
PICTURES_A_CLASS = 30
MOST_CLASSES_SHOWN = 5
FRAMES_FOR_EACH_PICTURE = 8
CAMERAS = """\
server = "{server}"

[cameras.demo]
source = "recording"

[cameras.demo.views.view]
model = "model"
"""


def draw_gate(state: str, rng: np.random.Generator) -> Image.Image:
    """Draws a driveway as a camera might see it, from a random angle and in a random light."""
    picture = Image.fromarray(load_sample_image("china.jpg")).resize((640, 480))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 300, 640, 480), "darkolivegreen")
    pen.polygon([(200, 300), (440, 300), (600, 480), (40, 480)], "gray")
    if state == "car":
        x, paint = rng.integers(290, 350), tuple(rng.integers(20, 240, 3))
        for side in (-75, 75):
            pen.rectangle((x + side - 18, 340, x + side + 18, 390), "black")
        pen.rounded_rectangle((x - 80, 215, x + 80, 320), 30, paint)
        pen.rounded_rectangle((x - 105, 280, x + 105, 365), 20, paint)
        pen.rounded_rectangle((x - 65, 228, x + 65, 278), 12, "lightblue")
        for side in (-70, 70):
            pen.circle((x + side, 315), 15, "lightyellow")
    reach = 170 if state == "closed" else rng.integers(20, 60)
    for post, leaf in ((150, reach), (490, -reach)):
        for x in np.linspace(post, post + leaf, 8):
            pen.line((x, 220, x, 370), "ivory", 6)
        for y in (240, 350):
            pen.line((post, y, post + leaf, y), "ivory", 8)
        pen.rectangle((post - 22, 195, post + 22, 385), "sienna")
    left, top, right, bottom = rng.uniform(20, 110, 4)
    picture = picture.rotate(rng.uniform(-5, 5), Image.Resampling.BILINEAR)
    picture = picture.resize((320, 240), box=(left, top, 640 - right, 480 - bottom / 2))
    picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1)))
    lit = np.asarray(picture) * rng.uniform(0.45, 1.1) * rng.uniform(0.9, 1.1, 3)
    return Image.fromarray(rng.normal(lit, 4).clip(0, 255).astype(np.uint8))


def swarmlens(*arguments: object, capture: bool = False) -> str:
    words = list(map(str, arguments))
    if not capture:
        print(f"\n$ swarmlens {shlex.join(words)}", flush=True)
    output = subprocess.PIPE if capture else None
    done = subprocess.run([sys.executable, "-m", "swarmlens", *words], stdout=output, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def copy_one_of_each_class(data: Path, used: str, folder: Path) -> None:
    """`used` is what `swarmlens images --json` printed. Only images that were scored are taken."""
    scored = {row["path"] for row in map(json.loads, used.splitlines()) if row["predicted"]}
    examples = {one.record.label: one for one in list_dataset(data) if one.record.path in scored}
    for number, (label, image) in enumerate(sorted(examples.items())[:MOST_CLASSES_SHOWN], 1):
        name = f"{number}-{''.join(c if c.isalnum() else '_' for c in label[:40])}"
        (folder / f"{name}{Path(image.file).suffix}").write_bytes(image.read())


def write_recording(folder: Path, files: list[Path]) -> None:
    """Holds each picture before the camera for a moment."""
    folder.mkdir()
    for number in range(len(files) * FRAMES_FOR_EACH_PICTURE):
        file = files[number // FRAMES_FOR_EACH_PICTURE]
        (folder / f"{number}{file.suffix}").write_bytes(file.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: drawings of a gate")
    parser.add_argument("--faces", action="store_true")
    parser.add_argument("--time", default="90s")
    parser.add_argument("--folder", type=Path, default=Path("build"), help="for the demo's files")
    arguments = parser.parse_args()
    if arguments.faces and not arguments.data:
        parser.error("the demo's own pictures have no faces: give a dataset too")
    work = arguments.folder / f"demo-{datetime.now():%Y%m%d-%H%M%S}"
    data, model, shown = arguments.data or work / "gate", work / "model.onnx", work / "shown"
    home, rng = ("--home", work / "home"), np.random.default_rng(0)
    shown.mkdir(parents=True)

    if arguments.data:
        draw_gate("closed", rng).save(shown / "9-gate.jpg")
    else:
        print(f"Drawing {PICTURES_A_CLASS} pictures of each state of a gate, in {data}")
        for place, state in enumerate(STATES, 1):
            (data / state).mkdir(parents=True)
            for number in range(PICTURES_A_CLASS):
                draw_gate(state, rng).save(data / state / f"{number}.jpg")
            draw_gate(state, rng).save(shown / f"{place}-{state}.jpg")
        Image.fromarray(load_sample_image("flower.jpg")).save(shown / "9-flower.jpg")

    options = ["--faces"] * arguments.faces + ["--time", arguments.time, "--name", "demo"]
    swarmlens("search", data, *options, "--out", model, *home)
    if arguments.data:
        used = swarmlens("images", "demo", "--json", *home, capture=True)
        copy_one_of_each_class(data, used, shown)

    print(f"\n$ swarmlens-inference-server {shlex.quote(str(model))}")
    with ServerProcess("inference", model, tied=True) as server:
        print("\nIt is shown pictures of its classes, and then one that is of none of them.")
        swarmlens("classify", shown, "--server", server.address)
        print("\nA camera now sees those pictures in turn. Each change is an event.")
        write_recording(work / "recording", sorted(shown.iterdir()))
        (work / "cameras.toml").write_text(CAMERAS.format(server=server.address))
        swarmlens("run", work / "cameras.toml", *home)
    print("\nTo do the same with your own camera, run: swarmlens studio photos")


if __name__ == "__main__":
    main()
