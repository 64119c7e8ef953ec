"""Runs the trials that a plan asks for, side by side, and never the same one twice."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from swarmlens.names import trial_name
from swarmlens.records import Trial, TrialState
from swarmlens_core.faults import for_client
from swarmlens_search.jobs import Trained, TrainingData, TrainJob
from swarmlens_search.spaces.space import Candidate, Space
from swarmlens_search.state.ranking import can_win
from swarmlens_search.state.tracking import TrackedSearch
from swarmlens_search.trials.costs import Costs
from swarmlens_search.trials.model_limits import ModelLimits
from swarmlens_search.workers import worker
from swarmlens_search.workers.pool import WorkerPool

# A trial stops itself at its deadline. One that has not done so this much later is killed.
GRACE_SECONDS = 0.7


class Proposal(NamedTuple):
    point: Sequence[float]
    effort: float
    seed: int
    threads: int = 1


class Lab:
    def __init__(
        self,
        tracked: TrackedSearch,
        space: Space,
        data: TrainingData,
        pool: WorkerPool,
        costs: Costs,
        limits: ModelLimits,
        deadline: float | None,
    ) -> None:
        self.tracked = tracked
        self.space = space
        self.costs = costs
        self.limits = limits
        self.train_images, self.classes = len(data.train), len(data.labels)
        counts = np.bincount(data.validation.classes, minlength=self.classes)
        # A balanced accuracy on the validation images is as certain as a plain one on this many.
        self.effective_validation = self.classes**2 / float(np.sum(1 / np.maximum(counts, 1)))
        self.workers = pool.share()
        self.most_threads = min(self.workers, pool.executor.widest())
        # When all training must be over, on `time.monotonic`'s clock.
        self.deadline = deadline
        self.typical = costs.typical(space.typical_candidates(), len(data.train))
        # What the plan will spend after its planned trials, for the estimate of time left.
        self.later_seconds = 0.0
        # How long a stage that has no result yet may run past its time.
        self.overstay_seconds = self.typical.seconds(self.typical.least_effort)
        self._data = data
        self._pool = pool
        self._first_of_kind: dict[tuple[object, ...], int] = {}
        self._numbers: dict[tuple[str, int], list[int]] = defaultdict(list)
        for trial in tracked.trials:
            self._numbers[trial.stage, trial.generation].append(trial.number)

    def images(self, candidate: Candidate, effort: float) -> int:
        """A cut epoch is of whole batches: a last step on a few images would be a noisy one."""
        if not effort:
            return 0
        each, batch = len(self._data.train), candidate.batch_size
        epochs, rest = divmod(round(candidate.epochs * effort * each), each)
        return max(epochs * each + rest // batch * batch, min(batch, each))

    def seconds(self, candidate: Candidate, effort: float, threads: int = 1) -> float:
        images = self.images(candidate, effort) / threads
        return self.costs.overhead(candidate) + self.costs.training(candidate, images)

    def seconds_left(self) -> float | None:
        return self.deadline and max(1e-3, self.deadline - time.monotonic())

    def has_begun(self, stage: str, generation: int) -> bool:
        return bool(self._numbers[stage, generation])

    async def abandon(self, stage: str, generation: int) -> bool:
        """Skips what an earlier run left pending. True if that generation has come to nothing."""
        trials = [self.tracked.trials[number] for number in self._numbers[stage, generation]]
        for trial in trials:
            if trial.state is TrialState.PENDING:
                await self.tracked.end_trial(replace(trial, state=TrialState.SKIPPED))
        return bool(trials) and all(
            trial.state in (TrialState.PENDING, TrialState.SKIPPED) for trial in trials
        )

    async def evaluate(
        self, stage: str, generation: int, proposals: Sequence[Proposal], until: float | None
    ) -> list[Trial]:
        """The ended trials of one generation. Those stored by an earlier run take precedence."""
        numbers = self._numbers[stage, generation]
        for proposal in proposals[len(numbers) :]:
            numbers.append(await self._store(stage, generation, proposal))

        trials = self.tracked.trials
        originals = {number: self._original_of(trials[number]) for number in numbers}
        pending = [trials[n] for n in numbers if trials[n].state is TrialState.PENDING]
        new = [trial for trial in pending if originals[trial.number] == trial.number]
        # Longest first, so that no worker idles long at the generation's end.
        new.sort(key=lambda trial: -self.seconds(self.space.decode(trial.point), trial.effort))
        self._expect_end(new)
        try:
            async with asyncio.TaskGroup() as running:
                for trial in new:
                    running.create_task(self._train(trial, until))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        for trial in pending:
            if originals[trial.number] != trial.number:
                await self.tracked.end_trial(_sharing(trial, trials[originals[trial.number]]))
        return [trials[number] for number in numbers]

    def _expect_end(self, new: Sequence[Trial]) -> None:
        """Takes the trials still to come to be like these."""
        if costs := [self.seconds(self.space.decode(t.point), t.effort, t.threads) for t in new]:
            search = self.tracked.search
            total = max(len(new), search.planned_trials - search.trials) * fmean(costs)
            end = time.monotonic() + max(total / self.workers, *costs) + self.later_seconds
            self.tracked.expected_end = min(end, self.deadline or end)

    async def _store(self, stage: str, generation: int, proposal: Proposal) -> int:
        number, candidate = len(self.tracked.trials), self.space.decode(proposal.point)
        trial = Trial(
            name=trial_name(self.tracked.name, number),
            number=number,
            stage=stage,
            generation=generation,
            point=tuple(map(float, proposal.point)),
            hyperparameters=candidate.hyperparameters(),
            description=candidate.describe(),
            effort=proposal.effort,
            seed=proposal.seed,
            threads=proposal.threads,
            multiply_adds=candidate.multiply_adds(),
        )
        await self.tracked.add_trial(trial, self.space.genes)
        return number

    def _original_of(self, trial: Trial) -> int:
        candidate = self.space.decode(trial.point)
        # A reference cannot win, so no trial that can may lean on it.
        images = self.images(candidate, trial.effort)
        kind = (candidate, images, trial.seed, trial.threads, can_win(trial))
        return self._first_of_kind.setdefault(kind, trial.number)

    async def _train(self, trial: Trial, until: float | None) -> None:
        candidate = self.space.decode(trial.point)
        images = self.images(candidate, trial.effort)
        job = TrainJob(self._data, candidate, images, trial.seed, threads=trial.threads)
        weights = b""
        try:
            async with asyncio.timeout_at(self.deadline and self.deadline + GRACE_SECONDS):
                await self.limits.require(candidate)
                async with self._pool.lend(self.tracked.name, trial.threads):
                    if until is not None:
                        job = replace(job, stop_at=self._stopping_time(candidate, trial, until))
                    predicted = self.seconds(candidate, trial.effort, trial.threads)
                    predicted = min(predicted, self.seconds_left() or predicted)
                    trained = await self._pool.run(worker.train, job, predicted)
        except TimeoutError:
            trial = replace(trial, state=TrialState.SKIPPED)
        except Exception as error:
            trial = replace(trial, state=TrialState.FAILED, error=str(for_client(error)))
        else:
            self.costs.learn(job, trained)
            trial, weights = _succeeded(trial, job, trained), trained.weights
        await self.tracked.end_trial(trial, weights)

    def _stopping_time(self, candidate: Candidate, trial: Trial, until: float) -> float:
        """Raises TimeoutError if the trial is not worth starting."""
        now, effort = time.monotonic(), trial.effort
        # Every stage runs: until it has a result it may overstay, and a trial may be shortened.
        if not self.tracked.kept.has_result(trial.stage):
            least = min(self.typical.seconds(effort), self.overstay_seconds)
            until = min(
                max(until, now + least + self.seconds(candidate, 0)), self.deadline or until
            )
            effort = 0
        if now + self.seconds(candidate, effort) > until:
            raise TimeoutError
        return until - 1.5 * self.costs.validating(candidate)


def _succeeded(trial: Trial, job: TrainJob, trained: Trained) -> Trial:
    return replace(
        trial,
        state=TrialState.SUCCEEDED,
        parameters=trained.parameters,
        validation_accuracy=trained.validation_accuracy,
        validation_balanced_accuracy=trained.validation_balanced_accuracy,
        validation_loss=trained.validation_loss,
        tolerates=trained.tolerates,
        epochs=trained.images / len(job.data.train),
        shortened=trained.images < job.images,
        seconds=trained.seconds,
        curve=trained.curve,
        platform=trained.platform,
    )


def _sharing(trial: Trial, original: Trial) -> Trial:
    own = {key: getattr(trial, key) for key in ("name", "number", "stage", "generation", "point")}
    return replace(original, **own, seconds=0.0, same_as=original.number)
