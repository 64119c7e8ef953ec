"""One search from start to end: read, rehearse, run the plan, then export and score the winner."""

import asyncio
import time
from dataclasses import replace

from swarmlens.errors import SwarmlensError
from swarmlens.files import write_whole
from swarmlens.limits import UNMEASURED_SEARCH_SECONDS
from swarmlens.records import Model, Reference, Scores, Trial
from swarmlens_core.model_file import FORMAT_VERSION, UNCALIBRATED_THRESHOLD
from swarmlens_search import worker
from swarmlens_search.costs import Costs, TypicalCost
from swarmlens_search.datasets.splits import with_predictions
from swarmlens_search.jobs import (
    WORK_PER_CHUNK,
    Examples,
    Exported,
    ExportJob,
    TrainingData,
    TrainJob,
)
from swarmlens_search.lab import GRACE_SECONDS, Lab
from swarmlens_search.plans.plan import Plan
from swarmlens_search.plans.schedule import too_little_time
from swarmlens_search.pool import FORKS_WORKERS, WorkerPool
from swarmlens_search.preparation import Preparation
from swarmlens_search.tracking import TrackedSearch

_DOWNLOAD_SECONDS = 0.6
_REHEARSAL_IMAGES = 32


class SearchRun:
    def __init__(
        self, tracked: TrackedSearch, plan: Plan, preparation: Preparation, pool: WorkerPool
    ) -> None:
        self._tracked = tracked
        self._preparation = preparation
        self._pool = pool
        search = tracked.search
        self._spec = search.spec
        self._plan = plan
        limit = search.spec.time_limit_seconds
        self._deadline = limit and time.monotonic() + limit - search.seconds - _DOWNLOAD_SECONDS

    async def run(self) -> tuple[Scores, tuple[Reference, ...]]:
        tracked, space = self._tracked, self._plan.space
        tracked.expected_end = self._deadline
        self._pool.warm()
        # A resumed search that has a winner gets its export, however little time is left.
        try:
            async with asyncio.timeout_at(None if tracked.search.best else self._deadline):
                data, test = await self._prepare_in_time()
                costs, export_seconds = await self._rehearse(data, len(test))
        except TimeoutError:
            raise self._too_little_time() from None
        plan = self._plan
        export_seconds *= 1 + plan.most_references / 2  # they need no second margin
        deadline = self._deadline and self._deadline - export_seconds - GRACE_SECONDS
        lab = Lab(tracked, space, data, self._pool, costs, deadline)
        rounds = plan.rounds(lab.workers)
        tracked.update(estimated_seconds=rounds * lab.typical.seconds(plan.settings.effort))
        await plan.run(lab)
        if winner := tracked.search.best:
            tracked.update(activity="exporting and scoring")
            return await self._deliver(winner, data, test)
        if errors := [trial.error for trial in tracked.trials if trial.error]:
            raise SwarmlensError(f"every trial failed; the first: {errors[0]}")
        raise self._too_little_time()

    async def measure(self) -> TypicalCost:
        """Reads and rehearses, but runs no trial."""
        data, test = await self._prepare_in_time()
        costs, export_seconds = await self._rehearse(data, len(test))
        typical = costs.typical(self._plan.space.typical_candidates(), len(data.train))
        return replace(typical, fixed_seconds=export_seconds + 2 * typical.overhead)

    async def _prepare_in_time(self) -> tuple[TrainingData, Examples]:
        """Gives up as soon as it is clear that reading alone would pass the limit."""
        tracked = self._tracked
        size = self._plan.space.settings.image_size
        preparing = asyncio.create_task(self._preparation.prepare(tracked, size))
        try:
            while not (await asyncio.wait([preparing], timeout=1))[0]:
                may_give_up = self._deadline and not tracked.search.best
                if may_give_up and tracked.reading_ends > (self._deadline or 0):
                    raise TimeoutError
            return preparing.result()
        finally:
            preparing.cancel()
            await asyncio.gather(preparing, return_exceptions=True)

    def _too_little_time(self) -> SwarmlensError:
        ready_at = max(time.monotonic(), self._tracked.reading_ends)
        lacking = ready_at - (self._deadline or 0) + UNMEASURED_SEARCH_SECONDS
        return too_little_time(self._spec.time_limit_seconds or 0, lacking)

    async def _rehearse(self, data: TrainingData, test_images: int) -> tuple[Costs, float]:
        """Trains and exports briefly, to find a broken export early and to measure the machine."""
        self._tracked.update(activity="starting workers")
        space = self._plan.space
        candidate = space.decode([0.5] * len(space.genes))
        few = replace(data, validation=data.validation[:_REHEARSAL_IMAGES])
        images = max(3 * candidate.batch_size, int(3 * WORK_PER_CHUNK / candidate.work_per_image()))
        job = TrainJob(few, candidate, min(images, 100 * candidate.batch_size), self._spec.seed)
        async with self._pool.lend(self._tracked.name) as lent:
            asked = time.monotonic()
            trained = await lent.run(worker.train, job)
            began = time.monotonic()
            export = ExportJob(few, candidate, trained.weights, self._model(data), few.validation)
            await lent.run(worker.export, export)
            measured = time.monotonic() - began
        costs = Costs(len(data.validation))
        costs.learn(job, trained)
        testing = max(costs.predicting(other, test_images) for other in space.typical_candidates())
        # The export may get a new worker, and a larger network on a busier machine.
        restarting = 0 if FORKS_WORKERS else began - asked - trained.seconds
        return costs, restarting + 2 * measured + 1.5 * testing

    async def _deliver(
        self, winner: Trial, data: TrainingData, test: Examples
    ) -> tuple[Scores, tuple[Reference, ...]]:
        files = self._tracked.files
        exported = await self._export(winner, data, test)

        def write() -> None:
            write_whole(files.model, exported.file)
            files.save_images(with_predictions(files.images(), exported.predicted))

        await asyncio.to_thread(write)
        scores, references = {winner.number: exported.model.test}, []
        for role, trial in self._plan.references(self._tracked.trials):
            if trial.number not in scores:
                scores[trial.number] = (await self._export(trial, data, test)).model.test
            if scored := scores[trial.number]:
                references.append(Reference(role, trial.number, scored.accuracy))
        assert exported.model.test is not None
        return exported.model.test, tuple(references)

    async def _export(self, trial: Trial, data: TrainingData, test: Examples) -> Exported:
        model = replace(
            self._model(data),
            parameters=trial.parameters,
            description=trial.as_trained,
            validation_accuracy=trial.validation_accuracy or 0.0,
        )
        file = self._tracked.files.weights(trial.number if trial.same_as is None else trial.same_as)
        weights = await asyncio.to_thread(file.read_bytes)
        job = ExportJob(data, self._plan.space.decode(trial.point), weights, model, test)
        async with self._pool.lend(self._tracked.name) as lent:
            return await lent.run(worker.export, job)

    def _model(self, data: TrainingData) -> Model:
        return Model(
            format_version=FORMAT_VERSION,
            labels=data.labels,
            crop=data.view.rule,
            sure_thresholds=(UNCALIBRATED_THRESHOLD,) * len(data.labels),
            search=self._tracked.name,
            seed=self._spec.seed,
            dataset=self._spec.dataset,
        )
