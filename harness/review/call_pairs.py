"""Two replies to one of an app's model calls, as a pair for the blind review."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import Where
from noworse.core.model_names import ModelNames
from noworse.core.trials import Outcome, Trial
from noworse.harness.judge.questions import Question, paired
from noworse.harness.judge.records import Answer
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.shadow_calls import CallSide, ShadowCalls, Shown, Sides
from noworse.harness.plan.text_labels import Labels
from noworse.harness.review.answer_view import leaves
from noworse.harness.review.input_view import as_json
from noworse.harness.tasks.conversation import as_data
from noworse.harness.tasks.interface import CallableModel

RUBRIC = (
    "This is one model call of the app. The reply does the right thing at this step. "
    "Judge the facts and the tool calls, not the wording."
)
MOST_PAIRS = 1000
"""In one sitting. Each holds a whole request."""

_UNUSABLE = "No usable answer."
_SHADOW = Where("the shadow")


class CallPair(NamedTuple):
    case: Case
    """Only to show the request. No corpus gets it."""
    question: Question


def reply_value(trial: Trial) -> Any:
    """Its text, as data where it is JSON."""
    text = trial.turns[-1].text.strip()
    data = as_data(text.removeprefix("```json").removesuffix("```").strip())
    return data if isinstance(data, dict | list) else text


def difference(
    request: dict[str, Any], models: list[CallableModel], trials: tuple[Trial, Trial]
) -> tuple[Sides, Shown]:
    """`request` is as a person can read it."""
    replies = list(map(_reply, trials))
    old, new = (CallSide(digest(RUBRIC, request, reply), reply != _UNUSABLE) for reply in replies)
    names = ModelNames({m.bundle.model for m in models}, request, {m.name for m in models})
    # Masks are numbered as they are met, so the incumbent's reply must not always come first.
    by_key = dict(zip((old.key, new.key), replies, strict=True))
    return (old, new), Shown(request, {key: names.hidden_in(by_key[key]) for key in sorted(by_key)})


def call_pairs(plan: Plan, labels: Labels, ruled: bool) -> list[CallPair]:
    """Those that have been `ruled` on, or those that wait."""
    if not ShadowCalls.exists(plan.workspace):
        return []
    with ShadowCalls(plan.workspace.state) as calls:
        numbers = (
            number
            for number, sides in calls.differences(plan.name)
            if all(side.key in labels for side in sides) == ruled
        )
        found = list(map(calls.shown, islice(numbers, MOST_PAIRS)))
    keys, known = [digest(each.input) for each in found], {} if ruled else labels
    inputs = {key: each.input for key, each in zip(keys, found, strict=True)}
    groups = ((key, RUBRIC, _answers(each, known)) for key, each in zip(keys, found, strict=True))
    return [
        CallPair(Case(id="", input=inputs[q.digest], digest=q.digest, where=_SHADOW), q)
        for q in paired(groups)
    ]


def _answers(shown: Shown, known: Labels) -> Iterator[Answer]:
    return (Answer(key, reply, True) for key, reply in shown.replies.items() if key not in known)


def _reply(trial: Trial) -> dict[str, Any] | str:
    """The kind of a failure, a call's id and the order of keys would each tell of the provider."""
    if trial.outcome is not Outcome.ANSWERED:
        return _UNUSABLE
    calls = {
        f"call {number}": f"{call.name} {as_json(as_data(call.arguments), None)}"
        for number, call in enumerate(trial.turns[-1].calls, 1)
    }
    value = reply_value(trial)
    return calls | ({} if value == "" else dict(leaves("reply", value)))
