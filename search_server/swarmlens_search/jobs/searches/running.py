"""One search from start to end: read, rehearse, run the plan, then export and score the winner."""

import asyncio
import time
from dataclasses import asdict, replace
from functools import cached_property

from swarmlens.api.limits import UNMEASURED_SEARCH_SECONDS
from swarmlens.api.records import Reference, Trial
from swarmlens.errors import SwarmlensError
from swarmlens.system.files import write_whole
from swarmlens_search.datasets.splits import with_predictions
from swarmlens_search.evaluators.costs import Costs, TypicalCost, too_little_time
from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.evaluators.training import GRACE_SECONDS, TrainingEvaluator
from swarmlens_search.families import family_named
from swarmlens_search.families.worker_jobs import (
    WORK_PER_CHUNK,
    ExportJob,
    TestData,
    TrainingData,
    TrainJob,
)
from swarmlens_search.jobs.searches.exporter import Exporter
from swarmlens_search.jobs.searches.preparation import Preparation
from swarmlens_search.jobs.searches.warnings import warning_on_gain, warning_on_guessing
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.plans.fine_tuning import AFTER, BEFORE
from swarmlens_search.plans.plan import Context, Plan
from swarmlens_search.store.tracking import TrackedSearch
from swarmlens_search.workers import worker
from swarmlens_search.workers.local import FORKS_WORKERS
from swarmlens_search.workers.pool import WorkerPool

_DOWNLOAD_SECONDS = 0.6
_REHEARSAL_IMAGES = 32


class SearchRun:
    def __init__(
        self,
        tracked: TrackedSearch,
        plans: PlanCatalogue,
        preparation: Preparation,
        pool: WorkerPool,
    ) -> None:
        self._tracked = tracked
        self._preparation = preparation
        self._pool = pool
        search = tracked.search
        self._spec = search.spec
        self._plans = plans
        limit = search.spec.time_limit_seconds
        self._deadline = limit and time.monotonic() + limit - search.seconds - _DOWNLOAD_SECONDS

    async def run(self) -> dict[str, object]:
        """Returns the fields of the search that hold its result."""
        tracked = self._tracked
        tracked.expected_end = self._deadline
        if family_named(self._spec.space).needs_tensorflow:
            self._pool.executor.warm()
        # A resumed search that has a winner gets its export, however little time is left.
        try:
            async with asyncio.timeout_at(None if tracked.search.best else self._deadline):
                data, test = await self._prepare_in_time()
                plan = self._plan
                limits = ModelLimits(
                    self._spec, data.labels, len(test), self._pool, tracked.name, len(test.seen)
                )
                await limits.require_possible(plan.space)
                exporter = Exporter(tracked, plan.space, data, test, self._pool)
                costs, export_seconds = await self._rehearse(exporter, data, len(test))
        except TimeoutError:
            raise self._too_little_time() from None
        deadline = self._deadline and self._deadline - export_seconds - GRACE_SECONDS
        forecast = Forecast(plan.space, data, self._pool, costs, deadline)
        evaluator = TrainingEvaluator(tracked, plan.space, data, self._pool, forecast, limits)
        if winner := await plan.run(Context(evaluator, forecast, limits, tracked)):
            tracked.update(activity="exporting and scoring", best=winner)
            return await self._deliver(exporter, winner)
        if errors := [trial.error for trial in tracked.trials if trial.error]:
            raise SwarmlensError(f"every trial failed; the first: {errors[0]}")
        raise self._too_little_time()

    async def measure(self) -> TypicalCost:
        """Reads and rehearses, but runs no trial."""
        data, test = await self._prepare_in_time()
        exporter = Exporter(self._tracked, self._plan.space, data, test, self._pool)
        costs, export_seconds = await self._rehearse(exporter, data, len(test))
        typical = costs.typical(self._plan.space.typical_candidates(), len(data.train))
        return replace(typical, fixed_seconds=export_seconds + 2 * typical.overhead)

    @cached_property
    def _plan(self) -> Plan:
        """It is made once the images are prepared, since its space depends on their size."""
        return self._plans.plan_for(self._spec, self._tracked.search.data)

    async def _prepare_in_time(self) -> tuple[TrainingData, TestData]:
        """Gives up as soon as it is clear that reading alone would pass the limit."""
        tracked = self._tracked
        preparing = asyncio.create_task(self._preparation.prepare(tracked))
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

    async def _rehearse(
        self, exporter: Exporter, data: TrainingData, test_images: int
    ) -> tuple[Costs, float]:
        """Trains and exports briefly, to find a broken export early and to measure the machine."""
        self._tracked.update(activity="starting workers")
        candidate = self._plan.ordinary_candidate()
        few = replace(data, validation=data.validation[:_REHEARSAL_IMAGES])
        images = max(3 * candidate.batch_size, int(3 * WORK_PER_CHUNK / candidate.work_per_image()))
        job = TrainJob(few, candidate, min(images, 100 * candidate.batch_size), self._spec.seed)
        async with self._pool.lend(self._tracked.name):
            asked = time.monotonic()
            trained = await self._pool.run(worker.train, job)
            began = time.monotonic()
            export = ExportJob(
                few,
                candidate,
                trained.weights,
                exporter.bare_model(candidate),
                TestData(few.validation),
            )
            await self._pool.run(worker.export, export)
            measured = time.monotonic() - began
        costs = Costs(len(data.labels), len(data.validation), test_images)
        costs.learn(job, trained)
        testing = max(map(costs.testing, self._plan.possible_winners()), default=0)
        # The export may get a new worker, and a larger network on a busier machine.
        restarting = 0 if FORKS_WORKERS else began - asked - trained.seconds
        exports = 1 + self._plan.most_references
        return costs, restarting + measured + exports * (measured + testing)

    async def _deliver(self, exporter: Exporter, winner: Trial) -> dict[str, object]:
        files = self._tracked.files
        exported = await exporter.export(winner)
        test = exported.model.test

        def write() -> None:
            write_whole(files.model, exported.file)
            files.save_images(with_predictions(files.images(), exported.predicted))

        await asyncio.to_thread(write)
        exports, by_role, references = {winner.number: exported}, {}, []
        for role, trial in self._plan.references(self._tracked.trials) if test else ():
            if trial.number not in exports:
                exports[trial.number] = await exporter.export(trial)
            by_role[role] = exports[trial.number]
            if scored := by_role[role].model.test:
                references.append(
                    Reference(role, trial.number, scored.accuracy, scored.balanced_accuracy)
                )
        images = await asyncio.to_thread(files.images)
        warnings = [*self._tracked.search.warnings, warning_on_guessing(images, test, winner)]
        if BEFORE in by_role and AFTER in by_role:
            before, after = by_role[BEFORE].predicted, by_role[AFTER].predicted
            warnings.append(warning_on_gain(images, before, after))
        return asdict(exported.footprint) | {
            "test": test,
            "terms": exported.model.terms,
            "references": tuple(references),
            "warnings": tuple(filter(None, warnings)),
        }
