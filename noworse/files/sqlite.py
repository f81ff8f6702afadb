"""A SQLite file that knows its format's version, and whose failures come with a remedy."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock

from noworse.core.errors import Halt, InputError, Where


def connect(path: Path, timeout: float, synchronous: str) -> sqlite3.Connection:
    """In WAL mode, with each statement its own transaction."""
    # Where a new file turns to WAL, SQLite does not wait for another process.
    with FileLock(f"{path}.lock", timeout=timeout):
        db = sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous}")
    return db


def due_upgrades(
    upgrades: Sequence[str], version: int, where: Where | None = None
) -> list[tuple[int, list[str]]]:
    """The statements for each format after `version`, with its number.

    `upgrades` has a script for each format, which brings a database up from the one before. Never
    edit one that has been released: add the next.
    """
    if version > len(upgrades):
        raise InputError("A newer noworse wrote this store.", "Upgrade noworse.", where)
    return [(n, script.split(";")) for n, script in enumerate(upgrades[version:], version + 1)]


class SqliteFile:
    def __init__(self, path: Path, upgrades: Sequence[str]) -> None:
        self.path = path
        with self._guard():
            # A commit then survives the death of the process, and costs no flush to disk.
            self._db = connect(path, timeout=60, synchronous="NORMAL")
            self._upgrade(upgrades)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _upgrade(self, upgrades: Sequence[str]) -> None:
        # Two processes that open a new file must not both create its tables.
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            [(version,)] = self._db.execute("PRAGMA user_version")
            for number, statements in due_upgrades(upgrades, version, Where(str(self.path))):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    self._db.execute(statement)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            remedy = "Free some disk space, and run again; finished calls are kept."
            raise Halt(f"The store failed: {error}.", remedy, Where(str(self.path))) from None
        except sqlite3.DatabaseError as error:
            remedy = "Move it away; the next run starts a new one."
            raise InputError(
                f"The store is damaged: {error}.", remedy, Where(str(self.path))
            ) from None

    def _execute(self, statement: str, *values: object) -> list[tuple[bytes]]:
        with self._guard():
            return self._db.execute(statement, values).fetchall()
