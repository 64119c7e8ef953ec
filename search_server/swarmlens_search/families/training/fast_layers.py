"""Layers that compute what stock Keras layers do, in the order that suits a CPU."""

from collections.abc import Sequence
from math import ceil

import keras
import numpy as np
import tensorflow as tf

from swarmlens_search.families.space import LANES

Shape = tuple[int, ...]


class FastCentring(keras.Layer):
    """`Rescaling` by channel, a row at a time: broadcasting over 3 values is not vectorised."""

    def __init__(self, means: Sequence[float], scale: float) -> None:
        super().__init__()
        self._offsets = np.array([-mean * scale for mean in means], np.float32)
        self._scale = scale

    def call(self, images: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = images.shape
        rows = tf.reshape(tf.cast(images, tf.float32), [-1, width * channels])
        centred = tf.nn.bias_add(rows * self._scale, np.tile(self._offsets, width))
        return tf.reshape(centred, [-1, height, width, channels])

    def compute_output_spec(self, images: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(images.shape, "float32")


class FastPooledConvolution(keras.layers.Conv2D):
    """`Conv2D` with ReLU, then `MaxPooling2D`, both padded "same"."""

    def __init__(self, filters: int, kernel: int, pool: int) -> None:
        super().__init__(filters, kernel, padding="same")
        self._pool = pool

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        # oneDNN is up to three times slower on a number of channels that does not fill its lanes.
        spare = -self.filters % LANES
        kernel = self.kernel.value
        if spare:
            kernel = tf.pad(kernel, [[0, 0], [0, 0], [0, 0], [0, spare]])
        convolved = convolve(inputs, kernel)
        # Bias and ReLU keep the order of values, so they can wait until pooling has left a ninth.
        pooled = tf.nn.max_pool2d(convolved, self._pool, self._pool, "SAME")
        if spare:  # dropped by a product, because the gradient of a slice is slow
            wide = tf.reshape(pooled, [-1, self.filters + spare])
            narrow = wide @ np.eye(self.filters + spare, self.filters, dtype=np.float32)
            pooled = tf.reshape(narrow, [-1, *pooled.shape[1:3], self.filters])
        return tf.nn.relu(tf.nn.bias_add(pooled, self.bias.value))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, height, width, _ = input_shape
        return batch, ceil(height / self._pool), ceil(width / self._pool), self.filters


class FastDense(keras.layers.Dense):
    """`Dense` in the ops that TensorFlow fuses into one."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.activation(tf.nn.bias_add(inputs @ self.kernel.value, self.bias.value))


def convolve(inputs: tf.Tensor, kernel: tf.Tensor, stride: int = 1) -> tf.Tensor:
    # On a map smaller than the kernel, its gradient takes a path that is 20 times slower.
    if stride == 1 and max(inputs.shape[1:3]) <= kernel.shape[0]:
        return _convolve_by_products(inputs, kernel)
    return tf.nn.conv2d(inputs, kernel, stride, "SAME")


def _convolve_by_products(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    _, height, width, channels = inputs.shape
    size, *_, filters = kernel.shape
    # A row of `picks` selects the input position, if any, under one tap of one output position.
    positions = np.pad(
        np.arange(height * width).reshape(height, width), size // 2, constant_values=-1
    )
    taps = np.lib.stride_tricks.sliding_window_view(positions, (size, size)).reshape(-1, 1)
    picks = tf.constant(taps == np.arange(height * width), inputs.dtype)
    patches = tf.matmul(picks, tf.reshape(inputs, [-1, height * width, channels]))
    products = tf.reshape(patches, [-1, size * size * channels]) @ tf.reshape(kernel, [-1, filters])
    return tf.reshape(products, [-1, height, width, filters])


class FastNormalisedConvolution(keras.Layer):
    """`Conv2D`, `BatchNormalization` and ReLU, with spare zero channels in and out."""

    def __init__(self, channels: int, convolution: keras.Layer, normalisation: keras.Layer) -> None:
        super().__init__()
        self._channels, self._convolution, self.normalisation = (
            channels,
            convolution,
            normalisation,
        )
        self._spare = -convolution.filters % LANES

    def build(self, input_shape: Shape) -> None:
        self._convolution.build((*input_shape[:3], self._channels))
        self.normalisation.build((*input_shape[:3], self._convolution.filters))

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        norm, filters = self.normalisation, self._convolution.filters
        widening = [[0, 0], [0, 0], [0, inputs.shape[-1] - self._channels], [0, self._spare]]
        # The bias is left out: batch norm cancels it, so it never moves from zero.
        convolved = tf.nn.conv2d(
            inputs, tf.pad(self._convolution.kernel.value, widening), 1, "SAME"
        )
        scale, offset, mean, variance = (
            tf.pad(weight.value, [[0, self._spare]])
            for weight in (norm.gamma, norm.beta, norm.moving_mean, norm.moving_variance)
        )
        moments = (None, None) if training else (mean, variance)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            convolved, scale, offset, *moments, epsilon=norm.epsilon, is_training=training
        )
        if training:
            # The fused op gives the unbiased variance, where Keras tracks the biased one.
            count = tf.cast(tf.size(convolved) // convolved.shape[-1], tf.float32)
            batch = (mean, variance * (count - 1) / count)
            for moving, now in zip((norm.moving_mean, norm.moving_variance), batch, strict=True):
                moving.value.assign_add((now[:filters] - moving.value) * (1 - norm.momentum))
        return tf.nn.relu(outputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:3], self._convolution.filters + self._spare)


class FastAveragePooling(keras.Layer):
    """`GlobalAveragePooling2D` that drops the spare channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self._channels = channels

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(inputs, (1, 2))[:, : self._channels]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self._channels
