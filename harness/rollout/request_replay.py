"""The shadow of a program: each sampled model call is replayed, and the program is not run.

A call is no case of the program's, so a difference goes into a file, and not into the review.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import Halt, InputError
from noworse.core.trials import Outcome, Trial
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.tasks.conversation import as_data
from noworse.harness.tasks.interface import CallableModel


class Replayed(NamedTuple):
    settled: list[Case]
    """Those that both sides answered."""
    differing: int
    free_text: int
    halt: Halt | None


def _one_call_at_a_time(model: CallableModel) -> CallableModel:
    return replace(model, program=None, role=f"{model.role}:request")


def request_case(plan: Plan, candidate: CallableModel, sample: str) -> Case | None:
    """None for one that could act at the vendor, which a replay would do a second time."""
    with suppress(InputError):
        request = plan.task.live_request(msgspec.json.decode(sample))
        if not request.unsendable(candidate):
            key = digest(request.case.input)
            return msgspec.structs.replace(request.case, id=key, digest=key)
    return None


def differences_file(plan: Plan) -> Path:
    return plan.workspace.state / f"{plan.name}.shadow.jsonl"


async def replay_requests(
    plan: Plan, runner: Runner, candidate: CallableModel, cases: Sequence[Case]
) -> Replayed:
    sides = [_one_call_at_a_time(model) for model in (plan.incumbent, candidate)]
    trials = await runner.run([Job(side, case) for case in cases for side in sides])
    settled, lines, free_text = [], [], 0
    for case, old, new in zip(cases, trials[::2], trials[1::2], strict=True):
        if not (old and new) or Outcome.GAP in (old.outcome, new.outcome):
            continue
        settled.append(case)
        if _comparable(old) != _comparable(new):
            replies = {"incumbent": _shown(old), "candidate": _shown(new)}
            lines.append(msgspec.json.encode({"request": case.input, **replies}) + b"\n")
        else:
            free_text += _comparable(old) == (Outcome.ANSWERED, [], None)
    if lines:
        with differences_file(plan).open("ab") as file:
            file.writelines(lines)
    return Replayed(
        settled, len(lines), free_text, next(filter(None, map(runner.halted, sides)), None)
    )


def _comparable(trial: Trial) -> tuple[Outcome, list[bytes], Any]:
    """Its tool calls, and its text where that is JSON or a label of one word."""
    turn = trial.turns[-1]
    calls = (msgspec.json.encode(call, order="sorted") for call in _shown(trial)["calls"])
    text = "" if turn.calls else turn.text.strip()
    value = as_data(text.removeprefix("```json").removesuffix("```").strip())
    if isinstance(value, str):
        value = value.casefold().rstrip(".") if len(value.split()) == 1 else None
    return trial.outcome, sorted(calls), value


def _shown(trial: Trial) -> dict[str, Any]:
    turn = trial.turns[-1]
    calls = [{"name": call.name, "args": as_data(call.arguments)} for call in turn.calls]
    return {"outcome": trial.outcome, "text": turn.text, "calls": calls}
