"""Opens Optuna's storage on SQLite or PostgreSQL, for one server at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from swarmlens.errors import InvalidInputError, NotReadyError, UnavailableError
from swarmlens.system.extras import require_extra

_LOCK = int.from_bytes(b"swarmlns", "big")


@contextmanager
def open_storage(url: str | None, home: Path) -> Iterator[optuna.storages.RDBStorage]:
    """No error names the URL's password."""
    if url is None:
        storage = optuna.storages.RDBStorage(_sqlite_url(home / "searches.db"))
        try:
            yield storage
        finally:
            storage.engine.dispose()
        return
    parsed = _postgresql_url(url)
    try:
        holder = sqlalchemy.create_engine(parsed, isolation_level="AUTOCOMMIT").connect()
    except SQLAlchemyError as error:
        reason = str(getattr(error, "orig", "")).partition("\n")[0]
        place = f"{parsed.host or 'this machine'}/{parsed.database}"
        raise UnavailableError(f"cannot open the storage at {place}: {reason}") from None
    with holder:
        # The lock is held until this connection ends, however the server does.
        if not holder.scalar(sqlalchemy.select(sqlalchemy.func.pg_try_advisory_lock(_LOCK))):
            raise NotReadyError(
                "another search server uses this storage: give each its own database"
            )
        storage = optuna.storages.RDBStorage(
            parsed.render_as_string(hide_password=False), engine_kwargs={"pool_pre_ping": True}
        )
        try:
            yield storage
        finally:
            storage.engine.dispose()
            holder.invalidate()


def _sqlite_url(file: Path) -> str:
    with closing(sqlite3.connect(file)) as connection:
        # With this, deleting a search frees the disk.
        connection.execute("PRAGMA auto_vacuum=FULL")
        # With a write-ahead log, readers such as optuna-dashboard do not block the search.
        connection.execute("PRAGMA journal_mode=WAL")
    url = sqlalchemy.URL.create("sqlite", database=str(file), query={"timeout": "60"})
    return url.render_as_string()


def _postgresql_url(url: str) -> sqlalchemy.URL:
    fault = InvalidInputError("--storage takes postgresql://USER:PASSWORD@HOST/DATABASE")
    try:
        parsed = sqlalchemy.make_url(url)
    except (SQLAlchemyError, ValueError):
        raise fault from None
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise fault
    if url.count("@") > 1:  # what follows a bare @ in a password would be shown as the host
        raise InvalidInputError("write an @ in the storage's user or password as %40")
    require_extra("cluster", "PostgreSQL")
    return parsed.set(drivername="postgresql+psycopg")
