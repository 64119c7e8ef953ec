"""Turns the winner into an ONNX file, checks it against Keras, and scores it on test data."""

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
from swarmlens_search.jobs import Exported, ExportJob, TimingJob
from swarmlens_search.training.networks import load_weights, stock_network

_OPSET = 17
_CHECKED_IMAGES = 32
_TIMED_RUNS = 50
_TOLERANCE = 1e-3
_IMAGES_PER_READ = 256


def export_and_score(job: ExportJob, view: Pixels) -> Exported:
    data = job.data
    network = stock_network(job.candidate, len(data.labels), data.channel_means)
    load_weights(network, job.weights)
    graph = _to_onnx(network)
    classifier = Classifier(with_metadata(graph, job.model))
    require_agreement(network, classifier, view[data.validation.rows[:_CHECKED_IMAGES]])

    # The scores are those of the file itself, run as the inference server runs it.
    predicted = tuple(
        data.labels[number]
        for start in range(0, len(job.test), _IMAGES_PER_READ)
        for number in classifier.probabilities(
            view[job.test.rows[start : start + _IMAGES_PER_READ]]
        ).argmax(axis=1)
    )
    truth = (data.labels[number] for number in job.test.classes)
    model = replace(job.model, test=score(data.labels, zip(truth, predicted, strict=True)))
    return Exported(with_metadata(graph, model), model, predicted)


def time_networks(job: TimingJob) -> list[float]:
    """Milliseconds for one image in onnxruntime. Untrained weights take as long as any."""
    latencies = []
    for candidate in job.candidates:
        session = open_session(_to_onnx(stock_network(candidate, job.classes, (1, 2, 3))))
        image = {INPUT: np.zeros((1, candidate.image_size, candidate.image_size, 3), np.uint8)}
        runs = timeit.repeat(partial(session.run, None, image), number=1, repeat=_TIMED_RUNS)
        latencies.append(1000 * float(np.median(runs)))
    return latencies


def require_agreement(network: keras.Model, classifier: Classifier, images: Pixels) -> None:
    gap = np.abs(classifier.probabilities(images) - tf.nn.softmax(network(images)).numpy()).max()
    if not gap <= _TOLERANCE:
        raise SwarmlensError(
            f"the exported model's probabilities differ from Keras's by {gap:.2g}: "
            "install the library versions in constraints.txt"
        )


def _to_onnx(network: keras.Model) -> bytes:
    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def classify(image: tf.Tensor) -> dict[str, tf.Tensor]:
        return {OUTPUT: tf.nn.softmax(network(image))}

    signature = [tf.TensorSpec(network.input_shape, tf.uint8, name=INPUT)]
    proto, _ = tf2onnx.convert.from_function(classify, signature, opset=_OPSET)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    return bytes(proto.SerializeToString())
