"""The bees paper's training: SGD with momentum, on shifted and flipped images."""

import re
from collections.abc import Iterator, Sequence
from math import ceil

import keras
import numpy as np
import tensorflow as tf

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.sections.space import SECTION_COUNT, Sections
from swarmlens_search.families.training import fast_layers
from swarmlens_search.families.training.optimisers import (
    Moment,
    zeros_like,
)
from swarmlens_search.families.training.regimen import Regimen
from swarmlens_search.families.training.trainer import Trainer
from swarmlens_search.families.worker_jobs import TrainJob

_NORM_EPSILON = 1e-5
_NORM_MOMENTUM = 0.8  # Keras's 0.99 lags far behind in a short training
_SETTLED_AFTER = 100  # steps, by which batch norm's moving moments have caught up
# The rate falls to a tenth after epoch 40 of 60, and at the same share of a shorter run.
_DROP_AFTER, _DROP_TO = 2 / 3, 0.1


class Training(Regimen):
    def __init__(self, job: TrainJob, images: Pixels) -> None:
        super().__init__(job, images)
        assert isinstance(job.candidate, Sections)
        self._candidate = candidate = job.candidate
        keras.utils.set_random_seed(job.seed)
        body = list(_layers(candidate, fast=True))
        self.network = self.fast_network([*body, fast_layers.FastDense(len(job.data.labels))])
        epochs, rest = divmod(job.images, len(job.data.train))
        each, last = (ceil(n / candidate.batch_size) for n in (len(job.data.train), rest))
        optimiser = Momentum(self.network.trainable_weights, candidate, epochs * each + last)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size)

    @staticmethod
    def stock_layers(candidate: Sections) -> Iterator[keras.Layer]:
        return _layers(candidate, fast=False)

    def chunks(self) -> Iterator[tuple[Pixels, Classes]]:
        for images, classes in super().chunks():
            yield shifted_and_flipped(images, self._candidate, self.rng), classes

    def finish(self) -> None:
        self.trainer.settle_moments(self.sample(), _SETTLED_AFTER)


class Momentum:
    """SGD with momentum, and L2 as MATLAB has it: λw is added to the gradient, except a bias's."""

    def __init__(self, weights: Sequence[keras.Variable], candidate: Sections, steps: int) -> None:
        self._slots = [(weight, zeros_like(weight)) for weight in weights]
        self._candidate = candidate
        self._last_fast_step = round(_DROP_AFTER * steps)

    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment) -> None:
        c = self._candidate
        rate = c.learning_rate * tf.where(moment.step <= self._last_fast_step, 1.0, _DROP_TO)
        for (weight, velocity), gradient in zip(self._slots, gradients, strict=True):
            if gradient is None:  # a bias that batch norm cancels
                continue
            rate_factor, l2_factor = 1.0, float(weight.name != "bias")
            if weight.name == "kernel":
                section = re.search(r"section(\d)", weight.path)
                layer = int(section[1]) if section else SECTION_COUNT
                rate_factor, l2_factor = c.rate_factors[layer], c.l2_factors[layer]
            tf.raw_ops.ResourceApplyKerasMomentum(
                var=weight.value.handle,
                accum=velocity.handle,
                lr=rate * rate_factor,
                grad=gradient + c.l2 * l2_factor * weight.value,
                momentum=c.momentum,
            )


def shifted_and_flipped(images: Pixels, candidate: Sections, rng: np.random.Generator) -> Pixels:
    count, height, width, channels = images.shape
    if shift := candidate.shift:
        padded = np.pad(images, ((0, 0), (shift, shift), (shift, shift), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, (1, height, width, channels))
        tops, lefts = rng.integers(0, 2 * shift + 1, (2, count))
        images = windows[np.arange(count), tops, lefts, 0, 0]
    if candidate.flip:
        flipped = rng.random((count, 1, 1, 1)) < 0.5
        images = np.where(flipped, images[:, :, ::-1], images)
    return images


def _layers(candidate: Sections, *, fast: bool) -> Iterator[keras.Layer]:
    channels = 3
    for section, filters in enumerate(candidate.filters):
        if section:
            yield keras.layers.MaxPooling2D(3, strides=2, padding="same")
        for block in range(candidate.depth):
            # The optimiser tells a kernel's section by this name.
            convolution = keras.layers.Conv2D(
                filters, 3, padding="same", name=f"section{section}_{block}"
            )
            norm = keras.layers.BatchNormalization(momentum=_NORM_MOMENTUM, epsilon=_NORM_EPSILON)
            if fast:
                yield fast_layers.FastNormalisedConvolution(channels, convolution, norm)
            else:
                yield from (convolution, norm, keras.layers.ReLU())
            channels = filters
    yield (
        fast_layers.FastAveragePooling(channels) if fast else keras.layers.GlobalAveragePooling2D()
    )
