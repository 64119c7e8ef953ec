"""The mask paper's training: Adam on plain epochs."""

from collections.abc import Iterator

import keras

from swarmlens_core.pictures import Pixels
from swarmlens_search.families.conv_dense.space import KERNEL, POOL, ConvDense
from swarmlens_search.families.training import fast_layers
from swarmlens_search.families.training.optimisers import (
    Adam,
)
from swarmlens_search.families.training.regimen import Regimen
from swarmlens_search.families.training.trainer import Trainer
from swarmlens_search.families.worker_jobs import TrainJob


class Training(Regimen):
    def __init__(self, job: TrainJob, images: Pixels) -> None:
        super().__init__(job, images)
        candidate = job.candidate
        assert isinstance(candidate, ConvDense)
        keras.utils.set_random_seed(job.seed)
        layers = [fast_layers.FastPooledConvolution(n, KERNEL, POOL) for n in candidate.filters]
        layers.append(keras.layers.Flatten())
        layers += [fast_layers.FastDense(n, activation="relu") for n in candidate.neurons]
        self.network = self.fast_network([*layers, fast_layers.FastDense(len(job.data.labels))])
        optimiser = Adam(self.network.trainable_weights, candidate.learning_rate)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size)

    @staticmethod
    def stock_layers(candidate: ConvDense) -> Iterator[keras.Layer]:
        for filters in candidate.filters:
            yield keras.layers.Conv2D(filters, KERNEL, padding="same", activation="relu")
            yield keras.layers.MaxPooling2D(POOL, padding="same")
        yield keras.layers.Flatten()
        yield from (keras.layers.Dense(n, activation="relu") for n in candidate.neurons)
