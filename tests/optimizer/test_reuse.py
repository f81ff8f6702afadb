"""The calls that a repair's gate does not make, and what it must still see."""

import asyncio
import json
from collections import Counter
from itertools import islice

import pytest

from noworse.core.trials import Attempt, Outcome, Trial, Turn, Usage
from noworse.harness.migrate.reuse import usual
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace
from testkit.project import case, number_in, right, wrong
from testkit.repair_worlds import WORLDS, wrong_passes
from tests.optimizer.scripted_models import fixed_by, has_turns
from tests.optimizer.support import repaired, sides


@pytest.fixture
def project(project, server):
    project.cases = [case(number) for number in range(100, 300)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = True
    project.migration["budget"]["accuracy_drop"] = 0.05
    server.models["new"] = fixed_by(has_turns)
    return project


def calls(server, model, only=lambda asked: True):
    return Counter(number_in(asked) for asked in server.calls(model) if only(asked))


def test_the_incumbents_answers_from_the_first_gate_are_not_bought_again(project, server):
    _, held_out = sides(project)
    project.migrate("--no-optimize")
    first = held_out & calls(server, "old").keys()
    server.asked.clear()
    assert project.migrate().code == 0
    again = held_out & calls(server, "old").keys()
    assert len(first - again) >= len(first) - 1 > 0
    assert first | again == held_out


def test_a_reused_call_brings_no_time_with_it(project, server):
    project.migrate("--no-optimize")
    [plan] = make_plans(load_workspace(project.write()), Selection())

    async def times(series):
        async with Runner(plan.workspace, plan.spec) as runner:
            runner.lend(plan.incumbent, plan.cases, "lent")
            found = ((c, runner.stored(Job(plan.incumbent, c, 0, series))) for c in plan.cases)
            return [plan.trial_scorer.observe(plan.incumbent, c, t).ms for c, t in found if t]

    own, lent, other = (asyncio.run(times(series)) for series in ("", "lent", "other"))
    assert any(own) and lent == [None] * len(own) and other == []


def test_enough_of_the_incumbents_calls_are_new_to_bound_its_latency(project, server):
    _, held_out = sides(project)
    project.migrate("--no-optimize", "--exhaustive")
    server.asked.clear()
    assert project.migrate("--exhaustive").code == 0
    assert sum(n == 3 for case, n in calls(server, "old").items() if case in held_out) >= 82


def test_after_a_fail_on_cost_every_held_out_call_is_new(project, server):
    _, held_out = sides(project)
    project.baml = project.baml.replace(
        "the expense.", "the expense." + " Be very careful here." * 90
    )
    project.models["new"] = project.models["old"]
    project.migration["budget"]["cost_ratio"] = 0.8
    server.models["new"] = right
    project.migrate("--no-optimize")
    server.asked.clear()
    assert project.migrate().code == 0
    assert held_out <= calls(server, "old").keys()


def test_a_call_that_missed_the_providers_cache_is_not_reused():
    def reading(tokens, **fields):
        turn = Turn((Attempt(200, 1, usage=Usage(input=9, cached=tokens)),), "")
        return Trial(Outcome.ANSWERED, (turn,), 0, **fields)

    trials = {"a": reading(0), "b": reading(90), "c": reading(90), "d": reading(90, cold=True)}
    assert usual(trials) == {"b", "c"}


def test_a_training_case_runs_again_only_if_another_prompt_failed_it(project, server):
    training, _ = sides(project)
    assert project.migrate().code == 0
    failed = {n for n in calls(server, "new", lambda a: not has_turns(a)) if n % 2 == 0}
    twice = {n for n, runs in calls(server, "new", has_turns).items() if runs > 1} & training
    assert twice and twice <= failed
    assert len(training & calls(server, "old").keys()) < len(training) / 2


def test_a_critical_training_case_runs_all_its_repeats_anew_on_both_models(project, server):
    project.cases += [case(number, critical=True) for number in (301, 303, 305)]
    training, _ = sides(project)
    assert project.migrate().code == 0
    for number in training & {301, 303, 305}:
        assert calls(server, "new", has_turns)[number] == 1 + 3
        assert calls(server, "old")[number] >= 3


def test_a_field_that_no_label_covers_is_still_compared_on_training_cases(project, server):
    training, _ = sides(project)
    for each in project.cases:
        del each["expect"]["merchant"]

    def model(asked):
        if not has_turns(asked):
            return json.loads(right(asked)) | {"total": -1}
        return json.loads(right(asked)) | (
            {"merchant": "Other"} if number_in(asked) in training else {}
        )

    server.models["new"] = model
    ran = project.migrate()
    assert [each["verdict"] for each in repaired(ran)] == ["inconclusive"]


def slipping_once(numbers):
    """Repaired, but for its first answer to each of these cases."""
    left, fixed = set(numbers), fixed_by(has_turns)

    def model(asked):
        if has_turns(asked) and number_in(asked) in left:
            left.remove(number_in(asked))
            return wrong(asked)
        return fixed(asked)

    return model


def test_a_repair_that_slips_is_repeated_alone_and_a_rerun_is_free(project, server):
    _, held_out = sides(project)
    slips = sorted(held_out)[:2]
    server.models["new"] = slipping_once(slips)
    first = project.migrate()
    [repair] = repaired(first)
    assert repair["verdict"] == "pass"
    old, new = calls(server, "old"), calls(server, "new", has_turns)
    assert sum(new[n] > 1 for n in held_out) >= 30
    assert sum(old[n] for n in held_out) < sum(new[n] for n in held_out)
    assert repair["calls"] == sum(new[n] for n in held_out)
    server.asked.clear()
    assert repaired(project.migrate())[0]["checks"] == repair["checks"]
    assert server.asked == []


def test_a_repair_that_needs_its_wins_to_pass_gets_them(project, server):
    server.models["old"] = lambda a: (wrong if number_in(a) % 10 == 1 else right)(a)
    server.models["new"] = fixed_by(lambda a: has_turns(a) and number_in(a) % 20 != 2)
    project.add_model("thinker", "No.")
    project.migration["optimize"] = {"reflection": "thinker"}
    assert [each["verdict"] for each in repaired(project.migrate())] == ["pass"]


def test_a_slow_spell_in_the_first_gate_passes_no_slow_repair():
    world = WORLDS["a slow first gate; the repair's p95 is on its limit"]
    ours, with_old_times = map(
        sum, zip(*islice(wrong_passes(world, ["ours", "all"]), 12), strict=True)
    )
    assert ours <= 1 and with_old_times >= 9
