"""What the page shows of changed cases and changed prompts."""

import json
from collections import Counter
from difflib import unified_diff
from typing import Any

import msgspec

from noworse.core.bundles import Bundle
from noworse.core.formatting import duration, usd
from noworse.core.results import Change, MigrationResult, Search, Step

KINDS = ("critical", "broke", "flaky", "differs", "fixed")
"""In the order of the attention that they deserve."""

CASE_BYTES = 24 << 20
"""What one migration's cases may weigh together, before their long texts are cut."""
SHORTEST_CUT, LONGEST_CUT = 200, 20_000

Diff = list[tuple[str, str]]
"""Lines, each with the HTML element that marks it."""


def case_lines(migration: MigrationResult) -> str:
    """JSON Lines of `[candidate, change]`, safe inside a script element."""
    changes = [(each.name, change) for each in migration.candidates for change in each.changes]
    changes.sort(key=lambda pair: KINDS.index(pair[1].kind))
    allowance = min(4 * LONGEST_CUT, CASE_BYTES // max(1, len(changes)))
    lines = b"\n".join(_line(pair, allowance) for pair in changes)
    return lines.replace(b"<", rb"\u003c").decode()


def _line(pair: tuple[str, Change], allowance: int) -> bytes:
    line = msgspec.json.encode(pair)
    if len(line) <= allowance:
        return line
    name, change = msgspec.json.decode(line)
    return msgspec.json.encode((name, _cut(change, max(SHORTEST_CUT, allowance // 4))))


def _cut(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(member, limit) for key, member in value.items()}
    if isinstance(value, list):
        return [_cut(member, limit) for member in value]
    if isinstance(value, str) and len(value) > limit:
        return f"{value[:limit]}… [{len(value) - limit:,} more characters]"
    return value


def kinds(migration: MigrationResult) -> list[tuple[str, int]]:
    totals = Counter[str](change.kind for each in migration.candidates for change in each.changes)
    return [(kind, totals[kind]) for kind in KINDS if totals[kind]]


def prompt_diff(old: Bundle, new: Bundle) -> Diff:
    return _diff(_wording(old), _wording(new))


def _wording(bundle: Bundle) -> str:
    """All the text that a bundle sends."""
    extras = (*bundle.demonstrations, *bundle.tools)
    return "\n".join([bundle.prompt, *(json.dumps(each, ensure_ascii=False) for each in extras)])


def _diff(old: str, new: str) -> Diff:
    lines = list(unified_diff(old.splitlines(), new.splitlines(), n=5, lineterm=""))
    elements = {"+": "ins", "-": "del"}
    return [
        (elements.get(line[0], "span"), "⋯" if line[0] == "@" else f"{line[0]} {line[1:]}")
        # The first three name the files and open the first hunk.
        for line in lines[3:]
    ]


def path(search: Search) -> list[dict[str, Any]]:
    """Each prompt that the optimizer tried, against the one that it came from."""
    prompts: dict[int | None, str] = {step.id: step.prompt for step in search.steps}
    return [
        {
            "title": f"{step.id}. {step.move}" + _origin(step),
            "badge": "chosen" if step.id == search.best else step.frontier and "frontier",
            "result": _result(step),
            "diff": _diff(prompts.get(step.parent, step.prompt), step.prompt)
            or [("span", step.prompt)],
        }
        for step in search.steps
    ]


def _origin(step: Step) -> str:
    return "" if step.parent is None else f", from {step.parent}"


def _result(step: Step) -> str:
    if step.rejected:
        return f"rejected before any call: {step.rejected}"
    score = f"passed {step.passed} of {step.tried}"
    return f"{score} · cost of a call {usd(step.cost_per_call)} · p95 {duration(step.p95_ms)}"
