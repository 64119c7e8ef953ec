"""A family and a locator that are each one file, from a search to a served verdict."""

import os
from pathlib import Path

import numpy as np
import psutil

from samples import GREEN, RED, encoded
from swarmlens import InferenceClient, SearchClient, SearchSpec
from swarmlens.launch import ServerProcess

PLUGGED_IN = os.environ | {
    "SWARMLENS_PLUGINS": "toy_family,toy_locator",
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", ".")]),
}


def picture(colour, rng):
    """Its corner has the colour and the rest the other one, so only the locator gets it right."""
    pixels = np.full((32, 32, 3), RED if colour == GREEN else GREEN, float)
    pixels[:16, :16] = colour
    return encoded((pixels + rng.normal(0, 40, pixels.shape)).clip(0, 255).astype(np.uint8), "PNG")


def test_a_plugged_in_family_and_locator_work_end_to_end(tmp_path):
    rng, model = np.random.default_rng(0), tmp_path / "m.onnx"
    for label, colour in (("red", RED), ("green", GREEN)):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(15):
            (tmp_path / "data" / label / f"{number}.png").write_bytes(picture(colour, rng))
    spec = SearchSpec(space="centroids", locator="corner", trials=3, max_size_bytes=10_000)
    with (
        ServerProcess("search", "--home", tmp_path / "home", env=PLUGGED_IN) as server,
        SearchClient(server.address) as client,
    ):
        search = client.search(tmp_path / "data", spec, out=model)
        assert search.test.accuracy == 1
        assert b"mean colour" in client.report(search.name)
        workers = psutil.Process(server.process.pid).children(recursive=True)
        assert workers
        assert not any("tensorflow" in m.path for one in workers for m in one.memory_maps())
    with (
        ServerProcess("inference", model, env=PLUGGED_IN) as server,
        InferenceClient(server.address) as client,
    ):
        (prediction,) = client.classify(picture(RED, rng))
    assert (prediction.label, prediction.box) == ("red", (0, 0, 16, 16))
