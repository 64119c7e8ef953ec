"""One cycle of Muon on balanced, varied batches, ending with an average of the weights."""

from collections.abc import Callable, Iterator

import numpy as np

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import DecodedImages
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.compact import network
from swarmlens_search.families.compact.muon import Muon
from swarmlens_search.families.compact.space import Compact
from swarmlens_search.families.compact.tolerance import tolerated_transforms
from swarmlens_search.families.family import Family
from swarmlens_search.families.fine_tuned.family import tuned_graph
from swarmlens_search.families.pretrained.teaching import frozen_teacher
from swarmlens_search.families.teaching import USES_OF_A_DRAWING
from swarmlens_search.families.training.feed import Feed
from swarmlens_search.families.training.optimisers import CyclingAdam, Optimiser
from swarmlens_search.families.training.precision import best_precision
from swarmlens_search.families.training.regimen import INPUT_SCALE, Regimen
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Logits, TrainJob
from swarmlens_search.recipes import recipe_named
from swarmlens_search.recipes.recipe import Targets

_AVERAGED_FROM = 0.92  # of the schedule
_IMAGES_FOR_WHITENING = 128
_SETTLED_AFTER = 500  # steps, by which batch norm's moving moments have caught up


class Training(Regimen):
    hurries = is_balanced = True
    stock_layers = staticmethod(network.stock_layers)

    def __init__(self, job: TrainJob, images: Pixels) -> None:
        super().__init__(job, images)
        assert isinstance(job.candidate, Compact)
        self._candidate = candidate = job.candidate
        self._recipe = recipe_named(candidate.recipe)
        data, classes = job.data, len(job.data.labels)
        optimiser: Optimiser
        if data.start:
            # Batch norm stays folded in, since a few dozen frames would give it poor moments.
            self.network = self.stock_network(candidate, classes, data.channel_means)
            self.network.set_weights(data.start.widened(classes))
            optimiser = CyclingAdam(self.network.trainable_weights, candidate.learning_rate)
        else:
            is_chosen = candidate.precision != "auto"
            self.precision = candidate.precision if is_chosen else best_precision()
            sample = images[data.train.rows[:_IMAGES_FOR_WHITENING]]
            centred = (sample - np.array(data.channel_means, np.float32)) * np.float32(INPUT_SCALE)
            self.network = self.fast_network(
                network.training_layers(candidate, classes, centred, self.precision, self.rng)
            )
            optimiser = Muon(self.network.trainable_weights, candidate)
        self._feed = Feed(job, images, self._recipe, self.rng, USES_OF_A_DRAWING)
        if candidate.teacher:
            self._add_teacher(candidate.teacher)
        self.trainer = self._feed.trainer(self.network, optimiser, candidate.label_smoothing)
        self._average: list[np.ndarray] = []
        self._averaged = 0.0

    def chunks(self) -> Iterator[tuple[Pixels, Targets]]:
        return self._feed.chunks(self._candidate)

    def _add_teacher(self, body: str) -> None:
        data, largest = self.job.data, self.job.data.decoding.rules[-1]
        decoded = DecodedImages(Family.datasets, data.decoding)
        images = decoded.images((largest.height, largest.width))
        if data.teacher:
            candidate, weights = data.teacher
            graph = tuned_graph(candidate, len(data.labels), Weights.load(weights).arrays).file
        else:
            graph = frozen_teacher(body, data, images)
        self._feed.add_teacher(graph, images)

    def after_chunk(self, span: tuple[float, float]) -> None:
        if (covered := span[1] - max(span[0], _AVERAGED_FROM)) > 0:
            self._averaged += covered
            now, share = self.network.get_weights(), covered / self._averaged
            self._average = [
                old + (new - old) * share
                for old, new in zip(self._average or now, now, strict=True)
            ]

    def finish(self) -> None:
        if self._average:
            self.network.set_weights(self._average)
        if not self.job.data.start:
            sample, drawings = self.sample(), self._feed.drawings
            sample = drawings.draw(len(sample))[0] if drawings else sample
            self.trainer.settle_moments(sample, _SETTLED_AFTER)

    def tolerated(self, probabilities: Callable[[Pixels], Logits]) -> tuple[str, ...]:
        return tolerated_transforms(probabilities, self.images, self.job.data.validation)

    def sure_thresholds(self, probabilities: Logits, classes: Classes) -> list[float]:
        own = [] if self.job.data.start else self._recipe.sure_thresholds(probabilities, classes)
        return own or super().sure_thresholds(probabilities, classes)
