"""The database that routers, workers and commands share: a SQLite file, or PostgreSQL.

Its tables, `noworse_*`, are made on first use. A flag change, approval or queued sample is
committed before it is acknowledged. A killed router loses the samples and counts in its memory, and
one that starts without its store serves the incumbent.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from noworse.core.errors import Halt, InputError, NoworseError
from noworse.files.sqlite import connect, due_upgrades

STORE_VARIABLE = "NOWORSE_STORE"
TIMEOUT_SECONDS = 3

_UPGRADES = (
    """
    CREATE TABLE noworse_flags (
        migration TEXT, version INTEGER, flag TEXT NOT NULL, PRIMARY KEY (migration, version));
    CREATE TABLE noworse_routers (
        id TEXT PRIMARY KEY, migration TEXT NOT NULL, version INTEGER NOT NULL, problem TEXT,
        seen_at DOUBLE PRECISION NOT NULL);
    CREATE TABLE noworse_totals (
        migration TEXT, name TEXT, amount DOUBLE PRECISION NOT NULL, PRIMARY KEY (migration, name));
    CREATE TABLE noworse_recent (
        migration TEXT, epoch INTEGER, slot BIGINT, name TEXT, amount DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (migration, epoch, slot, name));
    CREATE TABLE noworse_samples (
        migration TEXT, id TEXT, length INTEGER NOT NULL, ready_at DOUBLE PRECISION NOT NULL,
        leased_until DOUBLE PRECISION NOT NULL, input TEXT NOT NULL, PRIMARY KEY (migration, id));
    CREATE INDEX noworse_samples_ready ON noworse_samples (migration, ready_at);
    CREATE TABLE noworse_actions (
        migration TEXT, id TEXT, tool TEXT NOT NULL, arguments TEXT NOT NULL, state TEXT NOT NULL,
        PRIMARY KEY (migration, id))
    """,
)


class StoreError(Halt):
    """The database cannot be reached, read or written."""


class _Dialect(NamedTuple):
    mark: str
    now: str
    """The database's own clock, so that those of a fleet need not agree."""
    skip_locked: str
    begin: str
    lock_schema: str


_SQLITE = _Dialect(
    "?", "((julianday('now') - 2440587.5) * 86400)", "", "BEGIN IMMEDIATE", "SELECT 1"
)
_POSTGRES = _Dialect(
    "%s",
    "date_part('epoch', statement_timestamp())",
    "FOR UPDATE SKIP LOCKED",
    "BEGIN",
    "SELECT pg_advisory_xact_lock(hashtext('noworse'))",
)


class Database:
    """One connection, opened when it is needed and again after a failure. Threads take turns."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._dialect = _POSTGRES if is_postgres(location) else _SQLITE
        self._failures: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
        if self._dialect is _POSTGRES:
            self._failures = (_psycopg().Error,)
        self._connection: Any = None
        self._inode = 0
        self._lock = threading.RLock()
        self._in_transaction = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection:
                with suppress(*self._failures):
                    connection.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        """The rows of a statement, which may use `?`, `{now}` and `{skip_locked}`."""
        with self._lock:
            try:
                if not self._in_transaction and not self._is_open():
                    self._open()
                cursor = self._connection.execute(_in_dialect(statement, self._dialect), values)
                return list(cursor.fetchall()) if cursor.description else []
            except self._failures as error:
                self.close()
                raise self._explained(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self.run(self._dialect.begin)
            self._in_transaction = True
            try:
                yield
                self.run("COMMIT")
            except BaseException:
                # Closing rolls back, and works on a broken connection too.
                self.close()
                raise
            finally:
                self._in_transaction = False

    def erase_overwritten(self, table: str) -> None:
        """Both databases keep an old row on disk for a while."""
        if self._dialect is _POSTGRES:
            self.run(f"VACUUM {table}")
        else:
            self.run("VACUUM")
            self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _is_open(self) -> bool:
        if self._connection is None or self._dialect is _POSTGRES:
            return self._connection is not None
        # A router that kept a deleted file open would never hear of a rollback.
        path = Path(self._location)
        return path.exists() and path.stat().st_ino == self._inode

    def _open(self) -> None:
        self.close()
        self._connection = self._postgres() if self._dialect is _POSTGRES else self._sqlite()
        with self.transaction():
            self.run(self._dialect.lock_schema)
            self._upgrade()

    def _sqlite(self) -> sqlite3.Connection:
        connection = connect(Path(self._location), TIMEOUT_SECONDS, synchronous="FULL")
        self._inode = Path(self._location).stat().st_ino
        return connection

    def _postgres(self) -> Any:
        connection = _psycopg().connect(
            self._location,
            autocommit=True,
            connect_timeout=TIMEOUT_SECONDS,
            tcp_user_timeout=TIMEOUT_SECONDS * 1000,
        )
        connection.execute(f"SET statement_timeout = '{TIMEOUT_SECONDS}s'")
        return connection

    def _upgrade(self) -> None:
        self.run("CREATE TABLE IF NOT EXISTS noworse_format (version INTEGER NOT NULL)")
        [(version,)] = self.run("SELECT coalesce(max(version), 0) FROM noworse_format")
        for number, statements in due_upgrades(_UPGRADES, version):
            for statement in statements:
                self.run(statement)
            self.run("INSERT INTO noworse_format VALUES (?)", number)

    def _explained(self, error: Exception) -> NoworseError:
        reason = " ".join(str(error).split()).rstrip(".")
        if self._dialect is _SQLITE:
            remedy = "Check that the file is a database, and that it can be written."
            return StoreError(f"The rollout's store {self._location} failed: {reason}.", remedy)
        remedy = f"Check the server, and the URL in {STORE_VARIABLE} or --store."
        reason = _without_password(reason, self._location)
        return StoreError(f"The rollout's PostgreSQL store failed: {reason}.", remedy)


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


@lru_cache(maxsize=128)
def _in_dialect(statement: str, dialect: _Dialect) -> str:
    return statement.replace("?", dialect.mark).format(**dialect._asdict())


def _without_password(message: str, url: str) -> str:
    """The driver quotes the parts of a URL that it cannot read."""
    password = url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    in_query = url.partition("password=")[2].partition("&")[0]
    for secret in filter(None, (password, unquote(password), in_query, *password.split("@"))):
        message = message.replace(secret, "[password]")
    return message


def _psycopg() -> Any:
    try:
        import psycopg
    except ImportError:
        remedy = "Install noworse with its `postgres` extra."
        raise InputError("A PostgreSQL store needs psycopg.", remedy) from None
    return psycopg
