"""Pairs of free text on the review page, after the disagreements."""

from typing import Any

from noworse.core.errors import InputError
from noworse.harness.judge.questions import labels_from
from noworse.harness.review.blind_review import Review, View, input_view, text_view
from noworse.harness.review.review_server import Choice
from noworse.harness.review.waiting_pairs import WaitingPairs

NOT_NEEDED = ""
"""In place of a choice, for a pair that the page can pass over."""


class PairQueue:
    """The page is told neither the judge's grades nor which way the labels lean."""

    def __init__(self, waiting: WaitingPairs) -> None:
        self._waiting, self._pairs = waiting, waiting.pairs
        self._choices: list[str | None] = [None] * len(self._pairs)
        self._saved: dict[str, bool] = {}

    def __len__(self) -> int:
        return len(self._pairs)

    @property
    def reviewed(self) -> int:
        return sum(choice is not None for choice in self._choices)

    def progress(self) -> View:
        if not self._pairs:
            return {"choices": []}
        outlook = self._waiting.outlook()
        choices = [
            choice or (None if outlook.needed.intersection(pair.question.keys) else NOT_NEEDED)
            for choice, pair in zip(self._choices, self._pairs, strict=True)
        ]
        return {"choices": choices, "outlook": outlook.sentence}

    def item(self, index: int) -> View:
        plan, case, question = self._pairs[index]
        return {
            "task": plan.task.signature.name,
            "input": input_view(case),
            "left": _fields(question.left.shown),
            "right": _fields(question.right.shown),
            "rubric": question.rubric,
            "single": question.left is question.right,
            "alike": False,
            "draft": "",
            "rules": [],
        }

    def choose(self, index: int, choice: Choice) -> View:
        if choice.choice == "corrected":
            raise InputError("Free text has no label to correct.", "Say what is acceptable.")
        labels = labels_from(self._pairs[index].question.keys, choice.choice)
        stored = self._waiting.store.labels()
        if any(stored.get(k) not in (self._saved.get(k), label) for k, label in labels.items()):
            raise InputError("This pair has been judged otherwise elsewhere.", "Skip it.")
        self._waiting.save(labels)
        self._saved |= labels
        self._choices[index] = choice.choice
        return self.progress()


class WholeQueue:
    """The disagreements, then the pairs."""

    def __init__(self, rows: Review, pairs: PairQueue) -> None:
        self._rows, self._pairs = rows, pairs

    def __len__(self) -> int:
        return len(self._rows) + len(self._pairs)

    @property
    def reviewed(self) -> int:
        return self._rows.reviewed + self._pairs.reviewed

    def progress(self) -> View:
        return self._joined(self._rows.progress(), self._pairs.progress())

    def item(self, index: int) -> View:
        rows = len(self._rows)
        return self._rows.item(index) if index < rows else self._pairs.item(index - rows)

    def choose(self, index: int, choice: Choice) -> View:
        if index < len(self._rows):
            return self._joined(self._rows.choose(index, choice), self._pairs.progress())
        return self._joined(
            self._rows.progress(), self._pairs.choose(index - len(self._rows), choice)
        )

    @staticmethod
    def _joined(rows: View, pairs: View) -> View:
        return rows | pairs | {"choices": rows["choices"] + pairs["choices"]}


def _fields(shown: Any) -> list[View]:
    members = shown if isinstance(shown, dict) else {"": shown}
    return [{"name": name, "text": text_view(value)} for name, value in members.items()]
