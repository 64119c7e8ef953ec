"""The tuned training step against stock Keras, and the export."""

from dataclasses import replace

import numpy as np
import pytest

from swarmlens_search.training import export, networks, trial
from swarmlens_search.training.trainer import Trainer

# isort: split
import keras
import onnxruntime

from swarmlens.errors import SwarmlensError
from swarmlens.records import CropRule, Model
from swarmlens_core.model_file import Classifier
from swarmlens_search.datasets.views import ViewKey
from swarmlens_search.jobs import Examples, ExportJob, TrainingData, TrainJob
from swarmlens_search.spaces.conv_dense import ConvDense

MEANS = (120.0, 110.0, 100.0)
SMALL = ConvDense(12, 2, 8, (9,), (12,), 1e-3)


def noise(count, size):
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (count, size, size, 3), np.uint8), rng.integers(
        0, 3, count, np.int32
    )


@pytest.mark.parametrize(
    "candidate",
    [
        ConvDense(100, 1, 8, (16, 16, 28, 23), (150, 10, 117, 19), 1e-3),  # the PSO winner
        ConvDense(100, 1, 16, (11, 9, 17, 30, 45), (20,), 1e-3),
        ConvDense(23, 1, 8, (13,), (31, 12), 3e-3),
        ConvDense(9, 1, 8, (8, 10), (10,), 1e-3),
    ],
)
def test_the_step_gives_the_updates_of_stock_keras(candidate):
    images, classes = noise(2 * candidate.batch_size + 3, candidate.image_size)
    keras.utils.set_random_seed(0)
    stock = networks.stock_network(candidate, 3, MEANS)
    fast = networks.fast_network(candidate, 3, MEANS)
    before = stock.get_weights()
    fast.set_weights(before)

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    stock.compile(keras.optimizers.Adam(candidate.learning_rate), loss)
    stock.fit(images, classes, candidate.batch_size, epochs=2, shuffle=False, verbose=0)
    trainer = Trainer(fast, candidate.batch_size, candidate.learning_rate)
    for _ in range(2):
        assert trainer.train(images, classes)

    for start, theirs, ours in zip(before, stock.get_weights(), fast.get_weights(), strict=True):
        assert np.linalg.norm(ours - theirs) < 2e-3 * np.linalg.norm(theirs - start)
    np.testing.assert_allclose(trainer.logits(images), stock(images), atol=1e-3)


@pytest.fixture(scope="module")
def view_and_data():
    view, classes = noise(60, 12)
    everything = Examples(np.arange(60, dtype=np.int32), classes)
    key = ViewKey("any", CropRule(12, 12))
    return view, TrainingData(key, ("a", "b", "c"), everything[:40], everything[40:50], MEANS)


def test_a_trial_repeats_bit_for_bit_and_sees_only_its_own_images(view_and_data):
    view, data = view_and_data
    job = TrainJob(data, SMALL, 100, seed=3)
    first = trial.run_trial(job, view)
    changed = view.copy()
    changed[50:] = 0
    again = trial.run_trial(job, changed)
    assert (again.weights, again.validation_loss) == (first.weights, first.validation_loss)
    assert first.images == 100
    assert trial.run_trial(replace(job, seed=4), view).weights != first.weights


def test_a_trial_past_its_deadline_is_scored_as_it_stands(view_and_data):
    view, data = view_and_data
    assert 0 < trial.run_trial(TrainJob(data, SMALL, 10**9, 0, stop_at=0), view).images <= 40


def test_divergence_is_an_error(view_and_data):
    view, data = view_and_data
    with pytest.raises(SwarmlensError, match="diverged"):
        trial.run_trial(TrainJob(data, replace(SMALL, learning_rate=1e30), 200, 0), view)


def test_the_export_runs_in_plain_onnxruntime_and_a_wrong_one_is_caught(view_and_data):
    view, data = view_and_data
    trained = trial.run_trial(TrainJob(data, SMALL, 200, 0), view)
    model = Model(1, data.labels, data.view.rule, (0.8,) * 3)
    job = ExportJob(data, SMALL, trained.weights, model, data.validation)
    exported = export.export_and_score(job, view)
    assert exported.model.test.accuracy == trained.validation_accuracy

    session = onnxruntime.InferenceSession(exported.file)
    (probabilities,) = session.run(["probabilities"], {"image": view[40:50]})
    assert tuple(data.labels[n] for n in probabilities.argmax(axis=1)) == exported.predicted

    untrained = networks.stock_network(SMALL, 3, MEANS)
    with pytest.raises(SwarmlensError, match="differ from Keras"):
        export.require_agreement(untrained, Classifier(exported.file), view)
