"""Trains one candidate and scores it on validation data."""

import platform
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from swarmlens.errors import SwarmlensError
from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import in_pieces
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families import calibration
from swarmlens_search.families.training.curve import Curve
from swarmlens_search.families.training.regimen import Regimen
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Logits, Trained, TrainJob

_IMAGES_FOR_CURVE = 256
_SECONDS_OF_A_CHUNK = 0.3
_DIVERGED = "training diverged: the loss is not a number; try a lower learning_rate"


def run_trial(kind: type[Regimen], job: TrainJob, decoded: Pixels) -> Trained:
    try:
        return _run(kind, job, decoded)
    except (MemoryError, tf.errors.ResourceExhaustedError):
        raise SwarmlensError("it ran out of memory: lower image_size or batch_size") from None


def _run(kind: type[Regimen], job: TrainJob, decoded: Pixels) -> Trained:
    began = time.monotonic()
    regimen, held_out = kind(job, decoded), job.data.held_out
    validation = job.data.validation if held_out is None else job.data.train
    trainer = regimen.trainer

    def logits_of(examples: Examples) -> Logits:
        return in_pieces(trainer.logits, decoded, examples.rows)

    sample = job.data.validation[:_IMAGES_FOR_CURVE]
    curve = Curve(
        job.images,
        len(job.data.train),
        len(sample),
        lambda: float(np.mean(logits_of(sample).argmax(axis=1) == sample.classes)),
    )
    clock = _Clock(job, hurries=regimen.hurries)
    for images, labels in _ahead(regimen.chunks()) if job.threads > 1 else regimen.chunks():
        count = clock.affordable(len(images))
        span = clock.next_span(count)
        loss = trainer.train(images[:count], labels[:count], span)
        if not np.isfinite(loss):
            raise SwarmlensError(_DIVERGED)
        regimen.after_chunk(span)
        curve.add(count, loss)
        if clock.is_over():
            break
    regimen.finish()

    logits = logits_of(validation) if held_out is None else held_out[validation.rows]
    if not np.isfinite(logits).all():
        raise SwarmlensError(_DIVERGED)
    # The few images of a fine-tuning would calibrate worse than the model's own did.
    logit_scale = 1.0 if job.data.start else calibration.logit_scale(logits, validation.classes)
    right = logits.argmax(axis=1) == validation.classes
    balance = (
        1 / np.bincount(validation.classes)[validation.classes] if regimen.is_balanced else None
    )
    tolerates: tuple[str, ...] = ()
    if job.data.folds is None:  # In cross-validation, no later trial asks.
        tolerates = regimen.tolerated(lambda some: softmax(logit_scale * trainer.logits(some), 1))
    # Uncalibrated, the loss would reward mere confidence, and so weak augmentation.
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
        validation.classes, logits * np.float32(logit_scale if regimen.is_balanced else 1)
    )
    thresholds = regimen.sure_thresholds(softmax(logit_scale * logits, axis=1), validation.classes)
    weights = Weights(regimen.stock_weights(), []).calibrated(logit_scale, thresholds)
    return Trained(
        weights=weights.dump(),
        parameters=sum(array.size for array in weights.arrays),
        images=clock.images,
        validation_accuracy=float(right.mean()),
        validation_balanced_accuracy=None if balance is None else _mean(right, balance),
        validation_loss=_mean(losses.numpy(), balance),
        tolerates=tolerates,
        seconds=time.monotonic() - began,
        seconds_per_image=clock.seconds_per_image,
        curve=curve.ending_at(float(right.mean())),
        platform=f"{_platform()}, {regimen.precision}, {job.threads} thread"
        + "s" * (job.threads > 1),
        logits=logits,
    )


def _ahead[T](chunks: Iterator[T]) -> Iterator[T]:
    """Prepares each while the one before is trained on, or all cores but one would wait."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk


class _Clock:
    """Keeps a training's pace, and its place in the schedule."""

    def __init__(self, job: TrainJob, *, hurries: bool) -> None:
        self.images, self.seconds_per_image = 0, 0.0
        self._job, self._hurries = job, hurries
        self._progress = 0.0
        self._paced_from = (time.monotonic(), 0)

    def affordable(self, images: int) -> int:
        """On a slow machine, a whole chunk could pass the deadline and so lose the trial."""
        if self._job.stop_at is None or self._paced_from[1] == self.images:
            return images
        seconds = max(_SECONDS_OF_A_CHUNK, (self._job.stop_at - time.monotonic()) / 4)
        batch = self._job.candidate.batch_size
        return min(images, batch * max(1, int(seconds / self.seconds_per_image / batch)))

    def next_span(self, images: int) -> tuple[float, float]:
        """These images take their share of what is left: of the images, or else of the time."""
        left: float = self._job.images - self.images
        if self._hurries and self._job.stop_at is not None and self._paced_from[1] < self.images:
            left = min(left, (self._job.stop_at - time.monotonic()) / self.seconds_per_image)
        start = self._progress
        self._progress = 1.0 if left <= images else start + (1 - start) * images / left
        self.images += images
        return start, self._progress

    def is_over(self) -> bool:
        now, (then, images_then) = time.monotonic(), self._paced_from
        self.seconds_per_image = (now - then) / (self.images - images_then)
        if not images_then:  # the first chunk also pays for compiling
            self._paced_from = (now, self.images)
        return self._progress == 1 or (self._job.stop_at is not None and now >= self._job.stop_at)


def _mean(values: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average(values.astype(np.float64), weights=weights))


@cache
def _platform() -> str:
    extensions = [*np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])]
    gpus = tf.config.get_visible_devices("GPU")
    extensions += [
        tf.config.experimental.get_device_details(g).get("device_name", "GPU") for g in gpus
    ]
    return (
        f"{platform.machine()} ({' '.join(extensions)}), TensorFlow {tf.__version__}, "
        f"Keras {keras.__version__}"
    )
