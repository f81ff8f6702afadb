"""The fields and tool calls in which two models differ, and the settings that would allow that."""

import json
import re
from collections.abc import Sequence

from noworse.core.formatting import count, one_line, some
from noworse.core.uncovered import Difference, Subject

_SHOWN = 5


def differing_in(differences: Sequence[Difference]) -> str:
    named = [f"{_name(d.subject)} ({count(len(d.cases), 'case')})" for d in _causes(differences)]
    return some(named, _SHOWN)


def other_ways_out(differences: Sequence[Difference]) -> str:
    """The end of a sentence that has offered a review."""
    subjects = [each.subject for each in _causes(differences)][:_SHOWN]
    if not subjects:
        return ""
    fields = dict.fromkeys(_key(s.field or "this") for s in subjects if s.field or not s.tool)
    tools = [_key(s.tool) for s in subjects if s.tool and not s.field]
    ways = [", or by hand under `expect`"]
    if fields:
        ignored = ", ".join(f"{field}: ignore" for field in fields)
        ways.append(
            f". If a field does not matter, write `match: {{{ignored}}}`; "
            "for a number, a tolerance in place of `ignore` allows a small difference"
        )
    if tools:
        harmless = ", ".join(f"{tool}: {{read_only: true}}" for tool in tools)
        ways.append(
            f". If a tool changes nothing, write `tools: {{{harmless}}}`; "
            "if it must not be called, list it under the case's `forbid`"
        )
    return "".join(ways)


def _causes(differences: Sequence[Difference]) -> list[Difference]:
    """An extra call brings its arguments along, and a missing object or item its fields."""

    def follows(one: Difference, other: Difference) -> bool:
        (field, tool), (outer, owner) = one.subject, other.subject
        inside = tool == owner and (field.startswith(f"{outer}.") or bool(field and not outer))
        return inside and set(one.cases) <= set(other.cases)

    return [one for one in differences if not any(follows(one, other) for other in differences)]


def _name(subject: Subject) -> str:
    field, tool = map(one_line, subject)
    if not tool:
        return f"`{field}`" if field else "the result"
    argument = field.removeprefix("calls.args.")
    return f"the argument `{argument}` of `{tool}`" if field else f"their calls of `{tool}`"


def _key(name: str) -> str:
    """As YAML reads it between braces."""
    return name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name)
