"""Pretrained networks, their features, and the heads that are fitted on those."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlens.api.records import Image
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.datasets.folds import FOLDS, with_folds
from swarmlens_search.families.backbones.catalogue import BACKBONES, Network
from swarmlens_search.families.backbones.weights import weights_of
from swarmlens_search.families.pretrained import features, ridge
from swarmlens_search.families.pretrained.folds import FoldJob, InnerSearch, cross_validate
from swarmlens_search.families.pretrained.graph import feature_graph, kinds_of
from swarmlens_search.families.pretrained.space import PretrainedSpace
from swarmlens_search.families.unknown import Familiar
from swarmlens_search.families.worker_jobs import TrainingData
from swarmlens_search.methods import METHODS

ROWS, COLUMNS = np.indices((224, 224))
PATTERN = np.dstack([COLUMNS * 3 + ROWS, COLUMNS * ROWS // 40, ROWS * 2 + COLUMNS // 8 * 16])
PATTERN = (PATTERN % 256).astype(np.uint8)
# These are twelve evenly spaced features that timm 1.1.0 and transformers 5.27.1 give for the
# pattern, in PyTorch: of the last map's mean, or of the class token.
PUBLISHED = {
    "mobilenetv3-small": "-.02 4.16 -.03 0 .02 1.73 -.1 0 -.08 .85 -.1 -.06",
    "mobilenetv3-large": ".23 -.02 0 -.07 0 -.01 .36 0 -.07 .67 -.11 -.13",
    "efficientnet-b0": "-.16 .04 -.19 -.14 -.09 -.24 -.16 -.23 -.04 -.16 .82 -.21",
    "vit-tiny": "6.52 1.64 -3.53 .08 1.67 -4.4 -.88 -.62 4.04 -3.04 4.33 -.55",
    "dinov2-small": ".46 -2.56 -3.05 -.35 4.47 -.05 1.74 .97 -.47 -6.36 1.04 -1.61",
}
SMALL = Network("mobilenetv3-small", 64)


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone_gives_its_publishers_outputs(name):
    network, theirs = Network(name, 224), np.array(PUBLISHED[name].split(), float)
    graph = feature_graph(network, 224, list(kinds_of(network))[:1])
    ((ours,),) = open_session(graph).run(None, {"image": PATTERN[None]})
    error = np.linalg.norm(ours[:: len(ours) // 12][:12] - theirs) / np.linalg.norm(theirs)
    assert error < (0.15 if network.backbone.patch else 0.03)  # A transformer runs on 8 bits.
    assert sum(one.size for one in weights_of(network).values()) == network.backbone.parameters


def test_a_grid_averages_to_the_mean():
    session = open_session(feature_graph(SMALL._replace(side=224), 224))
    mean, grid = session.run(["mean_32", "grid_32"], {"image": PATTERN[None]})
    np.testing.assert_allclose(grid.reshape(-1, 9).mean(axis=1), mean[0], atol=1e-4)


def test_features_are_computed_once_for_each_picture(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8)
    first = features.features_of(SMALL, images, np.arange(20), tmp_path)
    with closing(sqlite3.connect(tmp_path / "features.db")) as database, database:
        database.execute("UPDATE kept SET row = zeroblob(length(row))")
    again = features.features_of(SMALL, images[::-1].copy(), np.arange(30), tmp_path)
    assert first["mean_32"].any(axis=1).all()
    assert again["mean_32"].any(axis=1).tolist() == [True] * 10 + [False] * 20


@given(st.integers(0, 99), st.floats(0.01, 10))
def test_held_out_scores_are_those_of_a_fit_without_the_group(seed, penalty):
    rng, targets = np.random.default_rng(seed), np.eye(2)[np.arange(12) % 2]
    groups, penalties = rng.integers(0, 7, 12), penalty * rng.uniform(1, 2, 12)
    kernel = ridge.Standardised.of(rng.normal(size=(12, 30)).astype(np.float16)).kernel
    held_out = ridge.fit(kernel, targets, penalties, groups).held_out
    for own in (groups == group for group in set(groups)):
        rest = ridge.fit(kernel[~own][:, ~own], targets[~own], penalties[~own], groups[~own])
        scores = kernel[own][:, ~own] @ rest.duals + rest.bias
        np.testing.assert_allclose(held_out[own], scores, atol=1e-4)


def test_a_folds_own_labels_have_no_part_in_its_answers(tmp_path):
    rng, folds = np.random.default_rng(0), np.arange(36, dtype=np.int32) // 12 + 1
    images, rows = rng.integers(0, 256, (36, 32, 32, 3), np.uint8), np.arange(36, dtype=np.int32)
    space = PretrainedSpace(PretrainedSpace.Settings(networks=str(SMALL)), (32, 32))

    def answers(classes):
        examples = Examples(rows, classes)
        data = TrainingData(str(tmp_path), ("a", "b"), examples, examples[:0], (), folds=folds)
        search = InnerSearch(space, METHODS["gwo"], 20, 600, 0, None)
        job = FoldJob(data, space.decode(space.even_points()[0]), (1, 2), search)
        return cross_validate(job, images, tmp_path)

    first, flipped = answers(rows % 2), answers((rows + (folds == 1)) % 2)
    np.testing.assert_array_equal(first[:12], flipped[:12])
    assert not np.allclose(first[12:24], flipped[12:24])


@given(st.lists(st.lists(st.integers(1, 9), min_size=3, max_size=30), min_size=2, max_size=4))
def test_folds_keep_groups_whole_and_leave_some_of_every_class(sizes):
    groups = [(str(label), size) for label, own in enumerate(sizes) for size in own]
    images = [
        Image("", label, "train", group=number)
        for number, (label, size) in enumerate(groups, 1)
        for _ in range(size)
    ]
    dealt = with_folds(images, seed=0)
    assert len({(image.group, image.fold) for image in dealt}) == len(groups)
    for label, own in enumerate(sizes):
        assert len({i.fold for i in dealt if i.label == str(label)}) == min(FOLDS, len(own))


def test_what_was_familiar_stays_so_after_an_update():
    rng, contrasts = np.random.default_rng(0), np.ones(60, np.float32)
    old, new, other = np.float32(rng.normal(size=(3, 1, 90)) + rng.normal(0, 0.1, (3, 60, 90)))
    first, second = (
        Familiar.fit(some, np.zeros(60), np.arange(60), contrasts, 0) for some in (old, new)
    )

    def known(familiar, summaries):
        return np.mean(familiar.distances(summaries) <= familiar.reach)

    assert known(second, old) == known(second.joined(first), other) == 0
    assert min(known(second.joined(first), some) for some in (old, new)) > 0.95
