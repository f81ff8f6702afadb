"""What the reflection model is told."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from noworse.core.cases import Miss
from noworse.core.free_text import RUBRIC
from noworse.core.guards import EMPTY, REFUSAL, text_changes
from noworse.core.messages import as_text
from noworse.optimizer.problem import ScoredTrial
from noworse.optimizer.score import Pair

REPAIR = """The instruction below works on one language model and is being moved to another, \
which gets the examples wrong. Find the general cause of each mistake, and add to the instruction \
as little as will prevent it. Keep each of its sentences word for word and in order, and make no \
exception to any. State rules that hold for unseen inputs: never copy an example's text or \
answer. Every added word is paid for on every call. Give the whole new instruction, with no \
remark before or after it."""

SHORTEN = """Rewrite the instruction below in at most {length} characters, because every word is \
paid for on every call. Keep every rule that can change an answer; cut repetition, courtesy and \
explanation. Give the whole new instruction, with no remark before or after it."""

_MAX_CHARS = 2_000


def varied(pairs: Sequence[Pair]) -> list[Pair]:
    """The gravest first, and one of each kind of failure before a second of any."""
    seen: Counter[object] = Counter()

    def rank(pair: Pair) -> tuple[bool, int]:
        kind = (pair.own.observation.failed, pair.case.tags)
        seen[kind] += 1
        return not pair.fatal, seen[kind]

    return sorted(pairs, key=rank)


def example(pair: Pair) -> dict[str, Any]:
    told = [_explain(miss) for miss in pair.own.misses]
    if pair.incumbent:
        profiles = pair.incumbent.observation.profile, pair.own.observation.profile
        told += (
            f"{field}: must be a real answer, in the language that the previous model used"
            for field, was, _ in text_changes(*profiles)
            if was not in (EMPTY, REFUSAL)
        )
    if pair.own.observation.malformed:
        calls = [call for turn in pair.own.trial.turns for call in turn.calls]
        told.append(f"every tool call must be well formed; calls and results: {_clip(calls)}")
    return {
        "input": _clip(pair.case.input),
        "answer": _answer(pair.own),
        "failed_requirements": told,
        "previous_model_answer": _answer(pair.incumbent) if pair.incumbent else None,
    }


def _explain(miss: Miss) -> str:
    if miss.requirement == RUBRIC and not miss.error:
        return f"the rubric is: {_clip(miss.expected)} A judge found: {_clip(miss.actual)}"
    found = f"could not be checked: {miss.error}" if miss.error else f"got {_clip(miss.actual)}"
    return f"{miss.requirement or 'result'}: expected {_clip(miss.expected)}, {found}"


def _answer(scored: ScoredTrial) -> str:
    trial = scored.trial
    if trial.value is not None:
        return _clip(trial.value)
    return f"({trial.outcome}) {_clip(trial.turns[-1].text if trial.turns else '')}"


def _clip(value: object) -> str:
    text = as_text(value)
    if len(text) <= _MAX_CHARS:
        return text
    return f"{text[: _MAX_CHARS // 2]} [...] {text[-_MAX_CHARS // 2 :]}"
