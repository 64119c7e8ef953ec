"""Rewrites YuNet's graph for RGB bytes of any size, with two outputs in place of twelve."""

import onnx
from onnx import TensorProto, helper, numpy_helper

STRIDES = (8, 16, 32)


def adapt(yunet: bytes) -> bytes:
    """Input `rgb`: 1×H×W×3, sides multiples of 32. Outputs `scores` and `offsets`, a row a cell."""
    model = onnx.load_from_string(yunet)
    graph = model.graph

    # YuNet takes BGR. Reversing its first kernel saves reversing every image.
    (kernel,) = (t for t in graph.initializer if t.name == graph.node[0].input[1])
    kernel.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(kernel)[:, ::-1], kernel.name))

    def joined(head: str) -> onnx.NodeProto:
        return helper.make_node("Concat", [f"{head}_{s}" for s in STRIDES], [head], axis=1)

    nodes = [
        helper.make_node("Transpose", ["rgb"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planes"], ["input"], to=TensorProto.FLOAT),
        *graph.node,
        *map(joined, ("cls", "obj", "bbox")),
        helper.make_node("Mul", ["cls", "obj"], ["product"]),
        helper.make_node("Sqrt", ["product"], ["scores"]),
        helper.make_node("Identity", ["bbox"], ["offsets"]),
    ]
    adapted = helper.make_graph(
        _needed_for({"scores", "offsets"}, nodes),
        "yunet",
        [helper.make_tensor_value_info("rgb", TensorProto.UINT8, [1, "height", "width", 3])],
        [
            helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, "cells", 1]),
            helper.make_tensor_value_info("offsets", TensorProto.FLOAT, [1, "cells", 4]),
        ],
        graph.initializer,
    )
    graph.CopyFrom(adapted)
    return bytes(model.SerializeToString())


def _needed_for(outputs: set[str], nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Drops the landmark heads, which onnxruntime would run although nothing reads them."""
    needed = []
    for node in reversed(nodes):
        if outputs.intersection(node.output):
            outputs = outputs.union(node.input)
            needed.append(node)
    return needed[::-1]
