"""The backbones' layers in ONNX. Linear layers run on 8-bit integers, and the rest on floats."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from swarmlens_search.families.backbones.architectures import HEAD_WIDTH, NORM_EPSILON, Layers
from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.backbones.weights import POSITIONS, NamedWeights
from swarmlens_search.families.graph_builder import GraphBuilder

# With 7 bits, the sums of products cannot overflow on x86 processors that lack VNNI.
_LEVELS = 63


class OnnxLayers(Layers[str]):
    """Each weight is stored under its own name, after the network's."""

    def __init__(
        self, graph: GraphBuilder, network: Network, weights: NamedWeights, input_side: int
    ) -> None:
        super().__init__(network, weights)
        self._graph, self._add, self._input_side = graph, graph.add, input_side

    def prepare(self, images: str) -> str:
        backbone, side = self.network.backbone, self.network.side
        x = self._add(
            "Cast", self._add("Transpose", images, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT
        )
        if side != self._input_side:
            sides, shrinks = [side, side], int(side < self._input_side)
            x = self._add("Resize", x, "", "", sides, axes=[2, 3], mode="linear", antialias=shrinks)
        means, spreads = (
            255 * np.reshape(v, (3, 1, 1)) for v in (backbone.means, backbone.spreads)
        )
        return self._add("Mul", self._add("Sub", x, means), 1 / spreads)

    def convolve(self, x: str, name: str, activation: str, stride: int, padding: int) -> str:
        group = len(self.weights[f"{name}.bias"]) if name.endswith("dw") else 1
        shape = {"group": group, "pads": [padding] * 4, "strides": [stride] * 2}
        x = self._add("Conv", x, self._stored(f"{name}.weight"), self._bias(name), **shape)
        return self._activated(x, activation)

    def pool(self, x: str) -> str:
        return self._add("GlobalAveragePool", x)

    def plus(self, x: str, y: str) -> str:
        return self._add("Add", x, y)

    def times(self, x: str, y: str) -> str:
        return self._add("Mul", x, y)

    def tokens(self, patches: str) -> str:
        listed = self._add("Transpose", self._add("Reshape", patches, [0, 0, -1]), perm=[0, 2, 1])
        return self.plus(self._add("Pad", listed, [0, 1, 0, 0, 0, 0]), self._stored(POSITIONS))

    def linear(self, x: str, name: str, activation: str = "") -> str:
        """onnxruntime fuses these steps into one."""
        if name in self.network.backbone.exact_layers:
            y = self._add("MatMul", x, self._add("Transpose", self._stored(f"{name}.weight")))
        else:
            kernel, constant = self.weights[f"{name}.weight"], self._graph.constant
            steps = np.abs(kernel).max(axis=1) / _LEVELS + np.float32(1e-12)
            levels = np.rint(kernel / steps[:, None]).astype(np.int8).T
            x, step, zero = self._graph.add_many(3, "DynamicQuantizeLinear", x)
            stored, zeros = f"{self.network}.{name}.weight", np.zeros(len(steps), np.int8)
            sums = self._add("MatMulInteger", x, constant(levels, stored), zero, zeros)
            scales = self.times(step, constant(steps, f"{stored}.steps"))
            y = self.times(self._add("Cast", sums, to=TensorProto.FLOAT), scales)
        return self._activated(self.plus(y, self._bias(name)), activation)

    def normalise(self, x: str, name: str) -> str:
        weights = self._stored(f"{name}.weight"), self._bias(name)
        return self._add("LayerNormalization", x, *weights, epsilon=NORM_EPSILON)

    def attend(self, queries_keys_values: str, width: int) -> str:
        parts = self._graph.add_many(3, "Split", queries_keys_values, axis=2, num_outputs=3)
        queries, keys, values = (
            self._add("Transpose", self._add("Reshape", part, [0, 0, -1, HEAD_WIDTH]), perm=order)
            for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = self._add("Mul", self._add("MatMul", queries, keys), HEAD_WIDTH**-0.5)
        mixed = self._add("MatMul", self._add("Softmax", scores), values)
        return self._add("Reshape", self._add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])

    def first_token(self, x: str) -> str:
        return self._add("Gather", x, 0, axis=1)

    def _stored(self, name: str) -> str:
        return self._graph.halved(self.weights[name], f"{self.network}.{name}")

    def _bias(self, layer: str) -> str:
        return self._stored(f"{layer}.bias")

    def _activated(self, x: str, activation: str) -> str:
        if activation == "Swish":
            return self.times(x, self._add("Sigmoid", x))
        if activation == "Gelu":
            gate = self._add("Add", self._add("Erf", self._add("Div", x, 2**0.5)), 1.0)
            return self._add("Mul", self.times(x, gate), 0.5)
        if activation == "HardSigmoid":
            return self._add(activation, x, alpha=1 / 6)  # ONNX's default slope is not PyTorch's.
        return self._add(activation, x) if activation else x


def stored_weights(graph: onnx.GraphProto, network: Network) -> NamedWeights:
    """Reads back what `OnnxLayers` has stored of this network."""
    own: dict[str, NDArray[np.float32]] = {
        tensor.name.removeprefix(f"{network}."): onnx.numpy_helper.to_array(tensor).astype(
            np.float32
        )
        for tensor in graph.initializer
        if tensor.name.startswith(f"{network}.")
    }
    for name in [name.removesuffix(".steps") for name in own if name.endswith(".steps")]:
        own[name] = (own[name] * own.pop(f"{name}.steps")).T
    return own
