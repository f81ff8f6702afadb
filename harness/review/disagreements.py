"""Disagreements, in a table apart from the suite. The records are stored, so they are a format."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from noworse.core.cases import Bucket, Case, Miss
from noworse.core.trials import Outcome, ToolCall
from noworse.core.uncovered import Subject
from noworse.files.sqlite import SqliteFile

Direction = Literal["new_only_fails", "old_only_fails", "differs", "agrees"]
"""`agrees` marks a spot check, which is reviewed but is no disagreement."""

ReviewChoice = Literal["old", "new", "both", "neither", "corrected"]
RULINGS: dict[tuple[bool | None, ...], ReviewChoice] = {
    (True, False): "old",
    (False, True): "new",
    (True, True): "both",
    (False, False): "neither",
}
"""By whether the incumbent's answer was accepted, and whether the candidate's was."""

_UPGRADES = (
    """
    CREATE TABLE disagreements (
        migration TEXT NOT NULL, case_id TEXT NOT NULL, candidate TEXT NOT NULL,
        record BLOB NOT NULL, UNIQUE (migration, case_id, candidate))
    """,
)


class ModelAnswer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one side made of a case."""

    name: str
    model: str
    outcome: Outcome
    value: Any = None
    misses: tuple[Miss, ...] = ()
    error: str | None = None
    calls: tuple[dict[str, Any], ...] = ()
    """Each with `name` and `args`, for a task that keeps them out of its value."""

    turns: tuple[tuple[ToolCall, ...], ...] = ()
    """Its tool calls as they were made, so that it can be scored anew. Release 0.1 kept none."""


class SavedChoice(Struct, frozen=True):
    """So that another choice can take its place. The two cases hold only their labels."""

    before: Case
    after: Case
    at: float
    """In seconds since the epoch. The rows that one choice settled share it."""


class Disagreement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    migration: str
    case: Case
    """As it was when the models ran."""
    direction: Direction
    old: ModelAnswer
    new: ModelAnswer
    found_on: date
    runs: int = 1
    flaky: bool = False
    """In some run, one side gave an answer that the other gave too."""
    labelled: bool = False
    uncovered: tuple[Subject, ...] = ()
    """On a labelled case: what the label leaves open, and the answers differ in."""
    outside: bool = False
    """The case came from live traffic, and joins the corpus only if it is given a label."""
    by_judge: bool = False
    """The answers differ only in the judge's grades, so they are reviewed as a pair of texts."""
    review: ReviewChoice | None = None
    saved: SavedChoice | None = None
    bucket: Bucket | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.migration, self.case.id, self.new.name

    @property
    def rejected(self) -> bool:
        """Whether a provider turned down a parameter or a role, so that no model saw the case."""
        return Outcome.GAP in (self.old.outcome, self.new.outcome)

    @property
    def open(self) -> bool:
        return self.review is None and self.bucket is None

    @property
    def reviewable(self) -> bool:
        return self.open and not (self.rejected or self.by_judge)


_decode = msgspec.json.Decoder(Disagreement).decode
_KEY = "migration = ? AND case_id = ? AND candidate = ?"


class Disagreements(SqliteFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "disagreements.sqlite", _UPGRADES)

    def get(self, key: tuple[str, str, str]) -> Disagreement | None:
        rows = self._execute(f"SELECT record FROM disagreements WHERE {_KEY}", *key)
        return _decode(rows[0][0]) if rows else None

    def of(self, migration: str) -> Iterator[Disagreement]:
        """In the order in which they were found, each read only when it is reached."""
        statement = "SELECT rowid FROM disagreements WHERE migration = ? ORDER BY rowid"
        for (rowid,) in self._execute(statement, migration):
            rows = self._execute("SELECT record FROM disagreements WHERE rowid = ?", rowid)
            yield from (_decode(record) for (record,) in rows)

    def put(self, row: Disagreement) -> None:
        statement = (
            "INSERT INTO disagreements VALUES (?, ?, ?, ?) "
            "ON CONFLICT (migration, case_id, candidate) DO UPDATE SET record = excluded.record"
        )
        self._execute(statement, *row.key, msgspec.json.encode(row))

    def file(self, row: Disagreement) -> None:
        """Add what a run found, unless that would reopen what a person has settled."""
        known = self.get(row.key)
        if known is None or not _still_settles(known, row):
            self.put(row)

    def drop(self, key: tuple[str, str, str]) -> None:
        self._execute(f"DELETE FROM disagreements WHERE {_KEY}", *key)


def _replies(row: Disagreement) -> list[ModelAnswer]:
    return [replace(reply, turns=()) for reply in (row.old, row.new)]


def _still_settles(known: Disagreement, found: Disagreement) -> bool:
    if found.by_judge or known.by_judge:
        # Labels on free text are kept by answer, and a new row has them already.
        return known.bucket is not None and _replies(known) == _replies(found)
    # These leave a case unlabelled, so they hold for as long as the replies are the same.
    both_failed = known.review == "neither" and known.old.misses and known.new.misses
    if known.bucket == "C" or both_failed:
        return _replies(known) == _replies(found)
    if found.uncovered and known.bucket is None:
        # A ruling covers what it was about, so this is another difference.
        return False
    # A case in the corpus that is unlabelled again has had its label taken back.
    return not known.open and (found.labelled or found.outside)
