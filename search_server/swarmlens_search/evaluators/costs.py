"""Predicts how long trials take on this machine, from those measured so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from swarmlens.errors import NotReadyError
from swarmlens_search.families.space import Candidate
from swarmlens_search.families.worker_jobs import Trained, TrainJob

_PREDICTING_TO_TRAINING = 0.4  # a forward pass is about a third of a training step
_TESTING_MARGIN = 1.5  # the machine may be busier by the end
_MEMORY = 0.85  # the weight that older measurements keep at each new one
# Below about this many images an average trial has learnt too little to be ranked.
_LEAST_IMAGES = 5000


@dataclass(frozen=True)
class TypicalCost:
    """The cost of the average trial of a space, on one worker."""

    overhead: float
    training: float
    least_effort: float
    # This is the time of the space's costliest trial, at full effort.
    most_seconds: float
    # What a search takes besides its trials.
    fixed_seconds: float = 0.0

    def seconds(self, effort: float) -> float:
        return self.overhead + effort * self.training

    def effort_for(self, seconds: float) -> float:
        return (seconds - self.overhead) / self.training


class Costs:
    def __init__(self, classes: int, validation_images: int, test_images: int) -> None:
        self._classes = classes
        self._validation_images, self._test_images = validation_images, test_images
        self._seconds = self._work = self._overheads = self._jobs = 0.0
        self.is_assumed = False

    @property
    def work_per_second(self) -> float:
        """Returns the pace of one thread."""
        return self._work / self._seconds

    def seconds_for(self, work: float) -> float:
        return work / self.work_per_second

    def learn(self, job: TrainJob, trained: Trained) -> None:
        step_seconds = trained.images * trained.seconds_per_image
        self._seconds = _MEMORY * self._seconds + step_seconds * job.threads
        self._work = _MEMORY * self._work + trained.images * job.candidate.work_per_image()
        scoring = self._scoring(job.candidate, len(job.data.validation))
        overhead = max(0.0, trained.seconds - step_seconds - scoring)
        self._overheads = _MEMORY * self._overheads + overhead
        self._jobs = _MEMORY * self._jobs + 1

    def assume(self, seconds: float) -> None:
        """Until one is measured, a trial is taken to need this long, whatever its candidate."""
        self._seconds, self._work, self._overheads, self._jobs = 1e-9, 1e9, seconds, 1.0
        self.is_assumed = True

    def typical(self, candidates: Sequence[Candidate], train_images: int) -> TypicalCost:
        trainings = [self.training(c, c.epochs * train_images) for c in candidates]
        overhead = fmean(map(self.overhead, candidates))
        least = min(1.0, _LEAST_IMAGES / (train_images * fmean(c.epochs for c in candidates)))
        return TypicalCost(overhead, fmean(trainings), least, overhead + max(trainings))

    def training(self, candidate: Candidate, images: float) -> float:
        return self.seconds_for(images * candidate.work_per_image())

    def predicting(self, candidate: Candidate, images: int) -> float:
        return self.training(candidate, images * _PREDICTING_TO_TRAINING)

    def validating(self, candidate: Candidate) -> float:
        return self._scoring(candidate, self._validation_images)

    def testing(self, candidate: Candidate) -> float:
        return _TESTING_MARGIN * self.predicting(candidate, self._test_images)

    def overhead(self, candidate: Candidate) -> float:
        """What a trial takes besides its training steps."""
        return self._overheads / self._jobs + self.validating(candidate)

    def _scoring(self, candidate: Candidate, images: int) -> float:
        return self.predicting(candidate, images + candidate.probed_images(self._classes, images))


def testing_seconds(images: int, seconds_per_image: float, threads: int = 1) -> float:
    """Returns the time to hold back for scoring a file whose pace has been measured."""
    return _TESTING_MARGIN * images * seconds_per_image / threads


def time_to_ask_for(limit: float, lacking: float) -> int:
    """Returns a time limit that has room for a slower second try."""
    return 5 * math.ceil(1.2 * (limit + lacking) / 5)


def too_little_time(limit: float, lacking: float) -> NotReadyError:
    return NotReadyError(
        f"no trial can finish within {limit:g}s: "
        f"this search needs about --time {time_to_ask_for(limit, lacking)}s or more"
    )
