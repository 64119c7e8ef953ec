"""The family `pretrained`, on the real weights."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import json_lines, run
from swarmlens.errors import NotReadyError
from swarmlens.launch import ServerProcess
from swarmlens_core.model_file import Classifier
from swarmlens_core.runtime import open_session
from swarmlens_search.families.pretrained import features, ridge
from swarmlens_search.families.pretrained.backbones import BACKBONES, weights_of
from swarmlens_search.families.pretrained.graph import feature_graph

ROWS, COLUMNS = np.indices((224, 224))
PATTERN = np.dstack([COLUMNS * 3 + ROWS, COLUMNS * ROWS // 40, ROWS * 2 + COLUMNS // 8 * 16])
PATTERN = (PATTERN % 256).astype(np.uint8)
# Every 200th logit that timm 1.1.0 gives for the pattern, in PyTorch.
PUBLISHED = {
    "mobilenetv3-small": [-2.203, -2.655, -1.107, -1.281, -2.865],
    "mobilenetv3-large": [-0.829, -0.132, 0.333, 1.171, 2.411],
    "efficientnet-b0": [-0.033, -1.001, 1.84, -0.043, 0.692],
}
SMALL = BACKBONES["mobilenetv3-small"]


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone_gives_its_publishers_outputs(name):
    session, weights = (
        open_session(feature_graph(BACKBONES[name], 224)),
        weights_of(BACKBONES[name]),
    )
    (head,) = session.run(["head"], {"image": PATTERN[None]})
    logits = head[0] @ weights["classifier.weight"].T + weights["classifier.bias"]
    assert logits[::200] == pytest.approx(PUBLISHED[name], abs=2e-3)


def test_other_weights_than_the_expected_are_refused():
    with pytest.raises(NotReadyError, match="is damaged"):
        weights_of(replace(SMALL, sha256="0"))


def test_a_grid_averages_to_the_mean():
    session = open_session(feature_graph(SMALL, 224))
    mean, grid = session.run(["mean_16", "grid_16"], {"image": PATTERN[None]})
    np.testing.assert_allclose(grid.reshape(-1, 16).mean(axis=1), mean[0], atol=1e-4)


def test_features_are_computed_once_for_each_picture(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8)
    first = features.features_of(SMALL, images, np.arange(20), tmp_path)
    with closing(sqlite3.connect(tmp_path / "features.db")) as database, database:
        database.execute("UPDATE features SET row = zeroblob(length(row))")
    again = features.features_of(SMALL, images[::-1].copy(), np.arange(30), tmp_path)
    assert first["head"].any(axis=1).all()
    assert again["head"].any(axis=1).tolist() == [True] * 10 + [False] * 20


@given(st.integers(0, 99), st.floats(0.01, 10))
def test_held_out_scores_are_those_of_a_fit_without_the_group(seed, penalty):
    rng, classes = np.random.default_rng(seed), np.arange(12) % 2
    groups = np.array([0, 0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 6])
    kind = ridge.Standardised.of(rng.normal(size=(12, 30)).astype(np.float16))
    held_out = ridge.fit(kind.kernel, classes, groups, penalty).held_out
    for own in (groups == 0, groups == 1):
        rest = ridge.fit(kind.kernel[~own][:, ~own], classes[~own], groups[~own], penalty)
        scores = kind.kernel[own][:, ~own] @ rest.duals + rest.bias
        np.testing.assert_allclose(held_out[own], scores, atol=1e-4)


def test_thirty_photos_a_class_give_a_good_model_that_names_its_terms(
    real_data, search_server, tmp_path
):
    flowers, there = real_data("photos") / "flowers", ("--server", search_server.address)
    options = ("--space=pretrained", "--trials=20", "--set=backbone=mobilenetv3-large", *there)
    (search,) = json_lines("search", flowers / "given", *options, "--out", tmp_path / "m.onnx")
    assert "terms: timm/mobilenetv3_large" in run("watch", search["name"], *there).stdout
    assert run("report", search["name"], *there, cwd=tmp_path).returncode == 0
    assert "ImageNet" in Classifier((tmp_path / "m.onnx").read_bytes()).model.terms
    with ServerProcess("inference", tmp_path / "m.onnx") as server:
        (unseen,) = json_lines("evaluate", flowers / "unseen", "--server", server.address)
    assert unseen["accuracy"] > 0.8
