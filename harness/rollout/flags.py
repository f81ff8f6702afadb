"""The flag: which stage a migration is in. Every change is one more row, so none is lost."""

import time
from collections.abc import Callable, Iterable
from datetime import date
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from noworse.core.bundles import Bundle
from noworse.harness.rollout.database import Database

SILENCE_SECONDS = 5
"""After this long without a word, a router counts as gone, and a store as lost."""


class Stage(StrEnum):
    OFF = "off"
    SHADOW = "shadow"
    CANARY = "canary"
    ROLLED_BACK = "rolled_back"
    PROMOTED = "promoted"


class BundlePair(Struct, frozen=True, kw_only=True):
    """The two bundles that a rollout is about."""

    incumbent: Bundle
    candidate: Bundle
    listed_as: str
    """The candidate's name in the spec, which a repaired prompt does not share."""
    source: str
    """The hash of the BAML source or chat workflow. A record: only the bundles are compared."""


class Triggers(Struct, frozen=True, kw_only=True, omit_defaults=True):
    window: int
    min_requests: int
    malformed: float
    errors: float
    p95_ms: float | None
    signals: dict[str, int]
    cost_ratio: float | None = None
    incumbent_costs: tuple[float, ...] = ()
    """`Costs` in the run that passed, for as long as the incumbent has too few live requests."""


class Flag(Struct, frozen=True, kw_only=True):
    """It is stored, so it is a format."""

    version: int = 0
    at: float = 0.0
    stage: Stage = Stage.OFF
    share: float = 0.0
    reason: str | None = None
    pairing: BundlePair | None = None
    run: str | None = None
    """The run whose PASS unlocked the canary."""
    triggers: Triggers | None = None
    shutdown: date | None = None
    """The incumbent's."""
    epoch: int = 0
    """Drawn anew for each canary, which the faults of an earlier one do not count against."""
    drilled: bool = False
    drilling: bool = False
    """Rolled back by a drill, which may still undo that."""
    failed_in: str | None = None
    """The run whose FAIL rolled it back."""

    @property
    def serves_candidate(self) -> bool:
        return self.stage in (Stage.CANARY, Stage.PROMOTED)

    @property
    def no_way_back(self) -> bool:
        return self.shutdown is not None and self.shutdown <= date.today()

    def showing(self, shown: Callable[[Bundle], Bundle]) -> "Flag":
        """With both bundles as `shown` gives them."""
        if not (old := self.pairing):
            return self
        new = structs.replace(old, incumbent=shown(old.incumbent), candidate=shown(old.candidate))
        return structs.replace(self, pairing=new)

    def rolled_back(self, reason: str, drilling: bool = False) -> "Flag":
        return structs.replace(
            self, stage=Stage.ROLLED_BACK, share=0.0, reason=reason, drilling=drilling
        )


class Heartbeat(NamedTuple):
    id: str
    version: int
    problem: str | None
    """Why this router keeps to the incumbent, whatever the flag says."""


class Flags:
    def __init__(self, database: Database, migration: str) -> None:
        self._run = database.run
        self._migration = migration

    def current(self) -> Flag:
        return next(iter(self.history(1)), Flag())

    def history(self, most: int) -> list[Flag]:
        """Newest first."""
        rows = self._run(
            "SELECT flag FROM noworse_flags WHERE migration = ? ORDER BY version DESC LIMIT ?",
            self._migration,
            most,
        )
        return [_decoded(text) for (text,) in rows]

    def change(self, step: Callable[[Flag], Flag]) -> Flag:
        """Store what `step` makes of the flag. It is asked again if another change came first."""
        while (new := step(old := self.current())) != old:
            new = structs.replace(new, version=old.version + 1, at=time.time())
            if self._run(
                "INSERT INTO noworse_flags VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1",
                self._migration,
                new.version,
                msgspec.json.encode(new).decode(),
            ):
                return new
        return old

    def overwrite(self, flags: Iterable[Flag]) -> None:
        """Each in the place of its version. That is no change, so it must mean the same."""
        for flag in flags:
            self._run(
                "UPDATE noworse_flags SET flag = ? WHERE migration = ? AND version = ?",
                msgspec.json.encode(flag).decode(),
                self._migration,
                flag.version,
            )

    def trip(self, epoch: int, reason: str, failed_in: str | None = None) -> Flag:
        """Roll back, unless the canary that gave the reason is over."""

        def step(flag: Flag) -> Flag:
            running = flag.epoch == epoch and (flag.serves_candidate or flag.drilling)
            return (
                structs.replace(flag.rolled_back(reason), failed_in=failed_in) if running else flag
            )

        return self.change(step)

    def beat(self, beat: Heartbeat) -> None:
        self._run(
            "INSERT INTO noworse_routers VALUES (?, ?, ?, ?, {now}) ON CONFLICT (id) DO UPDATE SET "
            "version = excluded.version, problem = excluded.problem, seen_at = excluded.seen_at",
            beat.id,
            self._migration,
            beat.version,
            beat.problem,
        )

    def leave(self, router: str) -> None:
        """Forget this router, and any that died without a word."""
        self._run("DELETE FROM noworse_routers WHERE id = ? OR seen_at < {now} - 3600", router)

    def routers(self) -> list[Heartbeat]:
        rows = self._run(
            "SELECT id, version, problem FROM noworse_routers "
            "WHERE migration = ? AND seen_at > {now} - ? ORDER BY id",
            self._migration,
            SILENCE_SECONDS,
        )
        return [Heartbeat(*row) for row in rows]


@lru_cache(maxsize=64)
def _decoded(text: str) -> Flag:
    return msgspec.json.decode(text, type=Flag)
