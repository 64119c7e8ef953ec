"""Trains a user's network: one cycle of Adam, on cross-entropy plus its layers' own penalties."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from swarmlens.errors import InvalidInputError, NotReadyError
from swarmlens_core.pictures import Pixels
from swarmlens_search.class_files import ClassFile
from swarmlens_search.families.own.declaration import KerasSpace
from swarmlens_search.families.own.space import CHANGED, Own, declaration_of
from swarmlens_search.families.training.optimisers import CyclingAdam
from swarmlens_search.families.training.regimen import Regimen
from swarmlens_search.families.training.trainer import Trainer
from swarmlens_search.families.worker_jobs import TrainJob


class Training(Regimen):
    hurries = True
    is_balanced = True

    def __init__(self, job: TrainJob, images: Pixels) -> None:
        super().__init__(job, images)
        keras.utils.set_random_seed(job.seed)
        candidate, data = job.candidate, job.data
        self.network = self.stock_network(candidate, len(data.labels), data.channel_means)
        optimiser = CyclingAdam(self.network.trainable_weights, candidate.learning_rate)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size, self._loss)

    @staticmethod
    def stock_layers(candidate: Own) -> Iterator[keras.Layer]:
        if candidate.file is None:
            raise NotReadyError(CHANGED)
        image = keras.Input((*candidate.shape, 3))
        try:
            features = _declaration(candidate.file)().build(image, dict(candidate.values))
            if not (isinstance(features, keras.KerasTensor) and len(features.shape) == 2):
                raise ValueError("it must return a vector for each image: pool or flatten last")
            yield keras.Model(image, features)
        except Exception as error:
            raise InvalidInputError(
                f"{candidate.class_name}.build failed with {candidate.describe()}: "
                f"{candidate.file.cause(error)}"
            ) from error

    def finish(self) -> None:
        """Batch norm takes its moments afresh, since moving ones lag in a short training."""
        normalisations = list(_normalisations(self.network))
        for layer in normalisations:
            layer.momentum = 0.0
        if normalisations:
            self.network(tf.constant(self.sample()), training=True)

    def _loss(self, classes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        penalty = sum(self.network.losses)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(classes, logits) + penalty


@lru_cache(maxsize=8)
def _declaration(file: ClassFile) -> type[KerasSpace]:
    return declaration_of(file.load(), file)


def _normalisations(part: Any) -> Iterator[keras.Layer]:
    """A model lists its layers, and a user's own layer has them among its attributes."""
    if isinstance(part, keras.layers.BatchNormalization):
        yield part
    elif isinstance(part, list | tuple):
        for one in part:
            yield from _normalisations(one)
    elif isinstance(part, keras.Model):
        yield from _normalisations(part.layers)
    elif isinstance(part, keras.Layer):
        yield from _normalisations([v for name, v in vars(part).items() if name[0] != "_"])
