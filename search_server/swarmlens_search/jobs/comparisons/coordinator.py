"""Keeps the comparisons. Each feeds its searches, or its pairs, to the workers a few at a time."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from swarmlens.api.names import comparison_name, id_of, new_id
from swarmlens.api.records import Comparison, ComparisonSpec, Search, SearchState
from swarmlens.errors import (
    AlreadyExistsError,
    InvalidInputError,
    NotFoundError,
    NotReadyError,
    SwarmlensError,
)
from swarmlens_core.faults import for_client
from swarmlens_search.evaluators.costs import time_to_ask_for
from swarmlens_search.jobs.comparisons import design, on_benchmarks
from swarmlens_search.jobs.comparisons.entrants import CONTROL, Entrant
from swarmlens_search.jobs.comparisons.on_benchmarks import PairJob, PairLog
from swarmlens_search.jobs.lifecycle import Lifecycle
from swarmlens_search.jobs.searches.coordinator import Coordinator
from swarmlens_search.methods.loading import MethodCatalogue, files_digest
from swarmlens_search.store.store import Store, StoredComparison
from swarmlens_search.workers.gate import Gate

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_UPDATES = 0.5
_SECONDS_BETWEEN_SAVES = 2
_SLOWEST_PROPOSAL_SECONDS = 0.1


class Comparisons(Lifecycle[Comparison]):
    def __init__(
        self, coordinator: Coordinator, store: Store, methods: MethodCatalogue, home: Path
    ) -> None:
        super().__init__()
        self.methods, self._folder = methods, home / "comparisons"
        self._coordinator = coordinator
        self._plans = coordinator.plans
        self._store = store
        self._stored: dict[str, StoredComparison] = {}
        # With a search for each worker, none idles at the end of another's generation.
        self._lanes = Gate(coordinator.pool)
        self._running_since: dict[str, float] = {}
        # This counts the runs that each comparison on benchmarks has finished.
        self._runs: dict[str, int] = {}

    async def open(self) -> None:
        for stored in await self._store.comparisons():
            # Store format 1 lacks this figure.
            whole = replace(stored.comparison, least_runs=design.least_runs(stored.comparison.spec))
            self._stored[whole.name] = replace(stored, comparison=whole)
            self._coordinator.reserve(stored.comparison.name, stored.comparison.spec.search.dataset)
            if not stored.comparison.ended:
                self._start(stored.comparison.name)

    def job(self, name: str) -> Comparison:
        if (name := comparison_name(name)) not in self._stored:
            raise NotFoundError(f"there is no comparison {id_of(name)}: see `swarmlens list`")
        comparison = self._stored[name].comparison
        if name not in self._running_since:
            return comparison
        seconds = comparison.seconds + time.monotonic() - self._running_since[name]
        searches, trials = self._progress(name)
        left = comparison.estimated_seconds and max(0.0, comparison.estimated_seconds - seconds)
        if searches:  # by then its own pace is the better guide
            left = seconds * max(0, comparison.planned_trials - trials) / max(1, trials)
        return replace(
            comparison, seconds=seconds, searches=searches, trials=trials, seconds_left=left
        )

    def all(self) -> Sequence[Comparison]:
        return [self.job(name) for name in self._stored]

    def _progress(self, name: str) -> tuple[int, int]:
        """How many searches have succeeded, and how many trials have a result."""
        comparison = self._stored[name].comparison
        if comparison.spec.benchmarks:
            runs = self._runs.get(name, comparison.searches)
            return runs, runs * (comparison.spec.search.trials or 0)
        own = [tracked.search for tracked in self._coordinator.all(name)]
        return sum(s.state is SearchState.SUCCEEDED for s in own), sum(s.trials for s in own)

    def settings(self, name: str) -> dict[str, dict[str, str]]:
        """Each method's settings, with the defaults written out."""
        return self._stored[name].settings

    def pair_log(self, name: str) -> PairLog:
        return PairLog(self._folder / f"{id_of(name)}.jsonl")

    def searches(self, name: str) -> list[tuple[design.Cell, Search]]:
        """Lists the comparison's searches that have been started."""
        own = {tracked.name: tracked.search for tracked in self._coordinator.all(name)}
        cells = design.cells(self._stored[name].comparison) if own else []
        return [(cell, own[cell.search]) for cell in cells if cell.search in own]

    def draft(self, spec: ComparisonSpec, comparison_id: str) -> Comparison:
        name = comparison_name(comparison_id or new_id())
        if self._coordinator.is_taken(id_of(name)):
            raise AlreadyExistsError(f"{id_of(name)} exists: delete it or use another name")
        if spec.benchmarks:
            spec = on_benchmarks.completed(spec, self.methods)
        else:
            spec = design.completed(spec, self._plans)
        methods, pairs = len(spec.methods), design.pairs_in_a_run(spec)
        comparison = Comparison(
            name=name,
            spec=spec,
            state=SearchState.QUEUED,
            create_time=datetime.now(UTC),
            planned_searches=spec.runs * pairs * methods * max(1, len(spec.benchmarks)),
            smallest_p=design.smallest_p(spec.runs * pairs, methods),
            least_runs=design.least_runs(spec),
        )
        if spec.benchmarks:
            trials = comparison.planned_searches * (spec.search.trials or 0)
            return replace(comparison, planned_trials=trials, effort=1.0)
        cells = design.cells(comparison)
        if taken := [cell for cell in cells if self._coordinator.is_taken(id_of(cell.search))]:
            raise AlreadyExistsError(f"{taken[0].search} exists: use another name")
        first_run = [
            self._coordinator.draft(
                design.search_spec(comparison, cell, self._plans), cells[-1].search
            )
            for cell in cells
            if cell.run == 0
        ]
        return replace(
            comparison,
            spec=replace(spec, search=replace(spec.search, dataset=first_run[0].spec.dataset)),
            planned_trials=spec.runs * sum(search.planned_trials for search in first_run),
        )

    async def create(self, spec: ComparisonSpec, comparison_id: str, request_id: str) -> Comparison:
        if not (spec.search.dataset or spec.benchmarks):
            raise InvalidInputError("a comparison needs a dataset or a benchmark: give one")
        async with self._changing:
            for earlier in self._stored.values():
                if request_id and earlier.request_id == request_id:
                    return self.job(earlier.comparison.name)
            comparison = self.draft(spec, comparison_id)
            digest = files_digest(comparison.spec.methods)
            if spec.benchmarks:
                settings = on_benchmarks.settings_by_method(comparison.spec, self.methods)
                self.pair_log(comparison.name).delete()  # another storage may have left one
            else:
                settings = design.settings_by_method(comparison, self._plans)
            stored = StoredComparison(comparison, request_id, digest, settings)
            await self._store.save_comparison(stored)
            self._stored[comparison.name] = stored
            self._coordinator.reserve(comparison.name, comparison.spec.search.dataset)
            self._start(comparison.name)
            return comparison

    async def delete(self, name: str) -> None:
        async with self._changing:
            await self._interrupt([name := self.job(name).name], SearchState.CANCELLED)
            for _, search in self.searches(name):
                await self._coordinator.delete(search.name, comparison=name)
            self.pair_log(name).delete()
            await self._store.delete(name)
            self._runs.pop(name, None)
            del self._stored[name]
            self._coordinator.release(name)

    async def watch(self, name: str) -> AsyncIterator[Comparison]:
        while not (comparison := self.job(name)).ended:
            yield comparison
            await asyncio.sleep(_SECONDS_BETWEEN_UPDATES)
        yield comparison

    async def _set_state(self, name: str, state: SearchState, **fields: Any) -> None:
        if state is not SearchState.QUEUED:
            await self._cancel_searches(name)
        await self._update(name, state=state, **fields)

    async def _cancel_searches(self, name: str) -> None:
        await self._coordinator.settled()  # a stopped lane may still be creating one
        for _, search in self.searches(name):
            if not search.ended:
                await self._coordinator.cancel(search.name)

    async def _update(self, name: str, **changes: object) -> None:
        done, _ = self._progress(name)
        comparison = replace(self.job(name), seconds_left=None, searches=done, **changes)  # type: ignore[arg-type]
        self._running_since.pop(name, None)
        if comparison.state is SearchState.RUNNING:
            self._running_since[name] = time.monotonic()
        self._stored[name] = replace(self._stored[name], comparison=comparison)
        try:
            await asyncio.shield(self._store.save_comparison(self._stored[name]))
        except Exception as error:
            if comparison.state is SearchState.RUNNING:
                raise
            # Stopping must work on a full disk. Its searches hold all that a restart needs.
            _log.error("cannot store the state of %s: %s", name, for_client(error))

    async def _work(self, name: str) -> None:
        await self._update(name, state=SearchState.RUNNING)
        if self.job(name).spec.benchmarks:
            await self._run_pairs(name)
        else:
            if self.job(name).estimated_seconds is None:
                await self._measure(name)
            await self._in_lanes(design.cells(self.job(name)), lambda c: self._run_cell(name, c))
        await self._update(name, state=SearchState.SUCCEEDED)

    async def _in_lanes[T](
        self, pieces: Iterable[T], work: Callable[[T], Coroutine[None, None, None]]
    ) -> None:
        async with asyncio.TaskGroup() as running:
            for piece in pieces:
                await self._lanes.enter()
                running.create_task(work(piece)).add_done_callback(lambda _: self._lanes.leave())

    async def _run_pairs(self, name: str) -> None:
        stored, log, pool = self._stored[name], self.pair_log(name), self._coordinator.pool
        spec, planned = stored.comparison.spec, stored.comparison.planned_searches
        self._require_same_files(name)
        files = {text: self.methods.files.get(Entrant.parse(text).method) for text in spec.methods}
        done = {(pair.benchmark, pair.run) for pair in await asyncio.to_thread(log.read)}
        self._runs[name] = len(done) * len(spec.methods)
        patience = _SLOWEST_PROPOSAL_SECONDS * len(spec.methods) * (spec.search.trials or 0)

        async def run(job: PairJob) -> None:
            async with pool.lend(name):
                pair = await pool.run(on_benchmarks.run_pair, job, patience)
            log.add(pair)
            self._runs[name] += len(spec.methods)
            # Each worker's first pair also pays for imports, so a later one gives the estimate.
            is_warm = self._runs[name] >= min(planned, (pool.size + 1) * len(spec.methods))
            if is_warm and self.job(name).estimated_seconds is None:
                each = sum(outcome.seconds for outcome in pair.outcomes) / len(spec.methods)
                await self._update(name, estimated_seconds=each * planned / max(1, pool.size))
            elif time.monotonic() > self._running_since[name] + _SECONDS_BETWEEN_SAVES:
                await self._update(name)

        # A worker keeps one table in memory, so they are taken in turn.
        pairs = ((benchmark, run) for benchmark in spec.benchmarks for run in range(spec.runs))
        jobs = (PairJob(*pair, spec, stored.settings, files) for pair in pairs if pair not in done)
        await self._in_lanes(jobs, run)

    def _require_same_files(self, name: str) -> None:
        stored = self._stored[name]
        if files_digest(stored.comparison.spec.methods) != stored.method_files_sha256:
            raise SwarmlensError(
                "a method's file has changed during the comparison: restore it and resume, "
                "or compare afresh"
            )

    async def _measure(self, name: str) -> None:
        """Finds the cost and, under a time limit, one effort for all searches."""
        comparison = self.job(name)
        spec = comparison.spec
        controls = [c for c in design.cells(comparison) if (c.run, c.method) == (0, CONTROL)]
        specs = [design.search_spec(comparison, cell, self._plans) for cell in controls]
        measured = [await self._coordinator.measure(one) for one in specs]
        workers = max(1, self._coordinator.pool.size)
        trials_each = comparison.planned_trials / comparison.planned_searches

        def seconds(effort: float) -> float:
            each = [trials_each * one.seconds(effort) + one.fixed_seconds for one in measured]
            return sum(each) * spec.runs * len(spec.methods) / workers

        effort = wanted = float(specs[0].settings.get("effort", 1))
        if (limit := spec.search.time_limit_seconds) and seconds(wanted) > limit:
            least = min(wanted, max(one.least_effort for one in measured))
            if seconds(least) > limit:
                needed = time_to_ask_for(limit, seconds(least) - limit)
                raise NotReadyError(
                    f"the searches do not fit in {limit:g}s, even with the shortest trials: "
                    f"give --time {needed}s or more, or fewer --runs or --trials"
                )
            effort = (limit - seconds(0)) / (seconds(1) - seconds(0))
        await self._update(name, effort=effort, estimated_seconds=seconds(effort))

    async def _run_cell(self, name: str, cell: design.Cell) -> None:
        coordinator, stored = self._coordinator, self._stored[name]
        self._require_same_files(name)
        spec = design.search_spec(stored.comparison, cell, self._plans)
        spec = replace(spec, settings=stored.settings.get(cell.method, {}) | spec.settings)
        # Creating is idempotent by request id, so a resumed comparison finds its searches.
        request_id = f"{cell.search} {stored.comparison.create_time.isoformat()}"
        search = await asyncio.shield(coordinator.create(spec, cell.search, request_id, 0, name))
        if search.state is SearchState.SUCCEEDED:
            return
        await asyncio.shield(coordinator.resume(search.name))
        async for search, _ in coordinator.watch(cell.search, None):  # noqa: B007
            pass
        if search.state is not SearchState.SUCCEEDED:
            raise SwarmlensError(
                f"{search.name} did not finish: {search.error or 'it was cancelled'}"
            )
        await self._update(name)
