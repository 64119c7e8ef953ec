"""What a plan needs in order to fit its trials to the data, the workers and the time left."""

import time

import numpy as np

from swarmlens_search.evaluators.costs import Costs
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.worker_jobs import TrainingData
from swarmlens_search.workers.pool import WorkerPool


class Forecast:
    def __init__(
        self,
        space: Space,
        data: TrainingData,
        pool: WorkerPool,
        costs: Costs,
        deadline: float | None,
    ) -> None:
        self.costs = costs
        self.train_images, classes = len(data.train), len(data.labels)
        counts = np.bincount(data.validation.classes, minlength=classes)
        # A balanced accuracy on the validation images is as certain as a plain one on this many.
        self.effective_validation = classes**2 / float(np.sum(1 / np.maximum(counts, 1)))
        self.workers = pool.share()
        self.most_threads = min(self.workers, pool.executor.widest())
        # When all training must be over, on `time.monotonic`'s clock.
        self.deadline = deadline
        self.typical = costs.typical(space.typical_candidates(), len(data.train))

    def images(self, candidate: Candidate, effort: float) -> int:
        """A cut epoch is of whole batches: a last step on a few images would be a noisy one."""
        if not effort:
            return 0
        each, batch = self.train_images, candidate.batch_size
        epochs, rest = divmod(round(candidate.epochs * effort * each), each)
        return max(epochs * each + rest // batch * batch, min(batch, each))

    def seconds(self, candidate: Candidate, effort: float, threads: int = 1) -> float:
        images = self.images(candidate, effort) / threads
        return self.costs.overhead(candidate) + self.costs.training(candidate, images)

    def seconds_left(self) -> float | None:
        return self.deadline and max(1e-3, self.deadline - time.monotonic())
