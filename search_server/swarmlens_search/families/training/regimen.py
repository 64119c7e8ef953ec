"""How a Keras family trains its candidates: the network, optimiser, loss and images fed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families import calibration
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.training import sampling
from swarmlens_search.families.training.fast_layers import FastCentring
from swarmlens_search.families.training.trainer import Trainer
from swarmlens_search.families.worker_jobs import Logits, TrainJob

# The mask paper only subtracts the means. This brings the result to about unit spread.
INPUT_SCALE = 1 / 64

_PIXELS_FOR_MOMENTS = 1_000_000


class Regimen(ABC):
    """One training. By default it has plain epochs and ignores the clock, as in the papers."""

    precision = "float32"
    # Whether the schedule is hurried so that it ends at the deadline.
    hurries = False
    # Whether every class counts equally in its scores, and the loss is calibrated.
    is_balanced = False
    # A subclass sets these two when it is made.
    network: keras.Model
    trainer: Trainer

    def __init__(self, job: TrainJob, images: Pixels) -> None:
        self.job, self.images = job, images
        self.rng = np.random.default_rng([job.seed, 1])

    @staticmethod
    @abstractmethod
    def stock_layers(candidate: Any) -> Iterator[keras.Layer]:
        """The layers between the input and the output layer, as they are exported."""

    @classmethod
    def stock_network(
        cls, candidate: Candidate, classes: int, means: Sequence[float]
    ) -> keras.Model:
        """The network that is exported. It takes uint8 RGB and gives logits."""
        # The offsets fill a row, since onnxruntime is slow to broadcast 3 values.
        offsets = [[-mean * INPUT_SCALE for mean in means]] * candidate.shape[1]
        centring = keras.layers.Rescaling(INPUT_SCALE, offsets)
        return _chain(
            candidate, [centring, *cls.stock_layers(candidate), keras.layers.Dense(classes)]
        )

    def fast_network(self, layers: Iterable[keras.Layer]) -> keras.Model:
        centring = FastCentring(self.job.data.channel_means, INPUT_SCALE)
        return _chain(self.job.candidate, [centring, *layers])

    def stock_weights(self) -> list[NDArray[np.float32]]:
        """The trained weights, as `stock_network` takes them."""
        layers = self.network.layers
        getters = (getattr(layer, "stock_weights", layer.get_weights) for layer in layers)
        return [array for get in getters for array in get()]

    def chunks(self) -> Iterator[tuple[Pixels, np.ndarray]]:
        """Yields images with their labels, as its trainer takes them."""
        return ((self.images[c.rows], c.classes) for c in sampling.shuffled_epochs(self.job))

    def after_chunk(self, span: tuple[float, float]) -> None:  # noqa: B027 (it is optional)
        """`span` is the part of the schedule that the chunk took."""

    def finish(self) -> None:  # noqa: B027
        """It is called after the last chunk."""

    def tolerated(self, probabilities: Callable[[Pixels], Logits]) -> tuple[str, ...]:
        """The transforms that leave the trained network's answers as they are."""
        return ()

    def sure_thresholds(self, probabilities: Logits, classes: Classes) -> list[float]:
        if start := self.job.data.start:  # A fine-tuning has too few images to set them anew.
            return start.thresholds_for(len(self.job.data.labels))
        if self.job.data.folds is not None:
            return calibration.pooled_sure_thresholds(probabilities, classes)
        return calibration.sure_thresholds(probabilities, classes)

    def sample(self) -> Pixels:
        """Training images for batch norm. Rows are in hash order, so the first are a fair draw."""
        count = min(max(_PIXELS_FOR_MOMENTS // self.images[0, ..., 0].size, 32), 512)
        return self.images[self.job.data.train.rows[:count]]


def _chain(candidate: Candidate, layers: list[keras.Layer]) -> keras.Model:
    return keras.Sequential([keras.Input((*candidate.shape, 3), dtype="uint8"), *layers])
