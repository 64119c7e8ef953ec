"""The share of mask_scenes's faces that the server finds, beside the usual OpenCV pipeline.

For streams, each photo is pasted into an empty 640×480 view at 30 frames a second, and judged
1.2 seconds later: once at rest, and once drifting by a pixel a frame.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from harness import PLAIN_ENVIRONMENT, mask_model, real_data

# isort: split
import cv2
import numpy as np

from opencv_pipeline import OpenCvPipeline
from recordings import RATE, jpeg
from swarmlens import Frame, InferenceClient, Prediction
from swarmlens.launch import ServerProcess

FRAMES = int(1.2 * RATE)
LEAST_OVERLAP = 0.3


def annotated_boxes(file: Path) -> np.ndarray:
    tags = ("xmin", "ymin", "xmax", "ymax")
    boxes = ElementTree.parse(file).iter("bndbox")
    corners = np.array([[float(box.findtext(tag, "")) for tag in tags] for box in boxes])
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def matches(wanted: Sequence, found: Sequence) -> list[tuple[int, int]]:
    """Pairs boxes one to one, by intersection over union."""
    if not len(wanted) or not len(found):
        return []
    a, b = np.array(wanted, float)[:, None], np.array(found, float)[None]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = (ends - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    overlap = shared / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared)
    best = {
        int(row.argmax()): index for index, row in enumerate(overlap) if row.max() >= LEAST_OVERLAP
    }
    return [(index, other) for other, index in best.items()]


def pasted(photo: np.ndarray, scale: float, left: int) -> bytes:
    view = np.full((480, 640, 3), 128, np.uint8)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    view[: len(small), left : left + small.shape[1]] = small
    return jpeg(view)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth photo")
    scenes, peer, counts = real_data("mask_scenes"), OpenCvPipeline(), Counter()
    files = sorted((scenes / "images").iterdir())[:: parser.parse_args().every]

    def agree(case: str, some: Sequence[Prediction], others: Sequence[Prediction]) -> None:
        for one, other in matches([p.box for p in some], [p.box for p in others]):
            counts[case, "paired"] += 1
            counts[case, "same"] += some[one].label == others[other].label

    with (
        ServerProcess("inference", mask_model(), env=PLAIN_ENVIRONMENT) as server,
        InferenceClient(server.address) as client,
    ):
        for file in files:
            truth = annotated_boxes(scenes / "annotations" / f"{file.stem}.xml")
            counts["faces"] += len(truth)
            counts["stills", "ours"] += len(matches(truth, [p.box for p in client.classify(file)]))
            counts["stills", "peer"] += len(matches(truth, peer.faces(file.read_bytes())[0]))

            photo = cv2.imread(str(file))
            scale = min(1, (640 - FRAMES) / photo.shape[1], 480 / photo.shape[0])
            drifting = [pasted(photo, scale, left) for left in range(FRAMES)]
            truth = truth * scale + (FRAMES - 1, 0, 0, 0)
            still, theirs = client.classify(drifting[-1]), peer.faces(drifting[-1])[0]
            # A still's own label can change with a shift of one pixel, which bounds any tracker.
            agree("shifted", still, client.classify(drifting[-2]))
            empty = jpeg(np.full((480, 640, 3), 128, np.uint8))
            for case, images in (("at rest", drifting[-1:] * FRAMES), ("drifting", drifting)):
                frames = (Frame(n, image, n / RATE) for n, image in enumerate([empty, *images]))
                streamed = list(client.stream(frames))[-1].predictions
                counts[case, "ours"] += len(matches(truth, [p.box for p in streamed]))
                counts[case, "peer"] += len(matches(truth, theirs))
                agree(case, still, streamed)
    print(f"{counts['faces']:,} faces in {len(files)} photos")
    for case in ("stills", "at rest", "drifting"):
        ours, theirs = (counts[case, who] / counts["faces"] for who in ("ours", "peer"))
        paired = counts[case, "paired"]
        same = f"; the label of a still on {counts[case, 'same'] / paired:.2%}" if paired else ""
        print(f"{case:9} found {ours:.2%}, OpenCV {theirs:.2%}{same}")
    steady = counts["shifted", "same"] / counts["shifted", "paired"]
    print(f"two stills a pixel apart have the same label on {steady:.2%}")


if __name__ == "__main__":
    main()
