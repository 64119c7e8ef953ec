"""A model inside the program, and the forms of an image that it and the client take."""

import io
import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from samples import BLUE, GREEN, RED, colour_graph, encoded, plain, scene, write_colour_model
from swarmlens import Frame, InferenceClient, errors
from swarmlens.api.given_images import image_bytes
from swarmlens_core.model_file import with_metadata
from swarmlens_core.pictures import Picture
from swarmlens_inference import LocalModel


@pytest.fixture(params=["local", "served"])
def either(request, colour_model):
    is_local = request.param == "local"
    return LocalModel(colour_model) if is_local else request.getfixturevalue("colours")


def test_every_form_of_an_image_gets_the_same_answer(either, tmp_path):
    rgb = np.random.default_rng(0).integers(0, (250, 220, 200), (30, 41, 3), np.uint8)
    bgr, file = rgb[..., ::-1].copy(), tmp_path / "a.png"
    file.write_bytes(data := encoded(rgb, "PNG"))
    with file.open("rb") as opened:
        forms = [file, str(file), data, bytearray(data), io.BytesIO(data), opened, Image.open(file)]
        forms += [rgb, bgr[..., ::-1], np.asfortranarray(rgb), cv2.imencode(".png", bgr)[1]]
        verdicts = list(either.classify_many(forms))
    assert [verdict.frame for verdict in verdicts] == list(range(len(forms)))
    assert [verdict.predictions for verdict in verdicts] == [either.classify(rgb)] * len(forms)
    assert verdicts[0].predictions[0].label == "no_mask"
    assert [v.predictions[0].label for v in either.stream([Frame(0, bgr)])] == ["incorrect_mask"]


def test_what_is_no_image_is_named_and_stops_no_other(either, tmp_path):
    closed = io.BytesIO()
    closed.close()
    faults = {
        "cannot be read: No such file": tmp_path / "missing.jpg",
        "NoneType is not an image": None,
        'open it with "rb"': io.StringIO("text"),
        "closed file": closed,
        "uint8 or uint16": np.zeros((8, 8, 3), np.float32),
        "not (3, 8, 8)": np.zeros((3, 8, 8), np.uint8),
        "not (0, 8, 3)": np.zeros((0, 8, 3), np.uint8),
        "truncated": Image.open(io.BytesIO(plain(RED, size=(900, 900))[:2000])),
        "not a JPEG": b"text",
    }
    *bad, good = either.classify_many([*faults.values(), plain(GREEN)])
    for message, verdict in zip(faults, bad, strict=True):
        assert message in str(verdict.error)
    assert good.predictions[0].label == "mask"
    for one in ("a.jpg", np.zeros((8, 8, 3), np.uint8)):
        with pytest.raises(errors.InvalidInputError, match="one image"):
            list(either.classify_many(one))


SHAPES = st.tuples(st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 3]))


@given(arrays(np.uint8, SHAPES) | arrays(np.uint16, SHAPES), st.booleans())
def test_an_array_is_decoded_like_its_png(values, mirrored):
    values = values[:, ::-1] if mirrored else values
    png = cv2.imencode(".png", values[..., ::-1].copy())[1].tobytes()
    np.testing.assert_array_equal(Picture(image_bytes(values)).pixels(), Picture(png).pixels())


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1", "I;16"])
def test_a_pil_image_is_decoded_like_its_file_and_upright(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 9, 4), np.uint8)
    image = Image.fromarray(pixels.view(np.uint16)[..., 0] if mode == "I;16" else pixels)
    exif = Image.Exif()
    exif[0x0112] = 6
    file = encoded(image.convert(mode), "PNG", exif=exif)
    decoded = Picture(image_bytes(Image.open(io.BytesIO(file)))).pixels()
    assert decoded.shape == (9, 5, 3)
    np.testing.assert_array_equal(decoded, Picture(file).pixels())


def test_faces_are_found_and_followed_as_by_the_server(face_server, portraits, tmp_path):
    model = LocalModel(write_colour_model(tmp_path / "faces.onnx", faces=True))
    images = [
        scene([(portraits[0], 20 + 4 * n, 20, 200), (portraits[1], 350, 200, 150)])
        for n in range(6)
    ]
    frames = [Frame(n, image, n / 30) for n, image in enumerate(images)]
    with InferenceClient(face_server.address) as client:
        assert len(model.classify(images[0])) == 2
        assert list(model.classify_many(images)) == list(client.classify_many(images))
        assert list(model.stream(frames)) == list(client.stream(frames, in_flight=1))


def test_a_models_region_applies(colour_model, tmp_path):
    whole = LocalModel(colour_model)
    corner = replace(whole.model, crop=replace(whole.model.crop, region=(0, 0, 0.25, 0.25)))
    (tmp_path / "corner.onnx").write_bytes(with_metadata(colour_graph(), corner))
    image = np.full((40, 40, 3), BLUE, np.uint8)
    image[:10, :10] = GREEN
    assert whole.classify(image)[0].label == "incorrect_mask"
    assert LocalModel(tmp_path / "corner.onnx").classify(image)[0].label == "mask"


def test_a_bad_model_file_is_named(tmp_path):
    with pytest.raises(errors.NotFoundError, match=r"a\.onnx cannot be read"):
        LocalModel(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_text("text")
    with pytest.raises(errors.InvalidInputError, match=r"a\.onnx cannot be used"):
        LocalModel(tmp_path / "a.onnx")


def output_of(program, **options):
    return json.loads(subprocess.check_output([sys.executable, "-c", program], **options))


def test_the_client_imports_no_library_of_images(colour_server):
    program = f"""
import json, sys, swarmlens
pixels = memoryview(bytes({GREEN} * 20)).cast("B", (4, 5, 3))
with swarmlens.InferenceClient({colour_server.address!r}) as client:
    label = client.classify(pixels)[0].label
print(json.dumps([label, *sys.modules.keys() & {{"numpy", "cv2", "PIL"}}]))
"""
    assert output_of(program) == ["mask"]


def test_the_program_keeps_its_own_settings(colour_model, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    program = f"""
import json, os, PIL.Image
PIL.Image.MAX_IMAGE_PIXELS = 1000
from swarmlens_inference import LocalModel
(verdict,) = LocalModel({str(colour_model)!r}).classify_many([{plain(RED)!r}])
print(json.dumps([PIL.Image.MAX_IMAGE_PIXELS, os.getenv("OPENBLAS_NUM_THREADS"), str(verdict)]))
"""
    most_pixels, threads, verdict = output_of(program)
    assert (most_pixels, threads) == (1000, None)
    assert "exceeds limit" in verdict
