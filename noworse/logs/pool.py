"""Distinct inputs and their counts, kept on disk so that memory stays flat."""

import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, Self

from noworse.core.digest import digest
from noworse.files.text import DiskFull

_ROLES = ("user", "assistant", "system")
_BATCH = 500
_SCHEMA = """
CREATE TABLE pool (key TEXT UNIQUE, line BLOB, weight INTEGER, results INTEGER, stratum TEXT);
CREATE TABLE known (key TEXT PRIMARY KEY) WITHOUT ROWID;
"""
# Of the requests of one turn, the last holds the most results of tools.
_ADD = """
INSERT INTO pool VALUES (?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET
    weight = weight + excluded.weight,
    line = CASE WHEN excluded.results > results THEN excluded.line ELSE line END,
    results = max(results, excluded.results)
"""
# A key is a hash, so the lowest keys are a random sample that is the same every time.
_SAMPLE = """
DELETE FROM pool WHERE key IN (
    SELECT key FROM (SELECT key, row_number() OVER (PARTITION BY stratum ORDER BY key) AS rank
                     FROM pool) WHERE rank > ?)
"""


def normalised_key(*parts: Any) -> str:
    """Equal for data that differs only in letter case, spacing and Unicode form."""
    return digest(*map(_normalised, parts))[:16]


def _normalised(value: Any) -> Any:
    if isinstance(value, str):
        return " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    if isinstance(value, dict):
        copy = {}
        for key, item in value.items():
            copy[key] = item if key == "role" and item in _ROLES else _normalised(item)
        return copy
    return list(map(_normalised, value)) if isinstance(value, list) else value


class Pool:
    def __init__(self) -> None:
        # An empty name gives a private file that is gone when the process ends.
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self._waiting: list[tuple[str, bytes, int, int, str]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.OperationalError):
            problem = f"The temporary file for the import failed: {error}."
            raise DiskFull(problem, "Free some disk space, or set TMPDIR.") from None

    def add(self, key: str, line: bytes, weight: int, results: int, stratum: str) -> None:
        self._waiting.append((key, line, weight, results, stratum))
        if len(self._waiting) == _BATCH or len(line) > 50_000:
            self._flush()

    def __len__(self) -> int:
        self._flush()
        return int(self._db.execute("SELECT count(*) FROM pool").fetchone()[0])

    def sample(self, per_stratum: int) -> int:
        """Keeps that many of each stratum, and says how many went."""
        self._flush()
        return self._db.execute(_SAMPLE, (per_stratum,)).rowcount

    def drop(self, keys: Iterable[str]) -> int:
        self._flush()
        self._db.executemany("INSERT OR IGNORE INTO known VALUES (?)", ((key,) for key in keys))
        return self._db.execute("DELETE FROM pool WHERE key IN known").rowcount

    def lines(self) -> Iterator[tuple[bytes, int]]:
        """Each line with its count, in the order of the log."""
        self._flush()
        return self._db.execute("SELECT line, max(weight, 1) FROM pool ORDER BY rowid")

    def _flush(self) -> None:
        self._db.executemany(_ADD, self._waiting)
        self._waiting.clear()
