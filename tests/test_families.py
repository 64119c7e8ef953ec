"""What every registered family must do."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toy_family  # noqa: F401 (it registers itself)
from swarmlens import Trial
from swarmlens.api.conversion import to_plain
from swarmlens.api.records import CropRule, Model, Recipe
from swarmlens.errors import InvalidInputError
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families import FAMILIES, family_of, worker_jobs
from swarmlens_search.families.exporting import export_and_score, foretold_footprint
from swarmlens_search.families.family import Family
from swarmlens_search.families.weights import Weights

every_family = pytest.mark.parametrize("name", FAMILIES, scope="module")


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    Family.cache = tmp_path_factory.mktemp("cache")


def space_of(name):
    kind = FAMILIES[name].space
    small = {"networks": "mobilenetv3-small@64", "side": "32"}
    return kind(kind.Settings.model_validate({"image_size": "12"} | small))


@pytest.fixture(scope="module")
def trial(name):
    """A job on classes that differ in colour, its images, and its result."""
    rng, space = np.random.default_rng(0), space_of(name)
    classes = np.arange(90, dtype=np.int32) % 3
    images = (rng.uniform(0, 150, (90, 12, 12, 3)) + 80 * np.eye(3)[classes, None, None]).astype(
        "u1"
    )
    rows = Examples(np.arange(90, dtype=np.int32), classes)
    data = worker_jobs.TrainingData(None, tuple("abc"), rows[:60], rows[60:81], (100.0,) * 3)
    candidate = replace(space.decode([0.3] * len(space.genes)), batch_size=12)
    job = worker_jobs.TrainJob(data, candidate, 96 if name == "fine-tuned" else 600, seed=3)
    return job, images, FAMILIES[name].train(job, images)


@pytest.fixture(scope="module")
def exported(name, trial):
    job, images, trained = trial
    fixed = space_of(name).fixed_settings(job.candidate)
    recipe = Recipe(fixed, job.data.channel_means) if fixed else None
    model = Model(2, job.data.labels, CropRule(12, 12), (), recipe=recipe)
    tested = worker_jobs.TestData(job.data.validation)
    export = worker_jobs.ExportJob(job.data, job.candidate, trained.weights, model, tested)
    return export_and_score(export, images)


@every_family
@given(st.data())
def test_every_point_gives_a_candidate_that_is_stored_whole(name, data):
    space = space_of(name)
    candidate = space.decode([data.draw(st.floats(0, 1)) for _ in space.genes])
    assert family_of(candidate) is FAMILIES[name]
    assert candidate.shape in space.shapes()
    assert min(candidate.multiply_adds(), candidate.work_per_image()) > 0
    assert candidate.describe() and candidate.layers() and candidate.hyperparameters()
    stored = Trial("", 0, "", 0, (), {}, "", 1, 0, candidate=json.dumps(to_plain(candidate)))
    assert type(space)().candidate_of(stored) == candidate


@every_family
def test_it_learns_repeats_bit_for_bit_and_sees_only_its_own_images(name, trial):
    job, images, first = trial
    assert (first.images, first.validation_accuracy > 0.9) == (job.images, True)
    changed = images.copy()
    changed[81:] = 0
    assert FAMILIES[name].train(job, changed).weights == first.weights
    if name not in ("pretrained", "fine-tuned"):  # One has no chance in it, and one is slow.
        assert FAMILIES[name].train(replace(job, seed=4), images).weights != first.weights


@every_family
def test_its_file_runs_in_plain_onnxruntime_and_has_the_foretold_size(name, trial, exported):
    job, images, trained = trial
    if name == "pretrained":  # it is validated by leaving out, and then learns those images too
        assert exported.model.test.accuracy >= trained.validation_accuracy
    else:
        assert exported.model.test.accuracy == trained.validation_accuracy
    (probabilities,) = open_session(exported.file).run(None, {"image": images[60:81]})
    assert tuple("abc"[n] for n in probabilities.argmax(axis=1)) == exported.predicted
    foretold = foretold_footprint(worker_jobs.FootprintJob(job.candidate, 3)).size_bytes
    # It has no metadata yet, and leaves room for more familiar axes than a few images give.
    assert len(exported.file) - 4000 < foretold < 1.01 * len(exported.file) + 6000


@every_family
def test_its_graph_tells_unknown_pictures_and_holds_no_training_image(name, trial, exported):
    images = trial[1]
    session, model = open_session(exported.file), exported.model

    def is_unknown(image):
        (probabilities,) = session.run(None, {"image": np.uint8(image)[None]})
        assert probabilities.sum() == pytest.approx(1, abs=1e-5)
        return probabilities.max() < model.unknown_below

    assert all(is_unknown(np.full((12, 12, 3), level)) for level in (0, 128, 255))
    assert sum(map(is_unknown, images[81:])) <= 2
    sizes = [tuple(one.dims) for one in onnx.load_from_string(exported.file).graph.initializer]
    assert not any(size[:1] in [(60,), (81,)] for size in sizes)


@every_family
def test_its_weights_are_restored_by_name_or_refused(name, trial, exported):
    if not exported.model.recipe:
        with pytest.raises(InvalidInputError, match="fine-tuned"):
            FAMILIES[name].restore(exported.file, exported.model)
        return
    reordered = onnx.load_from_string(exported.file)
    reordered.graph.node.reverse()
    restored = FAMILIES[name].restore(reordered.SerializeToString(), exported.model)
    assert restored.familiar.reach > 0
    # Pretrained weights are stored in 7 or 16 bits.
    share = 0.01 if trial[0].candidate.terms else 0
    for ours, trained in zip(restored.arrays, Weights.load(trial[2].weights).arrays, strict=False):
        np.testing.assert_allclose(ours, trained, rtol=0, atol=share * np.abs(trained).max())
    assert len(restored.arrays) >= 5
