"""Scores trials by training them in workers, side by side and within their time."""

import asyncio
import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Self

from swarmlens.api.records import Trial, TrialState
from swarmlens_core.faults import for_client
from swarmlens_search.evaluators.evaluator import Allowance, Evaluator
from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.weights import Weights
from swarmlens_search.families.worker_jobs import Trained, TrainingData, TrainJob
from swarmlens_search.store.ranking import JUDGING_STAGES, TEACHER
from swarmlens_search.store.tracking import TrackedSearch
from swarmlens_search.workers import worker
from swarmlens_search.workers.pool import WorkerPool

# A trial stops itself at its deadline. One that has not done so this much later is killed.
GRACE_SECONDS = 0.7


class TrainingEvaluator(Evaluator):
    def __init__(
        self,
        tracked: TrackedSearch,
        space: Space,
        data: TrainingData,
        pool: WorkerPool,
        forecast: Forecast,
        limits: ModelLimits,
    ) -> None:
        super().__init__(tracked, space)
        self._data, self._pool, self._forecast, self._limits = data, pool, forecast, limits

    def with_data(self, **changes: Any) -> Self:
        """Gives one whose trials see these other fields of `TrainingData`."""
        other = copy.copy(self)
        other._data = replace(self._data, **changes)
        return other

    async def _score(self, trials: list[Trial], allowance: Allowance) -> None:
        self._expect_end(trials, allowance.later_seconds)
        # The longest go first, so that no worker idles long at the generation's end. If not all
        # will fit, the shortest do, or a few long ones would take the time of all the others.
        end = time.monotonic() + sum(map(self._seconds, trials)) / self._forecast.workers
        do_all_fit = allowance.until is None or end <= allowance.until
        try:
            async with asyncio.TaskGroup() as running:
                for trial in sorted(trials, key=self._seconds, reverse=do_all_fit):
                    running.create_task(self._train(trial, allowance))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    def _amount_of_work(self, trial: Trial) -> int:
        return self._forecast.images(self._space.candidate_of(trial), trial.effort)

    def _seconds(self, trial: Trial) -> float:
        return self._forecast.seconds(self._space.candidate_of(trial), trial.effort, trial.threads)

    def _expect_end(self, new: Sequence[Trial], later_seconds: float) -> None:
        """Takes the trials still to come to be like these."""
        if (costs := list(map(self._seconds, new))) and not self._forecast.costs.is_assumed:
            search = self._tracked.search
            total = max(len(new), search.planned_trials - search.trials) * fmean(costs)
            end = time.monotonic() + max(total / self._forecast.workers, *costs) + later_seconds
            self._tracked.expected_end = min(end, self._forecast.deadline or end)

    async def _train(self, trial: Trial, allowance: Allowance) -> None:
        candidate, deadline = self._space.candidate_of(trial), self._forecast.deadline
        images = self._amount_of_work(trial)
        data, is_only_judged = self._data.without(trial.folds), trial.stage in JUDGING_STAGES
        job = TrainJob(data, candidate, images, trial.seed, None, trial.threads, not is_only_judged)
        weights = b""
        try:
            async with asyncio.timeout_at(deadline and deadline + GRACE_SECONDS):
                if trial.stage != TEACHER:
                    await self._limits.require(candidate)
                async with self._pool.lend(self._tracked.name, trial.threads):
                    job = replace(job, stop_at=self._stopping_time(candidate, trial, allowance))
                    predicted = self._seconds(trial)
                    predicted = min(predicted, self._forecast.seconds_left() or predicted)
                    trained = await self._pool.run(worker.train, job, predicted)
        except TimeoutError:
            trial = replace(trial, state=TrialState.SKIPPED)
        except Exception as error:
            trial = replace(trial, state=TrialState.FAILED, error=str(for_client(error)))
        else:
            if trial.stage != TEACHER:  # The pace of so unlike a network would mislead.
                self._forecast.costs.learn(job, trained)
            trial, weights = _succeeded(trial, job, trained), trained.weights
            if trial.folds:
                weights = replace(Weights.load(weights), left_out=trained.logits).dump()
        await self._tracked.end_trial(trial, weights)

    def _stopping_time(
        self, candidate: Candidate, trial: Trial, allowance: Allowance
    ) -> float | None:
        """Raises TimeoutError if the trial is not worth starting."""
        if (until := allowance.until) is None:
            return None
        forecast, now, effort = self._forecast, time.monotonic(), trial.effort
        # Every stage runs: until it has a result it may overstay, and a trial may be shortened.
        if not self._tracked.kept.has_result(trial.stage):
            least = forecast.typical.seconds(min(effort, forecast.typical.least_effort))
            soonest = now + least * allowance.may_overstay + forecast.seconds(candidate, 0)
            until, effort = min(max(until, soonest), forecast.deadline or until), 0
        if now + forecast.seconds(candidate, effort) > until:
            raise TimeoutError
        return until - 1.5 * forecast.costs.validating(candidate)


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
