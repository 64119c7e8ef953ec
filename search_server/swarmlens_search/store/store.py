"""Searches and their trials in Optuna's storage: one study for each search."""

import asyncio
import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import FloatDistribution
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.names import id_of
from swarmlens.api.records import Comparison, Search, Trial, TrialState
from swarmlens.errors import AlreadyExistsError
from swarmlens_core.stored import require_format

_log = logging.getLogger(__name__)

FORMAT_VERSION = 2

_KEY = "swarmlens"
_OPTUNA_STATES = {
    TrialState.SUCCEEDED: optuna.trial.TrialState.COMPLETE,
    TrialState.FAILED: optuna.trial.TrialState.FAIL,
    TrialState.SKIPPED: optuna.trial.TrialState.PRUNED,
}
# Optuna's own calls load every table of every trial, which takes many times as long.
_SELECT_RECORDS = text(
    "SELECT value_json FROM trial_user_attributes JOIN trials USING (trial_id) "
    "WHERE study_id = :study AND key = :key ORDER BY number"
)
_TRIAL_TABLES = (
    "trial_params",
    "trial_values",
    "trial_intermediate_values",
    "trial_user_attributes",
    "trial_system_attributes",
    "trial_heartbeats",
)

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclass(frozen=True)
class StoredSearch:
    search: Search
    request_id: str = ""
    # What the plan decided by the clock, and so cannot work out again.
    schedule: dict[str, Any] | None = None
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class StoredComparison:
    """A comparison is kept in a study without trials. Its searches have their own."""

    comparison: Comparison
    request_id: str = ""
    method_files_sha256: str = ""
    # Each method's settings with the defaults written out, for the searches yet to be started.
    settings: dict[str, dict[str, str]] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


class Store:
    """The only writer. All its work runs in order on one thread, off the event loop."""

    def __init__(self, storage: optuna.storages.RDBStorage) -> None:
        self._storage = storage
        self._thread = ThreadPoolExecutor(1)
        self._study_ids: dict[str, int] = {}

    async def searches(self) -> list[StoredSearch]:
        """Loads no trials."""
        found = [from_plain(StoredSearch, plain) for plain in await self._records("search")]
        return sorted(found, key=lambda stored: stored.search.create_time)

    async def comparisons(self) -> list[StoredComparison]:
        found = [from_plain(StoredComparison, plain) for plain in await self._records("comparison")]
        return sorted(found, key=lambda stored: stored.comparison.create_time)

    async def _records(self, kind: str) -> list[object]:
        studies = await self._run(self._storage.get_all_studies)
        records = {s.study_name: s.user_attrs[_KEY] for s in studies if _KEY in s.user_attrs}
        for name, plain in records.items():
            require_format(name, "store", plain["format_version"], FORMAT_VERSION)
        return [plain for plain in records.values() if kind in plain]

    async def create(self, stored: StoredSearch) -> None:
        """Never takes over a study that something else keeps in the same storage."""
        name = stored.search.name

        def is_taken() -> bool:
            study = self._study(name)  # an empty one is ours, from a crash at this point
            return bool(
                self._storage.get_study_user_attrs(study) or self._storage.get_n_trials(study)
            )

        if await self._run(is_taken):
            raise AlreadyExistsError(
                f"the storage has another study {id_of(name)}: use another name"
            )
        await self.save(stored)

    async def save(self, stored: StoredSearch) -> None:
        await self._save(stored.search.name, stored)

    async def save_comparison(self, stored: StoredComparison) -> None:
        await self._save(stored.comparison.name, stored)

    async def _save(self, name: str, stored: object) -> None:
        await self._run(
            lambda: self._storage.set_study_user_attr(self._study(name), _KEY, to_plain(stored))
        )

    async def delete_trials(self, search: str) -> None:
        def write() -> None:
            study, own = self._study(search), "SELECT trial_id FROM trials WHERE study_id = :study"
            with self._storage.engine.begin() as database:
                for table in (*_TRIAL_TABLES, "trials"):
                    delete = text(f"DELETE FROM {table} WHERE trial_id IN ({own})")
                    database.execute(delete, {"study": study})

        await self._run(write)

    async def delete(self, search: str) -> None:
        await self.delete_trials(search)  # Optuna would load each first
        await self._run(lambda: self._storage.delete_study(self._study_ids.pop(search)))

    async def trials(self, search: str) -> list[Trial]:
        def read() -> list[Trial]:
            wanted = {"study": self._study(search), "key": _KEY}
            with self._storage.engine.connect() as database:
                rows = database.scalars(_SELECT_RECORDS, wanted)
                return [from_plain(Trial, json.loads(row)) for row in rows]

        return await self._run(read)

    async def add_trial(self, search: str, trial: Trial, genes: Sequence[str]) -> None:
        template = optuna.trial.create_trial(
            state=optuna.trial.TrialState.RUNNING,
            params=dict(zip(genes, trial.point, strict=True)),
            distributions=dict.fromkeys(genes, FloatDistribution(0, 1)),
            user_attrs={_KEY: to_plain(trial)},
        )
        template.datetime_start = datetime.now()
        await self._run(lambda: self._storage.create_new_trial(self._study(search), template))

    async def end_trial(self, search: str, trial: Trial) -> None:
        def write() -> None:
            study = self._study(search)
            row = self._storage.get_trial_id_from_study_id_trial_number(study, trial.number)
            # This one write is the record. The state and value are for Optuna's own tools.
            self._storage.set_trial_user_attr(row, _KEY, to_plain(trial))
            errors = [1 - trial.score] if trial.state is TrialState.SUCCEEDED else None
            try:
                self._storage.set_trial_state_values(row, _OPTUNA_STATES[trial.state], errors)
            except (optuna.exceptions.OptunaError, SQLAlchemyError) as error:
                _log.warning("Optuna's tools will show %s as running: %s", trial.name, error)

        await self._run(write)

    def close(self) -> None:
        self._thread.shutdown()

    def _study(self, search: str) -> int:
        if search not in self._study_ids:
            try:
                study = self._storage.get_study_id_from_name(search.removeprefix("searches/"))
            except KeyError:
                minimise = [optuna.study.StudyDirection.MINIMIZE]
                study = self._storage.create_new_study(minimise, search.removeprefix("searches/"))
            self._study_ids[search] = study
        return self._study_ids[search]

    async def _run[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
