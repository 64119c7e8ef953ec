"""Rewrites YuNet's graph for RGB bytes of any size, with one head for each stride."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

STRIDES = (8, 16, 32)

_HEADS = ("cls", "obj", "bbox", "kps")  # of 1, 1, 4 and 10 channels
_CHANNELS = 16
_OUTPUTS = ("scores", "offsets")


def adapt(yunet: bytes) -> bytes:
    """Input `rgb`: 1×H×W×3, sides multiples of 32. Outputs: `scores` 1×1×N, `offsets` 1×14×N."""
    model = onnx.load_from_string(yunet)
    graph = model.graph
    weights: dict[str, Any] = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
    makers = {output: node for node in graph.node for output in node.output}

    # YuNet takes BGR. Reversing its first kernel saves reversing every image.
    first_kernel = graph.node[0].input[1]
    weights[first_kernel] = weights[first_kernel][:, ::-1]
    weights["flat"] = np.array([1, _CHANNELS, -1])

    def convolution_behind(name: str) -> onnx.NodeProto:
        node = makers[name]
        return node if node.op_type == "Conv" else convolution_behind(node.input[0])

    def side_by_side(
        layers: list[onnx.NodeProto], source: str, name: str, group: int
    ) -> onnx.NodeProto:
        for slot, part in ((1, "kernel"), (2, "bias")):
            weights[f"{name}_{part}"] = np.concatenate([weights[n.input[slot]] for n in layers])
        pad = weights[f"{name}_kernel"].shape[-1] // 2
        inputs = [source, f"{name}_kernel", f"{name}_bias"]
        return helper.make_node("Conv", inputs, [name], group=group, pads=[pad] * 4)

    nodes = [
        helper.make_node("Transpose", ["rgb"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planes"], ["input"], to=TensorProto.FLOAT),
        *graph.node,
    ]
    for stride in STRIDES:
        # A head is a pointwise and a depthwise convolution; side by side they cost much less.
        depthwise = [convolution_behind(f"{head}_{stride}") for head in _HEADS]
        pointwise = [makers[node.input[0]] for node in depthwise]
        nodes += [
            side_by_side(pointwise, pointwise[0].input[0], f"pointwise_{stride}", 1),
            side_by_side(depthwise, f"pointwise_{stride}", f"depthwise_{stride}", _CHANNELS),
            helper.make_node("Reshape", [f"depthwise_{stride}", "flat"], [f"cells_{stride}"]),
        ]
    nodes += [
        helper.make_node("Concat", [f"cells_{stride}" for stride in STRIDES], ["cells"], axis=2),
        helper.make_node("Split", ["cells"], ["logits", "offsets"], axis=1, split=[2, 14]),
        helper.make_node("Sigmoid", ["logits"], ["chances"]),
        helper.make_node("Split", ["chances"], ["class", "object"], axis=1),
        helper.make_node("Mul", ["class", "object"], ["product"]),
        helper.make_node("Sqrt", ["product"], ["scores"]),
    ]

    adapted = helper.make_graph(
        _needed_for(set(_OUTPUTS), nodes),
        "yunet",
        [helper.make_tensor_value_info("rgb", TensorProto.UINT8, [1, "height", "width", 3])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in _OUTPUTS],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    graph.CopyFrom(adapted)
    return bytes(model.SerializeToString())


def _needed_for(outputs: set[str], nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """onnxruntime would run the old heads too, although nothing reads them."""
    needed = []
    for node in reversed(nodes):
        if outputs.intersection(node.output):
            outputs = outputs.union(node.input)
            needed.append(node)
    return needed[::-1]
