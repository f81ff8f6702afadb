"""The record, across runs, of each time that a candidate's repairs met the held-out cases."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.harness.running.runner import Runner


class Look(Struct):
    bundle: str
    at: float
    attempt: int
    """One more than the looks before it that have not passed since the last that did."""
    series: str
    passed: bool = False


class Looks:
    def __init__(self, runner: Runner, sides: Sequence[Bundle], held_out: Sequence[Case]) -> None:
        self._runner = runner
        subject = digest([side.digest for side in sides], [case.digest for case in held_out])
        self._key = f"looks/1/{subject}"
        self._looks = msgspec.convert(runner.store.note(self._key) or [], list[Look])

    def reusable(self) -> list[Look]:
        """Those whose calls the store still serves, so that to repeat one is to learn nothing."""
        return [look for look in self._looks if look.at >= self._runner.since]

    def next_attempt(self) -> int:
        if not self._looks or self._looks[-1].passed:
            return 1
        return self._looks[-1].attempt + 1

    def begin(self, bundle: Bundle) -> Look:
        """Written down before its first call, so that stopping a bad look does not erase it."""
        for look in reversed(self.reusable()):
            if look.bundle == bundle.digest:
                return look
        series = f"{self._key}/{len(self._looks)}"
        self._looks.append(Look(bundle.digest, self._runner.started, self.next_attempt(), series))
        self._save()
        return self._looks[-1]

    def mark_passed(self, look: Look) -> None:
        look.passed = True
        self._save()

    def _save(self) -> None:
        self._runner.store.put_note(self._key, self._looks)
