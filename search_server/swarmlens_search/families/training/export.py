"""Turns a Keras network into an ONNX graph, and checks the graph against it."""

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from numpy.typing import NDArray

from swarmlens.errors import SwarmlensError
from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.families.family import Graph
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.training.regimen import Regimen
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import ExportJob

_OPSET = 17
_CHECKED_IMAGES = 32
_TOLERANCE = 1e-3


def checked_graph(kind: type[Regimen], job: ExportJob, decoded: Pixels) -> Graph:
    network = kind.stock_network(job.candidate, len(job.data.labels), job.data.channel_means)
    network.set_weights(arrays := Weights.load(job.weights).arrays)
    graph = _to_onnx(network)
    require_agreement(network, graph, decoded[job.data.train.rows[:_CHECKED_IMAGES]])
    return Graph(graph, _names_of(arrays, graph) if job.model.recipe else ())


def untrained_graph(kind: type[Regimen], candidate: Candidate, classes: int) -> bytes:
    network = kind.stock_network(candidate, classes, (1, 2, 3))
    rng = np.random.default_rng(0)  # the converter would store equal arrays only once
    network.set_weights([rng.normal(0, 0.05, w.shape) ** 2 for w in network.weights])
    return _to_onnx(network)


def require_agreement(network: keras.Model, graph: bytes, images: Pixels) -> None:
    (probabilities,) = open_session(graph).run([OUTPUT], {INPUT: images})
    gap = np.abs(probabilities - tf.nn.softmax(network(images)).numpy()).max()
    if not gap <= _TOLERANCE:
        raise SwarmlensError(
            f"the exported model's probabilities differ from Keras's by {gap:.2g}: "
            "install the library versions in constraints.txt"
        )


def _names_of(arrays: list[NDArray[np.float32]], graph: bytes) -> tuple[str, ...]:
    """The converter chooses the names, so each weight is found by its values."""
    tensors = onnx.load_from_string(graph).graph.initializer
    names = {onnx.numpy_helper.to_array(tensor).tobytes(): tensor.name for tensor in tensors}
    return tuple(names[(a.transpose(3, 2, 0, 1) if a.ndim == 4 else a).tobytes()] for a in arrays)


def _to_onnx(network: keras.Model) -> bytes:
    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def classify(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return {OUTPUT: tf.nn.softmax(network(image))}

    signature = [tf.TensorSpec(network.input_shape, tf.uint8, name=INPUT)]
    proto, _ = tf2onnx.convert.from_function(classify, signature, opset=_OPSET)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    return bytes(proto.SerializeToString())
