"""A SQLite file that knows its format's version, and whose failures come with a remedy."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock

from noworse.core.errors import Halt, InputError, Where


class SqliteFile:
    """`upgrades` has a script for each format version, which brings up a file from the last."""

    def __init__(self, path: Path, upgrades: Sequence[str]) -> None:
        self.path = path
        # The lock is for set-up alone, where SQLite does not wait for another process.
        with self._guard(), FileLock(path.with_suffix(".lock")):
            self._db = sqlite3.connect(
                self.path, isolation_level=None, timeout=60, check_same_thread=False
            )
            # A commit then survives the death of the process, and costs no flush to disk.
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            self._upgrade(upgrades)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _upgrade(self, upgrades: Sequence[str]) -> None:
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(upgrades):
            where = Where(str(self.path))
            raise InputError("A newer noworse wrote this store.", "Upgrade noworse.", where)
        for number, script in enumerate(upgrades[version:], version + 1):
            self._db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")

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
