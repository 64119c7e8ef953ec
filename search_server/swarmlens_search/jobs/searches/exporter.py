"""Makes the model file of any trial whose weights a search has kept."""

from dataclasses import replace

from swarmlens.api.records import Model, Recipe, Scores, Trial
from swarmlens_core.model_file import FORMAT_VERSION
from swarmlens_search.families.space import Candidate, Space
from swarmlens_search.families.worker_jobs import Exported, ExportJob, TestData, TrainingData
from swarmlens_search.store.tracking import TrackedSearch
from swarmlens_search.workers import worker
from swarmlens_search.workers.pool import UNPREDICTED_SECONDS, WorkerPool

_SCORING_WORK_PER_SECOND = 1e10  # multiply-adds of a modest core


class Exporter:
    def __init__(
        self,
        tracked: TrackedSearch,
        space: Space,
        data: TrainingData,
        test: TestData,
        pool: WorkerPool,
    ) -> None:
        self._tracked, self._space, self._pool = tracked, space, pool
        self._data, self._test, self.labels = data, test, data.labels

    async def export(
        self, trial: Trial, scores: Scores | None = None, folds: int = 0, weights: bytes = b""
    ) -> Exported:
        """It scores the model on the test images, unless cross-validation has given `scores`."""
        candidate = self._space.candidate_of(trial)
        model = replace(
            self.bare_model(candidate),
            test=scores,
            folds=folds,
            parameters=trial.parameters,
            description=trial.as_trained,
            validation_accuracy=trial.validation_accuracy or 0.0,
        )
        weights = weights or await self._tracked.weights_of(trial)
        images, scorers = round(trial.epochs * len(self._data.train)), self._pool.share()
        async with self._pool.lend(self._tracked.name):
            job = ExportJob(
                self._data,
                candidate,
                weights,
                model,
                self._test,
                images,
                scorers,
                self._space.recipe,
            )
            scoring = len(self._test) * candidate.multiply_adds() / _SCORING_WORK_PER_SECOND
            return await self._pool.run(worker.export, job, UNPREDICTED_SECONDS + scoring)

    def bare_model(self, candidate: Candidate) -> Model:
        spec, crop = self._tracked.search.spec, self._data.decoding.rule(candidate.shape)
        fixed = self._space.fixed_settings(candidate)
        return Model(
            format_version=FORMAT_VERSION,
            labels=self._data.labels,
            crop=crop,
            sure_thresholds=(),
            search=self._tracked.name,
            seed=spec.seed,
            terms=candidate.terms,
            runs_singly=candidate.runs_singly,
            dataset=spec.dataset,
            visibility=self._space.recipe.visibility,
            recipe=Recipe(fixed, self._data.channel_means) if fixed else None,
        )
