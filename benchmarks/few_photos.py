"""Learns each set of `photos` from `given/`, and scores the served model on `unseen/`.

It also counts how often the model is sure of the other sets' photos and of blank frames, and
times a second search with ten more photos. Options that it does not know go to `swarmlens search`.
"""

import argparse
import io
import shutil
import tempfile
import time
from pathlib import Path
from statistics import fmean

from harness import real_data, swarmlens

# isort: split
import numpy as np
from PIL import Image

from swarmlens import InferenceClient
from swarmlens.launch import ServerProcess


def blank_frames() -> list[bytes]:
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    files = []
    for pixels in (*(np.full_like(noise, level) for level in (0, 128, 255)), noise, noise // 16):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    return files


def timed_search(data: Path, home: Path, options: list[str]) -> tuple[dict, float]:
    """The command starts its own server, as it does for a user."""
    began = time.monotonic()
    search = swarmlens("search", data, "--home", home, "--out", home / "model.onnx", *options)
    return search, time.monotonic() - began


def served_figures(model: Path, photos: Path) -> dict[str, float]:
    own = sorted(photos.glob("unseen/*/*"))
    others = [f for f in sorted(photos.parent.glob("*/unseen/*/*")) if photos not in f.parents][::4]
    with ServerProcess("inference", model) as server, InferenceClient(server.address) as client:
        answers, strangers, blanks = (
            [verdict.predictions[0] for verdict in client.classify_many(some)]
            for some in (own, others, blank_frames())
        )
    right = [answer.label == file.parent.name for answer, file in zip(answers, own, strict=True)]
    sure = [answer.sure for answer in answers]
    return {
        "accuracy": fmean(right),
        "sure": fmean(sure),
        "right when sure": fmean(right, sure) if any(sure) else 1,
        "unknown": fmean(answer.unknown for answer in answers),
        "others sure": fmean(answer.sure for answer in strangers),
        "blanks sure": fmean(answer.sure for answer in blanks),
    }


def seconds_with_ten_more(photos: Path, home: Path, options: list[str]) -> float:
    data = shutil.copytree(photos / "given", home / "more")
    unseen = sorted(photos.glob("unseen/*/*"))
    for file in unseen[:: len(unseen) // 10][:10]:
        shutil.copy(file, data / file.parent.name / f"new-{file.name}")
    return timed_search(data, home, options)[1]


def in_words(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in figures.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="search again with ten more photos")
    arguments, options = parser.parse_known_args()
    results = []
    for photos in sorted(real_data("photos").glob("*/")):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            search, seconds = timed_search(photos / "given", Path(folder), options)
            results.append(served_figures(Path(folder, "model.onnx"), photos))
            again = arguments.again and seconds_with_ten_more(photos, Path(folder), options)
        print(
            f"{photos.name}: {in_words(results[-1])}; its own score {search['test_accuracy']:.1%}; "
            f"{seconds:.0f} s{f', again {again:.1f} s' if again else ''}, "
            f"{search['size_bytes'] / 1e6:.1f} MB, {search['latency_ms']:.1f} ms; "
            f"{search['best']['description']}; {' '.join(search['warnings'])}",
            flush=True,
        )
    print("mean:", in_words({name: fmean(one[name] for one in results) for name in results[0]}))


if __name__ == "__main__":
    main()
