"""A whole family in one file, with no TensorFlow: the nearest mean colour."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from scipy.special import log_softmax

from swarmlens_search.families import FAMILIES
from swarmlens_search.families.family import Family, Graph
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Trained


@dataclass(frozen=True)
class Centroids(Candidate):
    def hyperparameters(self):
        return {"learning_rate": self.learning_rate}

    def describe(self):
        return f"mean colours, scaled by {self.learning_rate:.2g}"

    def layers(self):
        return ["mean colour"]

    def multiply_adds(self):
        return 3 * self.image_size**2

    def work_per_image(self):
        return self.multiply_adds()


class CentroidSpace(Space):
    class Settings(Space.Settings):
        image_size: int = 8

    genes, candidate_type = ("learning_rate",), Centroids

    def decode(self, point):
        return Centroids(self.settings.image_size, 1, 8, 1e-4 + 1e-3 * float(point[0]))


class CentroidFamily(Family):
    def train(self, job, images):
        train, validation = job.data.train, job.data.validation
        colours, held = (images[part.rows].mean(axis=(1, 2)) for part in (train, validation))
        colours += np.random.default_rng(job.seed).normal(0, 0.1, colours.shape)
        means = np.array([colours[train.classes == n].mean(0) for n in np.unique(train.classes)])
        scale = job.candidate.learning_rate
        arrays = [np.float32(2 * scale * means.T), np.float32(-scale * (means**2).sum(axis=1))]
        logs = log_softmax(held @ arrays[0] + arrays[1], axis=1)
        return Trained(
            weights=Weights(arrays, [0.8] * len(means)).dump(),
            parameters=means.size + len(means),
            images=job.images,
            validation_accuracy=float(np.mean(logs.argmax(axis=1) == validation.classes)),
            validation_balanced_accuracy=None,
            validation_loss=-float(logs[np.arange(len(logs)), validation.classes].mean()),
            tolerates=(),
            seconds=1e-3,
            seconds_per_image=1e-3 / job.images,
            curve=(),
            platform="numpy",
        )

    def export(self, job, images):
        return Graph(_graph(job.candidate, *Weights.load(job.weights).arrays))

    def untrained_graph(self, candidate, classes):
        return _graph(candidate, np.ones((3, classes), np.float32), np.ones(classes, np.float32))


def _graph(candidate, kernel, bias):
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["colour"], axes=[1, 2], keepdims=0),
        helper.make_node("Gemm", ["colour", "kernel", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "centroids",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["N", *candidate.shape, 3])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", len(bias)])],
        [numpy_helper.from_array(kernel, "kernel"), numpy_helper.from_array(bias, "bias")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


FAMILIES["centroids"] = CentroidFamily(CentroidSpace)
