"""Images, datasets and models that tests make for themselves, and ways to run commands."""

import io
import json
import subprocess
import sys
import time

import numpy as np
from onnx import TensorProto, helper
from PIL import Image

from swarmlens.api.records import CropRule, Model
from swarmlens.system.files import write_whole
from swarmlens_core.model_file import with_metadata

RED, GREEN, BLUE, GREY = (220, 30, 30), (30, 220, 30), (30, 30, 220), (128, 128, 128)
# What the colour model calls red, green and blue.
COLOUR_LABELS = ("no_mask", "mask", "incorrect_mask")
# Settings that make a trial take a fraction of a second.
TINY = {
    "image_size": "12",
    "epochs": "4..6",
    "batch_size": "8..16",
    "conv_layers": "1..2",
    "dense_layers": "1..2",
    "agents": "3",
    "stop_when_perfect": "false",
}
TINY_SPACE = "conv-dense"
TINY_SECTIONS = {"image_size": "12", "epochs": "3", "batch_size": "16", "shift": "1"}
SWARMLENS = [sys.executable, "-m", "swarmlens"]


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def plain(colour, kind="JPEG", size=(64, 48)):
    return encoded(Image.new("RGB", size, colour), kind)


def write_stripes(folder, each=40, seed=0):
    """Two classes that a tiny network learns: noisy stripes, across or down."""
    rng = np.random.default_rng(seed)
    for label in ("across", "down"):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            wave = 128 + 70 * np.sin(np.arange(24) * 0.8 + rng.uniform(0, 6))
            pixels = wave[:, None, None] + rng.normal(0, 25, (24, 24, 3))
            pixels = pixels if label == "across" else pixels.transpose(1, 0, 2)
            image = encoded(pixels.clip(0, 255).astype(np.uint8), "PNG")
            (folder / label / f"{number}.png").write_bytes(image)
    return folder


def colour_graph():
    """A real ONNX classifier whose answer is known: the strongest of red, green and blue."""
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["means"], axes=[1, 2], keepdims=0),
        helper.make_node("Constant", [], ["scale"], value_float=0.05),
        helper.make_node("Mul", ["means", "scale"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["N", 16, 16, 3])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", 3])],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def write_colour_model(file, labels=COLOUR_LABELS, faces=False, format_version=1, threshold=0.8):
    crop = CropRule(16, 16, faces, face_scale=float(faces))
    model = Model(format_version, labels, crop, (threshold,) * len(labels))
    write_whole(file, with_metadata(colour_graph(), model))
    return file


def scene(pasted, size=(640, 480)):
    """A JPEG with (portrait file, left, top, side) pasted on grey."""
    image = Image.new("RGB", size, GREY)
    for file, left, top, side in pasted:
        image.paste(Image.open(file).resize((side, side)), (left, top))
    return encoded(image, quality=90)


def run(*arguments, **options):
    command = [*SWARMLENS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def json_lines(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def failure(*arguments, **options):
    """The last line of a command that must fail cleanly."""
    done = run(*arguments, **options)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def eventually(condition):
    """For what sends no event. The test's own timeout ends a wait that never succeeds."""
    while not (result := condition()):
        time.sleep(0.02)
    return result
