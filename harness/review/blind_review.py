"""A blind review: the open disagreements in a secret order, and each choice saved as it is made."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import SystemRandom

from msgspec.structs import replace

from noworse.core.cases import RULED_OUT, WHOLE, Expression
from noworse.core.errors import InputError
from noworse.core.model_names import ModelNames
from noworse.harness.plan.plans import Plan
from noworse.harness.review.answer_view import answer_views
from noworse.harness.review.disagreements import (
    Disagreement,
    Disagreements,
    ReviewChoice,
    SavedChoice,
)
from noworse.harness.review.input_view import View, as_json, input_view, text_view
from noworse.harness.review.label_writer import LabelWriter, label_of, label_only
from noworse.harness.review.review_item import Item, chosen_at, up_for_review
from noworse.harness.review.review_server import Choice, StaleChoice
from noworse.harness.review.rulings import judged
from noworse.testgen.corpus.edit import locked

CLOSED = "closed"
"""In place of a choice, for a case that has been settled in another way."""

_WHY_CLOSED = (
    "This case was edited or settled elsewhere while the page was open, so it is left as it is."
)


@dataclass
class _Slot:
    writer: LabelWriter
    keys: list[tuple[str, str, str]]
    item: Item
    closed: bool = False


class Review:
    """The page knows an item only by its place in the queue. Earlier choices come last."""

    def __init__(self, plans: Sequence[Plan], table: Disagreements) -> None:
        self._table = table
        self._slots = [slot for plan in plans for slot in _slots(LabelWriter(plan), table)]
        SystemRandom().shuffle(self._slots)
        self._slots.sort(key=lambda slot: _rank(slot.item.rows))

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def reviewed(self) -> int:
        return sum(choice is not None for choice in self.progress()["choices"])

    def progress(self) -> View:
        return {"choices": [CLOSED if slot.closed else slot.item.choice for slot in self._slots]}

    def item(self, index: int) -> View:
        self._catch_up(slot := self._slots[index])
        view = _blind_view(slot.item, slot.writer.plan)
        closed = {"choice": CLOSED, "closed": _WHY_CLOSED, "accepted": []}
        return view | closed if slot.closed else view

    def choose(self, index: int, choice: Choice) -> View:
        slot = self._slots[index]
        # Another `noworse review` must not come between the check and the two writes.
        with locked(slot.writer.plan.workspace.state / "review"):
            seen = slot.item
            self._catch_up(slot)
            if slot.closed or slot.item is not seen:
                raise StaleChoice
            self._save(slot.writer, slot.item, choice)
            self._catch_up(slot)
        return self.progress()

    def _save(self, writer: LabelWriter, item: Item, choice: Choice) -> None:
        rulings: list[ReviewChoice]
        if choice.choice == "corrected":
            rulings = ["corrected"] * len(item.rows)
            typed = [choice.assertion] if choice.assertion.strip() else []
            after = writer.corrected(item.base, choice.expect, typed, adding=True)
        else:
            rulings = item.rulings(_accepted(choice, len(item.answers)))
            after = judged(writer.plan, item.base, list(zip(item.rows, rulings, strict=True)))
        writer.save(item.case, writer.with_history(item.rows, item.case, after), "A blind review.")
        saved = SavedChoice(label_only(item.base), label_only(writer.cases[after.id]), time.time())
        for row, ruling in zip(item.rows, rulings, strict=True):
            self._table.put(replace(row, review=ruling, saved=saved))

    def _catch_up(self, slot: _Slot) -> None:
        """With the corpus and the table, which a person or another command may have changed."""
        slot.writer.refresh()
        rows = up_for_review(slot.writer, list(filter(None, map(self._table.get, slot.keys))))
        case = slot.writer.case_of(rows[0]) if rows else None
        edited = case and rows == slot.item.rows and not slot.item.is_current(rows, case)
        slot.closed = not case or bool(edited)
        if case and not edited:
            if not slot.item.is_current(rows, case):
                earlier, slot.item = slot.item, Item(slot.writer, rows, case)
                slot.item.keep_order_of(earlier)
            slot.item.case = case


def _slots(writer: LabelWriter, table: Disagreements) -> list[_Slot]:
    by_case = defaultdict(list)
    for row in table.of(writer.plan.name):
        by_case[row.case.id].append(row)
    return [
        _Slot(writer, [row.key for row in rows], Item(writer, rows, case))
        for rows in (up_for_review(writer, rows) for rows in by_case.values())
        if rows and (case := writer.case_of(rows[0]))
    ]


def _rank(rows: list[Disagreement]) -> tuple[bool, float, bool]:
    return not rows[0].open, chosen_at(rows[0]), all(row.flaky for row in rows)


def _accepted(choice: Choice, answers: int) -> Sequence[int]:
    if choice.choice in ("both", "neither"):
        return range(answers if choice.choice == "both" else 0)
    if choice.choice == "some" and set(choice.accepted) <= set(range(answers)):
        return choice.accepted
    if choice.choice == "some" or answers > 2:
        raise InputError(f"This case has {answers} answers.", "Tick those that are acceptable.")
    return [0 if choice.choice == "left" else 1]


def _blind_view(item: Item, plan: Plan) -> View:
    """What a reviewer is shown: nothing that tells which model said what."""
    names = _names(item, plan)
    left, right, *others = answer_views(item.answers, item.labeller, names)
    rules = (*plan.shared_rules.assertions, *item.base.assertions)
    label = _in_no_order(label_of(item.case))
    return {
        "task": plan.task.signature.name,
        "input": input_view(item.case),
        "left": left,
        "right": right,
        "others": others,
        "alike": all(row.direction == "agrees" for row in item.rows),
        "rules": names.hidden_in(sorted(getattr(rule, "source", rule.name) for rule in rules)),
        "choice": item.choice,
        "accepted": item.accepted,
        "label": text_view(as_json(names.hidden_in(label))) if label else "",
        **_draft(item, label, names),
    }


def _names(item: Item, plan: Plan) -> ModelNames:
    """A name in the input, in a tool's result or in the result's type is no model's own word."""
    results = [entry.result for entries in item.case.tool_results.values() for entry in entries]
    given = item.case.input, results, repr(plan.task.signature)
    sides = [side for row in item.rows for side in (row.old, row.new)]
    return ModelNames({side.model for side in sides}, given, {side.name for side in sides})


def _in_no_order(label: View) -> View:
    """In the corpus, what a choice made of the incumbent's answer comes first."""
    accepted = [label["expect"]] if "expect" in label else []
    accepted = sorted([*accepted, *label.get("also_accept", ())], key=as_json)
    lists = {
        "also_accept": accepted[1:],
        "assert": sorted(label.get("assert", {}).values(), key=as_json),
        "forbid": label.get("forbid"),
    }
    return ({"expect": accepted[0]} if accepted else {}) | {k: v for k, v in lists.items() if v}


def _draft(item: Item, label: View, names: ModelNames) -> View:
    """What the editor starts with: the case's label, or else an answer."""
    own = {rule.name for rule in item.base.assertions}
    expected = [label["expect"]] if "expect" in label else []
    if item.choice == "corrected":
        added = [r for r in item.case.assertions if isinstance(r, Expression) and r.name not in own]
        typed = [rule.source for rule in added if not rule.name.startswith(RULED_OUT)]
        return {"draft": "".join(map(as_json, expected[:1])), "assertion": "".join(typed[:1])}
    outcomes = (each.get(WHOLE, each) for each in map(item.labeller.outcome, item.answers) if each)
    drafts = (as_json(each) for each in (*expected, *outcomes) if names.hidden_in(each) == each)
    return {"draft": next(drafts, "")}
