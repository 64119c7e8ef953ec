"""The network of the space `compact`: with batch norm for training, and with it folded in after."""

from collections.abc import Iterator
from math import ceil

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from swarmlens_search.families.compact.space import Block, Compact
from swarmlens_search.families.training.fast_layers import Shape, convolve

_NORM_EPSILON, _NORM_MOMENTUM = 1e-5, 0.9
_WHITENING_EPSILON = 0.01  # keeps directions that hold only noise from being amplified
_PATCHES = 20_000
# What the pooled features are multiplied by, so that the last layer need not grow as far.
_FEATURE_SCALE = 2.0

Array = NDArray[np.float32]


def stock_layers(candidate: Compact) -> Iterator[keras.Layer]:
    for block in candidate.blocks():
        kind = keras.layers.Conv2D if block.pooled else ResidualConvolution
        yield kind(block.filters, block.kernel, block.stride, "same", activation="relu")
        if block.pooled:
            yield keras.layers.MaxPooling2D(2, padding="same")
    yield keras.layers.GlobalAveragePooling2D()


def training_layers(
    candidate: Compact, classes: int, centred: Array, precision: str, rng: np.random.Generator
) -> Iterator[keras.Layer]:
    """`centred` holds some training images as the first block gets them."""
    stem, *rest = candidate.blocks()
    yield NormalisedBlock(stem, precision, rng, _whitening(centred, stem.kernel, rng))
    yield from (NormalisedBlock(block, precision, rng) for block in rest)
    yield PooledHead(rest[-1].filters, classes, rng)


class ResidualConvolution(keras.layers.Conv2D):
    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs + super().call(inputs)


class NormalisedBlock(keras.Layer):
    """Pools before it normalises. Batch norm has no scale here, so that gives the same function."""

    def __init__(
        self, block: Block, precision: str, rng: np.random.Generator, basis: Array | None = None
    ) -> None:
        super().__init__(autocast=False)
        self._block, self._precision, self._basis = block, precision, basis
        # Of the parts of a batch that run side by side, only one may write the moving moments.
        self.tracks_moments, self.momentum = True, _NORM_MOMENTUM
        zeros = np.zeros(block.filters, np.float32)
        self.filters = keras.Variable(_first_filters(block, rng), name="filters")
        self.offset = keras.Variable(zeros, name="offset")
        self.mean = keras.Variable(zeros, trainable=False, name="mean")
        self.variance = keras.Variable(zeros + 1, trainable=False, name="variance")

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        block, inputs = self._block, tf.cast(inputs, self._precision)
        outputs = convolve(inputs, tf.cast(self._kernel(), self._precision), block.stride)
        if block.pooled:
            outputs = tf.nn.max_pool2d(outputs, 2, 2, "SAME")
        moving = (self.mean.value, self.variance.value)
        outputs, *moments = tf.compat.v1.nn.fused_batch_norm(
            outputs,
            tf.ones(block.filters),
            self.offset.value,
            *((None, None) if training else moving),
            epsilon=_NORM_EPSILON,
            is_training=training,
        )
        if training and self.tracks_moments:
            for old, new in zip(moving, moments, strict=True):
                old.assign_add((new - old) * (1 - self.momentum))
        return tf.nn.relu(outputs) if block.pooled else inputs + tf.nn.relu(outputs)

    def stock_weights(self) -> list[Array]:
        scale = 1 / np.sqrt(self.variance.numpy() + _NORM_EPSILON)
        return [self._kernel().numpy() * scale, self.offset.numpy() - self.mean.numpy() * scale]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shrink = self._block.stride * (2 if self._block.pooled else 1)
        height, width = (ceil(side / shrink) for side in input_shape[1:3])
        return input_shape[0], height, width, self._block.filters

    def _kernel(self) -> tf.Tensor:
        block, filters = self._block, self.filters.value
        if self._basis is not None:
            filters = tf.matmul(self._basis, filters)
        return tf.reshape(filters, [block.kernel, block.kernel, block.inputs, block.filters])


class PooledHead(keras.Layer):
    def __init__(self, features: int, classes: int, rng: np.random.Generator) -> None:
        super().__init__(autocast=False)
        self.kernel = keras.Variable(rng.normal(0, 0.01, (features, classes)), dtype="float32")
        self.bias = keras.Variable(np.zeros(classes, np.float32))

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        features = tf.reduce_mean(tf.cast(inputs, tf.float32), (1, 2)) * _FEATURE_SCALE
        return tf.nn.bias_add(features @ self.kernel.value, self.bias.value)

    def stock_weights(self) -> list[Array]:
        return [self.kernel.numpy() * _FEATURE_SCALE, self.bias.numpy()]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.bias.shape[0]


def _first_filters(block: Block, rng: np.random.Generator) -> Array:
    """A column for each filter, of about unit length. Past the stem, inputs start by passing on."""
    filters = rng.normal(size=(block.kernel**2, block.inputs, block.filters))
    filters /= np.sqrt(block.kernel**2 * block.inputs)
    if block.inputs > 3:
        own = np.arange(min(block.inputs, block.filters))
        filters[..., own] *= 0.3
        filters[block.kernel**2 // 2, own, own] += 0.95
    return filters.reshape(-1, block.filters).astype(np.float32)


def _whitening(images: Array, side: int, rng: np.random.Generator) -> Array:
    """Neighbouring pixels are alike, so the stem learns faster in a basis that parts them."""
    windows = np.lib.stride_tricks.sliding_window_view(images, (side, side, 3), (1, 2, 3))
    places = (rng.integers(0, count, _PATCHES) for count in windows.shape[:4])
    patches = windows[tuple(places)].reshape(_PATCHES, -1).astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(patches.T))
    floor = _WHITENING_EPSILON * max(variances.mean(), 1e-6)
    return np.asarray((axes / np.sqrt(variances + floor)) @ axes.T, np.float32)
