"""Turns a trial into an ONNX file, checks it against Keras, and scores it on test data."""

import timeit
from dataclasses import replace
from functools import partial

import keras
import numpy as np
import tensorflow as tf
import tf2onnx

from swarmlens.errors import SwarmlensError
from swarmlens.scores import score
from swarmlens_core.model_file import INPUT, OUTPUT, Classifier, with_metadata
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.views import in_pieces
from swarmlens_search.jobs import Exported, ExportJob, Footprint, FootprintJob
from swarmlens_search.training.networks import stock_network
from swarmlens_search.weights import Weights

_OPSET = 17
_CHECKED_IMAGES = 32
_TIMED_ROUNDS, _RUNS_IN_A_ROUND = 5, 11
_TOLERANCE = 1e-3


def export_and_score(job: ExportJob, view: Pixels) -> Exported:
    data, weights = job.data, Weights.load(job.weights)
    network = stock_network(job.candidate, len(data.labels), data.channel_means)
    network.set_weights(weights.arrays)
    graph = _to_onnx(network)
    model = replace(job.model, sure_thresholds=tuple(weights.sure_thresholds))
    classifier = Classifier(with_metadata(graph, model))
    require_agreement(network, classifier, view[data.validation.rows[:_CHECKED_IMAGES]])

    # The scores are those of the file itself, run as the inference server runs it.
    test, predicted = job.test, tuple[str, ...]()
    if len(test):
        numbers = in_pieces(classifier.probabilities, view, test.examples.rows).argmax(axis=1)
        predicted = tuple(data.labels[number] for number in numbers)
        truth = (data.labels[number] for number in test.examples.classes)
        pairs = zip(truth, predicted, strict=True)
        model = replace(model, test=score(data.labels, pairs, test.groups))
    file = with_metadata(graph, model, test.seen)
    return Exported(file, model, predicted, _footprint(file))


def measure(job: FootprintJob) -> Footprint:
    """Of the graph without metadata. Untrained weights take as long as any."""
    network = stock_network(job.candidate, job.classes, (1, 2, 3))
    rng = np.random.default_rng(0)  # the converter would store equal arrays only once
    network.set_weights([rng.normal(0, 0.05, w.shape) ** 2 for w in network.weights])
    return _footprint(_to_onnx(network))


def require_agreement(network: keras.Model, classifier: Classifier, images: Pixels) -> None:
    gap = np.abs(classifier.probabilities(images) - tf.nn.softmax(network(images)).numpy()).max()
    if not gap <= _TOLERANCE:
        raise SwarmlensError(
            f"the exported model's probabilities differ from Keras's by {gap:.2g}: "
            "install the library versions in constraints.txt"
        )


def _footprint(file: bytes) -> Footprint:
    session = open_session(file)
    image = {INPUT: np.zeros((1, *session.get_inputs()[0].shape[1:]), np.uint8)}
    runs = timeit.repeat(
        partial(session.run, None, image), number=1, repeat=_TIMED_ROUNDS * _RUNS_IN_A_ROUND
    )
    # The calmest round, since other trials share the machine.
    rounds = np.median(np.reshape(runs, (_TIMED_ROUNDS, -1)), axis=1)
    return Footprint(len(file), 1000 * float(rounds.min()))


def _to_onnx(network: keras.Model) -> bytes:
    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def classify(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return {OUTPUT: tf.nn.softmax(network(image))}

    signature = [tf.TensorSpec(network.input_shape, tf.uint8, name=INPUT)]
    proto, _ = tf2onnx.convert.from_function(classify, signature, opset=_OPSET)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    return bytes(proto.SerializeToString())
