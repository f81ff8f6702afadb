"""`noworse migrate` on a candidate that fails, against a scripted server."""

import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from testkit.project import case, number_in, right, wrong
from testkit.server import Say, error
from tests.optimizer.scripted_models import RULE, fixed_by, has_rule, has_turns, rewriting
from tests.optimizer.support import repaired, sides


@pytest.fixture
def project(project):
    project.cases = [case(number) for number in range(100, 160)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {"reflection": "thinker"}
    project.add_model("thinker", rewriting(lambda old: old.replace("expense.", f"expense. {RULE}")))
    return project


def shown(asked):
    """The cases in a request, other than the one that it asks about."""
    earlier = " ".join(text for _, text in asked.messages[:-1])
    return {int(number) for number in re.findall(r"Shop (\d+)", earlier)}


def summary(ran):
    return ran.candidate["search"]["summary"]


def test_a_repaired_prompt_is_one_more_candidate_and_the_source_is_untouched(project, server):
    server.models["new"] = fixed_by(has_turns)
    ran = project.migrate()
    [repair] = repaired(ran)
    assert (ran.code, ran.candidate["verdict"]) == (0, "fail")
    assert (repair["repaired_from"], repair["verdict"]) == ("New", "pass")
    assert ran.migration["recommended"] == repair["name"]
    assert [c["verdict"] for c in repair["checks"] if c.get("part") == "training"] == ["pass"]
    assert server.calls("thinker") == []
    assert "assistant" not in (project.root / "baml_src/main.baml").read_text()


def test_nothing_of_a_held_out_case_reaches_reflection_or_a_prompt(project, server):
    server.models["new"] = fixed_by(has_rule)
    training, _ = sides(project)
    assert project.migrate().code == 0
    reflected = {int(n) for a in server.calls("thinker") for n in re.findall(r"Shop (\d+)", a.text)}
    demonstrated = set().union(*map(shown, server.calls("new")))
    assert reflected and demonstrated
    assert reflected | demonstrated <= training


def test_a_demonstration_is_never_asked_about_itself(project, server):
    server.models["new"] = fixed_by(has_turns)
    project.migrate()
    assert not [asked for asked in server.calls("new") if number_in(asked) in shown(asked)]


def test_on_few_held_out_cases_the_incumbent_is_called_afresh_on_its_original_prompt(
    project, server
):
    server.models["new"] = fixed_by(has_turns)
    project.migrate("--no-optimize")
    server.asked.clear()
    project.migrate()
    _, held_out = sides(project)
    assert {number_in(asked) for asked in server.calls("old")} >= held_out
    assert not any(map(has_turns, server.calls("old")))


def test_a_prompt_that_fixes_only_the_cases_it_was_tuned_on_fails(project, server):
    training, _ = sides(project)
    server.models["new"] = fixed_by(lambda asked: has_turns(asked) and number_in(asked) in training)
    ran = project.migrate()
    assert ran.code == 1
    assert [each["verdict"] for each in repaired(ran)] == ["fail"]


def test_a_prompt_that_was_only_lucky_on_training_cases_does_not_pass(project, server):
    training, _ = sides(project)

    def lucky_until_the_gate(asked):
        gating = any(has_turns(a) and number_in(a) not in training for a in server.calls("new"))
        return has_turns(asked) and not (gating and number_in(asked) in training)

    server.models["new"] = fixed_by(lucky_until_the_gate)
    ran = project.migrate()
    assert ran.code == 1
    assert "training cases" in repaired(ran)[0]["reasons"][0]


def test_a_repair_that_breaks_a_critical_case_fails(project, server):
    project.cases += [case(number, critical=True) for number in (201, 203, 205)]
    [vital] = {201, 203, 205} - next(sides(project))
    otherwise = fixed_by(has_turns)
    server.models["new"] = lambda a: (
        wrong if has_turns(a) and number_in(a) == vital else otherwise
    )(a)
    ran = project.migrate()
    assert ran.code == 1
    assert f"c{vital}" in repaired(ran)[0]["reasons"][0]


def test_a_rerun_is_free_and_gives_the_same_verdict(project, server):
    server.models["new"] = fixed_by(has_rule)
    first = project.migrate()
    server.asked.clear()
    again = project.migrate()
    assert server.asked == []
    assert repaired(again)[0]["checks"] == repaired(first)[0]["checks"]


def test_each_fresh_look_at_the_held_out_cases_is_held_to_a_stricter_bound(project, server):
    _, held_out = sides(project)
    project.migration["repeats"] = 4
    unmended = set(sorted(number for number in held_out if number % 2 == 0)[:12])
    server.models["new"] = fixed_by(lambda a: has_turns(a) and number_in(a) not in unmended)
    runs = [project.migrate("--fresh", "--exhaustive") for _ in range(3)]
    bounds = [repaired(ran)[0]["checks"][0]["interval"][1] for ran in runs]
    assert bounds[0] < bounds[1] < bounds[2]


def test_a_search_that_an_outage_cut_short_resumes_without_paying_twice(project, server):
    fixed = fixed_by(has_rule)
    server.models["new"] = lambda asked: error(401, "Bad key") if has_rule(asked) else fixed(asked)
    assert "ended in an error" in summary(project.migrate())
    server.asked.clear()
    server.models["new"] = fixed
    assert project.migrate().code == 0
    assert server.calls("thinker") == []
    assert all(map(has_rule, server.calls("new")))


def test_a_failed_reflection_call_is_reported_as_an_error(project, server):
    server.models.update(new=fixed_by(has_rule), thinker=error(401, "Incorrect API key"))
    ran = project.migrate()
    assert ran.code == 1
    assert "The reflection call failed" in summary(ran)
    assert "Incorrect API key" in summary(ran)


def test_a_reflection_that_was_cut_off_is_not_taken_for_a_prompt(project, server):
    half = '{"new_instruction": "{{ note }} {{ ctx.output_format }} ' + RULE
    server.models.update(new=fixed_by(has_rule), thinker=Say(half, finish="length"))
    assert project.migrate().code == 1
    assert not any(map(has_rule, server.calls("new")))


def test_the_incumbent_reflects_by_default_and_without_the_tasks_token_cap(project, server):
    project.migration["optimize"] = True
    reflect = server.models["thinker"]
    server.models["old"] = lambda a: reflect(a) if "new_instruction" in a.text else right(a)
    server.models["new"] = fixed_by(has_rule)
    assert project.migrate().code == 0
    [asked] = [each for each in server.calls("old") if "new_instruction" in each.text]
    assert "max_tokens" not in asked.body


def test_max_calls_holds(project, server):
    server.models["new"] = fixed_by(has_rule)
    project.migration["optimize"]["max_calls"] = 10
    project.migrate("--no-optimize")
    server.asked.clear()
    assert "max_calls" in summary(project.migrate())
    assert 0 < len(server.asked) <= 10


def test_max_spend_holds_through_the_search_and_the_second_gate(project, server):
    server.models["new"] = fixed_by(has_rule)
    # Well below it, since a stall can cost the first run another round.
    cap = 0.75 * project.migrate().migration["spend"]
    project.migration["max_spend"] = cap
    ran = project.migrate("--fresh")
    assert ran.code != 0
    assert cap / 2 < ran.migration["spend"] <= cap
    assert "spend cap" in ran.out


def test_a_label_that_every_model_misses_is_kept_from_the_optimizer(project, server):
    for each in project.cases[::5]:
        each["expect"]["merchant"] = "Mislabelled"
    server.models["new"] = fixed_by(has_rule)
    project.migrate()
    assert server.calls("thinker")
    assert not [asked for asked in server.asked if "Mislabelled" in asked.text]


@pytest.mark.parametrize("allowed", [False, True])
def test_imported_cases_are_shown_only_if_the_spec_allows_it(project, server, allowed):
    project.cases = [each | {"imported": True} for each in project.cases]
    project.migration["optimize"]["use_imported"] = allowed
    server.models["new"] = fixed_by(has_turns)
    assert project.migrate().code == (0 if allowed else 1)
    assert any(map(has_turns, server.asked)) == allowed
    assert server.calls("thinker") == []


def test_under_cost_down_the_prompt_is_shortened(project, server):
    padding = " ".join(f"Remember courtesy number {n}." for n in range(60))
    project.baml = project.baml.replace("the expense.", f"the expense. {padding}")
    project.models["new"] = project.models["old"]
    project.migration["optimize"]["delete_instructions"] = True
    project.migration["cost_down"] = {"p95_ratio": 1000}
    server.models["thinker"] = rewriting(lambda old: old.replace(padding, ""))
    ran = project.migrate("--cost-down")
    assert (ran.code, ran.candidate["verdict"]) == (0, "fail")
    assert "courtesy" not in server.calls("new")[-1].text


def too_few_cases(project):
    del project.cases[14:]


def token_cap(project):
    project.server.models["new"] = Say('{"merchant": "Sh', finish="length")


def price_far_over(project):
    project.models["new"] = {"price": {"input": 30, "output": 60}}


def rejected_parameter(project):
    project.server.models["new"] = error(400, "Unsupported parameter: temperature")


def no_money_for_the_gate(project):
    project.migration["max_spend"] = 0.004


@pytest.mark.parametrize(
    ("arrange", "why"),
    [
        (too_few_cases, "too small"),
        (token_cap, "token cap"),
        (price_far_over, "would still cost"),
        (rejected_parameter, "calls were stopped"),
        (no_money_for_the_gate, "`max_spend` leaves"),
    ],
)
def test_the_optimizer_says_why_it_cannot_help_and_spends_nothing(project, server, arrange, why):
    server.models["new"] = wrong
    arrange(project)
    ran = project.migrate()
    assert why in summary(ran)
    assert ran.candidate["search"]["calls"] == 0
    assert not any(map(has_turns, server.asked)) and not server.calls("thinker")


def test_only_the_cheapest_of_several_failed_candidates_is_repaired(project, server):
    server.models["new"] = fixed_by(has_turns)
    project.add_model("cheap", fixed_by(has_turns), price=(0.1, 0.1))
    project.migration["candidates"].append("cheap")
    assert [each["repaired_from"] for each in repaired(project.migrate())] == ["cheap"]


def test_a_search_leaves_a_run_folder_that_git_ignores(project, server):
    server.models["new"] = fixed_by(has_rule)
    folder = project.root / project.migrate().candidate["search"]["folder"]
    assert re.fullmatch(r"run_\d{8}_\d{6}", folder.name)
    assert (folder.parent / ".gitignore").read_text() == "*\n"
    best = json.loads((folder / "final_results.json").read_text())["best_candidate_id"]
    assert RULE in (folder / f"candidates/{best:02}_candidate.json").read_text()


def test_a_model_that_rambles_into_its_token_cap_is_repaired(project, server):
    rambling = Say("Thank you for this interesting note. " * 9, finish="length")
    server.models["new"] = lambda asked: right(asked) if has_turns(asked) else rambling
    assert project.migrate().code == 0


def test_ctrl_c_ends_a_search_at_once_and_the_next_run_resumes_it(project, server):
    fixed, reached = fixed_by(has_rule), threading.Event()

    def hangs_on_the_new_prompt(asked):
        if has_rule(asked):
            reached.set()
            return Say(delay=600)
        return fixed(asked)

    server.models["new"] = hangs_on_the_new_prompt
    project.write()
    with subprocess.Popen([Path(sys.executable).with_name("noworse"), "migrate"]) as running:
        try:
            assert reached.wait(120)
            running.send_signal(signal.SIGINT)
            assert running.wait(60) not in (0, 1, 5)
        finally:
            running.kill()
    server.asked.clear()
    server.models["new"] = fixed
    assert project.migrate().code == 0
    assert server.calls("thinker") == []


def test_a_rewrite_that_is_prose_alone_gets_the_templates_tags_back(project, server):
    server.models.update(new=fixed_by(has_rule), thinker=f"{RULE} Extract the expense.")
    assert project.migrate().code == 0
    (_, system), (_, user) = server.calls("new")[-1].messages
    assert system.startswith(RULE) and "merchant: string" in system
    assert user.startswith("Paid")
