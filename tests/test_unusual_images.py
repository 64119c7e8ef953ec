"""Deep images, newer and older formats, and JPEGs that lack their end."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from samples import encoded
from swarmlens.errors import InvalidInputError, OverloadedError
from swarmlens_core.deep_images import read_values, value_range
from swarmlens_core.pictures import Picture
from test_pictures import FLAG, is_close

NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def written(values, suffix):
    return cv2.imencode(suffix, values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


@pytest.mark.parametrize("kind", ["AVIF", "PPM"])
def test_avif_and_ppm(kind):
    assert is_close(encoded(FLAG, kind), FLAG)
    assert is_close(encoded(FLAG[..., 0], kind), np.dstack([FLAG[..., 0]] * 3))


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("suffix", "dtype", "black", "white"),
    [
        *((suffix, np.uint16, 0, 4096) for suffix in (".png", ".tif", ".pnm")),
        (".png", np.uint16, 29_700, 29_956),
        (".tif", np.int16, -1000, 3000),
        (".tif", np.float32, -0.5, 0.25),
        (".tif", np.float64, 290, 310),
    ],
)
def test_deep_values_are_spread_between_the_levels(colour, suffix, dtype, black, white):
    source = FLAG if colour else FLAG[..., 0]
    values = (black + source / 256 * (white - black)).astype(dtype)
    pixels = Picture(written(values, suffix), (black, white)).pixels()
    assert np.abs(pixels.astype(int) - source.reshape(48, 96, -1)).max() <= 1


def test_without_levels_the_whole_range_of_the_type_counts():
    deep = np.random.default_rng(0).integers(0, 65536, (8, 8), np.uint16)
    assert (Picture(encoded(deep, "PNG")).pixels()[..., 0] == deep >> 8).all()
    assert is_close(written(FLAG.astype(np.float32) / 255, ".tif"), FLAG)
    assert (Picture(encoded(FLAG, "PNG"), (0, 4096)).pixels() == FLAG).all()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_deep_image_is_turned_upright(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(np.rot90(FLAG[..., 0]).astype(np.uint16) * 257, kind, exif=exif)
    assert is_close(data, np.dstack([FLAG[..., 0]] * 3))


def test_dead_pixels_and_gaps_do_not_widen_the_range():
    values = np.repeat(np.float32([[20, 30]] * 16), 8, axis=1)
    values[3, 3], values[9, 12], values[12, 2] = 1e6, -1e6, np.nan
    assert value_range(read_values(written(values, ".tif"))) == (20, 30)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("trailer", [b"", b"maker's notes \xff\x8a" + bytes(40)])
def test_a_jpeg_without_its_end_marker_is_whole(orientation, progressive, trailer):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(NOISE, exif=exif, progressive=progressive)
    assert (Picture(data[:-2] + trailer).pixels() == Picture(data).pixels()).all()


@given(st.floats(0.2, 0.95), st.sampled_from([0, 10_000]))
def test_a_jpeg_that_lacks_pixels_is_still_refused(share, zeros):
    data = encoded(NOISE)
    with pytest.raises(InvalidInputError, match="truncated"):
        Picture(data[: int(share * len(data))] + bytes(zeros)).pixels()


def test_lack_of_memory_is_not_called_damage(monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(Image.core, "new", exhausted)
    with pytest.raises(OverloadedError, match="not enough memory"):
        Picture(cv2.imencode(".png", NOISE)[1].tobytes())
