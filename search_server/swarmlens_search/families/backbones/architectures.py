"""How the backbones' layers connect. ONNX and TensorFlow each supply the layers themselves."""

from abc import ABC, abstractmethod
from itertools import count, takewhile
from typing import NamedTuple

from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.backbones.weights import POSITIONS, NamedWeights

HEAD_WIDTH = 64
NORM_EPSILON = 1e-6


class Map[T](NamedTuple):
    """What a backbone gives at one depth: a square of positions, with channels at each."""

    value: T
    channels: int
    side: int


class Layers[T](ABC):
    """A layer's `name` is that of its weights. An activation has its ONNX name, or is empty."""

    def __init__(self, network: Network, weights: NamedWeights) -> None:
        self.network, self.weights = network, weights

    @abstractmethod
    def prepare(self, images: T) -> T:
        """Resizes and normalises uint8 RGB images."""

    @abstractmethod
    def convolve(self, x: T, name: str, activation: str, stride: int, padding: int) -> T: ...

    @abstractmethod
    def pool(self, x: T) -> T:
        """Gives a map of one position."""

    @abstractmethod
    def plus(self, x: T, y: T) -> T: ...

    @abstractmethod
    def times(self, x: T, y: T) -> T: ...

    @abstractmethod
    def tokens(self, patches: T) -> T:
        """Lists a map's positions after the class token, and adds `POSITIONS`."""

    @abstractmethod
    def linear(self, x: T, name: str, activation: str = "") -> T: ...

    @abstractmethod
    def normalise(self, x: T, name: str) -> T: ...

    @abstractmethod
    def attend(self, queries_keys_values: T, width: int) -> T: ...

    @abstractmethod
    def first_token(self, x: T) -> T: ...


def maps_of[T](layers: Layers[T], images: T) -> dict[int, Map[T]]:
    """A convolutional network's maps go by their stride, and a transformer's by their depth."""
    run = _transformer if layers.network.backbone.patch else _convolutional
    return run(layers, layers.prepare(images))


def last_features[T](layers: Layers[T], images: T) -> Map[T]:
    """What a classifier is given: the class token, or the mean of the last map."""
    *_, last = maps_of(layers, images).values()
    pool = layers.first_token if layers.network.backbone.patch else layers.pool
    return Map(pool(last.value), last.channels, 1)


def _transformer[T](layers: Layers[T], x: T) -> dict[int, Map[T]]:
    patch, width = layers.network.backbone.patch, layers.weights[POSITIONS].shape[1]
    x, maps = layers.tokens(layers.convolve(x, "patch_embed.proj", "", patch, 0)), []
    names = (f"blocks.{block}" for block in count())
    for name in takewhile(lambda name: f"{name}.norm1.weight" in layers.weights, names):
        maps.append(layers.normalise(x, f"{name}.norm1"))
        attended = layers.attend(layers.linear(maps[-1], f"{name}.attn.qkv"), width)
        x = layers.plus(x, layers.linear(attended, f"{name}.attn.proj"))
        wide = layers.linear(layers.normalise(x, f"{name}.norm2"), f"{name}.mlp.fc1", "Gelu")
        x = layers.plus(x, layers.linear(wide, f"{name}.mlp.fc2"))
    maps.append(layers.normalise(x, "norm"))
    return {depth: Map(one, width, layers.network.side // patch) for depth, one in enumerate(maps)}


def _convolutional[T](layers: Layers[T], images: T) -> dict[int, Map[T]]:
    backbone = layers.network.backbone
    last, total, maps = backbone.activations[-1], 2, {}
    x = _convolved(layers, Map(images, 3, layers.network.side), "conv_stem", last, 2)
    for stage, stride in enumerate(backbone.strides):
        names = (f"blocks.{stage}.{block}" for block in count())
        for name in takewhile(lambda name: any(name in key for key in layers.weights), names):
            x = _block(layers, x, name, backbone.activations[stage], stride)
            total, stride = total * stride, 1
        maps[total] = x
    if "conv_head.weight" in layers.weights:  # EfficientNet widens its last map.
        maps[total] = _convolved(layers, x, "conv_head", last)
    return maps


def _block[T](layers: Layers[T], inputs: Map[T], name: str, activation: str, stride: int) -> Map[T]:
    if f"{name}.conv.weight" in layers.weights:
        return _convolved(layers, inputs, f"{name}.conv", activation)
    x, is_widened = inputs, f"{name}.conv_pwl.weight" in layers.weights
    if is_widened:
        x = _convolved(layers, x, f"{name}.conv_pw", activation)
    x = _convolved(layers, x, f"{name}.conv_dw", activation, stride)
    if f"{name}.se.conv_reduce.weight" in layers.weights:
        inner, outer = ("Swish", "Sigmoid") if activation == "Swish" else ("Relu", "HardSigmoid")
        gate = layers.convolve(layers.pool(x.value), f"{name}.se.conv_reduce", inner, 1, 0)
        gate = layers.convolve(gate, f"{name}.se.conv_expand", outer, 1, 0)
        x = Map(layers.times(x.value, gate), x.channels, x.side)
    x = _convolved(layers, x, f"{name}.conv_pw{'l' * is_widened}", "")
    if stride == 1 and x.channels == inputs.channels:
        return Map(layers.plus(x.value, inputs.value), x.channels, x.side)
    return x


def _convolved[T](
    layers: Layers[T], x: Map[T], name: str, activation: str, stride: int = 1
) -> Map[T]:
    filters, *_, kernel = layers.weights[f"{name}.weight"].shape
    value = layers.convolve(x.value, name, activation, stride, kernel // 2)
    return Map(value, filters, -(-x.side // stride))
