"""What a balanced training sees: its own images, a recipe's drawings, and a teacher's lessons."""

from collections.abc import Iterator
from math import inf

import keras
import numpy as np

from swarmlens_core.pictures import Pixels
from swarmlens_search.families.compact.augmentation import Augmentation, Varied
from swarmlens_search.families.teaching import CropsAndBlends, Lessons
from swarmlens_search.families.training import sampling
from swarmlens_search.families.training.balance import balanced_loss
from swarmlens_search.families.training.optimisers import Optimiser
from swarmlens_search.families.training.trainer import Trainer
from swarmlens_search.families.worker_jobs import TrainJob
from swarmlens_search.recipes.recipe import Synthesiser, Targets, TaskRecipe

# Drawings have labels of their own, so they need a teacher less than plain images do.
_SHARE_OF_LESSONS, _SHARE_OF_LESSONS_AMONG_DRAWINGS = 0.75, 0.5


class Feed:
    def __init__(
        self,
        job: TrainJob,
        images: Pixels,
        recipe: TaskRecipe,
        rng: np.random.Generator,
        uses_of_a_drawing: int,
    ) -> None:
        self._job, self._images, self._recipe, self._rng = job, images, recipe, rng
        self.drawings: Lessons | None = None
        self._lessons: Lessons | None = None
        # This is how often each class comes.
        self._shares = sampling.class_shares(job.data.train, len(job.data.labels))
        if synthesiser := self._synthesiser(images):
            self.drawings = Lessons(synthesiser, job.candidate.shape, rng, uses_of_a_drawing)
            self._shares[:] = 1 / len(self._shares)

    def add_teacher(self, graph: bytes, images: Pixels) -> None:
        """The images are at the size that the teacher takes."""
        own = self._synthesiser(images) or CropsAndBlends(images, self._job.data.train, self._rng)
        self._lessons = Lessons(own, self._job.candidate.shape, self._rng, teacher=graph)

    def trainer(
        self, network: keras.Model, optimiser: Optimiser, label_smoothing: float
    ) -> Trainer:
        """It takes this feed's chunks, and makes up for how often each class comes in them."""
        batch_size, threads = self._job.candidate.batch_size, self._job.threads
        loss = balanced_loss(self._shares, label_smoothing)
        return Trainer(network, optimiser, batch_size, loss, threads, takes_targets=True)

    def chunks(self, varied: Varied) -> Iterator[tuple[Pixels, Targets]]:
        job, rng = self._job, self._rng
        # Drawings never come round again, and still need the variety of poses.
        epochs = inf if self.drawings else job.images / len(job.data.train)
        augment = Augmentation(varied, epochs, len(self._images), rng)
        share = _SHARE_OF_LESSONS_AMONG_DRAWINGS if self.drawings else _SHARE_OF_LESSONS
        for chunk in sampling.balanced_stream(job):
            images = self._images[chunk.rows]
            targets = np.zeros((len(chunk), len(self._shares)), np.float32)
            targets[np.arange(len(chunk)), chunk.classes] = 1
            taught = np.zeros(len(chunk), bool)
            if self._lessons:
                taught = rng.permutation(len(chunk)) < share * len(chunk)
                images[taught], targets[taught] = self._lessons.draw(int(taught.sum()))
            if self.drawings and not taught.all():
                images[~taught], targets[~taught] = self.drawings.draw(int((~taught).sum()))
            yield augment(images, chunk.rows), targets

    def _synthesiser(self, images: Pixels) -> Synthesiser | None:
        return self._recipe.synthesiser(self._job.data.photos(images), self._rng)
