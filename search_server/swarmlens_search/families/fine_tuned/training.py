"""Fine-tunes a backbone with Adam in one cycle, at a rate for each stage."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from swarmlens_core.pictures import Pixels
from swarmlens_search.families.backbones.weights import weights_of
from swarmlens_search.families.fine_tuned.network import TunedNetwork
from swarmlens_search.families.fine_tuned.space import STAGES, FineTuned
from swarmlens_search.families.training.feed import Feed
from swarmlens_search.families.training.optimisers import CyclingAdam, Moment
from swarmlens_search.families.training.precision import best_precision
from swarmlens_search.families.training.regimen import Regimen
from swarmlens_search.families.worker_jobs import TrainJob
from swarmlens_search.recipes import recipe_named
from swarmlens_search.recipes.recipe import Targets


class Training(Regimen):
    hurries = is_balanced = True

    def __init__(self, job: TrainJob, images: Pixels) -> None:
        super().__init__(job, images)
        assert isinstance(job.candidate, FineTuned)
        self._candidate = candidate = job.candidate
        self.precision, classes = best_precision(), len(job.data.labels)
        weights, head = weights_of(candidate.network), list[np.ndarray]()
        if job.data.start:
            arrays = job.data.start.widened(classes)
            weights, head = dict(zip(sorted(weights), arrays, strict=False)), arrays[-2:]
        tuned = TunedNetwork(candidate.network, weights, classes, head, self.precision)
        self.network = keras.Sequential([keras.Input((*candidate.shape, 3), dtype="uint8"), tuned])
        # A training step costs far more than a drawing, so each drawing is used once.
        self._feed = Feed(job, images, recipe_named(candidate.recipe), self.rng, 1)
        optimiser = _AdamByStage(self.network.trainable_weights, candidate.rates)
        self.trainer = self._feed.trainer(self.network, optimiser, candidate.label_smoothing)

    @staticmethod
    def stock_layers(candidate: Any) -> Iterator[keras.Layer]:
        raise NotImplementedError("its family writes the graph from the weights alone")

    def chunks(self) -> Iterator[tuple[Pixels, Targets]]:
        return self._feed.chunks(self._candidate)


class _AdamByStage:
    def __init__(self, weights: Sequence[keras.Variable], rates: Sequence[float]) -> None:
        blocks = [_block_of(weight.name) for weight in weights]
        last = max(block for block in blocks if block is not None and block < np.inf)
        self._stages = [
            STAGES - 1 if block is None else int(min(block, last) * (STAGES - 1) / (last + 1))
            for block in blocks
        ]
        self._adams = [
            CyclingAdam(self._of_stage(stage, weights), rate) for stage, rate in enumerate(rates)
        ]

    def apply(self, gradients: Sequence[tf.Tensor], moment: Moment) -> None:
        for stage, adam in enumerate(self._adams):
            adam.apply(self._of_stage(stage, gradients), moment)

    def _of_stage(self, stage: int, things: Sequence[Any]) -> list[Any]:
        return [thing for thing, own in zip(things, self._stages, strict=True) if own == stage]


def _block_of(name: str) -> float | None:
    """Layers before the blocks count as the first, and those after them as the last."""
    first, second, *_ = [*name.split("."), ""]
    if first == "blocks":
        return int(second)
    return None if first == "head" else np.inf if first in ("norm", "conv_head") else 0
