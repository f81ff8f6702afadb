"""The changed cases, as the data that `cases.js` reads."""

from collections import Counter
from typing import Any, NamedTuple

import msgspec

from noworse.core.results import CandidateResult, Change, MigrationResult
from noworse.harness.reports.facts import part_of
from noworse.harness.reports.sentences import ranked

KINDS = ("unauthorized", "critical", "broke", "flaky", "differs", "fixed")
"""In the order of the attention that they deserve."""

CASE_BYTES = 24 << 20
"""What one migration's cases may weigh together, before their long texts are cut."""
SHORTEST_CUT, LONGEST_CUT = 200, 20_000


class Entry(NamedTuple):
    candidate: str
    change: Change
    kinds: list[str]
    """All the filters that find it: a critical case may have broken too."""
    part: str


def entries(migration: MigrationResult) -> list[Entry]:
    found = [entry for each in ranked(migration) for entry in _entries(each)]
    return sorted(found, key=lambda entry: KINDS.index(entry.change.kind))


def _entries(candidate: CandidateResult) -> list[Entry]:
    if not (estimate := candidate.estimate):
        return []
    lists = {
        "critical": {*estimate.critical_failed, *estimate.critical_shared},
        "broke": {*estimate.broke, *estimate.critical_failed},
        "flaky": set(estimate.flaky),
        "differs": set(estimate.disagreements),
        "fixed": set(estimate.fixed),
    }
    training = set(estimate.in_training)
    parts = {trained: part_of(candidate, trained) for trained in (False, True)}
    return [
        Entry(
            candidate.name,
            each,
            [each.kind, *(k for k, ids in lists.items() if k != each.kind and each.case in ids)],
            parts[each.case in training],
        )
        for each in candidate.changes
    ]


def kinds(found: list[Entry]) -> list[tuple[str, int]]:
    totals = Counter(kind for entry in found for kind in entry.kinds)
    return [(kind, totals[kind]) for kind in KINDS if totals[kind]]


def json_lines(found: list[Entry]) -> str:
    """Safe inside a script element."""
    allowance = min(4 * LONGEST_CUT, CASE_BYTES // max(1, len(found)))
    lines = b"\n".join(_line(entry, allowance) for entry in found)
    return lines.replace(b"<", rb"\u003c").decode()


def _line(entry: Entry, allowance: int) -> bytes:
    line = msgspec.json.encode(entry)
    if len(line) <= allowance:
        return line
    name, change, *labels = msgspec.json.decode(line)
    return msgspec.json.encode((name, _cut(change, max(SHORTEST_CUT, allowance // 4)), *labels))


def _cut(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(member, limit) for key, member in value.items()}
    if isinstance(value, list):
        return [_cut(member, limit) for member in value]
    if isinstance(value, str) and len(value) > limit:
        return f"{value[:limit]}… [{len(value) - limit:,} more characters]"
    return value
