"""A blind review: the open disagreements in a secret order, and each choice saved as it is made."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import SystemRandom
from typing import Any, NamedTuple

from msgspec.structs import replace

from noworse.core.cases import WHOLE, Case
from noworse.core.errors import InputError
from noworse.core.formatting import clip, plain
from noworse.core.model_names import ModelNames
from noworse.core.trials import Outcome
from noworse.harness.plan.plans import Plan
from noworse.harness.review.disagreements import (
    Disagreement,
    Disagreements,
    ModelAnswer,
    ReviewChoice,
)
from noworse.harness.review.label_writer import LabelWriter
from noworse.harness.review.labeller import Labeller
from noworse.harness.review.review_server import Choice
from noworse.testgen.assertions.free_text import is_sentence
from noworse.testgen.assertions.variants import unwrapped

MOST_CHARACTERS = 50_000
MOST_IMAGE_BYTES = 20 << 20

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

View = dict[str, Any]


@dataclass
class _Item:
    writer: LabelWriter
    key: tuple[str, str, str]
    flaky: bool
    old_is_left: bool
    choice: str | None = None

    def ruling(self, choice: Choice) -> ReviewChoice:
        if choice.choice == "left" or choice.choice == "right":
            return "old" if (choice.choice == "left") == self.old_is_left else "new"
        return choice.choice


class Review:
    """The page knows an item only by its place in the queue."""

    def __init__(self, plans: Sequence[Plan], table: Disagreements) -> None:
        self._table, random = table, SystemRandom()
        self._items = [
            _Item(writer, row.key, row.flaky, random.random() < 0.5)
            for writer in map(LabelWriter, plans)
            for row in table.of(writer.plan.name)
            if row.reviewable and not writer.is_stale(row)
        ]
        random.shuffle(self._items)
        self._items.sort(key=lambda item: item.flaky)

    def __len__(self) -> int:
        return len(self._items)

    @property
    def reviewed(self) -> int:
        return sum(item.choice is not None for item in self._items)

    def progress(self) -> View:
        return {"choices": [item.choice for item in self._items]}

    def item(self, index: int) -> View:
        item = self._items[index]
        row, plan = self._row(item), item.writer.plan
        rules = [getattr(rule, "source", rule.name) for rule in plan.rubric.assertions]
        view = _blind_view(row, item.writer.labeller, item.old_is_left)
        return view | {"task": plan.task.signature.name, "rules": rules}

    def choose(self, index: int, choice: Choice) -> View:
        item = self._items[index]
        row, writer, ruling = self._row(item), item.writer, item.ruling(choice)
        if (before := writer.case_of(row)) is None:
            raise InputError("This case has changed since the review began.", "Skip it.")
        if ruling == "corrected":
            assertions = [choice.assertion] if choice.assertion.strip() else []
            after = writer.corrected(before, choice.expect, assertions)
        else:
            after = writer.ruled(row, before, ruling)
        writer.save(before, writer.with_history([row], before, after), "A blind review.")
        self._table.put(replace(row, review=ruling))
        item.choice = choice.choice
        return self.progress()

    def _row(self, item: _Item) -> Disagreement:
        if row := self._table.get(item.key):
            return row
        raise InputError("A later harvest found that the answers now agree.", "Skip this one.")


def _blind_view(row: Disagreement, labeller: Labeller, old_is_left: bool) -> View:
    """What a reviewer is shown: nothing that tells which model said what."""
    left, right = (row.old, row.new) if old_is_left else (row.new, row.old)
    names = ModelNames({left.model, right.model}, row.case.input, {left.name, right.name})
    one, other = (_fields(reply, labeller, names) for reply in (left, right))
    outcomes = [
        _json(each.get(WHOLE, each)) for each in map(labeller.outcome, (left, right)) if each
    ]
    return {
        "input": input_view(row.case),
        "left": _answer(one, other),
        "right": _answer(other, one),
        "alike": row.direction == "agrees",
        "draft": next((text for text in outcomes if names.hidden(text) == text), ""),
    }


class _Field(NamedTuple):
    text: str
    telling: bool = True
    """Whether a difference in it counts. One in free text, or in what a tool said, does not."""


def _fields(reply: ModelAnswer, labeller: Labeller, names: ModelNames) -> dict[str, _Field]:
    # The kind of a failure, and its message, would each tell of the provider.
    if reply.outcome is not Outcome.ANSWERED:
        return {}
    value, fields = unwrapped(reply.value), {}
    for number, call in enumerate(reply.calls, 1):
        fields[f"call {number}"] = _Field(f"{call['name']} {_json(call['args'], None)}")
    if labeller.tools:
        for number, call in enumerate(value.pop("calls"), 1):
            fields[f"call {number}"] = _Field(f"{call['name']} {_json(call['args'], None)}")
            fields[f"result {number}"] = _Field(clip(_json(call["result"], None), 600), False)
    for path, leaf in _leaves("", value):
        wording = isinstance(leaf, str) and (
            is_sentence(leaf) or (labeller.tools and path == "text")
        )
        fields[path] = _Field(text_view(leaf), not wording)
    return {plain(p): f._replace(text=names.hidden(text_view(f.text))) for p, f in fields.items()}


def _answer(own: dict[str, _Field], other: dict[str, _Field]) -> list[View] | None:
    shown = [
        {"name": path, **field._asdict(), "differs": bool(other) and field != other.get(path)}
        for path, field in own.items()
    ]
    return shown or None


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        # The order of keys is a model's habit.
        for key in sorted(value):
            yield from _leaves(f"{path}.{key}" if path else key, value[key])
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _leaves(f"{path}[{index}]", item)
    else:
        yield path, value


def input_view(case: Case) -> list[View]:
    return [part for name, value in case.input.items() for part in _input(name, value)]


def _input(name: str, value: Any) -> Iterator[View]:
    match value:
        case [{"role": str()}, *_] if all(isinstance(each, dict) for each in value):
            for message in value:
                said = [message[key] for key in ("content", "tool_calls") if message.get(key)]
                yield {"name": message.get("role"), "text": "\n".join(map(text_view, said))}
        case {"base64": str(data), "media_type": kind} if kind in _IMAGES:
            yield {"name": name, "image": f"data:{kind};base64,{data}"}
        case {"file": str(file), "media_type": kind} if kind in _IMAGES and _showable(Path(file)):
            data = b64encode(Path(file).read_bytes()).decode()
            yield {"name": name, "image": f"data:{kind};base64,{data}"}
        case _:
            yield {"name": name, "text": text_view(value)}


def _showable(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= MOST_IMAGE_BYTES


def text_view(value: Any) -> str:
    return plain(clip(value if isinstance(value, str) and value else _json(value), MOST_CHARACTERS))


def _json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=True)
