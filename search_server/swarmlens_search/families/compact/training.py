"""One cycle of Muon on balanced, varied batches, ending with an average of the weights."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path

import numpy as np
import tensorflow as tf

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.compact import network
from swarmlens_search.families.compact.augmentation import Augmentation
from swarmlens_search.families.compact.muon import Muon
from swarmlens_search.families.compact.space import Compact
from swarmlens_search.families.compact.tolerance import tolerated_transforms
from swarmlens_search.families.training import sampling
from swarmlens_search.families.training.optimisers import (
    CyclingAdam,
    Optimiser,
)
from swarmlens_search.families.training.regimen import INPUT_SCALE, Regimen
from swarmlens_search.families.training.trainer import Loss, Trainer
from swarmlens_search.families.worker_jobs import Logits, TrainJob
from swarmlens_search.recipes import RECIPES
from swarmlens_search.recipes.recipe import TaskRecipe

_AVERAGED_FROM = 0.92  # of the schedule
_IMAGES_FOR_WHITENING = 128
_SETTLED_AFTER = 500  # steps, by which batch norm's moving moments have caught up


class Training(Regimen):
    hurries = is_balanced = True
    stock_layers = staticmethod(network.stock_layers)

    def __init__(self, job: TrainJob, images: Pixels) -> None:
        super().__init__(job, images)
        assert isinstance(job.candidate, Compact)
        self._candidate = candidate = job.candidate
        self._recipe = RECIPES.get(candidate.recipe, TaskRecipe())
        data, classes = job.data, len(job.data.labels)
        optimiser: Optimiser
        if data.start:
            # Batch norm stays folded in, since a few dozen frames would give it poor moments.
            self.network = self.stock_network(candidate, classes, data.channel_means)
            self.network.set_weights(data.start.arrays)
            optimiser = CyclingAdam(self.network.trainable_weights, candidate.learning_rate)
        else:
            is_chosen = candidate.precision != "auto"
            self.precision = candidate.precision if is_chosen else _best_precision()
            sample = images[data.train.rows[:_IMAGES_FOR_WHITENING]]
            centred = (sample - np.array(data.channel_means, np.float32)) * np.float32(INPUT_SCALE)
            self.network = self.fast_network(
                network.training_layers(candidate, classes, centred, self.precision, self.rng)
            )
            optimiser = Muon(self.network.trainable_weights, candidate)
        self._synthesise, shares = None, sampling.class_shares(data.train, classes)
        if data.marks is not None:
            self._synthesise = self._recipe.synthesiser(images, data.marks, data.train, self.rng)
        if self._synthesise:
            shares[:] = 1 / classes
        loss = _balanced_loss(shares, candidate.label_smoothing)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size, loss, job.threads)
        self._average: list[np.ndarray] = []
        self._averaged = 0.0

    def chunks(self) -> Iterator[tuple[Pixels, Classes]]:
        # Synthetic images never come round again, and still need the variety of poses.
        epochs = inf if self._synthesise else self.job.images / len(self.job.data.train)
        augment = Augmentation(self._candidate, epochs, len(self.images), self.rng)
        if self._synthesise:
            for count in sampling.whole_batches(self.job):
                images, classes = self._synthesise(count)
                yield augment(images, self.rng.integers(len(self.images), size=count)), classes
        else:
            for chunk in sampling.balanced_stream(self.job):
                yield augment(self.images[chunk.rows], chunk.rows), chunk.classes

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
        if not self.job.data.start:
            sample = self._synthesise(len(self.sample()))[0] if self._synthesise else self.sample()
            self.trainer.settle_moments(sample, _SETTLED_AFTER)

    def tolerated(self, probabilities: Callable[[Pixels], Logits]) -> tuple[str, ...]:
        return tolerated_transforms(probabilities, self.images, self.job.data.validation)

    def sure_thresholds(self, probabilities: Logits) -> list[float]:
        if self.job.data.start:
            return self.job.data.start.sure_thresholds
        own = self._recipe.sure_thresholds(probabilities, self.job.data.validation.classes)
        return own or super().sure_thresholds(probabilities)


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
    with suppress(FileNotFoundError):  # Only Linux has this file.
        if {"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
            return "bfloat16"
    return "float32"
