"""A backbone with a new last layer, as one Keras layer."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from swarmlens_search.families.backbones.architectures import (
    HEAD_WIDTH,
    NORM_EPSILON,
    Layers,
    last_features,
)
from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.backbones.weights import POSITIONS, NamedWeights
from swarmlens_search.families.training.fast_layers import Shape

Array = NDArray[np.float32]

_SIZE_OF_A_BIAS, _SIZE_OF_THE_HEAD = 0.1, 0.3
_ACTIVATIONS = {
    "": tf.identity,
    "Relu": tf.nn.relu,
    "Sigmoid": tf.sigmoid,
    "Swish": tf.nn.silu,
    "HardSigmoid": keras.ops.hard_sigmoid,
    "HardSwish": keras.ops.hard_silu,
    # This form is within 0.02 of the exact one, whose error function is several times slower.
    "Gelu": lambda x: x * tf.sigmoid(1.702 * x),
}


class TunedNetwork(keras.Layer):
    """Each variable is a weight over its filter's size, so that one rate suits all of them."""

    def __init__(
        self,
        network: Network,
        weights: NamedWeights,
        classes: int,
        head: Sequence[Array],
        precision: str,
    ) -> None:
        """Without a `head`, the last layer starts at zero."""
        super().__init__(autocast=False)
        self._network, self._start, self._precision = network, weights, precision
        last = max(
            name for name in weights if name.endswith(("conv.bias", "head.bias", "norm.bias"))
        )
        head = head or [np.zeros((len(weights[last]), classes), "f4"), np.zeros(classes, "f4")]
        ordered = dict(sorted(weights.items())) | {"head.kernel": head[0], "head.bias": head[1]}
        self._sizes = {name: _size_of(name, array) for name, array in ordered.items()}
        self.scaled = [keras.Variable(a / self._sizes[n], name=n) for n, a in ordered.items()]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        tensors = {one.name: one.value * self._sizes[one.name] for one in self.scaled}
        layers = _TensorLayers(self._network, self._start, tensors, self._precision)
        last = last_features(layers, inputs)
        features = tf.reshape(tf.cast(last.value, tf.float32), [-1, last.channels])
        return features @ tensors["head.kernel"] + tensors["head.bias"]

    def stock_weights(self) -> list[Array]:
        return [one.numpy() * self._sizes[one.name] for one in self.scaled]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.scaled[-1].shape[0]


class _TensorLayers(Layers[tf.Tensor]):
    def __init__(
        self,
        network: Network,
        start: NamedWeights,
        tensors: Mapping[str, tf.Tensor],
        precision: str,
    ) -> None:
        super().__init__(network, start)
        # Separable convolutions are slower in 16 bits.
        self._tensors, self._precision = tensors, precision if network.backbone.patch else "float32"

    def prepare(self, images: tf.Tensor) -> tf.Tensor:
        backbone, side = self.network.backbone, self.network.side
        x = tf.image.resize(images, [side, side], antialias=side < images.shape[1]) / 255
        return tf.cast((x - backbone.means) / backbone.spreads, self._precision)

    def convolve(
        self, x: tf.Tensor, name: str, activation: str, stride: int, padding: int
    ) -> tf.Tensor:
        kernel, pads = self._weight(f"{name}.weight"), [[0, 0], *[[padding] * 2] * 2, [0, 0]]
        if name.endswith("dw"):
            kernel, x = tf.transpose(kernel, [2, 3, 0, 1]), tf.pad(x, pads)
            x = tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], "VALID")
        else:
            x = tf.nn.conv2d(
                x, tf.transpose(kernel, [2, 3, 1, 0]), stride, pads if padding else "VALID"
            )
        return _ACTIVATIONS[activation](tf.nn.bias_add(x, self._weight(f"{name}.bias")))

    def pool(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(x, (1, 2), keepdims=True)

    def plus(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return x + y

    def times(self, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return x * y

    def tokens(self, patches: tf.Tensor) -> tf.Tensor:
        """All images' tokens are the rows of one matrix, which is the quickest to multiply."""
        count, width = self.weights[POSITIONS].shape
        listed = tf.pad(tf.reshape(patches, [-1, count - 1, width]), [[0, 0], [1, 0], [0, 0]])
        # The sum of all blocks' outputs stays in 32 bits.
        return tf.reshape(tf.cast(listed, tf.float32) + self._tensors[POSITIONS], [-1, width])

    def linear(self, x: tf.Tensor, name: str, activation: str = "") -> tf.Tensor:
        x = tf.matmul(tf.cast(x, self._precision), self._weight(f"{name}.weight"), transpose_b=True)
        x = tf.nn.bias_add(tf.cast(x, tf.float32), self._tensors[f"{name}.bias"])
        return _ACTIVATIONS[activation](x)

    def normalise(self, x: tf.Tensor, name: str) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, 1, keepdims=True)
        scale = tf.math.rsqrt(tf.reduce_mean(centred * centred, 1, keepdims=True) + NORM_EPSILON)
        scaled = centred * scale * self._tensors[f"{name}.weight"]
        return tf.nn.bias_add(scaled, self._tensors[f"{name}.bias"])

    def attend(self, queries_keys_values: tf.Tensor, width: int) -> tf.Tensor:
        shape = [-1, len(self.weights[POSITIONS]), 3, width // HEAD_WIDTH, HEAD_WIDTH]
        split = tf.transpose(tf.reshape(queries_keys_values, shape), [2, 0, 3, 1, 4])
        queries, keys, values = tf.unstack(split)
        shares = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) * HEAD_WIDTH**-0.5)
        return tf.reshape(tf.transpose(shares @ values, [0, 2, 1, 3]), [-1, width])

    def first_token(self, x: tf.Tensor) -> tf.Tensor:
        return x[:: len(self.weights[POSITIONS])]

    def _weight(self, name: str) -> tf.Tensor:
        return tf.cast(self._tensors[name], self._precision)


def _size_of(name: str, weight: Array) -> Array:
    if name.startswith("head.") or weight.ndim == 1:
        return np.array(_SIZE_OF_THE_HEAD if name.startswith("head.") else _SIZE_OF_A_BIAS, "f4")
    sizes = np.sqrt(np.mean(weight**2, axis=tuple(range(1, weight.ndim)), keepdims=True))
    return np.asarray(np.maximum(sizes, 0.1 * np.median(sizes) + 1e-8), np.float32)
