"""A SQLite file that knows its format's version, and whose failures come with a remedy."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from filelock import FileLock

from noworse.core.errors import Halt, InputError, Where
from noworse.files.text import MAKE_WRITABLE, is_writable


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


def _copied(path: Path, folder: Path) -> Path:
    for part in (path, path.with_name(f"{path.name}-wal")):
        if part.exists():
            shutil.copyfile(part, folder / part.name)
    return folder / path.name


class SqliteFile:
    def __init__(self, path: Path, upgrades: Sequence[str]) -> None:
        self.path = path
        # SQLite needs to write even to read a WAL file, so a read-only one is read from a copy.
        self._copy = None if is_writable(path) else TemporaryDirectory(prefix="noworse-")
        opened = _copied(path, Path(self._copy.name)) if self._copy else path
        with self._guard():
            # A commit then survives the death of the process, and costs no flush to disk.
            self._db = connect(opened, timeout=60, synchronous="NORMAL")
            self._upgrade(upgrades)
            self._prepare()
            self._db.execute(f"PRAGMA query_only = {bool(self._copy)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()
        if self._copy:
            self._copy.cleanup()

    def require_writable(self) -> None:
        if self._copy:
            problem = "This command must write to the store, which is read-only."
            raise InputError(problem, MAKE_WRITABLE, Where(str(self.path))) from None

    def _prepare(self) -> None:
        """Whatever must follow the upgrades, and cannot be said in SQL."""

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
            if error.sqlite_errorcode == sqlite3.SQLITE_READONLY:
                self.require_writable()
            remedy = "Free some disk space, and run again; finished calls are kept."
            raise Halt(f"The store failed: {error}.", remedy, Where(str(self.path))) from None
        except sqlite3.DatabaseError as error:
            remedy = "Move it away; the next run starts a new one."
            raise InputError(
                f"The store is damaged: {error}.", remedy, Where(str(self.path))
            ) from None

    def _execute(self, statement: str, *values: object) -> list[tuple[bytes]]:
        # A run comes here twice for each call, so the guard is only entered on an error.
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.Error:
            with self._guard():
                raise
