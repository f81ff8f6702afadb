"""Budgets, and what the gate and the pre-check say."""

from enum import StrEnum
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from noworse.core.errors import Where

Severity = Literal["error", "warning", "note"]


class Verdict(StrEnum):
    """In order from best to worst."""

    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"
    REFUSED = "refused"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "inconclusive": 3, "refused": 4}[self]


class Budget(Struct, frozen=True):
    """Upper limits, by budget key. A key that is absent is not judged.

    Keys: accuracy_drop, cost_ratio, p95_ratio, p95_ms, unauthorized, malformed_rise.
    """

    limits: dict[str, float]
    tags: dict[str, dict[str, float]] = {}
    """Further limits, each on the cases of one tag."""

    @property
    def by_tag(self) -> dict[str | None, dict[str, float]]:
        """Those on all cases come first, under None."""
        return dict([(None, self.limits), *self.tags.items()])


class Check(Struct, frozen=True):
    """One measure against its limit."""

    name: str
    verdict: Verdict
    value: float | None
    interval: tuple[float | None, float | None]
    limit: float
    tag: str | None = None
    part: str | None = None
    # Left out unless set: a release's seal is a hash of its checks as they were written.
    requirement: str | UnsetType | None = UNSET
    guard: bool | UnsetType = UNSET
    """A guard is held to `accuracy_drop`, and is a check only where it fails."""


class Decision(Struct, frozen=True):
    verdict: Verdict
    reasons: tuple[str, ...]
    checks: tuple[Check, ...] = ()


class Finding(Struct, frozen=True, kw_only=True):
    """Something that `check` or a run noticed. An error refuses what it concerns."""

    code: str
    severity: Severity
    message: str
    fix: str | None = None
    case: str | None = None
    candidate: str | None = None
    """Set when it concerns this candidate alone."""
    where: Where | None = None
    expression: str | None = None
    needs_run: bool = False
    """`check` cannot find it."""
