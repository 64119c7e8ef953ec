"""The Muon optimiser, which trains the filters of this family."""

from collections.abc import Sequence
from itertools import compress

import keras
import numpy as np
import tensorflow as tf

from swarmlens_search.families.compact.space import Compact
from swarmlens_search.families.training.optimisers import (
    CyclingAdam,
    Moment,
    one_cycle,
    zeros_like,
)

_MUON_MOMENTUM, _ADAM_BESIDE_MUON = 0.85, 0.01
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Keller Jordan's coefficients


class Muon:
    """One cycle. Filters move by their orthogonalised momentum, and all other weights by Adam."""

    def __init__(self, weights: Sequence[keras.Variable], candidate: Compact) -> None:
        self._are_filters = [weight.name == "filters" for weight in weights]
        self._slots = [(w.value, zeros_like(w)) for w in compress(weights, self._are_filters)]
        others = [weight for weight in weights if weight.name != "filters"]
        self._adam = CyclingAdam(others, _ADAM_BESIDE_MUON, beta_2=0.99)
        self._candidate = candidate

    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment) -> None:
        share = one_cycle(moment)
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


def _orthogonal(matrix: tf.Tensor) -> tf.Tensor:
    """Brings its singular values near 1, by three Newton–Schulz steps."""
    a, b, c = _NEWTON_SCHULZ
    matrix *= tf.math.rsqrt(2 * tf.nn.l2_loss(matrix) + 1e-14)
    for _ in range(3):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix @= a * np.eye(matrix.shape[1], dtype=np.float32) + b * gram + c * gram @ gram
    return matrix
