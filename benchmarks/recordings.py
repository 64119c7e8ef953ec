"""Camera recordings for the serving benchmarks: real portraits moving over a real texture."""

import cv2
import numpy as np

from harness import real_data

RATE = 30
_SECONDS = 4  # the motion repeats, so a recording can be played in a loop
_QUALITY = 85
_NOISE_LEVELS = 2


def jpeg(bgr: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _QUALITY))[1].tobytes()


def recording(width: int, height: int, faces: int) -> list[bytes]:
    rng = np.random.default_rng(faces)
    patches = sorted((real_data("cracks") / "Positive").iterdir())[:24]
    rows = [np.hstack([cv2.imread(str(p)) for p in patches[row::4]]) for row in range(4)]
    wall = cv2.resize(np.vstack(rows), (width, height), interpolation=cv2.INTER_CUBIC)
    portraits = rng.choice(sorted(real_data("maskedface").glob("*/*.jpg")), faces, replace=False)
    columns, lines = (4, 2) if faces > 1 else (1, 1)
    cell = np.array([width // columns, height // lines])
    side = int(cell.min() * (0.75 if faces > 1 else 0.5))
    pasted = [cv2.resize(cv2.imread(str(file)), (side, side)) for file in portraits]
    phases = rng.uniform(0, 2 * np.pi, (faces, 2))
    noises = [rng.normal(0, _NOISE_LEVELS, wall.shape).round().astype(np.int16) for _ in range(3)]

    frames = []
    for number in range(RATE * _SECONDS):
        frame = wall.copy()
        for index, portrait in enumerate(pasted):
            swing = np.sin(2 * np.pi * number / (RATE * _SECONDS) + phases[index])
            corner = cell * (index % columns, index // columns) + (cell - side) * (1 + swing) / 2
            left, top = corner.astype(int)
            frame[top : top + side, left : left + side] = portrait
        frames.append(jpeg(cv2.add(frame, noises[number % 3], dtype=cv2.CV_8U)))
    return frames


def stills() -> list[bytes]:
    return [file.read_bytes() for file in sorted((real_data("mask_scenes") / "images").iterdir())]
