"""Pairs of free text on the review page, after the disagreements."""

from typing import Any

from noworse.core.errors import InputError
from noworse.harness.judge.questions import labels_from
from noworse.harness.plan.text_labels import Labels
from noworse.harness.review.blind_review import Review
from noworse.harness.review.input_view import View, input_view, text_view
from noworse.harness.review.review_server import Choice, StaleChoice
from noworse.harness.review.waiting_pairs import WaitingPairs
from noworse.testgen.corpus.edit import locked

NOT_NEEDED = ""
"""In place of a choice, for a pair that the page can pass over."""

_BothLabels = tuple[bool | None, ...]
_CHOICES: dict[_BothLabels, str] = {
    (True, False): "left",
    (False, True): "right",
    (True, True): "both",
    (False, False): "neither",
}


class PairQueue:
    """The page is told neither the judge's grades nor which way the labels lean."""

    def __init__(self, waiting: WaitingPairs) -> None:
        self._waiting, self._pairs = waiting, [*waiting.pairs, *waiting.earlier]
        stored = waiting.store.labels()
        self._seen = [self._labels(index, stored) for index in range(len(self))]
        """For each pair, its labels as they were last shown."""

    def __len__(self) -> int:
        return len(self._pairs)

    @property
    def reviewed(self) -> int:
        return sum(map(bool, self.progress()["choices"]))

    def progress(self) -> View:
        if not self._pairs:
            return {"choices": []}
        outlook, stored = self._waiting.outlook(), self._waiting.store.labels()
        choices = [
            _CHOICES.get(self._labels(index, stored))
            or (None if outlook.needed.intersection(pair.question.keys) else NOT_NEEDED)
            for index, pair in enumerate(self._pairs)
        ]
        return {"choices": choices, "outlook": outlook.sentence}

    def item(self, index: int) -> View:
        plan, case, question = pair = self._pairs[index]
        left, right = _fields(question.left.shown), _fields(question.right.shown)
        self._seen[index] = self._labels(index, self._waiting.store.labels())
        return {
            "choice": _CHOICES.get(self._seen[index]),
            "task": plan.task.signature.name,
            "input": input_view(case),
            "left": _marked(left, right) if pair.is_call else left,
            "right": _marked(right, left) if pair.is_call else right,
            "rubric": question.rubric,
            "single": question.left.key == question.right.key,
            "alike": False,
            "draft": "",
            "rules": [],
        }

    def choose(self, index: int, choice: Choice) -> View:
        if choice.choice == "corrected" or choice.choice == "some":
            raise InputError("Free text has no label to correct.", "Say what is acceptable.")
        (plan, _, question), store = self._pairs[index], self._waiting.store
        with locked(plan.workspace.state / "review"):
            if self._labels(index, store.labels()) != self._seen[index]:
                raise StaleChoice
            self._waiting.save(labels := labels_from(question.keys, choice.choice))
            store.note_asked(question.id, plan.name, question)
        self._seen[index] = self._labels(index, labels)
        return self.progress()

    def _labels(self, index: int, stored: Labels) -> _BothLabels:
        return tuple(map(stored.get, self._pairs[index].question.keys))


class ReviewQueue:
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


def _marked(fields: list[View], others: list[View]) -> list[View]:
    return [field | {"telling": True, "differs": field not in others} for field in fields]


def _fields(shown: Any) -> list[View]:
    members = shown if isinstance(shown, dict) else {"": shown}
    return [
        {"name": name, "text": text_view(value), "json": not isinstance(value, str)}
        for name, value in members.items()
    ]
