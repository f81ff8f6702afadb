"""Asks the judge whether one answer is acceptable. Answers are untrusted text."""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from noworse.core.cases import Case, Miss
from noworse.core.digest import digest
from noworse.core.formatting import one_line
from noworse.core.free_text import RUBRIC, Grade
from noworse.core.model_names import ModelNames
from noworse.core.thinking import without_thinking
from noworse.core.trials import Outcome, Trial
from noworse.harness.judge.records import Answer
from noworse.harness.plan.judge_prompt import judge_case
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.statistics.inputs import input_of

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
_LONGEST_REASON = 600


class _Reply(Struct):
    reason: str
    verdict: Literal["acceptable", "unacceptable"]


def answer_of(plan: Plan, model: str, case: Case, value: Any, *, sound: bool) -> Answer:
    """`model` is the id of the model that gave `value`."""
    assert plan.judged_text
    text = plan.judged_text.of(value)
    # An id that is a plain word, such as `fast`, would be hidden in ordinary sentences.
    names = ModelNames([] if model.isalpha() else [model], case.input)
    key = digest(plan.rubric_of(case), input_of(case.digest), text)
    return Answer(key, _masked(text, names), sound)


def _masked(text: Any, names: ModelNames) -> Any:
    if isinstance(text, dict):
        return {key: _masked(text[key], names) for key in sorted(text)}
    if isinstance(text, list):
        return [_masked(item, names) for item in text]
    return names.hidden(text) if isinstance(text, str) else text


async def graded(
    plan: Plan, runner: Runner, answers: Sequence[tuple[Case, Answer]]
) -> list[Answer]:
    """Each with the judge's grade, but for those that have one, or have failed already."""
    judge = plan.judge_model
    asked = {
        answer.key: judge_case(plan.rubric_of(case), case, answer.shown)
        for case, answer in answers
        if judge and answer.sound and answer.grade is None
    }
    if not (judge and asked):
        return [answer for _, answer in answers]
    # Two texts that differ only in a model's name make one request.
    requests = {case.digest: case for case in asked.values()}
    trials = await runner.run([Job(judge, case) for case in requests.values()])
    halted = one_line(str(runner.halted(judge) or ""), _LONGEST_REASON)
    grades = {
        request: read_grade(trial) if trial else Grade(None, halted)
        for request, trial in zip(requests, trials, strict=True)
    }
    return [
        structs.replace(answer, grade=grades[asked[answer.key].digest])
        if answer.sound and answer.grade is None
        else answer
        for _, answer in answers
    ]


def read_grade(trial: Trial) -> Grade:
    """The whole reply must be the one object: a verdict that the judge only quotes is none."""
    if trial.outcome is not Outcome.ANSWERED:
        why = one_line(trial.error or trial.outcome, _LONGEST_REASON)
        return Grade(None, f"It gave no answer ({why}).")
    text = without_thinking(trial.turns[-1].text).strip()
    body = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    try:
        reply = msgspec.convert(json.loads(body, object_pairs_hook=_without_repeats), _Reply)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return Grade(None, f"Its reply was not the JSON that was asked for: {one_line(text, 120)}")
    return Grade(reply.verdict == "acceptable", one_line(reply.reason, _LONGEST_REASON))


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(members)) < len(members):
        raise ValueError("a key is given twice")
    return found


def rubric_miss(plan: Plan, case: Case, reason: str) -> Miss:
    return Miss(RUBRIC, plan.rubric_of(case), reason)
