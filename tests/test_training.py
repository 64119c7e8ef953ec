"""The tuned training step against stock Keras, and the export."""

from dataclasses import replace

import numpy as np
import pytest

from swarmlens_search.families.training import export

# isort: split
from swarmlens_search.families import FAMILIES
from swarmlens_search.families.conv_dense import training as conv_dense
from swarmlens_search.families.sections import training as sections
from swarmlens_search.families.sections.training import Momentum, shifted_and_flipped
from swarmlens_search.families.training.optimisers import Adam
from swarmlens_search.families.training.trainer import Trainer

# isort: split
import keras

from swarmlens.api.records import CropRule
from swarmlens.errors import SwarmlensError
from swarmlens_search.datasets.decoded import DecodingKey
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.conv_dense.space import ConvDense
from swarmlens_search.families.sections.space import Sections
from swarmlens_search.families.worker_jobs import TrainingData, TrainJob

MEANS = (120.0, 110.0, 100.0)
SMALL = ConvDense(12, 2, 8, 1e-3, (9,), (12,))
SECTIONS = Sections(12, 2, 8, 0.05, depth=2, momentum=0.9, l2=0.01)


def networks(kind, candidate):
    """The one of stock layers, and the one that is trained."""
    few = Examples(np.arange(8), np.zeros(8))
    job = TrainJob(TrainingData(None, tuple("abc"), few, few, MEANS), candidate, 8, 0)
    return kind.stock_network(candidate, 3, MEANS), kind(job, None).network


def noise(count, size):
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (count, size, size, 3), np.uint8), rng.integers(
        0, 3, count, np.int32
    )


@pytest.mark.parametrize(
    "candidate",
    [
        ConvDense(100, 1, 8, 1e-3, (16, 16, 28, 23), (150, 10, 117, 19)),  # the PSO winner
        ConvDense(100, 1, 16, 1e-3, (11, 9, 17, 30, 45), (20,)),
        ConvDense(23, 1, 8, 3e-3, (13,), (31, 12)),
        ConvDense(9, 1, 8, 1e-3, (8, 10), (10,)),
    ],
)
def test_the_step_gives_the_updates_of_stock_keras(candidate):
    images, classes = noise(2 * candidate.batch_size + 3, candidate.image_size)
    keras.utils.set_random_seed(0)
    stock, fast = networks(conv_dense.Training, candidate)
    before = stock.get_weights()
    fast.set_weights(before)

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    stock.compile(keras.optimizers.Adam(candidate.learning_rate), loss)
    stock.fit(images, classes, candidate.batch_size, epochs=2, shuffle=False, verbose=0)
    trainer = Trainer(
        fast, Adam(fast.trainable_weights, candidate.learning_rate), candidate.batch_size
    )
    for _ in range(2):
        trainer.train(images, classes)

    for start, theirs, ours in zip(before, stock.get_weights(), fast.get_weights(), strict=True):
        assert np.linalg.norm(ours - theirs) < 2e-3 * np.linalg.norm(theirs - start)
    np.testing.assert_allclose(trainer.logits(images), stock(images), atol=1e-3)


@pytest.fixture(scope="module")
def view_and_data():
    decoded, classes = noise(60, 12)
    everything = Examples(np.arange(60, dtype=np.int32), classes)
    key = DecodingKey("any", (CropRule(12, 12),))
    return decoded, TrainingData(key, ("a", "b", "c"), everything[:40], everything[40:50], MEANS)


def test_a_trial_past_its_deadline_is_scored_as_it_stands(view_and_data):
    decoded, data = view_and_data
    assert (
        0
        < FAMILIES["conv-dense"].train(TrainJob(data, SMALL, 10**9, 0, stop_at=0), decoded).images
        <= 40
    )


def test_a_learning_curve_ends_at_the_trials_own_score(view_and_data):
    decoded, data = view_and_data
    trained = FAMILIES["conv-dense"].train(TrainJob(data, SMALL, 96, 0), decoded)
    end = trained.curve[-1]
    assert (end.epoch, end.validation_accuracy) == (2.4, trained.validation_accuracy)


def test_divergence_is_an_error(view_and_data):
    decoded, data = view_and_data
    with pytest.raises(SwarmlensError, match="diverged"):
        FAMILIES["conv-dense"].train(
            TrainJob(data, replace(SMALL, learning_rate=1e30), 200, 0), decoded
        )


def test_an_export_that_differs_from_keras_is_caught():
    network, _ = networks(conv_dense.Training, SMALL)
    other = export.untrained_graph(conv_dense.Training, SMALL, 3)
    with pytest.raises(SwarmlensError, match="differ from Keras"):
        export.require_agreement(network, other, noise(8, 12)[0])


@pytest.mark.parametrize(("depth", "parameters"), [(1, 24_458), (2, 34_968), (3, 39_088)])
def test_sections_has_the_size_of_the_papers_network(depth, parameters):
    network = sections.Training.stock_network(replace(SECTIONS, depth=depth), 10, MEANS)
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == parameters


def test_sections_gives_the_updates_of_stock_keras():
    images, classes = noise(19, 12)
    keras.utils.set_random_seed(0)
    stock, fast = networks(sections.Training, SECTIONS)
    before = stock.get_weights()
    fast.set_weights(before)
    for weight in stock.trainable_weights:
        if weight.name != "bias":
            weight.regularizer = keras.regularizers.L2(SECTIONS.l2 / 2)
    # Keras counts steps from 0, so the first four of six have the full rate.
    rates = keras.optimizers.schedules.PiecewiseConstantDecay([3], [0.05, 0.005])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    stock.compile(keras.optimizers.SGD(rates, momentum=0.9), loss)
    stock.fit(images, classes, 8, epochs=2, shuffle=False, verbose=0)
    trainer = Trainer(fast, Momentum(fast.trainable_weights, SECTIONS, 6), 8)
    for _ in range(2):
        trainer.train(images, classes)

    for start, theirs, ours in zip(before, stock.get_weights(), fast.get_weights(), strict=True):
        assert np.linalg.norm(ours - theirs) < 5e-3 * np.linalg.norm(theirs - start) + 1e-6
    np.testing.assert_allclose(trainer.logits(images), stock(images), atol=2e-3)


def first_updates(**changes):
    keras.utils.set_random_seed(0)
    candidate = replace(SECTIONS, **changes)
    _, network = networks(sections.Training, candidate)
    before = network.get_weights()
    Trainer(network, Momentum(network.trainable_weights, candidate, 3), 8).train(*noise(8, 12))
    return [(w, old, w.numpy() - old) for w, old in zip(network.weights, before, strict=True)]


def test_each_factor_scales_exactly_its_own_layers_updates():
    factors = (0.5, 1.5, 2.0, 3.0)
    plain, faster, decayed = (
        first_updates(),
        first_updates(rate_factors=factors),
        first_updates(l2_factors=factors),
    )
    # Two kernels in each section, and then the dense layer's.
    of_kernels = iter([0.5, 0.5, 1.5, 1.5, 2.0, 2.0, 3.0])
    for (weight, old, update), (*_, scaled), (*_, shrunk) in zip(
        plain, faster, decayed, strict=True
    ):
        factor = next(of_kernels) if weight.name == "kernel" else 1
        np.testing.assert_allclose(scaled, factor * update, atol=2e-7)
        extra_decay = SECTIONS.learning_rate * SECTIONS.l2 * (factor - 1) * old
        np.testing.assert_allclose(shrunk, update - extra_decay, atol=2e-7)
    assert next(of_kernels, None) is None


@pytest.mark.parametrize(("flip", "columns"), [(False, {1, 2, 3}), (True, {1, 2, 3, 8, 9, 10})])
def test_augmentation_shifts_and_flips_only_as_asked(flip, columns):
    images = np.zeros((300, 12, 12, 3), np.uint8)
    images[:, 5, 2] = (1, 2, 3)
    changed = shifted_and_flipped(
        images, replace(SECTIONS, shift=1, flip=flip), np.random.default_rng(0)
    )
    _, rows, found = changed[..., 0].nonzero()
    assert (set(rows), set(found)) == ({4, 5, 6}, columns)
    assert (changed.sum(axis=(1, 2)) == (1, 2, 3)).all()
