"""Builds a candidate's Keras model: uint8 RGB in, logits out."""

from collections.abc import Iterator, Sequence

import keras
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.spaces.compact import Compact
from swarmlens_search.spaces.conv_dense import KERNEL, POOL, ConvDense
from swarmlens_search.spaces.sections import Sections
from swarmlens_search.spaces.space import Candidate
from swarmlens_search.training import compact_network as compact_layers
from swarmlens_search.training import fast_layers

# The paper only subtracts the means. This brings the result to about unit spread.
INPUT_SCALE = 1 / 64

_NORM_EPSILON = 1e-5
_NORM_MOMENTUM = 0.8  # Keras's 0.99 lags far behind in a short training


def stock_network(candidate: Candidate, classes: int, means: Sequence[float]) -> keras.Model:
    """Made of stock layers alone. This is the one that is exported."""
    # For a whole row: onnxruntime takes half as long as the convolutions to broadcast 3 values.
    offsets = [[-mean * INPUT_SCALE for mean in means]] * candidate.shape[1]
    centring = keras.layers.Rescaling(INPUT_SCALE, offsets)
    body = (
        compact_layers.stock_layers(candidate)
        if isinstance(candidate, Compact)
        else _body(candidate, fast=False)
    )
    return _chain(candidate, [centring, *body, keras.layers.Dense(classes)])


def fast_network(candidate: Candidate, classes: int, means: Sequence[float]) -> keras.Model:
    """The same function of the same weights as `stock_network`, and quicker to train."""
    centring = fast_layers.FastCentring(means, INPUT_SCALE)
    return _chain(
        candidate, [centring, *_body(candidate, fast=True), fast_layers.FastDense(classes)]
    )


def compact_network(
    candidate: Compact,
    classes: int,
    means: Sequence[float],
    sample: Pixels,
    precision: str,
    rng: np.random.Generator,
) -> keras.Model:
    centred = (sample - np.array(means, np.float32)) * np.float32(INPUT_SCALE)
    body = compact_layers.training_layers(candidate, classes, centred, precision, rng)
    return _chain(candidate, [fast_layers.FastCentring(means, INPUT_SCALE), *body])


def stock_weights(network: keras.Model) -> list[NDArray[np.float32]]:
    """A trained network's weights, as `stock_network` takes them."""
    getters = (getattr(layer, "stock_weights", layer.get_weights) for layer in network.layers)
    return [array for get in getters for array in get()]


def _body(candidate: Candidate, *, fast: bool) -> Iterator[keras.Layer]:
    if isinstance(candidate, Sections):
        return _sections(candidate, fast)
    assert isinstance(candidate, ConvDense)
    return _conv_dense(candidate, fast)


def _conv_dense(candidate: ConvDense, fast: bool) -> Iterator[keras.Layer]:
    for filters in candidate.filters:
        if fast:
            yield fast_layers.FastPooledConvolution(filters, KERNEL, POOL)
        else:
            yield keras.layers.Conv2D(filters, KERNEL, padding="same", activation="relu")
            yield keras.layers.MaxPooling2D(POOL, padding="same")
    yield keras.layers.Flatten()
    dense = fast_layers.FastDense if fast else keras.layers.Dense
    yield from (dense(neurons, activation="relu") for neurons in candidate.neurons)


def _sections(candidate: Sections, fast: bool) -> Iterator[keras.Layer]:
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


def _chain(candidate: Candidate, layers: list[keras.Layer]) -> keras.Model:
    image = keras.Input((*candidate.shape, 3), dtype="uint8")
    return keras.Sequential([image, *layers])
