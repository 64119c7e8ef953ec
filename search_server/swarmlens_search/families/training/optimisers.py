"""What an optimiser is, and Keras's Adam as one fused op for each weight."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

# Keras's defaults for Adam.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7
# The cycle rises from one share of the rate over the warm-up, and falls to another at the end.
_FIRST_SHARE, _WARM_UP, _LAST_SHARE = 0.1, 0.1, 0.02


class Moment(NamedTuple):
    # Steps are counted from 1.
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
        self._slots = [(weight.value, zeros_like(weight), zeros_like(weight)) for weight in weights]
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


class CyclingAdam(Adam):
    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment, share: tf.Tensor = 1.0) -> None:
        super().apply(gradients, moment, share * one_cycle(moment))


def one_cycle(moment: Moment) -> tf.Tensor:
    rising = _FIRST_SHARE + moment.progress / _WARM_UP
    falling = _LAST_SHARE + (1 - _LAST_SHARE) * (1 - moment.progress) / (1 - _WARM_UP)
    return tf.minimum(1.0, tf.minimum(rising, falling))


def zeros_like(weight: keras.Variable) -> tf.Variable:
    return tf.Variable(np.zeros(weight.shape, np.float32))
