"""Builds a candidate's Keras model: uint8 RGB in, logits out."""

import io
from collections.abc import Sequence

import keras
import numpy as np

from swarmlens_search.spaces.conv_dense import KERNEL, POOL, ConvDense
from swarmlens_search.spaces.space import Candidate
from swarmlens_search.training.fast_layers import FastCentring, FastDense, FastPooledConvolution

# The paper only subtracts the means. This brings the result to about unit spread.
INPUT_SCALE = 1 / 64


def stock_network(candidate: Candidate, classes: int, means: Sequence[float]) -> keras.Model:
    """Made of stock layers alone. This is the one that is exported."""
    assert isinstance(candidate, ConvDense)
    # For a whole row: onnxruntime takes half as long as the convolutions to broadcast 3 values.
    offsets = [[-mean * INPUT_SCALE for mean in means]] * candidate.image_size
    layers = [keras.layers.Rescaling(INPUT_SCALE, offsets)]
    for filters in candidate.filters:
        layers.append(keras.layers.Conv2D(filters, KERNEL, padding="same", activation="relu"))
        layers.append(keras.layers.MaxPooling2D(POOL, padding="same"))
    layers.append(keras.layers.Flatten())
    layers += [keras.layers.Dense(neurons, activation="relu") for neurons in candidate.neurons]
    return _chain(candidate, [*layers, keras.layers.Dense(classes)])


def fast_network(candidate: Candidate, classes: int, means: Sequence[float]) -> keras.Model:
    """The same function of the same weights as `stock_network`, and quicker to train."""
    assert isinstance(candidate, ConvDense)
    return _chain(
        candidate,
        [
            FastCentring(means, INPUT_SCALE),
            *(FastPooledConvolution(n, KERNEL, POOL) for n in candidate.filters),
            keras.layers.Flatten(),
            *(FastDense(neurons, activation="relu") for neurons in candidate.neurons),
            FastDense(classes),
        ],
    )


def dump_weights(network: keras.Model) -> bytes:
    file = io.BytesIO()
    np.savez(file, *network.get_weights())
    return file.getvalue()


def load_weights(network: keras.Model, weights: bytes) -> None:
    with np.load(io.BytesIO(weights), allow_pickle=False) as arrays:
        network.set_weights(list(arrays.values()))


def _chain(candidate: Candidate, layers: list[keras.Layer]) -> keras.Model:
    image = keras.Input((candidate.image_size, candidate.image_size, 3), dtype="uint8")
    return keras.Sequential([image, *layers])
