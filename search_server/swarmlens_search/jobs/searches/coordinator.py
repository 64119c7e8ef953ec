"""Keeps the searches: creates, queues, cancels, resumes and deletes them."""

import asyncio
import math
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from swarmlens.api.names import comparison_name, dataset_name, id_of, new_id, search_name
from swarmlens.api.records import Search, SearchSpec, SearchState, Trial
from swarmlens.errors import (
    AlreadyExistsError,
    InvalidInputError,
    NotFoundError,
    NotReadyError,
    OverloadedError,
)
from swarmlens_core.stored import remove_hidden_folders
from swarmlens_search.datasets.library import Library
from swarmlens_search.evaluators.costs import TypicalCost
from swarmlens_search.families import family_named
from swarmlens_search.jobs.lifecycle import Lifecycle
from swarmlens_search.jobs.searches import specs
from swarmlens_search.jobs.searches.preparation import Preparation
from swarmlens_search.jobs.searches.running import SearchRun
from swarmlens_search.jobs.searches.start_model import read_start_model
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.store.search_files import SearchFiles
from swarmlens_search.store.store import Store, StoredSearch
from swarmlens_search.store.tracking import TrackedSearch
from swarmlens_search.workers.gate import Gate
from swarmlens_search.workers.pool import WorkerPool

DATASETS = "datasets"
MAX_QUEUED_SEARCHES = 1000
_TRIALS_PER_UPDATE = 500
_SECONDS_BETWEEN_UPDATES = 1
_SEARCHES_WITH_TRIALS_IN_MEMORY = 4  # of those that have ended


class Coordinator(Lifecycle[Search]):
    def __init__(
        self,
        home: Path,
        store: Store,
        pool: WorkerPool,
        plans: PlanCatalogue,
        detector_file: Path | None,
    ) -> None:
        super().__init__()
        self.pool, self.plans = pool, plans
        self.library = Library(home / DATASETS)
        self._folder = home / "searches"
        self._store = store
        self.preparation = Preparation(self.library, plans, detector_file)
        self._searches: dict[str, TrackedSearch] = {}
        self._reserved: dict[str, str] = {}
        self._recently_used: deque[TrackedSearch] = deque()
        # As many searches run at once as there are workers; the rest queue here, in order.
        self._running = Gate(pool)

    async def open(self) -> None:
        """Loads the searches, and carries on with those that had not ended."""
        for draft in self._folder.glob("*/.*.part"):  # of a write that a crash cut short
            draft.unlink()
        remove_hidden_folders(self._folder)
        searches = await self._store.searches()
        self._require_own_storage({id_of(stored.search.name) for stored in searches})
        for stored in searches:
            tracked = self._searches[stored.search.name] = self._track(stored)
            if not stored.search.ended:
                tracked.update(state=SearchState.QUEUED, activity="")
                self._start(tracked.name)

    def _require_own_storage(self, stored: set[str]) -> None:
        """With another storage, new searches would replace the files of old ones."""
        for split in self._folder.glob("*/images.json"):
            if split.parent.name not in stored:
                raise NotReadyError(
                    f"the storage lacks the search in {split.parent}: give the --storage that "
                    "this home had, or another --home, or remove that folder"
                )

    def job(self, name: str) -> Search:
        return self.get(name).search

    def get(self, name: str) -> TrackedSearch:
        try:
            return self._searches[search_name(name)]
        except KeyError:
            if comparison_name(own := id_of(name)) in self._reserved:
                raise NotFoundError(
                    f"{own} is a comparison: name one of its searches, such as {own}-0"
                ) from None
            raise NotFoundError(f"there is no search {id_of(name)}: see `swarmlens list`") from None

    def all(self, comparison: str = "") -> Sequence[TrackedSearch]:
        """The searches of one comparison, or those of none."""
        return [tracked for tracked in self._searches.values() if tracked.comparison == comparison]

    async def trials_of(self, tracked: TrackedSearch) -> list[Trial]:
        await tracked.load_trials()
        self._note_use(tracked)
        return tracked.trials

    def _note_use(self, tracked: TrackedSearch) -> None:
        with suppress(ValueError):
            self._recently_used.remove(tracked)
        self._recently_used.append(tracked)
        if len(self._recently_used) > _SEARCHES_WITH_TRIALS_IN_MEMORY:
            self._recently_used.popleft().unload_trials()

    def reserve(self, comparison: str, dataset: str) -> None:
        """Holds a comparison's id and dataset, also while it has no search."""
        self._reserved[comparison] = dataset

    def release(self, comparison: str) -> None:
        del self._reserved[comparison]

    def is_taken(self, identifier: str) -> bool:
        return (
            search_name(identifier) in self._searches
            or comparison_name(identifier) in self._reserved
        )

    def draft(self, spec: SearchSpec, search_id: str, start_model: bytes = b"") -> Search:
        """Checks a request, without its dataset if it names none yet."""
        name = search_name(search_id or new_id())
        if self.is_taken(id_of(name)):
            raise AlreadyExistsError(f"{id_of(name)} exists: delete it or use another name")
        start = read_start_model(start_model).model if start_model else None
        spec = specs.completed(spec, self.plans, start)
        plan = self.plans.plan_for(spec)
        if spec.dataset:
            spec = specs.for_dataset(
                spec, plan.space, self.library.get(spec.dataset).summary, start
            )
        if family_named(spec.space).needs_tensorflow:
            self.pool.executor.warm()
        now = datetime.now(UTC)
        return Search(
            name=name,
            spec=spec,
            state=SearchState.QUEUED,
            create_time=now,
            planned_trials=plan.planned_trials,
        )

    async def measure(self, spec: SearchSpec) -> TypicalCost:
        """What the trials of such a search cost here. Nothing is stored."""
        with tempfile.TemporaryDirectory() as scratch:
            stored = StoredSearch(self.draft(spec, ""))
            return await self._run_of(
                TrackedSearch(stored, self._store, SearchFiles(Path(scratch)))
            ).measure()

    async def create(
        self,
        spec: SearchSpec,
        search_id: str,
        request_id: str,
        seconds_spent: float,
        comparison: str = "",
        start_model: bytes = b"",
    ) -> Search:
        if not spec.dataset:
            raise InvalidInputError("a search needs a dataset: upload one first")
        if not 0 <= seconds_spent < math.inf:
            raise InvalidInputError("seconds_spent must not be negative")
        async with self._changing:
            for earlier in self._searches.values():
                if request_id and earlier.request_id == request_id:
                    return earlier.search
            if not comparison and len(self._tasks) >= MAX_QUEUED_SEARCHES + self.pool.size:
                raise OverloadedError(f"{MAX_QUEUED_SEARCHES} searches are waiting: cancel some")
            stored = StoredSearch(
                replace(
                    self.draft(spec, search_id, start_model),
                    seconds=seconds_spent,
                    comparison=comparison,
                ),
                request_id,
            )
            tracked = self._track(stored)
            tracked.files.delete()  # those of a creation that crashed before it was stored
            if start_model:
                await asyncio.to_thread(tracked.files.save_start_model, start_model)
            await self._store.create(stored)
            self._searches[tracked.name] = tracked
            self._start(tracked.name)
            return tracked.search

    async def delete(self, name: str, *, comparison: str = "") -> None:
        async with self._changing:
            tracked = self.get(name)
            if tracked.comparison != comparison:
                raise NotReadyError(f"{tracked.name} is part of {tracked.comparison}: delete that")
            await self._interrupt([tracked.name], SearchState.CANCELLED)
            await asyncio.to_thread(tracked.files.delete)  # first: the store needs room to write
            await self._store.delete(tracked.name)
            del self._searches[tracked.name]

    async def delete_dataset(self, name: str) -> None:
        async with self._changing:
            used = self._reserved | {t.name: t.search.spec.dataset for t in self.all()}
            for user, dataset in used.items():
                if dataset == dataset_name(name):
                    raise NotReadyError(f"{user} uses this dataset: delete that first")
            await asyncio.to_thread(self.library.delete, name)

    async def watch(
        self, name: str, after_trials: int | None
    ) -> AsyncIterator[tuple[Search, Sequence[Trial]]]:
        tracked = self.get(name)
        if after_trials is not None and after_trials < 0:
            raise InvalidInputError("after_trials must not be negative")
        while True:
            if after_trials is not None:
                await self.trials_of(tracked)
            changed, search = tracked.notifier.next, tracked.search
            trials: Sequence[Trial] = ()
            if after_trials is not None:
                trials = tracked.ended_trials[after_trials : after_trials + _TRIALS_PER_UPDATE]
                after_trials += len(trials)
            yield search, trials
            if len(trials) == _TRIALS_PER_UPDATE:
                continue
            if search.ended:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _SECONDS_BETWEEN_UPDATES)

    def _track(self, stored: StoredSearch) -> TrackedSearch:
        files = SearchFiles(self._folder / id_of(stored.search.name))
        return TrackedSearch(stored, self._store, files)

    def _run_of(self, tracked: TrackedSearch) -> SearchRun:
        return SearchRun(tracked, self.plans, self.preparation, self.pool, self)

    async def _set_state(self, name: str, state: SearchState, **fields: Any) -> None:
        tracked = self._searches[name]
        if (tracked.search.state, state) == (SearchState.FAILED, SearchState.QUEUED):
            await tracked.load_trials()
            if tracked.has_only_failures():
                # The trials are deleted, so that they train afresh.
                await self._store.delete_trials(name)
        await tracked.stop(state, **fields)

    async def _work(self, name: str) -> None:
        tracked = self._searches[name]
        await self._running.enter()
        try:
            await tracked.begin()
            await tracked.succeed(**await self._run_of(tracked).run())
            tracked.files.keep_only_weights([trial.number for trial in tracked.kept.front])
        finally:
            self._running.leave()
            self._note_use(tracked)
