"""How each space's candidates are trained: network, optimiser, loss and the images fed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil, inf
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from swarmlens_core.pictures import Pixels
from swarmlens_search.jobs import Classes, TrainJob
from swarmlens_search.masks.wardrobe import Wardrobe
from swarmlens_search.spaces.compact import Compact
from swarmlens_search.spaces.sections import Sections
from swarmlens_search.training import networks, sampling
from swarmlens_search.training.augmentation import Variety, shifted_and_flipped
from swarmlens_search.training.optimisers import Adam, CyclingAdam, Momentum, Muon, Optimiser
from swarmlens_search.training.trainer import Loss, Trainer

_AVERAGED_FROM = 0.92  # of the schedule
_IMAGES_FOR_WHITENING = 128
_PIXELS_FOR_MOMENTS = 1_000_000
# Steps after which batch norm's moving moments have caught up with the weights.
_COMPACT_SETTLED_AFTER, _SECTIONS_SETTLED_AFTER = 500, 100


class PaperRegimen:
    """As the papers train: plain epochs, on a schedule that takes no notice of the clock."""

    precision = "float32"
    # If so, its schedule hurries to the deadline, classes count equally, and changes are probed.
    is_compact = False

    def __init__(self, job: TrainJob, view: Pixels) -> None:
        self._job, self._view = job, view
        data, candidate = job.data, job.candidate
        keras.utils.set_random_seed(job.seed)
        self.network = networks.fast_network(candidate, len(data.labels), data.channel_means)
        weights = self.network.trainable_weights
        optimiser: Optimiser
        if isinstance(candidate, Sections):
            epochs, rest = divmod(job.images, len(data.train))
            each, last = (ceil(n / candidate.batch_size) for n in (len(data.train), rest))
            optimiser = Momentum(weights, candidate, epochs * each + last)
        else:
            optimiser = Adam(weights, candidate.learning_rate)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size)

    def chunks(self) -> Iterator[tuple[Pixels, Classes]]:
        candidate, rng = self._job.candidate, np.random.default_rng([self._job.seed, 1])
        for chunk in sampling.shuffled_epochs(self._job):
            images = self._view[chunk.rows]
            if isinstance(candidate, Sections):
                images = shifted_and_flipped(images, candidate, rng)
            yield images, chunk.classes

    def after_chunk(self, span: tuple[float, float]) -> None:
        """Nothing."""

    def finish(self) -> None:
        if isinstance(self._job.candidate, Sections):
            self.trainer.settle_moments(_sample(self._job, self._view), _SECTIONS_SETTLED_AFTER)


class CompactRegimen:
    """One cycle of Muon on balanced, varied batches, ending with an average of the weights."""

    is_compact = True

    def __init__(self, job: TrainJob, candidate: Compact, view: Pixels) -> None:
        self._job, self._candidate, self._view = job, candidate, view
        data, self._rng = job.data, np.random.default_rng([job.seed, 1])
        self.precision = _best_precision() if candidate.precision == "auto" else candidate.precision
        classes, means = len(data.labels), data.channel_means
        optimiser: Optimiser
        if data.start:
            # Batch norm stays folded in: a few dozen frames would give it poor moments.
            self.network = networks.stock_network(candidate, classes, means)
            self.network.set_weights(data.start.arrays)
            optimiser = CyclingAdam(self.network.trainable_weights, candidate.learning_rate)
            self.precision = "float32"
        else:
            sample = view[data.train.rows[:_IMAGES_FOR_WHITENING]]
            self.network = networks.compact_network(
                candidate, classes, means, sample, self.precision, self._rng
            )
            optimiser = Muon(self.network.trainable_weights, candidate)
        self._wardrobe, shares = None, sampling.class_shares(data.train, classes)
        if candidate.draw_masks and data.marks is not None:
            self._wardrobe = Wardrobe(view, data.marks, data.train, self._rng)
            shares[:] = 1 / classes
        loss = _balanced_loss(shares, candidate.label_smoothing)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size, loss, job.threads)
        self._average: list[np.ndarray] = []
        self._averaged = 0.0

    def chunks(self) -> Iterator[tuple[Pixels, Classes]]:
        # Drawn faces never come round again, and still need the variety of poses.
        epochs = inf if self._wardrobe else self._job.images / len(self._job.data.train)
        vary = Variety(self._candidate, epochs, len(self._view), self._rng)
        if self._wardrobe:
            for count in sampling.whole_batches(self._job):
                images, classes = self._wardrobe.take(count)
                yield vary(images, self._rng.integers(len(self._view), size=count)), classes
        else:
            for chunk in sampling.balanced_stream(self._job):
                yield vary(self._view[chunk.rows], chunk.rows), chunk.classes

    def after_chunk(self, span: tuple[float, float]) -> None:
        if (covered := span[1] - max(span[0], _AVERAGED_FROM)) > 0:
            self._averaged += covered
            now, share = self.network.get_weights(), covered / self._averaged
            self._average = [
                old + (new - old) * share
                for old, new in zip(self._average or now, now, strict=True)
            ]

    def finish(self) -> None:
        if self._average:
            self.network.set_weights(self._average)
        if not self._job.data.start:
            sample = _sample(self._job, self._view)
            sample = self._wardrobe.take(len(sample))[0] if self._wardrobe else sample
            self.trainer.settle_moments(sample, _COMPACT_SETTLED_AFTER)


def regimen_for(job: TrainJob, view: Pixels) -> PaperRegimen | CompactRegimen:
    if isinstance(job.candidate, Compact):
        return CompactRegimen(job, job.candidate, view)
    return PaperRegimen(job, view)


def _sample(job: TrainJob, view: Pixels) -> Pixels:
    """Training images for batch norm. Rows are ordered by a hash, so the first are a fair draw."""
    count = min(max(_PIXELS_FOR_MOMENTS // view[0, ..., 0].size, 32), 512)
    return view[job.data.train.rows[:count]]


def _balanced_loss(shares: np.ndarray, smoothing: float) -> Loss:
    """With each class's share added to its logit here, the network itself learns to ignore them."""
    # A class that fine-tuning lacks drops out of the loss, and so is not unlearnt.
    offsets = np.log(np.maximum(shares, 1e-12))

    def loss(classes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        # Smoothing towards equal shares would teach it to prefer the rare classes.
        targets = tf.one_hot(classes, len(shares)) * (1 - smoothing) + smoothing * shares
        return tf.nn.softmax_cross_entropy_with_logits(targets, logits + offsets)

    return loss


@cache
def _best_precision() -> str:
    if tf.config.get_visible_devices("GPU"):
        return "float32"
    with suppress(FileNotFoundError):  # only Linux says
        if {"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
            return "bfloat16"
    return "float32"
