"""People's labels on free text, on which a PASS rests. Their file holds the audits too."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from noworse.files.sqlite import SqliteFile

Labels = Mapping[str, bool]
"""Whether a person accepted an answer, by its key."""

_UPGRADES = (
    """
    CREATE TABLE audits (
        key TEXT PRIMARY KEY, migration TEXT NOT NULL, candidate TEXT NOT NULL,
        current INTEGER NOT NULL, record BLOB NOT NULL);
    CREATE TABLE labels (answer TEXT PRIMARY KEY, acceptable INTEGER NOT NULL);
    CREATE TABLE exported (id TEXT PRIMARY KEY, answers BLOB NOT NULL)
    """,
    "CREATE TABLE asked (id TEXT PRIMARY KEY, migration TEXT NOT NULL, question BLOB NOT NULL)",
    """
    CREATE TABLE exported_cells (id TEXT PRIMARY KEY, cells BLOB NOT NULL);
    CREATE TABLE imported (id TEXT PRIMARY KEY, choice TEXT NOT NULL)
    """,
)


class LabelStore(SqliteFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "judge.sqlite", _UPGRADES)

    def labels(self) -> dict[str, bool]:
        [(found,)] = self._execute("SELECT json_group_object(answer, acceptable) FROM labels")
        return {key: bool(value) for key, value in msgspec.json.decode(found).items()}

    def put_labels(self, labels: Labels) -> None:
        """All of them, or none."""
        self.require_writable()
        self._put_all("labels", labels)

    def _put_all(self, table: str, rows: Mapping[str, object]) -> None:
        """Into a table of keys and values, in one statement."""
        given = msgspec.json.encode(rows).decode()
        self._execute(f"REPLACE INTO {table} SELECT key, value FROM json_each(?)", given)


def relabelled(folder: Path, then: Mapping[str, bool | None]) -> bool:
    """Whether any of these answers has another label now. A file that is gone says nothing."""
    if not then:
        return False
    with LabelStore(folder) as store:
        return any(then.get(key, label) != label for key, label in store.labels().items())
