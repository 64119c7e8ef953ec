"""Reads the weights to fine-tune from a model file alone."""

from dataclasses import dataclass

import numpy as np

from swarmlens.errors import InvalidInputError
from swarmlens.records import Model
from swarmlens_core.model_file import Classifier
from swarmlens_search.datasets.fingerprints import parted
from swarmlens_search.weights import Weights


@dataclass(frozen=True)
class StartModel:
    model: Model
    weights: Weights
    # See `datasets.fingerprints`.
    seen: set[str]


def read_start_model(file: bytes) -> StartModel:
    import onnx

    try:
        classifier = Classifier(file)
    except InvalidInputError as error:
        raise InvalidInputError(f"the model cannot be fine-tuned: {error}") from None
    graph = onnx.load_from_string(file).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    arrays, is_in_head = [], False
    for node in graph.node:
        own = [np.asarray(stored[name], np.float32) for name in node.input if name in stored]
        is_in_head = is_in_head or node.op_type in ("MatMul", "Gemm")
        if node.op_type == "Conv":  # ONNX has the filters first, and Keras has them last
            arrays += [kernel.transpose(2, 3, 1, 0) for kernel in own[:1]] + own[1:]
        elif is_in_head:
            arrays += own
    model = classifier.model
    return StartModel(model, Weights(arrays, list(model.sure_thresholds)), parted(classifier.seen))
