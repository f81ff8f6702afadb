"""A blind review: the open disagreements in a secret order, and each choice saved as it is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import SystemRandom

from msgspec.structs import replace

from noworse.core.errors import InputError
from noworse.harness.plan.plans import Plan
from noworse.harness.review.blind_view import View, blind_view
from noworse.harness.review.disagreements import Disagreement, Disagreements, ReviewChoice
from noworse.harness.review.label_writer import LabelWriter
from noworse.harness.review.review_server import Choice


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
        self._table, lots = table, SystemRandom()
        self._items = [
            _Item(writer, row.key, row.flaky, lots.random() < 0.5)
            for writer in map(LabelWriter, plans)
            for row in table.of(writer.plan.name)
            if row.reviewable and not writer.is_stale(row)
        ]
        lots.shuffle(self._items)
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
        view = blind_view(row, item.writer.labeller, item.old_is_left)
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
