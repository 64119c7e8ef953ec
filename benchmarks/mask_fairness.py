"""Scores a mask model for each of FairFace's groups, bare and with drawn masks.

It uses FairFace's validation part, which nothing trains on. Masks are drawn on the whole photo,
so the detector has to find each face again.
"""

import argparse
import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from harness import real_data

# isort: split
import numpy as np
from PIL import Image

from swarmlens import InferenceClient, Prediction
from swarmlens.launch import ServerProcess
from swarmlens.models import MASK_MODEL
from swarmlens_core.faces import FaceDetector
from swarmlens_core.pictures import Picture
from swarmlens_search.recipes.masks.canvas import Canvas
from swarmlens_search.recipes.masks.drawing import Dresser
from swarmlens_search.recipes.masks.synthesis import BARE, LABELS, MASKED, WRONG

SIDE, FACE_SCALE, DRAWINGS = 160, 1.5, 2
AGES = {"under 20": ("0-2", "3-9", "10-19"), "20 to 49": ("20-29", "30-39", "40-49")}

Answers = list[tuple[str, Prediction | None]]


def photos_of(file: Path, detector: FaceDetector, seed: int) -> Iterator[tuple[str, bytes]]:
    yield BARE, file.read_bytes()
    picture, rng = Picture(file.read_bytes()), np.random.default_rng(seed)
    for face in detector.find(picture)[:1]:
        crop = picture.square(*face.centre, face.side * FACE_SCALE, SIDE)
        marks = np.reshape(face.marks, (5, 2)) * (face.width, face.height) / face.side / FACE_SCALE
        for label, wear in [(MASKED, Dresser.well), (WRONG, Dresser.wrongly)] * DRAWINGS:
            wear(Dresser(canvas := Canvas(crop, 0.5 + marks, rng)))
            drawn = Image.fromarray(canvas.pixels.clip(0, 255).astype(np.uint8))
            drawn.save(jpeg := io.BytesIO(), "JPEG", quality=90)
            yield label, jpeg.getvalue()


def row(group: str, answers: Answers) -> str:
    found = [(label, answer) for label, answer in answers if answer]
    recalls = [fmean(a.label == own for own, a in found if own == label) for label in LABELS]
    missed = (fmean(not a for own, a in answers if (own == BARE) == is_bare) for is_bare in (1, 0))
    greens = fmean(a.sure and a.label == MASKED for own, a in found if own != MASKED)
    shares = (f"{share:.1%}" for share in (*missed, *recalls, fmean(recalls), greens))
    return " | ".join(
        ["", group, f"{sum(own == BARE for own, _ in answers):,}", *shares, ""]
    ).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", default=MASK_MODEL)
    folder, detector, groups = real_data("fairface"), FaceDetector(), defaultdict(list)
    rows = csv.DictReader((folder / "people.csv").read_text().splitlines())
    people = [person for person in rows if person["path"].startswith("val/")]
    served = ServerProcess("inference", parser.parse_args().model)
    with served as server, InferenceClient(server.address) as client:
        for seed, person in enumerate(people):
            labels, photos = zip(*photos_of(folder / person["path"], detector, seed), strict=True)
            answers = [next(iter(v.predictions), None) for v in client.classify_many(photos)]
            age = next((name for name, own in AGES.items() if person["age"] in own), "50 and over")
            for group in enumerate(("everyone", person["race"], person["gender"], age)):
                groups[group] += zip(labels, answers, strict=True)
    print("group, people, missed bare, missed masked, recall of", *LABELS, "balanced, false greens")
    for (_, group), answers in sorted(groups.items()):
        print(row(group, answers))


if __name__ == "__main__":
    main()
