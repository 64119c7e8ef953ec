"""Trains one candidate and scores it on validation data."""

import platform
import time
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import ceil

import keras
import numpy as np
import tensorflow as tf

from swarmlens.errors import SwarmlensError
from swarmlens_core.pictures import Pixels
from swarmlens_search.jobs import WORK_PER_CHUNK, Examples, Trained, TrainJob
from swarmlens_search.training.augmentation import augmented
from swarmlens_search.training.curve import Curve
from swarmlens_search.training.networks import dump_weights, fast_network
from swarmlens_search.training.trainer import Trainer

_PIXELS_PER_PREDICTION = 320_000
_IMAGES_FOR_CURVE = 256
_DIVERGED = "training diverged: the loss is not a number; try a lower learning_rate"


def run_trial(job: TrainJob, view: Pixels) -> Trained:
    began = time.monotonic()
    data, candidate = job.data, job.candidate
    keras.utils.set_random_seed(job.seed)
    network = fast_network(candidate, len(data.labels), data.channel_means)
    epochs, rest = divmod(job.images, len(data.train))
    steps = epochs * ceil(len(data.train) / candidate.batch_size) + ceil(
        rest / candidate.batch_size
    )
    trainer = Trainer(network, candidate, steps)
    sample = data.validation[:_IMAGES_FOR_CURVE]
    curve = Curve(
        job.images, len(data.train), len(sample), lambda: _validate(trainer, view, sample)[0]
    )

    rng = np.random.default_rng([job.seed, 1])
    images = 0
    marks = [(time.monotonic(), images)]
    for chunk in _chunks(job):
        loss = trainer.train(augmented(view[chunk.rows], candidate, rng), chunk.classes)
        if not np.isfinite(loss):
            raise SwarmlensError(_DIVERGED)
        images += len(chunk)
        curve.add(len(chunk), loss)
        marks[2:] = [(time.monotonic(), images)]
        if job.stop_at is not None and marks[-1][0] >= job.stop_at:
            break
    # The first chunk also pays for compiling, so it is left out of the pace if there are more.
    (start, images_before), (end, _) = marks[-2:]

    accuracy, loss = _validate(trainer, view, data.validation)
    if not np.isfinite(loss):
        raise SwarmlensError(_DIVERGED)
    return Trained(
        weights=dump_weights(network),
        parameters=network.count_params(),
        images=images,
        validation_accuracy=accuracy,
        validation_loss=loss,
        seconds=time.monotonic() - began,
        seconds_per_image=(end - start) / (images - images_before),
        curve=curve.ending_at(accuracy),
        platform=_platform(),
    )


def _chunks(job: TrainJob) -> Iterator[Examples]:
    """Shuffled epochs, in pieces of whole batches, so that only one piece is ever copied."""
    train, batch = job.data.train, job.candidate.batch_size
    size = batch * max(1, int(WORK_PER_CHUNK / job.candidate.work_per_image() / batch))
    rng = np.random.default_rng(job.seed)
    for done in range(0, job.images, len(train)):
        epoch = train[rng.permutation(len(train))[: job.images - done]]
        warm_up = 0 if done else batch  # a chunk of its own, to keep compiling out of the pace
        starts = sorted({0, *range(warm_up, len(epoch), size)})
        for start, end in pairwise([*starts, len(epoch)]):
            yield epoch[start:end]


def _validate(trainer: Trainer, view: Pixels, examples: Examples) -> tuple[float, float]:
    size = max(1, _PIXELS_PER_PREDICTION // (view.shape[1] * view.shape[2]))
    starts = range(0, len(examples), size)
    logits = np.concatenate([trainer.logits(view[examples.rows[s : s + size]]) for s in starts])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(examples.classes, logits)
    right = logits.argmax(axis=1) == examples.classes
    return float(right.mean()), float(np.mean(losses, dtype=np.float64))


@cache
def _platform() -> str:
    extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return (
        f"{platform.machine()} ({' '.join(extensions)}), TensorFlow {tf.__version__}, "
        f"Keras {keras.__version__}, float32, 1 thread"
    )
