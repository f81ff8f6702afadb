"""What the dated results of gate runs say about each case."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from noworse.core.cases import Case, History
from noworse.core.labels import label_digest
from noworse.harness.runner.store import Store


class Result(NamedTuple):
    day: date
    model: str
    passed: bool


def read_results(store: Store, migration: str, cases: Iterable[Case]) -> Mapping[str, list[Result]]:
    """By case id, oldest first. Results under another input or label are left out."""
    results, rewritten = defaultdict(list), _rewritten(store, migration)
    labels = {case.id: label_digest(case) for case in cases}
    for index, scores in enumerate(store.scores(migration)):
        for passed, ids in ((True, scores.passed), (False, scores.failed)):
            result = Result(date.fromtimestamp(scores.at), scores.model, passed)
            for case_id in ids:
                now = labels.get(case_id)
                if index >= rewritten.get(case_id, 0) and scores.labels.get(case_id, now) == now:
                    results[case_id].append(result)
    return {case_id: sorted(own, key=lambda r: r.day) for case_id, own in results.items()}


def forget_results(store: Store, migration: str, case_id: str) -> None:
    """A result under a case's old label says nothing of its new one."""
    rewritten = _rewritten(store, migration) | {case_id: len(store.scores(migration))}
    store.put_note(_note(migration), rewritten)


def with_results(history: History | None, results: Iterable[Result]) -> History:
    """A model that ever failed is seen failing. One whose last result was a pass, passing."""
    history = history or History()
    failing, last_failed = dict.fromkeys(history.models_seen_failing), history.last_failed_on
    passing = dict.fromkeys(history.models_seen_passing, True)
    for day, model, passed in results:
        passing[model] = passed
        if not passed:
            failing[model], last_failed = None, max(day, last_failed or day)
    return replace(
        history,
        models_seen_failing=tuple(failing),
        models_seen_passing=tuple(model for model, passed in passing.items() if passed),
        last_failed_on=last_failed,
    )


def _rewritten(store: Store, migration: str) -> dict[str, int]:
    """For each rewritten case, how many sets of scores had been stored before."""
    return msgspec.convert(store.note(_note(migration)) or {}, dict[str, int])


def _note(migration: str) -> str:
    return f"rewritten/1/{migration}"
