"""Pretrained models beside their int8 forms: accuracy on unseen photos, and time on one core.

The backbone is quantised by onnxruntime, with the ranges seen on the training photos.
"""

import argparse
import tempfile
import time
from pathlib import Path

from harness import real_data

# isort: split
import swarmlens_core  # noqa: F401 (It turns onnxruntime's telemetry off.)

# isort: split
import numpy as np
import onnx
from onnxruntime import quantization

from pretrained_models import pretrained_model
from swarmlens_core.locators import Locator
from swarmlens_core.model_file import INPUT, Classifier
from swarmlens_core.pictures import Picture


def crops_of(folder: Path, classifier: Classifier) -> tuple[np.ndarray, np.ndarray]:
    model, files = classifier.model, sorted(folder.glob("*/*"))
    locator, pictures = Locator(region=model.crop.region), (Picture(f.read_bytes()) for f in files)
    crops = [locator.crop(one, model.crop, locator.find(one)[0]) for one in pictures]
    return np.array(crops), np.array([model.labels.index(file.parent.name) for file in files])


def quantised(file: Path, crops: np.ndarray, *, pointwise_only: bool) -> Classifier:
    model = onnx.load(file)
    nodes, shapes = model.graph.node, {one.name: one.dims for one in model.graph.initializer}
    for number, node in enumerate(nodes):
        node.name = f"node_{number}"
    convolutions = [number for number, node in enumerate(nodes) if node.op_type == "Conv"]
    chosen = nodes[convolutions[0] : convolutions[-1] + 1]  # The head stays exact.
    if pointwise_only:
        chosen = [nodes[n] for n in convolutions if shapes[nodes[n].input[1]][-1] == 1]
    feeds = ({INPUT: crop[None]} for crop in crops)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as scratch:
        quantization.quantize_static(
            model,
            out := Path(scratch, "int8.onnx"),
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=[node.name for node in chosen],
            extra_options={"CalibMovingAverage": True},
        )
        return Classifier(out.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", default=["beans"])
    for photos in parser.parse_args().photos:
        folder = real_data("photos") / photos
        for on_region in (False, True):
            file = pretrained_model(photos, on_region=on_region)
            forms = {"float32": (exact := Classifier(file.read_bytes()))}
            given, _ = crops_of(folder / "given", exact)
            unseen, truth = crops_of(folder / "unseen", exact)
            forms["int8"] = quantised(file, given, pointwise_only=False)
            forms["int8, 1×1 kernels only"] = quantised(file, given, pointwise_only=True)
            labels, seconds = ({name: [] for name in forms} for _ in range(2))
            for crop in unseen:
                for name, form in forms.items():
                    began = time.thread_time()
                    labels[name].append(form.probabilities(crop[None]).argmax())
                    seconds[name].append(time.thread_time() - began)
            print(f"{file.stem}, {len(truth)} photos: {exact.model.description}")
            for name in forms:
                right = np.mean(labels[name] == truth)
                same = np.mean(np.equal(labels[name], labels["float32"]))
                milliseconds = 1000 * np.median(seconds[name])
                print(f"  {name:24} {right:.1%} right, {same:.1%} the same, {milliseconds:.2f} ms")


if __name__ == "__main__":
    main()
