"""A runaway cost counts against a repaired prompt, wherever on the way it was seen."""

from itertools import count

import pytest

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from noworse.optimizer.split import split
from testkit.project import case, number_in, right, wrong
from testkit.server import Say
from tests.optimizer.scripted_models import has_turns


@pytest.mark.parametrize("seen_in", ["nowhere", "first gate", "search", "training gate"])
def test_one_runaway_outside_the_held_out_cases_bars_the_pass(project, seen_in):
    project.cases = [case(number) for number in range(100, 160)]
    project.migration |= {"optimize": {"attempts": 1}, "max_repeats": 6, "concurrency": 1}
    [plan] = make_plans(load_workspace(project.write()), Selection())
    held_out = {int(each.id[1:]) for each in split(plan.cases).held_out}
    calls, gated = count(), []

    def stage(asked):
        if not has_turns(asked):
            return "first gate"
        if number_in(asked) in held_out:
            gated.append(asked)
            return "held-out gate"
        return "training gate" if gated else "search"

    def reply(asked):
        tokens = 8000 if stage(asked) == seen_in and not next(calls) else 20
        return Say((right if has_turns(asked) else wrong)(asked), usage=(100, tokens))

    project.server.models.update(new=reply, old=lambda asked: Say(right(asked), usage=(100, 20)))
    repair = project.migrate().migration["candidates"][-1]
    assert repair["repaired_from"] == "New"
    assert (repair["verdict"] == "pass") is (seen_in == "nowhere"), repair["reasons"]
    assert ("with the very expensive calls" in repair["reasons"][0]) is (seen_in != "nowhere")
