"""Fine-tunes MobileNetV3-small on the split and the drawings of a mask search.

It needs `pip install torch safetensors huggingface_hub`. Score the file with mask_scores.py.
"""

import argparse
import io
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event

import harness  # noqa: F401

# isort: split
import numpy as np
import torch

from mobilenet import MobileNet
from swarmlens.api.names import id_of
from swarmlens.api.records import TRAIN, VALIDATION, Model
from swarmlens_core.detector_file import read_detector
from swarmlens_core.locators import FaceLocator
from swarmlens_core.model_file import INPUT, OUTPUT, Classifier, with_metadata
from swarmlens_search.datasets.decoded import DecodedImages, DecodingKey
from swarmlens_search.datasets.decoding import decode_dataset
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.datasets.library import Library
from swarmlens_search.families.calibration import logit_scale
from swarmlens_search.families.compact.augmentation import Augmentation
from swarmlens_search.families.compact.space import MIRROR, Compact
from swarmlens_search.families.teaching import Lessons
from swarmlens_search.recipes.masks import MaskRecipe
from swarmlens_search.recipes.masks.synthesis import FaceSynthesiser
from swarmlens_search.recipes.recipe import Photos
from swarmlens_search.store.search_files import SearchFiles

BATCH, CHECKS = 64, 6


def read_split(home: Path, model: Model) -> tuple[DecodedImages, Examples, Examples]:
    library, key = Library(home / "datasets"), DecodingKey(id_of(model.dataset), (model.crop,))
    if not (folder := key.folder(library.folder)).exists():
        decode_dataset(
            library.get(model.dataset), key, FaceLocator(), folder, lambda done: None, Event()
        )
    images = SearchFiles(home / "searches" / id_of(model.search)).images()
    classes = np.array([model.labels.index(image.label) for image in images], np.int32)
    rows = (np.flatnonzero([i.part == part for i in images]) for part in (TRAIN, VALIDATION))
    return DecodedImages(library.folder, key), *(Examples(own, classes[own]) for own in rows)


def batches(view: DecodedImages, train: Examples, size: int) -> Iterator[tuple[np.ndarray, ...]]:
    """They are drawn, turned, zoomed, shifted and mirrored as ours are."""
    rng, pixels = np.random.default_rng(0), view.images((size, size))
    vary = Augmentation(Compact(size, 1, BATCH, 0, 8, 0, 0, 0.6, (MIRROR,)), np.inf, BATCH, rng)
    photos = Photos(pixels, view.marks(), train, read_detector())
    drawings = Lessons(FaceSynthesiser(photos, rng), (size, size), rng, 2)
    while True:
        images, targets = drawings.draw(BATCH)
        yield vary(images, np.arange(BATCH)), targets


def logits_of(network: MobileNet, images: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        pieces = torch.from_numpy(images).split(BATCH)
        return torch.cat([network.eval()(piece) for piece in pieces]).numpy()


def fine_tune(stream: Iterator, steps: int, images: np.ndarray, classes: np.ndarray) -> MobileNet:
    """Returns the weights that scored best on these validation images."""
    torch.manual_seed(0)
    network, best = MobileNet(3), (0.0, {})
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, steps, pct_start=0.15)
    for step in range(1, steps + 1):
        given, wanted = map(torch.from_numpy, next(stream))
        optimiser.zero_grad()
        logits = network.train()(given)
        torch.nn.functional.cross_entropy(logits, wanted, label_smoothing=0.05).backward()
        optimiser.step()
        cycle.step()
        if (steps - step) % (steps // CHECKS) == 0 and step > steps // 4:
            answers = logits_of(network, images).argmax(axis=1)
            recalls = [np.mean(answers[classes == n] == n) for n in range(3)]
            print(f"step {step}: validation recalls {np.round(recalls, 3)}, {np.mean(recalls):.2%}")
            if np.mean(recalls) >= best[0]:
                best = np.mean(recalls), {k: v.clone() for k, v in network.state_dict().items()}
    network.load_state_dict(best[1])
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="of a search with --preset masks")
    parser.add_argument("out", type=Path)
    parser.add_argument("--home", type=Path, required=True, help="that search's")
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--images", type=int, default=70_000)
    arguments = parser.parse_args()
    ours, size = Classifier(arguments.model.read_bytes()).model, arguments.size
    model = replace(
        ours,
        crop=replace(ours.crop, height=size, width=size),
        recipe=None,
        test=None,
        unknown_below=0,
    )
    view, train, validation = read_split(arguments.home, model)
    images, began = view.images((size, size))[validation.rows], time.monotonic()
    stream = batches(view, train, size)
    network = fine_tune(stream, arguments.images // BATCH, images, validation.classes)
    print(f"trained in {time.monotonic() - began:.0f} s")

    factor = logit_scale(logits_of(network, images), validation.classes)
    for weights in network.layers[-1].parameters():
        weights.data *= factor
    whole, graph = torch.nn.Sequential(network, torch.nn.Softmax(1)).eval(), io.BytesIO()
    thresholds = MaskRecipe().sure_thresholds(logits_of(whole, images), validation.classes)
    names = {"input_names": [INPUT], "output_names": [OUTPUT], "dynamic_axes": {INPUT: [0]}}
    torch.onnx.export(whole, (torch.from_numpy(images[:2]),), graph, dynamo=False, **names)
    model = replace(model, sure_thresholds=tuple(thresholds), description="MobileNetV3-small")
    arguments.out.write_bytes(with_metadata(graph.getvalue(), model))


if __name__ == "__main__":
    main()
