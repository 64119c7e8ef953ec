"""Keras's optimisers, as one fused op for each weight."""

import re
from collections.abc import Sequence
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from swarmlens_search.spaces.sections import SECTIONS, Sections
from swarmlens_search.spaces.space import Candidate

# Keras's defaults for Adam.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
# The rate falls to a tenth after epoch 40 of 60, and at the same share of a shorter run.
_DROP_AFTER, _DROP_TO = 2 / 3, 0.1


class Optimiser(Protocol):
    def apply(self, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> None:
        """`step` counts from 1."""


def optimiser_for(candidate: Candidate, network: keras.Model, steps: int) -> Optimiser:
    if isinstance(candidate, Sections):
        return Momentum(network.trainable_weights, candidate, steps)
    return Adam(network.trainable_weights, candidate.learning_rate)


class Adam:
    def __init__(self, weights: Sequence[keras.Variable], learning_rate: float) -> None:
        self._slots = [(weight.value, _zeros(weight), _zeros(weight)) for weight in weights]
        self._learning_rate = learning_rate

    def apply(self, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> None:
        rates = {
            "beta1_power": _BETA_1**step,
            "beta2_power": _BETA_2**step,
            "lr": tf.constant(self._learning_rate),
            "beta1": tf.constant(_BETA_1),
            "beta2": tf.constant(_BETA_2),
            "epsilon": tf.constant(_EPSILON),
        }
        for (weight, mean, square), gradient in zip(self._slots, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, **rates
            )


class Momentum:
    """SGD with momentum, and L2 as MATLAB has it: λw is added to the gradient, except a bias's."""

    def __init__(self, weights: Sequence[keras.Variable], candidate: Sections, steps: int) -> None:
        self._slots = [(weight, _zeros(weight)) for weight in weights]
        self._candidate = candidate
        self._last_fast_step = round(_DROP_AFTER * steps)

    def apply(self, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> None:
        c = self._candidate
        rate = c.learning_rate * tf.where(step <= self._last_fast_step, 1.0, _DROP_TO)
        for (weight, velocity), gradient in zip(self._slots, gradients, strict=True):
            if gradient is None:  # a bias that batch norm cancels
                continue
            rate_factor, l2_factor = 1.0, float(weight.name != "bias")
            if weight.name == "kernel":
                section = re.search(r"section(\d)", weight.path)
                layer = int(section[1]) if section else SECTIONS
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
