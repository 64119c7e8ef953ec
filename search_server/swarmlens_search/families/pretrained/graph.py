"""Builds the ONNX graph of a backbone and its features from timm's weights, without torch."""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_search.families.pretrained.backbones import Backbone, weights_of

# Each kind of feature has the stride of its map, and the cells along a side of its grid.
_GRIDS = {"mean_32": (32, 1), "mean_16": (16, 1), "mean_8": (8, 1)}
_GRIDS |= {"grid_32": (32, 3), "grid_16": (16, 4)}
_COVARIANCES = {"covariance_16": 16, "covariance_8": 8}
KINDS = ("head", *_GRIDS, *_COVARIANCES)

_IMAGENET_MEANS, _IMAGENET_SPREADS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORM_EPSILON = 1e-5
_NEWTON_SCHULZ_STEPS = 5
_OPSET, _IR_VERSION = 17, 8


def feature_graph(backbone: Backbone, side: int) -> bytes:
    """Its outputs are a row for each image, for each of `KINDS`."""
    graph = _Graph(backbone, side)
    return graph.file({kind: graph.feature(kind) for kind in KINDS})


def classifier_graph(
    backbone: Backbone, side: int, kinds: Sequence[str], head: Sequence[NDArray[np.float32]]
) -> bytes:
    """`head` is the kernel and the bias for the features of these kinds, side by side."""
    graph = _Graph(backbone, side)
    features = graph.add("Concat", *map(graph.feature, kinds), axis=1)
    return graph.file({OUTPUT: graph.add("Softmax", graph.add("Gemm", features, *head))})


class _Graph:
    def __init__(self, backbone: Backbone, side: int) -> None:
        self._weights, self._side = weights_of(backbone), side
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        # These are the last map at each stride, and the channels of each map.
        self._maps: dict[int, str] = {}
        self._channels: dict[str, int] = {}
        self._head = self._add_backbone(backbone)

    def add(self, operation: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Adds a node, with any arrays among its inputs as constants, and returns its output."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def feature(self, kind: str) -> str:
        if kind == "head":
            return self.add("Flatten", self._head)
        stride = _COVARIANCES.get(kind) or _GRIDS[kind][0]
        channels, side = self._channels[self._maps[stride]], -(-self._side // stride)
        rows = self.add("Reshape", self._maps[stride], np.array([-1, channels, side * side]))
        if kind in _COVARIANCES:
            return self.add("Flatten", self._root_of_covariance(rows, channels, side * side))
        # Each cell is the mean of the positions under it, by how much of each it covers.
        cells = _GRIDS[kind][1]
        shares = np.eye(side).repeat(cells, axis=1).reshape(side, cells, side).mean(axis=2)
        return self.add("Flatten", self.add("MatMul", rows, np.kron(shares, shares)))

    def file(self, outputs: dict[str, str]) -> bytes:
        """It leaves out whatever the outputs do not need."""
        nodes = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        needed = set(outputs.values())
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        shape: list[str | int] = ["N", self._side, self._side, 3]
        graph = helper.make_graph(
            nodes[::-1],
            "pretrained",
            [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, shape)],
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["N", None]) for n in outputs],
            [constant for constant in self._constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
        return bytes(model.SerializeToString())

    def _constant(self, values: ArrayLike) -> str:
        array, name = np.asarray(values), f"constant_{len(self._constants)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def _add_backbone(self, backbone: Backbone) -> str:
        """Returns what timm's own classifier is given."""
        means, spreads = (np.reshape(v, (3, 1, 1)) for v in (_IMAGENET_MEANS, _IMAGENET_SPREADS))
        planes = self.add("Transpose", INPUT, perm=[0, 3, 1, 2])
        x = self.add("Sub", self.add("Cast", planes, to=TensorProto.FLOAT), 255 * means)
        last = backbone.activations[-1]
        x = self.add("Mul", x, 1 / (255 * spreads))
        x, total = self._convolve(x, "conv_stem", "bn1", last, stride=2), 2
        for stage, stride in enumerate(backbone.strides):
            names = (f"blocks.{stage}.{block}" for block in count())
            for name in takewhile(lambda name: f"{name}.bn1.weight" in self._weights, names):
                x = self._block(x, name, backbone.activations[stage], stride)
                total, stride = total * stride, 1
            self._maps[total] = x
        if "bn2.weight" in self._weights:  # EfficientNet widens its last map, and then pools it.
            self._maps[total] = self._convolve(x, "conv_head", "bn2", last)
            return self.add("GlobalAveragePool", self._maps[total])
        return self._convolve(self.add("GlobalAveragePool", x), "conv_head", "", last)

    def _block(self, inputs: str, name: str, activation: str, stride: int) -> str:
        norms = (f"{name}.bn{number}" for number in count(1))
        if f"{name}.conv.weight" in self._weights:
            return self._convolve(inputs, f"{name}.conv", next(norms), activation)
        x, is_widened = inputs, f"{name}.conv_pwl.weight" in self._weights
        if is_widened:
            x = self._convolve(x, f"{name}.conv_pw", next(norms), activation)
        x = self._convolve(x, f"{name}.conv_dw", next(norms), activation, stride)
        if f"{name}.se.conv_reduce.weight" in self._weights:
            inner, outer = (
                ("Swish", "Sigmoid") if activation == "Swish" else ("Relu", "HardSigmoid")
            )
            gate = self._convolve(
                self.add("GlobalAveragePool", x), f"{name}.se.conv_reduce", "", inner
            )
            x = self.add("Mul", x, self._convolve(gate, f"{name}.se.conv_expand", "", outer))
        x = self._convolve(x, f"{name}.conv_pw{'l' * is_widened}", next(norms), "")
        if stride == 1 and (channels := self._channels[x]) == self._channels[inputs]:
            x = self.add("Add", x, inputs)
            self._channels[x] = channels
        return x

    def _convolve(self, x: str, name: str, norm: str, activation: str, stride: int = 1) -> str:
        """Batch norm is folded into the convolution."""
        w = self._weights
        kernel, bias = w[f"{name}.weight"], w.get(f"{name}.bias", 0.0)
        if norm:
            scale = w[f"{norm}.weight"] / np.sqrt(w[f"{norm}.running_var"] + _NORM_EPSILON)
            kernel = kernel * scale[:, None, None, None]
            bias = w[f"{norm}.bias"] - w[f"{norm}.running_mean"] * scale
        group, pads = len(kernel) if name.endswith("dw") else 1, [kernel.shape[-1] // 2] * 4
        x = self.add("Conv", x, kernel, bias, group=group, pads=pads, strides=[stride] * 2)
        if activation == "Swish":
            x = self.add("Mul", x, self.add("Sigmoid", x))
        elif activation == "HardSigmoid":
            x = self.add(activation, x, alpha=1 / 6)  # ONNX's default slope is not PyTorch's.
        elif activation:
            x = self.add(activation, x)
        self._channels[x] = len(kernel)
        return x

    def _root_of_covariance(self, rows: str, channels: int, positions: int) -> str:
        """Approximates the matrix square root of the channels' covariance by products alone."""
        centred = self.add("Sub", rows, self.add("ReduceMean", rows, axes=[2]))
        products = self.add("MatMul", centred, self.add("Transpose", centred, perm=[0, 2, 1]))
        trace = self.add("Add", self.add("ReduceSumSquare", centred, axes=[1, 2]), 1e-6)
        root, inverse = self.add("Div", products, trace), ""
        three_halves = self._constant(1.5 * np.eye(channels))
        for _ in range(_NEWTON_SCHULZ_STEPS):
            both = self.add("MatMul", inverse, root) if inverse else root
            step = self.add("Sub", three_halves, self.add("Mul", both, 0.5))
            root = self.add("MatMul", root, step)
            inverse = self.add("MatMul", step, inverse) if inverse else step
        return self.add("Mul", root, self.add("Sqrt", self.add("Div", trace, float(positions))))
