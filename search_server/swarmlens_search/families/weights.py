"""What a trial leaves for the export, as bytes that hold no pickle."""

import io
from collections.abc import Container
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray

from swarmlens.api.records import Model
from swarmlens_search.families.unknown import Familiar

_MOST_FOR_A_NEW_CLASS = 0.95


@dataclass(frozen=True)
class Weights:
    # The arrays are calibrated, and in the order of the stock network's weights.
    arrays: list[NDArray[np.float32]]
    sure_thresholds: list[float]
    # Weights from a model file also bring what that model knows as familiar.
    familiar: Familiar | None = None
    # A network that left folds out also brings its logits for their images.
    left_out: NDArray[np.float32] | None = None

    def thresholds_for(self, classes: int) -> list[float]:
        """A new class is as hard to be sure of as the middle one of the old."""
        old = self.sure_thresholds
        return old + [min(_MOST_FOR_A_NEW_CLASS, median(old))] * (classes - len(old))

    def calibrated(self, logit_scale: float, sure_thresholds: list[float]) -> Self:
        *body, kernel, bias = self.arrays
        arrays = [*body, kernel * logit_scale, bias * logit_scale]
        return replace(self, arrays=arrays, sure_thresholds=sure_thresholds)

    def widened(self, classes: int) -> list[NDArray[np.float32]]:
        """The last layer gets room for new classes, which start as the mean of the old."""
        *body, kernel, bias = self.arrays
        more = (0, classes - len(bias))
        return [*body, np.pad(kernel, ((0, 0), more), "mean"), np.pad(bias, more, "mean")]

    def dump(self) -> bytes:
        file = io.BytesIO()
        named: dict[str, Any] = {} if self.left_out is None else {"left_out": self.left_out}
        np.savez(file, np.array(self.sure_thresholds), *self.arrays, **named)
        return file.getvalue()

    @classmethod
    def load(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            named = dict(stored)
        left_out = named.pop("left_out", None)
        thresholds, *arrays = named.values()
        return cls(arrays, thresholds.tolist(), left_out=left_out)

    @classmethod
    def from_model_file(cls, file: bytes, model: Model) -> Self:
        assert model.recipe is not None
        graph = onnx.load_from_string(file).graph
        stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        names = model.recipe.weight_names or _names_in_format_1(graph, stored)
        arrays = [np.asarray(stored[name], np.float32) for name in names]
        # ONNX has a kernel's filters first, and Keras has them last.
        arrays = [a.transpose(2, 3, 1, 0) if a.ndim == 4 else a for a in arrays]
        return cls(arrays, list(model.sure_thresholds), Familiar.read(graph))


def _names_in_format_1(graph: Any, stored: Container[str]) -> list[str]:
    """Those files do not name their weights, but their nodes are in the order of the layers."""
    head = next(n for n, node in enumerate(graph.node) if node.op_type in ("MatMul", "Gemm"))
    nodes = (node for n, node in enumerate(graph.node) if node.op_type == "Conv" or n >= head)
    return [name for node in nodes for name in node.input if name in stored]
