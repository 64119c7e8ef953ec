"""The recipe of the space `compact`, piece by piece."""

import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarmlens_search.families.compact.augmentation import Augmentation, recoloured
from swarmlens_search.families.compact.tolerance import tolerated_transforms
from swarmlens_search.families.training import sampling, trial

# isort: split
from swarmlens_search.families import calibration
from swarmlens_search.families.compact.training import Training

# isort: split
from scipy.special import softmax

from swarmlens.api.records import CropRule, Model
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.compact.space import Compact
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import TrainingData, TrainJob

MEANS = (128.0,) * 3
SMALL = Compact(16, 9, 16, 0.05, 16, depth=1, decay=2, augmentation=0.5, precision="float32")


def tinted(counts, shape=(16, 16), seed=0):
    """Noise in which each class has a little more of one colour."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.repeat(np.arange(len(counts)), counts)).astype(np.int32)
    tints = 12 * np.eye(3)[classes] + rng.normal(0, 4, (len(classes), 3))
    pixels = rng.normal(120, 20, (len(classes), *shape, 3)) + tints[:, None, None]
    return pixels.clip(0, 255).astype(np.uint8), classes


def job_on(train_counts, candidate=SMALL, images=1600, **fields):
    (train, first), (held, second) = (
        tinted(counts, candidate.shape, seed)
        for seed, counts in enumerate([train_counts, [100] * len(train_counts)])
    )
    decoded, classes = np.concatenate([train, held]), np.concatenate([first, second])
    everything = Examples(np.arange(len(decoded), dtype=np.int32), classes)
    labels = tuple("abc"[: len(train_counts)])
    data = TrainingData(None, labels, everything[: len(train)], everything[len(train) :], MEANS)
    return TrainJob(data, candidate, images, 0, **fields), decoded


@pytest.mark.parametrize(
    "candidate", [replace(SMALL, image_size=21, aspect=6), replace(SMALL, image_size=70, depth=2)]
)
def test_folding_batch_norm_keeps_the_function_and_the_cost_is_counted_right(candidate):
    job, decoded = job_on([20, 20, 20], candidate, images=64)
    regimen = Training(job, decoded)
    for chunk in regimen.chunks():
        regimen.trainer.train(*chunk)
    stock = Training.stock_network(candidate, 3, MEANS)
    stock.set_weights(regimen.stock_weights())
    np.testing.assert_allclose(stock(decoded[:9]), regimen.trainer.logits(decoded[:9]), atol=1e-3)
    convolutions = [layer for layer in stock.layers if hasattr(layer, "kernel_size")]
    assert candidate.multiply_adds() == sum(
        np.prod([*layer.output.shape[1:3], *layer.kernel.shape]) for layer in convolutions
    )


@pytest.mark.parametrize(
    ("candidate", "threads"),
    [(replace(SMALL, batch_size=32), 2), (replace(SMALL, precision="bfloat16"), 1)],
)
def test_it_learns_on_several_threads_and_in_bfloat16(candidate, threads):
    trained = trial.run_trial(Training, *job_on([60, 60, 60], candidate, 1600, threads=threads))
    assert trained.validation_accuracy > 0.85
    assert f"{candidate.precision}, {threads} thread" in trained.platform


def test_a_class_fifty_times_rarer_is_still_found():
    trained = trial.run_trial(Training, *job_on([1000, 20]))
    assert trained.validation_balanced_accuracy > 0.88
    assert len(Weights.load(trained.weights).sure_thresholds) == 2


def test_a_deadline_hurries_the_schedule_to_its_end(monkeypatch):
    job, _ = job_on([20, 20], images=10**6, stop_at=100.0)
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    clock, spans = trial._Clock(job, hurries=True), []
    while not spans or not clock.is_over():
        spans.append(clock.next_span(50))
        now += 1
    assert 98 <= now <= 100
    assert spans[-1][1] == 1
    assert spans[50][0] == pytest.approx(0.5, abs=0.02)


@given(st.lists(st.integers(1, 300), min_size=2, max_size=5), st.integers(1, 3000))
def test_the_stream_has_whole_batches_and_repeats_rare_classes(counts, images):
    classes = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    train = Examples(np.arange(len(classes), dtype=np.int32), classes)
    job = TrainJob(TrainingData(None, (), train, train, MEANS), SMALL, images, 0)
    chunks = list(sampling.balanced_stream(job))
    assert all(len(chunk) % 16 == 0 for chunk in chunks)
    seen = Counter(np.concatenate([chunk.rows for chunk in chunks]).tolist())
    assert images <= seen.total() < images + 16
    repeats = sampling.repeats(train)[classes]
    rounds = seen.total() // repeats.sum()
    assert all(rounds * n <= seen[row] <= (rounds + 1) * n for row, n in enumerate(repeats))


@pytest.mark.parametrize(
    ("transforms", "shape", "orientations"),
    [
        ((), (8, 8), 1),
        (("mirror",), (8, 8), 2),
        (("mirror", "rotate"), (8, 8), 8),
        (("rotate",), (6, 8), 2),
    ],
)
def test_an_image_takes_each_allowed_orientation_in_turn_without_blur(
    transforms, shape, orientations
):
    image = np.random.default_rng(0).integers(0, 256, (1, *shape, 3), np.uint8)
    vary = Augmentation(replace(SMALL, transforms=transforms), 1, 1, np.random.default_rng(0))
    shown = [vary(image, np.array([0])) for _ in range(orientations)]
    assert len({one.tobytes() for one in shown}) == orientations
    assert all(sorted(one.ravel()) == sorted(image.ravel()) for one in shown)


def test_recolouring_leaves_grey_grey():
    changed = recoloured(np.full((50, 8, 8, 3), 100, np.uint8), 1, np.random.default_rng(0))
    assert np.ptp(changed, axis=3).max() <= 1 < np.ptp(changed)


@pytest.mark.parametrize(
    ("cue", "harmless"),
    [
        (lambda x: x[:, :, :8].mean((1, 2, 3)) - x[:, :, 8:].mean((1, 2, 3)), ("recolour",)),
        (lambda x: x[:, :8].mean((1, 2, 3)) - x[:, 8:].mean((1, 2, 3)), ("mirror", "recolour")),
        (lambda x: (x[..., 0] - x[..., 2]).mean((1, 2)), ("mirror", "rotate")),
        (lambda x: np.zeros(len(x)), ()),
    ],
)
def test_only_changes_that_keep_the_label_are_tolerated(cue, harmless):
    decoded = np.random.default_rng(0).integers(60, 190, (200, 16, 16, 3), np.uint8)

    def probabilities(images):
        return softmax(np.outer(cue(images.astype(float)), [-9, 9]), axis=1)

    labelled = Examples(np.arange(200), probabilities(decoded).argmax(axis=1))
    assert tolerated_transforms(probabilities, decoded, labelled) == harmless


def test_two_mirrored_classes_among_many_forbid_mirroring():
    classes = np.repeat(np.arange(40), 12)
    decoded = np.zeros((480, 4, 4, 3), np.uint8)
    decoded[:, :, 0] = 3 * classes[:, None, None]
    decoded[:, :, 3] = 3 * np.where(classes < 2, 1 - classes, classes)[:, None, None]

    def probabilities(images):
        return np.eye(40)[np.minimum(images[:, 0, 0, 0] // 3, 39)]

    assert "mirror" not in tolerated_transforms(
        probabilities, decoded, Examples(np.arange(480), classes)
    )
    others = Examples(np.arange(480), classes)[24:]
    assert "mirror" in tolerated_transforms(probabilities, decoded, others)


@pytest.mark.parametrize("overconfidence", [0.3, 4])
def test_calibration_finds_the_true_temperature(overconfidence):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    classes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = calibration.logit_scale(logits * overconfidence, classes)
    assert found * overconfidence == pytest.approx(1, rel=0.06)


def test_a_flawless_small_sample_does_not_claim_certainty():
    logits = np.array([[1.0, 0], [0, 1]] * 4)
    sharp = softmax(logits * calibration.logit_scale(logits, np.array([0, 1] * 4)), axis=1)
    assert sharp.max() == pytest.approx(0.9, abs=0.01)


def test_a_label_is_sure_only_from_where_it_is_right():
    confidences = np.linspace(0.8, 0.99, 20)
    answers = [np.roll([c, 1 - c, 0, 0], label) for label in range(3) for c in confidences]
    classes = np.array([0] * 20 + [3] * 10 + [1] * 10 + [2] + [3] * 19)
    assert calibration.sure_thresholds(np.array(answers), classes) == [
        0.8,
        confidences[10],
        1,
        1,
    ]


def test_a_short_trial_is_scored_with_the_true_moments_of_batch_norm():
    job, decoded = job_on([60, 60, 60], replace(SMALL, learning_rate=0.2, depth=2), images=160)
    assert trial.run_trial(Training, job, decoded).validation_accuracy > 0.85


@pytest.mark.parametrize(("mistakes", "is_raised"), [(5, False), (15, True)])
def test_with_few_images_only_clear_evidence_raises_the_shared_threshold(mistakes, is_raised):
    confidences = np.linspace(0.81, 0.99, 60)
    given = np.arange(60) % 2
    probabilities = np.where(np.eye(2)[given] == 1, confidences[:, None], 1 - confidences[:, None])
    classes = np.where(np.arange(60) < mistakes, 1 - given, given)
    one, other = calibration.pooled_sure_thresholds(probabilities, classes)
    assert (one == other, one > 0.8) == (True, is_raised)


def test_a_label_that_is_never_right_is_never_sure():
    answers = np.array([[1.0, 0, 0], [0.3, 0.6, 0.1], [0, 0, 1]], np.float32)
    thresholds = calibration.sure_thresholds(answers, np.array([1, 0, 2]))
    model = Model(2, ("a", "b", "c"), CropRule(8, 8), tuple(thresholds))
    assert [model.is_sure(label, 1.0) for label in range(3)] == [False, False, True]


def test_a_label_that_validation_could_not_check_needs_high_confidence():
    answers = np.array([[0.6, 0.3, 0.1], [0, 1, 0]])
    assert calibration.sure_thresholds(answers, np.array([0, 1])) == [0.95, 0.8, 0.95]
