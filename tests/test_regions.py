"""Training and serving on one part of a fixed camera's picture."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import GREEN, encoded, json_lines, plain
from swarmlens import InferenceClient
from swarmlens.api.records import CropRule
from swarmlens.launch import ServerProcess
from swarmlens_core.locators import Locator
from swarmlens_core.pictures import Picture

shares = st.floats(0, 0.99)


@given(shares, shares, shares, shares, st.sampled_from(["JPEG", "PNG"]))
def test_any_region_gives_a_whole_crop(x, y, across, down, kind):
    locator = Locator(region=(x, y, (1 - x) * (1 - across), (1 - y) * (1 - down)))
    picture = Picture(plain(GREEN, kind, (101, 75)))
    crop = locator.crop(picture, CropRule(6, 9), *locator.find(picture))
    assert crop.shape == (6, 9, 3)
    assert np.abs(crop.astype(int) - GREEN).max() < 4


@pytest.mark.long
def test_fine_lines_in_a_small_region_are_learned_and_served(search_server, tmp_path):
    """Shrinking the whole frame would blur them away."""
    rng, model = np.random.default_rng(0), tmp_path / "m.onnx"
    for number in range(60):
        frame = rng.normal(128, 20, (240, 480))
        wave = (
            128 + 70 * np.sin(np.arange(24) * 2 + rng.uniform(0, 6)) + rng.normal(0, 25, (24, 24))
        )
        frame[24:48, 360:384] = wave.T if number % 2 else wave
        frame = frame.clip(0, 255).astype(np.uint8)
        (folder := tmp_path / "data" / ("open", "shut")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"{number}.jpg").write_bytes(encoded(frame, quality=95))
    options = ("--region=0.75,0.1,0.05,0.1", "--trials=1", "--set=epochs=30", "--out", model)
    (search,) = json_lines("search", tmp_path / "data", *options, "--server", search_server.address)
    assert (search["data"]["largest_height"], search["test_accuracy"]) == (24, 1)
    with ServerProcess("inference", model) as server, InferenceClient(server.address) as client:
        assert (
            json_lines("evaluate", tmp_path / "data", "--server", server.address)[0]["accuracy"]
            == 1
        )
        assert client.classify(encoded(frame[24:48, 360:384]), cropped=True)[0].label == "shut"
