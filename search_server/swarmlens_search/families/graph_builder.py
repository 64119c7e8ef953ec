"""Writes an ONNX graph one operation at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from swarmlens_core.model_file import INPUT

_OPSET, _IR_VERSION = 18, 8


class GraphBuilder:
    """Values are known by their names, which all begin with `prefix`."""

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = prefix

    def add(self, operation: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        return self.add_many(1, operation, *inputs, **attributes)[0]

    def add_many(
        self, outputs: int, operation: str, *inputs: str | ArrayLike, **attributes: Any
    ) -> list[str]:
        """Adds a node, with any arrays among its inputs as constants, and names its outputs."""
        given = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        names = [f"{self._prefix}v{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(operation, given, names, **attributes))
        return names

    def constant(self, values: ArrayLike, name: str = "") -> str:
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.char == "d" else array
        name = name or f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def halved(self, values: NDArray[np.floating], name: str = "") -> str:
        """Stores floats in 16 bits. onnxruntime widens them once, when it loads the file."""
        return self.add(
            "Cast", self.constant(values.astype(np.float16), name), to=TensorProto.FLOAT
        )

    def file(self, shape: tuple[int, int], outputs: Mapping[str, str]) -> bytes:
        """The graph takes images of this shape, and lacks whatever the outputs do not need."""
        nodes = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        needed = set(outputs.values())
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        sides: list[str | int] = ["N", *shape, 3]
        graph = helper.make_graph(
            nodes[::-1],
            "swarmlens",
            [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, sides)],
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["N", None]) for n in outputs],
            [constant for constant in self.constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
        return bytes(model.SerializeToString())
