"""An app's model calls that the shadow replayed, and what people's rulings on them come to.

A call is no case, so they have a file of their own. It is stored, so it is a format.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from noworse.core.bundles import Bundle
from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.evidence import ShadowRulings
from noworse.files.sqlite import SqliteFile
from noworse.harness.gate import ruled_worse
from noworse.harness.plan.text_labels import Labels, LabelStore
from noworse.harness.runner.store import Store
from noworse.harness.spec.workspace import Workspace
from noworse.harness.statistics import app_reasons

_FILE = "shadow.sqlite"
_UPGRADES = (
    """
    CREATE TABLE calls (
        migration TEXT NOT NULL, models TEXT NOT NULL, request TEXT NOT NULL,
        sides BLOB, shown BLOB, UNIQUE (migration, models, request));
    CREATE TABLE models (
        migration TEXT NOT NULL, key TEXT NOT NULL, bundles BLOB NOT NULL, UNIQUE (migration, key))
    """,
)


class CallSide(Struct, frozen=True):
    key: str
    """Under which a person's label on this reply is kept."""
    usable: bool

    def accepted(self, labels: Labels) -> bool:
        return self.usable and labels[self.key]


class Shown(Struct, frozen=True):
    """With no name of a model."""

    input: dict[str, Any]
    replies: dict[str, Any]
    """By key."""


Sides = tuple[CallSide, CallSide]
"""The incumbent's reply, and the candidate's."""


def models_key(*bundles: Bundle) -> str:
    """The parser stands for the app's source, which shapes no reply to a given call."""
    return digest([structs.replace(bundle, parser="").digest for bundle in bundles])


class ShadowCalls(SqliteFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / _FILE, _UPGRADES)

    @staticmethod
    def exists(workspace: Workspace) -> bool:
        return (workspace.root / ".noworse" / _FILE).is_file()

    def note_models(self, migration: str, old: Bundle, new: Bundle) -> str:
        """Gives their key."""
        key, bundles = models_key(old, new), msgspec.json.encode((old, new))
        self._execute("REPLACE INTO models VALUES (?, ?, ?)", migration, key, bundles)
        return key

    def models(self, migration: str) -> list[tuple[Bundle, Bundle]]:
        rows = self._execute("SELECT bundles FROM models WHERE migration = ?", migration)
        return [msgspec.json.decode(row, type=tuple[Bundle, Bundle]) for (row,) in rows]

    def add(
        self, migration: str, models: str, request: str, found: tuple[Sides, Shown] | None
    ) -> None:
        """Of a call with no difference, only a hash is kept. A call's first replay stands."""
        parts = map(msgspec.json.encode, found) if found else (None, None)
        statement = "INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)"
        self._execute(statement, migration, models, request, *parts)

    def replayed(self, migration: str, models: str) -> int:
        statement = "SELECT count(*) FROM calls WHERE migration = ? AND models = ?"
        return int(self._execute(statement, migration, models)[0][0])

    def differences(self, migration: str, models: str | None = None) -> Iterator[tuple[int, Sides]]:
        """By hash, so that those at the top are a fair sample."""
        statement = (
            "SELECT json_array(rowid, json(CAST(sides AS TEXT))) FROM calls WHERE migration = ?1 "
            "AND (?2 IS NULL OR models = ?2) AND sides IS NOT NULL ORDER BY request"
        )
        decode = msgspec.json.Decoder(tuple[int, Sides]).decode
        return (decode(row) for (row,) in self._execute(statement, migration, models))

    def shown(self, number: int) -> Shown:
        [(record,)] = self._execute("SELECT shown FROM calls WHERE rowid = ?", number)
        return msgspec.json.decode(record, type=Shown)


def rulings_on(
    workspace: Workspace, migration: str, old: Bundle, new: Bundle
) -> ShadowRulings | None:
    if not ShadowCalls.exists(workspace):
        return None
    models = models_key(old, new)
    with ShadowCalls(workspace.state) as calls, LabelStore(workspace.state) as store:
        labels, replayed = store.labels(), calls.replayed(migration, models)
        tally = Counter(_ruling(sides, labels) for _, sides in calls.differences(migration, models))
    lost, won, unruled = tally[True, False], tally[False, True], tally[None]
    cases = replayed / _calls_per_case(workspace, migration)
    return ShadowRulings(lost, won, tally.total() - unruled, unruled, replayed, cases)


def objection(workspace: Workspace, migration: str, old: Bundle, new: Bundle) -> str | None:
    """Why people's rulings bar this candidate, if they do."""
    margin = workspace.spec.migrations[migration].budget.accuracy_drop
    if (rulings := rulings_on(workspace, migration, old, new)) and ruled_worse(rulings, margin):
        return app_reasons.ruled_worse(rulings, new.name, margin)
    return None


def objections(workspace: Workspace, migration: str) -> list[tuple[Bundle, str]]:
    """Each candidate that was shadowed and is barred, and why."""
    if not ShadowCalls.exists(workspace):
        return []
    with ShadowCalls(workspace.state) as calls:
        shadowed = calls.models(migration)
    found = ((new, objection(workspace, migration, old, new)) for old, new in shadowed)
    return [(new, why) for new, why in found if why]


def require_no_objection(workspace: Workspace, migration: str, old: Bundle, new: Bundle) -> None:
    if problem := objection(workspace, migration, old, new):
        raise InputError(problem, app_reasons.AFTER_RULINGS)


def _ruling(sides: Sides, labels: Labels) -> tuple[bool, ...] | None:
    ruled = all(side.key in labels for side in sides)
    return tuple(side.accepted(labels) for side in sides) if ruled else None


def _calls_per_case(workspace: Workspace, migration: str) -> float:
    """The margin is a share of cases, and one bad call in a chain can spoil its case."""
    with Store(workspace.state) as store:
        results = (each for run in store.runs() for each in run.migrations)
        timings = (each.incumbent.timing.get("") for each in results if each.name == migration)
        timing = next(filter(None, timings), None)
    return max(1.0, timing.round_trips) if timing else 1.0
