"""The family that trains a pretrained network in Keras, and writes its graph without Keras."""

import numpy as np
import onnx
from numpy.typing import NDArray

from swarmlens.api.records import Model
from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_core.pictures import Pixels
from swarmlens_search.families.backbones.architectures import last_features
from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.backbones.onnx_layers import OnnxLayers, stored_weights
from swarmlens_search.families.backbones.weights import weights_of
from swarmlens_search.families.family import Graph, KerasFamily
from swarmlens_search.families.fine_tuned.space import FineTuned
from swarmlens_search.families.graph_builder import GraphBuilder
from swarmlens_search.families.pretrained.graph import LEAST_REACH
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.unknown import Known
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import ExportJob

_HEAD_NAMES = ("head.kernel", "head.bias")


class FineTunedFamily(KerasFamily):
    """A trial's weights are the backbone's in the order of their names, and then the head's."""

    def export(self, job: ExportJob, images: Pixels) -> Graph:
        return tuned_graph(job.candidate, len(job.data.labels), Weights.load(job.weights).arrays)

    def untrained_graph(self, candidate: Candidate, classes: int) -> Graph:
        return tuned_graph(candidate, classes, [])

    def restore(self, file: bytes, model: Model) -> Weights:
        assert model.recipe is not None
        network = Network.parse("{backbone}@{side}".format_map(model.recipe.settings))
        body = stored_weights(onnx.load_from_string(file).graph, network)
        weights = Weights.from_model_file(file, model)
        weights.arrays[:0] = [body[name] for name in sorted(body)]
        return weights


def tuned_graph(candidate: Candidate, classes: int, arrays: list[NDArray[np.float32]]) -> Graph:
    assert isinstance(candidate, FineTuned)
    graph, weights = GraphBuilder(), weights_of(candidate.network)
    weights |= zip(sorted(weights), arrays, strict=False)
    last = last_features(OnnxLayers(graph, candidate.network, weights, candidate.image_size), INPUT)
    features = graph.add("Flatten", last.value)
    head = arrays[-2:] or [np.zeros((last.channels, classes), "f4"), np.zeros(classes, "f4")]
    logits = graph.add("Gemm", features, *map(graph.constant, head, _HEAD_NAMES))
    file = graph.file(candidate.shape, {OUTPUT: graph.add("Softmax", logits)})
    return Graph(file, _HEAD_NAMES, Known((features,), last.channels, LEAST_REACH))
