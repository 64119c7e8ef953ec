"""The live state of one search: what watchers see, and what is written to the store."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.records import Search, SearchState, Trial, TrialState
from swarmlens.system.files import write_whole
from swarmlens_core.faults import for_client
from swarmlens_search.store.notifier import Notifier
from swarmlens_search.store.ranking import KeptTrials
from swarmlens_search.store.search_files import SearchFiles
from swarmlens_search.store.store import Store, StoredSearch

_log = logging.getLogger(__name__)


class TrackedSearch:
    def __init__(self, stored: StoredSearch, store: Store, files: SearchFiles) -> None:
        self.name = stored.search.name
        self.comparison = stored.search.comparison
        self.request_id = stored.request_id
        self._schedule = stored.schedule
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
        # A comparison has thousands of searches, and needs only their winners.
        self.kept = KeptTrials(with_front=not self.comparison)
        self.notifier = Notifier()
        self._writing = asyncio.Lock()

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
        self.notifier.announce()

    async def schedule[T](self, kind: type[T], fit: Callable[[], T]) -> T:
        """The schedule is fitted to the clock once and stored, so a resumed search keeps to it."""
        with suppress(ValidationError):  # Several plans of one search each add their own part.
            return from_plain(kind, self._schedule)
        fitted = fit()
        self._schedule = (self._schedule or {}) | to_plain(fitted)
        await self.save()
        return fitted

    def has_schedule(self, kind: type) -> bool:
        return {field.name for field in fields(kind)} <= set(self._schedule or ())

    async def begin(self) -> None:
        self._running_since = time.monotonic()
        self.update(state=SearchState.RUNNING, activity="starting")
        await self.load_trials(afresh=True)
        # A crash can leave the search's own record a trial behind.
        self.kept = KeptTrials(with_front=not self.comparison)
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
                _log.error("the state of %s was not stored: %s", self.name, for_client(error))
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

    def unload_trials(self) -> None:
        if self._search.ended:
            self.trials, self.ended_trials, self._has_trials = [], [], False

    async def weights_of(self, trial: Trial) -> bytes:
        file = self.files.weights(trial.number if trial.same_as is None else trial.same_as)
        return await asyncio.to_thread(file.read_bytes)

    def has_only_failures(self) -> bool:
        return not self._search.best and any(trial.error for trial in self.trials)

    async def add_trial(self, trial: Trial, genes: Sequence[str]) -> None:
        await self._store.add_trial(self.name, trial, genes)
        self.trials.append(trial)

    async def end_trial(self, trial: Trial, weights: bytes = b"") -> None:
        # The write is shielded, so that cancelling a search never loses a trained trial.
        await asyncio.shield(self._end_trial(trial, weights))

    async def _end_trial(self, trial: Trial, weights: bytes) -> None:
        async with self._writing:
            trial = replace(trial, end_time=datetime.now(UTC))
            keeps = self.kept.would_keep(trial)
            # Weights first, then the record, then the old weights: a crash loses none in use.
            if keeps:
                await asyncio.to_thread(write_whole, self.files.weights(trial.number), weights)
            await self._store.end_trial(self.name, trial)
            self.trials[trial.number] = trial
            self.ended_trials.append(trial)
            self._count(trial)
            if keeps:
                self.files.keep_only_weights(self.kept.numbers())
            await self.save()

    def _count(self, trial: Trial) -> None:
        self.kept.add(trial)
        counted = self._search.trials + (trial.state is not TrialState.SKIPPED)
        self.update(trials=counted, best=self.kept.best())

    async def _save(self, search: Search) -> None:
        await self._store.save(StoredSearch(search, self.request_id, self._schedule))
