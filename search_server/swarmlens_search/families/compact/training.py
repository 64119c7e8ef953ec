"""One cycle of Muon on balanced, varied batches, ending with an average of the weights."""

from collections.abc import Callable, Iterator
from math import inf

import numpy as np

from swarmlens_core.pictures import Pixels
from swarmlens_search.datasets.decoded import DecodedImages
from swarmlens_search.datasets.examples import Classes
from swarmlens_search.families.compact import network
from swarmlens_search.families.compact.augmentation import Augmentation
from swarmlens_search.families.compact.muon import Muon
from swarmlens_search.families.compact.space import Compact
from swarmlens_search.families.compact.tolerance import tolerated_transforms
from swarmlens_search.families.family import Family
from swarmlens_search.families.pretrained.fitting import Fitter
from swarmlens_search.families.pretrained.teaching import Lessons
from swarmlens_search.families.training import sampling
from swarmlens_search.families.training.balance import balanced_loss
from swarmlens_search.families.training.optimisers import (
    CyclingAdam,
    Optimiser,
)
from swarmlens_search.families.training.precision import best_precision
from swarmlens_search.families.training.regimen import INPUT_SCALE, Regimen
from swarmlens_search.families.training.trainer import Trainer
from swarmlens_search.families.worker_jobs import Logits, TrainJob
from swarmlens_search.recipes import recipe_named

_AVERAGED_FROM = 0.92  # of the schedule
_IMAGES_FOR_WHITENING = 128
_SHARE_OF_LESSONS, _MOST_IMAGES_OF_A_TEACHER = 0.75, 2000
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
        self._synthesise, shares = None, sampling.class_shares(data.train, classes)
        if data.marks is not None:
            self._synthesise = self._recipe.synthesiser(images, data.marks, data.train, self.rng)
        if self._synthesise:
            shares[:] = 1 / classes
        loss = balanced_loss(shares, candidate.label_smoothing)
        self.trainer = Trainer(self.network, optimiser, candidate.batch_size, loss, job.threads)
        self._average: list[np.ndarray] = []
        self._averaged = 0.0
        self._lessons = self._lessons_from(candidate.teacher) if candidate.teacher else None

    def chunks(self) -> Iterator[tuple[Pixels, Classes]]:
        # Synthetic images never come round again, and still need the variety of poses.
        epochs = inf if self._synthesise else self.job.images / len(self.job.data.train)
        augment = Augmentation(self._candidate, epochs, len(self.images), self.rng)
        if self._synthesise:
            for count in sampling.whole_batches(self.job):
                images, classes = self._synthesise(count)
                yield augment(images, self.rng.integers(len(self.images), size=count)), classes
        else:
            for chunk in sampling.balanced_stream(self.job):
                images, classes = self.images[chunk.rows], chunk.classes.copy()
                if self._lessons:
                    taught = self.rng.permutation(len(chunk)) < _SHARE_OF_LESSONS * len(chunk)
                    images[taught], classes[taught] = self._lessons.draw(int(taught.sum()))
                yield augment(images, chunk.rows), classes

    def _lessons_from(self, teacher: str) -> Lessons:
        data, shape = self.job.data, self._candidate.shape
        largest = data.decoding.rules[-1]
        images = DecodedImages(Family.datasets, data.decoding).images(
            (largest.height, largest.width)
        )
        fitter = Fitter(data, data.train.evenly(_MOST_IMAGES_OF_A_TEACHER), images, Family.cache)
        return Lessons(teacher, fitter, shape, self.rng)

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
            sample = self._synthesise(len(self.sample()))[0] if self._synthesise else self.sample()
            self.trainer.settle_moments(sample, _SETTLED_AFTER)

    def tolerated(self, probabilities: Callable[[Pixels], Logits]) -> tuple[str, ...]:
        return tolerated_transforms(probabilities, self.images, self.job.data.validation)

    def sure_thresholds(self, probabilities: Logits, classes: Classes) -> list[float]:
        own = [] if self.job.data.start else self._recipe.sure_thresholds(probabilities, classes)
        return own or super().sure_thresholds(probabilities, classes)
