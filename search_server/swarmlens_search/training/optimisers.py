"""The optimisers. Adam and SGD are Keras's, as one fused op for each weight."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from swarmlens_search.spaces.compact import Compact
from swarmlens_search.spaces.sections import SECTION_COUNT, Sections

# Keras's defaults for Adam.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
# The rate falls to a tenth after epoch 40 of 60, and at the same share of a shorter run.
_DROP_AFTER, _DROP_TO = 2 / 3, 0.1
# The cycle rises from one share of the rate over the warm-up, and falls to another at the end.
_FIRST_SHARE, _WARM_UP, _LAST_SHARE = 0.1, 0.1, 0.02
_MUON_MOMENTUM, _ADAM_BESIDE_MUON = 0.85, 0.01
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Keller Jordan's coefficients


class Moment(NamedTuple):
    # Counts from 1.
    step: tf.Tensor
    # How far through the schedule this step is, from 0 to 1, and how much of it the step takes.
    progress: tf.Tensor
    stride: tf.Tensor


class Optimiser(Protocol):
    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment) -> None: ...


class Adam:
    def __init__(
        self, weights: Sequence[keras.Variable], learning_rate: float, beta_2: float = _BETA_2
    ) -> None:
        self._slots = [(weight.value, _zeros(weight), _zeros(weight)) for weight in weights]
        self._learning_rate, self._beta_2 = learning_rate, beta_2

    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment, share: tf.Tensor = 1.0) -> None:
        rates = {
            "beta1_power": _BETA_1**moment.step,
            "beta2_power": self._beta_2**moment.step,
            "lr": tf.convert_to_tensor(self._learning_rate * share),
            "beta1": tf.constant(_BETA_1),
            "beta2": tf.constant(self._beta_2),
            "epsilon": tf.constant(_EPSILON),
        }
        for (weight, mean, square), gradient in zip(self._slots, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, **rates
            )


class Muon:
    """One cycle. Filters move by their orthogonalised momentum, and all other weights by Adam."""

    def __init__(self, weights: Sequence[keras.Variable], candidate: Compact) -> None:
        self._are_filters = [weight.name == "filters" for weight in weights]
        self._slots = [(w.value, _zeros(w)) for w in compress(weights, self._are_filters)]
        others = [weight for weight in weights if weight.name != "filters"]
        self._adam = CyclingAdam(others, _ADAM_BESIDE_MUON, beta_2=0.99)
        self._candidate = candidate

    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment) -> None:
        share = _one_cycle(moment)
        kept = tf.exp(-2 * self._candidate.decay * share * moment.stride)  # the mean share is ½
        rate = self._candidate.learning_rate * share
        of_filters = compress(gradients, self._are_filters)
        for (weight, velocity), gradient in zip(self._slots, of_filters, strict=True):
            faster = _MUON_MOMENTUM * velocity + gradient
            velocity.assign(faster)
            weight.assign(kept * weight - rate * _orthogonal(gradient + _MUON_MOMENTUM * faster))
        others = [
            g for g, is_filter in zip(gradients, self._are_filters, strict=True) if not is_filter
        ]
        self._adam.apply(others, moment)


class CyclingAdam(Adam):
    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment, share: tf.Tensor = 1.0) -> None:
        super().apply(gradients, moment, share * _one_cycle(moment))


def _one_cycle(moment: Moment) -> tf.Tensor:
    rising = _FIRST_SHARE + moment.progress / _WARM_UP
    falling = _LAST_SHARE + (1 - _LAST_SHARE) * (1 - moment.progress) / (1 - _WARM_UP)
    return tf.minimum(1.0, tf.minimum(rising, falling))


def _orthogonal(matrix: tf.Tensor) -> tf.Tensor:
    """Brings its singular values near 1, by three Newton–Schulz steps."""
    a, b, c = _NEWTON_SCHULZ
    matrix *= tf.math.rsqrt(2 * tf.nn.l2_loss(matrix) + 1e-14)
    for _ in range(3):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix @= a * np.eye(matrix.shape[1], dtype=np.float32) + b * gram + c * gram @ gram
    return matrix


class Momentum:
    """SGD with momentum, and L2 as MATLAB has it: λw is added to the gradient, except a bias's."""

    def __init__(self, weights: Sequence[keras.Variable], candidate: Sections, steps: int) -> None:
        self._slots = [(weight, _zeros(weight)) for weight in weights]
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


def _zeros(weight: keras.Variable) -> tf.Variable:
    return tf.Variable(np.zeros(weight.shape, np.float32))
