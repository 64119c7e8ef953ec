"""One search from start to end: read, rehearse, run the plan, then export and score the winner."""

import asyncio
import time
from dataclasses import replace
from functools import cached_property

from swarmlens.api.limits import UNMEASURED_SEARCH_SECONDS
from swarmlens.api.records import Search
from swarmlens.errors import SwarmlensError
from swarmlens_search.evaluators.costs import Costs, TypicalCost, testing_seconds, too_little_time
from swarmlens_search.evaluators.fetcher import Fetcher
from swarmlens_search.evaluators.forecast import Forecast
from swarmlens_search.evaluators.model_limits import ModelLimits
from swarmlens_search.evaluators.training import GRACE_SECONDS, TrainingEvaluator
from swarmlens_search.families import family_named, space_name
from swarmlens_search.families.space import Space
from swarmlens_search.families.worker_jobs import (
    WORK_PER_CHUNK,
    ExportJob,
    TestData,
    TrainingData,
    TrainJob,
)
from swarmlens_search.jobs.searches.delivery import deliver
from swarmlens_search.jobs.searches.earlier import Searches, earlier_contest
from swarmlens_search.jobs.searches.exporter import Exporter
from swarmlens_search.jobs.searches.preparation import Preparation
from swarmlens_search.plans.automatic.by_folds import QUARTERS
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.plans.plan import Context, Outcome, Plan
from swarmlens_search.recipes.presets import has_tight_limits
from swarmlens_search.store.ranking import ranked
from swarmlens_search.store.tracking import TrackedSearch
from swarmlens_search.workers import worker
from swarmlens_search.workers.local import FORKS_WORKERS
from swarmlens_search.workers.pool import WorkerPool

_DOWNLOAD_SECONDS = 0.6
_REHEARSAL_IMAGES = 32
# A plan that does not rehearse is taken to need this long for a trial, and for its export.
_SECONDS_OF_A_FIT, _SECONDS_OF_AN_EXPORT = 0.02, 1.0


class SearchRun:
    def __init__(
        self,
        tracked: TrackedSearch,
        plans: PlanCatalogue,
        preparation: Preparation,
        pool: WorkerPool,
        others: Searches,
    ) -> None:
        self._tracked, self._spec, self._plans = tracked, tracked.search.spec, plans
        self._preparation, self.pool, self._others = preparation, pool, others
        limit, spent = self._spec.time_limit_seconds, tracked.search.seconds
        self.deadline = limit and time.monotonic() + limit - spent - _DOWNLOAD_SECONDS
        self.fetcher, self.outcome = Fetcher(tracked, self.deadline), Outcome()
        self.test_images = 0
        # This holds the examples of each space that a plan has used, by the space's name.
        self._examples: dict[str, tuple[Space, TrainingData, TestData]] = {}

    async def run(self) -> dict[str, object]:
        """Returns the fields of the search that hold its result."""
        tracked = self._tracked
        tracked.expected_end = self.deadline
        if family_named(self._spec.space).needs_tensorflow:
            self.pool.executor.warm()
        # A resumed search that has a network gets its export, however little time is left.
        try:
            async with asyncio.timeout_at(None if self._has_network() else self.deadline):
                data, test = await self._prepare_in_time()
                context = await self._context(self._plan, data, test)
        except TimeoutError:
            raise self._too_little_time() from None
        if winner := await self._plan.run(context):
            tracked.update(activity="exporting and scoring", best=winner)
            space, data, test = self._examples.get(winner.space) or self._examples[self._spec.space]
            pixels = self._preparation.pixels(data, space.candidate_of(winner).shape)
            exporter = Exporter(tracked, space, data, test, self.pool)
            return await deliver(tracked, self._plan, exporter, winner, self.outcome, pixels)
        if errors := [trial.error for trial in tracked.trials if trial.error]:
            raise SwarmlensError(f"every trial failed; the first: {errors[0]}")
        raise self._too_little_time()

    async def measure(self) -> TypicalCost:
        """Reads and rehearses, but runs no trial."""
        data, test = await self._prepare_in_time()
        await self.fetcher.require(self._plan.space.backbones())
        costs, export_seconds = await self._rehearse(self._plan, data, test)
        typical = costs.typical(self._plan.space.typical_candidates(), len(data.train))
        return replace(typical, fixed_seconds=export_seconds + 2 * typical.overhead)

    async def context_for(self, plan: Plan, reserve: float = 0.0) -> Context:
        self.pool.executor.warm()
        until = self.deadline and self.deadline - reserve - GRACE_SECONDS
        async with asyncio.timeout_at(None if self._has_folds() else until):
            data, test = await self._preparation.examples(self._tracked, plan.space)
            return await self._context(plan, data, test, reserve)

    async def earlier_contest(self) -> Search | None:
        return await earlier_contest(self._others, self._tracked.search)

    def _has_network(self) -> bool:
        return bool(self._tracked.search.best) or self._has_folds()

    def _has_folds(self) -> bool:
        """Says whether a resumed search has a network for every fold, but none for all images."""
        done = [trial for trial in ranked(self._tracked.trials) if trial.folds]
        return len(done) == QUARTERS and not self._tracked.search.best

    @cached_property
    def _plan(self) -> Plan:
        """It is made once the images are prepared, since its space depends on their size."""
        return self._plans.plan_for(self._spec, self._tracked.search.data)

    async def _context(
        self, plan: Plan, data: TrainingData, test: TestData, reserve: float = 0.0
    ) -> Context:
        tracked, space, spec = self._tracked, plan.space, self._spec
        name = spec.space if plan is self._plan else space_name(space)
        if (most := plan.most_validation_images) and len(data.validation) > most:
            data = replace(data, validation=data.validation.evenly(most))
        self._examples[name], self.test_images = (space, data, test), len(test)
        limits = ModelLimits(spec, data.labels, len(test), self.pool, tracked.name, len(test.seen))
        if plan is not self._plan and not has_tight_limits(spec):
            limits.are_tight = False
        if plan.rehearses:
            await self.fetcher.require(space.backbones())
            if plan is self._plan or not tracked.search.best:
                await limits.require_possible(space)
            costs, export_seconds = await self._rehearse(plan, data, test)
        else:
            costs, export_seconds = Costs(len(data.labels), 0, 0), _SECONDS_OF_AN_EXPORT
            costs.assume(_SECONDS_OF_A_FIT)
            tracked.expected_end = None  # It stops early, so its deadline says nothing of its end.
        deadline = self.deadline and self.deadline - max(export_seconds, reserve) - GRACE_SECONDS
        forecast = Forecast(space, data, self.pool, costs, deadline)
        evaluator = TrainingEvaluator(tracked, space, data, self.pool, forecast, limits)
        return Context(evaluator, forecast, limits, tracked, data, self)

    async def _prepare_in_time(self) -> tuple[TrainingData, TestData]:
        """Gives up as soon as it is clear that reading alone would pass the limit."""
        tracked = self._tracked
        preparing = asyncio.create_task(self._preparation.prepare(tracked, self.fetcher))
        try:
            while not (await asyncio.wait([preparing], timeout=1))[0]:
                may_give_up = self.deadline and not self._has_network()
                if may_give_up and tracked.reading_ends > (self.deadline or 0):
                    raise TimeoutError
            return preparing.result()
        finally:
            preparing.cancel()
            await asyncio.gather(preparing, return_exceptions=True)

    def _too_little_time(self) -> SwarmlensError:
        ready_at = max(time.monotonic(), self._tracked.reading_ends)
        lacking = ready_at - (self.deadline or 0) + UNMEASURED_SEARCH_SECONDS
        return too_little_time(self._spec.time_limit_seconds or 0, lacking)

    async def _rehearse(
        self, plan: Plan, data: TrainingData, test: TestData
    ) -> tuple[Costs, float]:
        """Trains and exports briefly, to find a broken export early and to measure the machine."""
        self._tracked.update(activity="starting workers")
        candidate, some = plan.ordinary_candidate(), data.validation or data.train
        few = replace(data, validation=some[:_REHEARSAL_IMAGES])
        images = max(3 * candidate.batch_size, int(3 * WORK_PER_CHUNK / candidate.work_per_image()))
        job = TrainJob(few, candidate, min(images, 100 * candidate.batch_size), self._spec.seed)
        model = Exporter(self._tracked, plan.space, data, test, self.pool).bare_model(candidate)
        async with self.pool.lend(self._tracked.name):
            asked = time.monotonic()
            trained = await self.pool.run(worker.train, job)
            began, few = time.monotonic(), replace(few, train=few.train.evenly(_REHEARSAL_IMAGES))
            sample, recipe = TestData(few.validation), plan.space.recipe
            export = ExportJob(few, candidate, trained.weights, model, sample, recipe=recipe)
            exported = await self.pool.run(worker.export, export)
            measured = time.monotonic() - began
        costs = Costs(len(data.labels), len(data.validation), len(test))
        costs.learn(job, trained)
        testing = max(map(costs.testing, plan.possible_winners()), default=0)
        if not family_named(self._spec.space).needs_tensorflow and plan is self._plan:
            testing = testing_seconds(len(test), exported.footprint.latency_ms / 1000)
        # The export may get a new worker, and a larger network on a busier machine.
        restarting = 0 if FORKS_WORKERS else began - asked - trained.seconds
        exports = 1 + plan.most_references
        return costs, restarting + measured + exports * (measured + testing)
