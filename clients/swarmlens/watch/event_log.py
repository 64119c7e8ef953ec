"""The event log: one SQLite table of bounded length."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields
from itertools import starmap
from pathlib import Path
from typing import Any

from swarmlens.api.home import default_home
from swarmlens.errors import InvalidInputError, NotFoundError
from swarmlens.system.files import exists
from swarmlens.watch.events import CHANGE, UNAVAILABLE, UNKNOWN, Event

MOST_EVENTS = 1_000_000

_APPLICATION_ID, _FORMAT_VERSION = 0x53774C45, 1
_COLUMNS = [column.name for column in fields(Event)]
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY,
    time REAL NOT NULL, camera TEXT NOT NULL, view TEXT NOT NULL, kind TEXT NOT NULL,
    old TEXT, new TEXT NOT NULL, confidence REAL, reason TEXT, id TEXT NOT NULL,
    resumes INTEGER NOT NULL  -- After an outage or a doubt, the state is the same as before it.
);
CREATE INDEX IF NOT EXISTS by_view ON events (camera, view, kind);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_FORMAT_VERSION};
COMMIT;
"""
# SQLite stores any value in any column, so a failing disk or an edit can leave nonsense there.
# Texts sort after numbers and before x'', which is the least of all raw bytes.
_NUMBER_IF_DAMAGED = """CASE WHEN time NOT BETWEEN 0 AND 1e11 OR confidence >= ''
    OR max(camera, view, kind, new, id) >= x'' OR old >= x'' OR reason >= x'' THEN number END"""
_TESTS = {
    **{column: f"{column} = :{column}" for column in ("camera", "view", "kind", "new")},
    "since": "time >= :since",
    "until": "time < :until",
}


def default_log(home: Path | None = None) -> Path:
    return (home or default_home()) / "events.db"


class EventLog(AbstractContextManager["EventLog"]):
    """A filter maps `camera`, `view`, `kind`, `new`, `since` or `until` to a value, or to None."""

    def __init__(self, file: Path, *, writing: bool = False) -> None:
        self.file = file
        if writing:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not exists(file):
            raise NotFoundError(f"there is no event log at {file}: name it with --log or --home")
        with self._naming_faults():
            self._database = sqlite3.connect(file, check_same_thread=False)
            self._require_own_format(may_be_empty=writing)
            if writing:
                self._database.execute("PRAGMA journal_mode = WAL")
                self._database.execute("PRAGMA synchronous = FULL")
                self._database.execute("PRAGMA journal_size_limit = 8000000")
                self._database.executescript(_SCHEMA)

    def add(self, event: Event, most: int = MOST_EVENTS) -> None:
        """The event is on the disk when this returns, and only the latest `most` are kept."""
        with self._naming_faults(), self._database:
            number = self._database.execute(
                f"INSERT INTO events VALUES (NULL, :{', :'.join(_COLUMNS)}, :resumes)",
                vars(event) | {"resumes": self._resumes(event)},
            ).lastrowid
            self._database.execute("DELETE FROM events WHERE number <= ? - ?", (number, most))

    def note_restart(self, camera: str, view: str) -> None:
        """A program that was killed could not log that its state had ended."""
        with self._naming_faults():
            last = self._last_state(camera, view)
        if last != UNAVAILABLE:
            reason = "swarmlens ended without notice at some time before this"
            self.add(Event(time.time(), camera, view, CHANGE, last, UNAVAILABLE, None, reason))

    def events(self, filters: Mapping[str, object], last: int | None = None) -> Iterator[Event]:
        rows = f"SELECT * FROM events WHERE {_where(filters)}"
        if last:
            rows = f"{rows} ORDER BY number DESC LIMIT :last"
        query = f"SELECT {', '.join(_COLUMNS)}, {_NUMBER_IF_DAMAGED} FROM ({rows}) ORDER BY number"
        return starmap(Event, self._whole_rows(query, {**filters, "last": last}))

    def daily_counts(self, filters: Mapping[str, object]) -> Sequence[tuple[Any, ...]]:
        """Gives the local day, camera, view, kind, new state, and how often that came about."""
        query = f"""
            SELECT date(time, 'unixepoch', 'localtime'), camera, view, kind, new, count(*),
                min({_NUMBER_IF_DAMAGED})
            FROM events NOT INDEXED WHERE NOT resumes AND {_where(filters)}
            GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5"""
        return list(self._whole_rows(query, dict(filters)))

    def close(self) -> None:
        self._database.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _whole_rows(self, query: str, values: dict[str, object]) -> Iterator[tuple[Any, ...]]:
        """The query's last column is `_NUMBER_IF_DAMAGED`, which is not passed on."""
        with self._naming_faults():
            for row in self._database.execute(query, values):
                if row[-1] is not None:
                    raise InvalidInputError(
                        f"the event with the number {row[-1]} in {self.file} is damaged: delete "
                        "that row of the table events, or ask for other times"
                    )
                yield row[:-1]

    def _last_state(self, camera: str, view: str, *passed_over: str) -> str:
        query = f"""SELECT new FROM events WHERE camera = ? AND view = ? AND kind = ?
            AND new NOT IN ({", ".join("?" * len(passed_over))}) ORDER BY number DESC LIMIT 1"""
        row = self._database.execute(query, (camera, view, CHANGE, *passed_over)).fetchone()
        return str(row[0]) if row else UNAVAILABLE

    def _resumes(self, event: Event) -> bool:
        """A gate that was open before an outage or a doubt, and is so after it, opened once."""
        gaps = {UNAVAILABLE, UNKNOWN} - {event.new}
        is_return = event.old in gaps and event.new != UNAVAILABLE
        return is_return and self._last_state(event.camera, event.view, *gaps) == event.new

    def _require_own_format(self, may_be_empty: bool) -> None:
        owner, version, changes = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if owner != _APPLICATION_ID and (changes or not may_be_empty):
            raise InvalidInputError(f"{self.file} is not an event log: name another file")
        if version > _FORMAT_VERSION:
            raise InvalidInputError(f"{self.file} is from a newer swarmlens: upgrade this one")

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InvalidInputError(f"the event log {self.file} cannot be used: {error}") from None


def _where(filters: Mapping[str, object]) -> str:
    return " AND ".join(_TESTS[key] for key, value in filters.items() if value is not None) or "1"
