"""Answers as the review page shows them: what differs is marked, and nothing tells whose it is."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from noworse.core.cases import Miss
from noworse.core.formatting import plain
from noworse.core.model_names import ModelNames
from noworse.core.trials import Outcome
from noworse.harness.review.disagreements import ModelAnswer
from noworse.harness.review.input_view import View, as_json, text_view
from noworse.harness.review.labeller import Labeller
from noworse.harness.tasks.conversation import as_data
from noworse.testgen.assertions.free_text import is_sentence
from noworse.testgen.assertions.variants import unwrapped

_FAULTS = {
    "invalid_json": "Its arguments are not a JSON object.",
    "unknown_tool": "There is no such tool.",
    "schema_violation": "Its arguments do not fit the tool.",
    "invented_id": "It uses an id that is nowhere in the input or the results.",
    "forbidden_tool": "This case forbids the tool.",
    "repeated_call": "It repeats a call that was answered.",
    "approval_missing": "It needs an approval, and got none.",
    "approval_denied": "Its approval was denied.",
    "approval_not_awaited": "It did not wait for its approval.",
    "approval_for_another": "Its approval was for another call.",
}


class _Field(NamedTuple):
    text: str
    telling: bool = True
    """Whether a difference in it counts. One in free text, or in what a tool said, does not."""
    json: bool = False
    fault: str = ""


def answer_views(
    answers: Sequence[ModelAnswer], labeller: Labeller, names: ModelNames
) -> list[list[View] | None]:
    """None for a failure: its kind, and its message, would each tell of the provider."""
    sides = [_fields(a, labeller, names) if a.outcome is Outcome.ANSWERED else {} for a in answers]
    usable = [side for side in sides if side]
    return [
        [
            _shown(names.hidden(path), field, [s.get(path) for s in usable])
            for path, field in side.items()
        ]
        or None
        for side in sides
    ]


def _shown(path: str, field: _Field, rivals: list[_Field | None]) -> View:
    others = [rival for rival in rivals if rival is None or rival.text != field.text]
    text = field.text
    if field.telling and any(other and _look(other.text) == _look(field.text) for other in others):
        text = text.encode("ascii", "backslashreplace").decode() if field.json else json.dumps(text)
    return field._asdict() | {
        "name": plain(path),
        "text": text and text_view(text),
        "differs": bool(others),
    }


def _look(text: str) -> str:
    """Equal for texts that differ only in what the eye cannot see."""
    letters = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return " ".join("".join(letters).split())


def _fields(reply: ModelAnswer, labeller: Labeller, names: ModelNames) -> dict[str, _Field]:
    value, fields = unwrapped(reply.value), {}
    if labeller.tools:
        value = {key: item for key, item in value.items() if key != "calls"}
    use, flagged = labeller.tool_use(reply), set()
    calls = (call for turn in labeller.trial(reply).turns for call in turn.calls)
    # An app's last call may only carry its result.
    for place, call in enumerate(islice(calls, len(use.calls) + use.malformed)):
        own = [fault.miss for fault in use.faults if fault.place == place]
        flagged |= {miss.requirement for miss in own}
        given, result = names.hidden_in([as_data(call.arguments), as_data(call.result)])
        text = f"{names.hidden(call.name)} {as_json(given, None)}"
        fields[f"call {place + 1}"] = _Field(text, json=True, fault=_said(own))
        fields[f"result {place + 1}"] = _Field(as_json(result, None), False, True)
    for path, leaf in leaves("", value):
        wording = isinstance(leaf, str) and (
            is_sentence(leaf) or (labeller.tools and path == "text")
        )
        shown = names.hidden_in(leaf)
        fields[path] = _Field(shown if wording and shown else _literal(shown), not wording)
    if rest := [miss for miss in labeller.broken_rules(reply) if miss.requirement not in flagged]:
        fields[" "] = _Field("", False, fault=_said(rest))
    return fields


def _said(misses: Sequence[Miss]) -> str:
    said = (_FAULTS.get(m.requirement, f"It breaks the rule `{m.requirement}`.") for m in misses)
    return plain(" ".join(dict.fromkeys(said)))


def _literal(value: Any) -> str:
    """A text goes without quotes, unless it could be taken for another value."""
    if not isinstance(value, str) or not value or value != value.strip():
        return as_json(value)
    try:
        json.loads(value)
    except (ValueError, RecursionError):
        return value
    return as_json(value)


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        # The order of keys is a model's habit.
        for key in sorted(value):
            name = key if key.isidentifier() else as_json(key)
            yield from leaves(f"{path}.{name}" if path else name, value[key])
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(f"{path}[{index}]", item)
    else:
        yield path, value
