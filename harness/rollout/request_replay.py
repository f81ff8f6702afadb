"""The shadow of a program: each sampled model call is replayed, and the program is not run.

A call is no case of the program's, so a difference awaits review apart from its corpus.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import Halt, InputError
from noworse.core.trials import Outcome, Trial
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.shadow_calls import ShadowCalls
from noworse.harness.review.call_pairs import difference, reply_value
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.tasks.conversation import as_data
from noworse.harness.tasks.interface import CallableModel

_PROSE: tuple[list[str], None] = ([], None)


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
        request.way_back = False
        if not request.unsendable(candidate):
            key = digest(request.case.input)
            return msgspec.structs.replace(request.case, id=key, digest=key)
    return None


async def replay_requests(
    plan: Plan, runner: Runner, candidate: CallableModel, cases: Sequence[Case]
) -> Replayed:
    sides = [_one_call_at_a_time(model) for model in (plan.incumbent, candidate)]
    trials = await runner.run([Job(side, case) for case in cases for side in sides])
    settled, differing, free_text = [], 0, 0
    with ShadowCalls(plan.workspace.state) as calls:
        models = calls.note_models(plan.name, plan.incumbent.bundle, candidate.bundle)
        for case, old, new in zip(cases, trials[::2], trials[1::2], strict=True):
            if not (old and new) or Outcome.GAP in (old.outcome, new.outcome):
                continue
            settled.append(case)
            differing += (differs := _comparable(old) != _comparable(new))
            free_text += not differs and _comparable(old) == _PROSE
            found = difference(_readable(plan, case), sides, (old, new)) if differs else None
            calls.add(plan.name, models, case.digest, found)
    return Replayed(
        settled, differing, free_text, next(filter(None, map(runner.halted, sides)), None)
    )


def _readable(plan: Plan, case: Case) -> dict[str, Any]:
    return plan.task.live_request(case.input).readable()


def _comparable(trial: Trial) -> tuple[list[str], Any] | None:
    """Its tool calls, and its text where that is JSON or a label of one word."""
    if trial.outcome is not Outcome.ANSWERED:
        return None
    calls = sorted(digest(call.name, as_data(call.arguments)) for call in trial.turns[-1].calls)
    value = "" if calls else reply_value(trial)
    if isinstance(value, str):
        value = value.casefold().rstrip(".") if len(value.split()) == 1 else None
    return calls, value
