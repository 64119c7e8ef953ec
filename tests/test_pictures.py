"""Decoding, crops and the face detector."""

import struct
import threading
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from samples import BLUE, GREEN, RED, encoded, plain, scene
from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens_core.detector_file import FILE_NAME, read_detector
from swarmlens_core.pictures import Picture

FLAG = np.repeat(np.array([[RED, GREEN, BLUE]] * 48, np.uint8), 32, axis=1)


def is_close(data, expected):
    pixels = Picture(data).pixels()
    return pixels.shape == expected.shape and np.abs(pixels.astype(int) - expected).mean() < 6


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        *(("RGB", kind) for kind in ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF")),
        *(("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF")),
    ],
)
def test_every_format_gives_the_same_rgb(mode, kind):
    image = Image.fromarray(FLAG).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert is_close(encoded(image, kind), FLAG)


def test_grey_deep_and_transparent_images():
    grey = FLAG[..., 0]
    expected = np.dstack([grey] * 3)
    assert is_close(encoded(grey), expected)
    assert is_close(encoded(grey.astype(np.uint16) * 257, "PNG"), expected)
    ink = np.dstack([np.zeros_like(FLAG), 255 - grey])
    assert is_close(encoded(ink, "PNG"), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(kind, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(np.rot90(FLAG, turns), kind, exif=exif)
    assert (Picture(data).width, Picture(data).height) == (96, 48)
    assert is_close(data, FLAG)


def test_a_jpeg_is_decoded_no_larger_than_needed():
    picture = Picture(plain(RED, size=(640, 480)))
    assert [picture.pixels(s).shape[1] for s in (0.1, 0.25, 0.3, 0.6, 0.1)] == [
        80,
        160,
        320,
        640,
        640,
    ]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_truncated_file_is_an_error_not_half_a_picture(kind):
    data = encoded(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    with pytest.raises(InvalidInputError, match="truncated"):
        Picture(data[: len(data) * 2 // 3]).pixels()


def test_a_huge_image_is_refused_from_its_header():
    data = bytearray(plain(RED, "PNG"))
    data[16:24] = struct.pack(">II", 30_000, 30_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InvalidInputError, match="over the limit"):
        Picture(bytes(data))


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_decodes_or_is_refused(kind, place, value):
    data = bytearray(encoded(FLAG, kind))
    data[place % len(data)] = value
    try:
        shape = Picture(bytes(data)).resized(8, 8).shape
    except InvalidInputError:
        return
    assert shape == (8, 8, 3)


@given(st.floats(-200, 300), st.floats(-200, 300), st.floats(0.5, 400))
def test_a_square_may_reach_past_any_edge(x, y, side):
    square = Picture(plain(GREEN, "PNG")).square(x, y, side, 10)
    assert square.shape == (10, 10, 3)
    assert (square == GREEN).all()


def test_the_detector_gives_opencvs_boxes(detector, detector_file, real_data):
    found = 0
    for file in sorted((real_data("mask_scenes") / "images").iterdir())[:25]:
        pixels = Picture(file.read_bytes()).pixels()
        theirs = cv2.FaceDetectorYN.create(str(detector_file), "", pixels.shape[1::-1], 0.6, 0.3)
        _, rows = theirs.detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        expected = [] if rows is None else sorted(rows[:, [0, 1, 2, 3, 14]].tolist())
        np.testing.assert_allclose(
            sorted(face[:5] for face in detector.detect(pixels)), expected, atol=0.01
        )
        found += len(expected)
    assert found > 50


def test_faces_come_largest_first_in_the_pictures_own_pixels(detector, portraits):
    pasted = [(portraits[0], 100, 100, 300), (portraits[1], 1500, 900, 900)]
    large, small = detector.find(Picture(scene(pasted, (2560, 1920))))
    assert large.centre == pytest.approx((1950, 1350), abs=120)
    assert small.centre == pytest.approx((250, 250), abs=40)


def test_the_detector_is_fetched_once_and_checked(tmp_path, detector_file, monkeypatch):
    monkeypatch.delenv("SWARMLENS_FACE_DETECTOR")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "good").write_bytes(detector_file.read_bytes())
    (tmp_path / "bad").write_bytes(b"something else")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in ("bad", "missing"):
            with pytest.raises(NotReadyError, match=f"get {url}/{name} and put it in .*cache"):
                read_detector(url=f"{url}/{name}")
        assert not (tmp_path / "cache" / FILE_NAME).exists()
        assert read_detector(url=f"{url}/good") == detector_file.read_bytes()
        assert read_detector(url=f"{url}/missing") == detector_file.read_bytes()
        server.shutdown()
    with pytest.raises(NotReadyError, match="not the expected"):
        read_detector(tmp_path / "bad")
