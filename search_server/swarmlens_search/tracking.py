"""The live state of one search: what watchers see, and what is written to the store."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from swarmlens.files import write_whole
from swarmlens.records import Search, SearchState, Trial, TrialState
from swarmlens_core.calls import expected
from swarmlens_search.search_files import SearchFiles
from swarmlens_search.store import Store, StoredSearch

_log = logging.getLogger(__name__)

# Their trials are there to be compared with, and cannot win.
PLAIN, RETRAINED = REFERENCE_STAGES = ("plain", "retrained")


def rank(trial: Trial) -> tuple[float, float, int, int]:
    """Sorts the best trial first. The order in which trials ended plays no part."""
    assert trial.validation_loss is not None
    return -trial.score, trial.validation_loss, trial.parameters, trial.number


class TrackedSearch:
    def __init__(self, stored: StoredSearch, store: Store, files: SearchFiles) -> None:
        self.name = stored.search.name
        self.comparison = stored.search.comparison
        self.request_id = stored.request_id
        self.schedule = stored.schedule
        self.files = files
        # When the search, and its reading of images, should end, by `time.monotonic`.
        self.expected_end: float | None = None
        self.reading_ends = 0.0
        self.trials: list[Trial] = []
        self.ended_trials: list[Trial] = []
        self._search = stored.search
        self._store = store
        self._running_since: float | None = None
        self._has_trials = False
        # Only these keep their weights: the best of each stage and every reference, and the
        # trials that no network of fewer multiply-adds beats.
        self._kept: dict[object, Trial] = {}
        self.front: list[Trial] = []
        self._writing = asyncio.Lock()
        self._changed = asyncio.Event()

    @property
    def search(self) -> Search:
        if self._running_since is None:
            return self._search
        now = time.monotonic()
        return replace(
            self._search,
            seconds=self._search.seconds + now - self._running_since,
            seconds_left=self.expected_end and max(0.0, self.expected_end - now),
        )

    def update(self, **changes: Any) -> None:
        self._search = replace(self._search, **changes)
        self._changed.set()
        self._changed = asyncio.Event()

    def next_change(self) -> asyncio.Event:
        return self._changed

    async def begin(self) -> None:
        self._running_since = time.monotonic()
        self.update(state=SearchState.RUNNING, activity="starting")
        await self.load_trials(afresh=True)
        # A crash can leave the search's own record a trial behind.
        self._kept, self.front = {}, []
        self.update(trials=0, best=None)
        for trial in self.ended_trials:
            self._count(trial)

    async def succeed(self, **result: Any) -> None:
        """Watchers hear of a success only once it is stored."""
        async with self._writing:
            ended = self._stopped(SearchState.SUCCEEDED, result)
            await self._save(replace(self._search, **ended))
            self._running_since = self.expected_end = None
            self.update(**ended)

    async def stop(self, state: SearchState, **changes: Any) -> None:
        """If that cannot be stored, as on a full disk, the next server carries the search on."""
        async with self._writing:
            ended = self._stopped(state, changes)
            try:
                await self._save(replace(self._search, **ended))
            except Exception as error:
                _log.error("the state of %s was not stored: %s", self.name, expected(error))
            finally:
                self._running_since = self.expected_end = None
                self.update(**ended)

    def _stopped(self, state: SearchState, changes: dict[str, Any]) -> dict[str, Any]:
        return changes | {"state": state, "activity": "", "seconds": self.search.seconds}

    async def save(self) -> None:
        await self._save(replace(self.search, seconds_left=None))

    async def load_trials(self, *, afresh: bool = False) -> None:
        async with self._writing:
            if afresh or not self._has_trials:
                self.trials = await self._store.trials(self.name)
                ended = [(t.end_time, t.number) for t in self.trials if t.end_time]
                self.ended_trials = [self.trials[number] for _, number in sorted(ended)]
                self._has_trials = True

    def has_only_failures(self) -> bool:
        return not self._search.best and any(trial.error for trial in self.trials)

    def has_result(self, stage: str) -> bool:
        return any(trial.stage == stage for trial in self._kept.values())

    async def add_trial(self, trial: Trial, genes: Sequence[str]) -> None:
        await self._store.add_trial(self.name, trial, genes)
        self.trials.append(trial)

    async def end_trial(self, trial: Trial, weights: bytes = b"") -> None:
        # Shielded, so that cancelling a search never loses a trial that has been trained.
        await asyncio.shield(self._end_trial(trial, weights))

    async def _end_trial(self, trial: Trial, weights: bytes) -> None:
        async with self._writing:
            trial = replace(trial, end_time=datetime.now(UTC))
            keeps = self._keeps(trial) or trial in self._front_with(trial)
            # Weights first, then the record, then the old weights: a crash loses none in use.
            if keeps:
                await asyncio.to_thread(write_whole, self.files.weights(trial.number), weights)
            await self._store.end_trial(self.name, trial)
            self.trials[trial.number] = trial
            self.ended_trials.append(trial)
            self._count(trial)
            if keeps:
                kept = [*self._kept.values(), *self.front]
                self.files.keep_only_weights([one.number for one in kept])
            await self.save()

    def _count(self, trial: Trial) -> None:
        if self._keeps(trial):
            self._kept[_place_of(trial)] = trial
        self.front = self._front_with(trial)
        contenders = (kept for kept in self._kept.values() if kept.stage not in REFERENCE_STAGES)
        self.update(
            trials=self._search.trials + (trial.state is not TrialState.SKIPPED),
            best=min(contenders, key=rank, default=None),
        )

    def _keeps(self, trial: Trial) -> bool:
        holder = self._kept.get(_place_of(trial))
        return _has_weights(trial) and (holder is None or rank(trial) < rank(holder))

    def _front_with(self, trial: Trial) -> list[Trial]:
        # A comparison has thousands of searches, and needs only their winners.
        if self.comparison or trial.stage in REFERENCE_STAGES or not _has_weights(trial):
            return self.front
        front: list[Trial] = []
        for one in sorted([*self.front, trial], key=rank):
            if not front or one.multiply_adds < front[-1].multiply_adds:
                front.append(one)
        return front

    async def _save(self, search: Search) -> None:
        await self._store.save(StoredSearch(search, self.request_id, self.schedule))


def _has_weights(trial: Trial) -> bool:
    return trial.state is TrialState.SUCCEEDED and trial.same_as is None


def _place_of(trial: Trial) -> object:
    return trial.number if trial.stage in REFERENCE_STAGES else trial.stage
