"""Audits and people's labels, in a file of their own. They are stored, so they are a format."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from noworse.core.free_text import Grade, Standard
from noworse.core.trials import Trial
from noworse.harness.plan.text_labels import LabelStore
from noworse.harness.statistics.pair_stream import Terms


class Answer(Struct, frozen=True, omit_defaults=True):
    key: str
    """The hash of the rubric, the input and the judged text."""
    shown: Any
    """The judged text, without the names of models."""
    sound: bool
    """Whether the call met its label and assertions. If not, nobody needs to read it."""
    grade: Grade | None = None


class Pair(Struct, frozen=True, kw_only=True, omit_defaults=True):
    case: str
    digest: str
    repeat: int
    rubric: str
    tags: tuple[str, ...] = ()
    old: Answer
    new: Answer
    trials: tuple[Trial, Trial]
    """Kept here, since a review may outlast the day for which the store serves a call."""
    judge: str = ""
    """The key of the model that graded it."""
    chance: float = 1.0
    picked: bool = True

    @property
    def answers(self) -> tuple[Answer, Answer]:
        return self.old, self.new

    @property
    def same(self) -> bool:
        old, new = self.answers
        return old.sound == new.sound and (old.key == new.key or not old.sound)


class PastPair(Struct, frozen=True):
    """A critical case's pair from an audit that a new one replaced."""

    pair: Pair
    until: float


class Audit(Struct, kw_only=True):
    """One candidate against the incumbent."""

    standard: Standard
    started: float
    share: float
    """Its share of the risk among the candidate's tries, as that was when it started."""
    terms: Terms
    pairs: list[Pair] = []
    critical: list[Pair] = []
    """Hand-picked, so they never enter the bet."""
    past: list[PastPair] = []
    lost: list[tuple[str, int]] = []
    """The draws that gave no pair, by case digest and repeat."""
    one_sided: int = 0
    """Those with just the incumbent's answer accepted and the other ungraded, less the reverse."""
    problem: str | None = None
    """Why the last that was lost for lack of a grade had none."""


_decode = msgspec.json.Decoder(Audit).decode


class JudgeStore(LabelStore):
    def audit(self, key: str) -> Audit | None:
        rows = self._execute("SELECT record FROM audits WHERE key = ?", key)
        return _decode(rows[0][0]) if rows else None

    def put_audit(self, key: str, migration: str, candidate: str, audit: Audit) -> None:
        self.set_aside(migration, candidate)
        record = msgspec.json.encode(audit)
        self._execute(
            "REPLACE INTO audits VALUES (?, ?, ?, 1, ?)", key, migration, candidate, record
        )

    def set_aside(self, migration: str, candidate: str | None = None) -> None:
        """Their pairs no longer await review, unless a run takes them up again."""
        self._execute(
            "UPDATE audits SET current = 0 WHERE migration = ?1 AND (?2 IS NULL OR candidate = ?2)",
            migration,
            candidate,
        )

    def current(self, migration: str) -> list[Audit]:
        statement = "SELECT record FROM audits WHERE migration = ? AND current ORDER BY key"
        return [_decode(record) for (record,) in self._execute(statement, migration)]

    def note_asked(self, pair_id: str, migration: str, question: object) -> None:
        """So that a choice on the page can be reopened."""
        record = msgspec.json.encode(question)
        self._execute("REPLACE INTO asked VALUES (?, ?, ?)", pair_id, migration, record)

    def asked(self, migration: str) -> list[bytes]:
        """Oldest first."""
        statement = "SELECT question FROM asked WHERE migration = ? ORDER BY rowid"
        return [record for (record,) in self._execute(statement, migration)]

    def note_exported(self, answers: Mapping[str, tuple[str, str]]) -> None:
        """By id, the keys of the left and right answers: a file may come back after later runs."""
        self._put_all("exported", answers)

    def exported(self, pair_id: str) -> tuple[str, str] | None:
        rows = self._execute("SELECT answers FROM exported WHERE id = ?", pair_id)
        return msgspec.json.decode(rows[0][0], type=tuple[str, str]) if rows else None

    def note_cells(self, cells: Mapping[str, Mapping[str, str]]) -> None:
        """By id and column, the hash of the text that was exported."""
        self._put_all("exported_cells", cells)

    def cells(self, pair_id: str) -> dict[str, str]:
        rows = self._execute("SELECT cells FROM exported_cells WHERE id = ?", pair_id)
        return msgspec.json.decode(rows[0][0], type=dict[str, str]) if rows else {}

    def note_imported(self, choices: Mapping[str, str]) -> None:
        self._put_all("imported", choices)

    def imported(self) -> dict[str, str]:
        """By id, the choice that a file last gave."""
        [(found,)] = self._execute("SELECT json_group_object(id, choice) FROM imported")
        return msgspec.json.decode(found, type=dict[str, str])
