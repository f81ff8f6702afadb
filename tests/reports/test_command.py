import json

import pytest
from msgspec.structs import replace

from noworse.core.verdicts import Budget
from testkit import runs


def judged(archive, *arguments):
    result = archive.report("--json", *arguments)
    return result.exit_code, json.loads(result.stdout)["migrations"][0]


def later(run, id="20270103-090000-cd34"):
    return replace(run, run=id, started=run.started + 86_400)


@pytest.mark.parametrize(
    ("candidate", "code"),
    [
        (runs.candidate(drop=0.01), 0),
        (runs.candidate(drop=0.2), 1),
        (runs.candidate(drop=0.05), 3),
        (runs.unpriced(), 4),
    ],
)
def test_the_exit_code_is_the_verdicts(archive, candidate, code):
    archive.keep(runs.alone(candidate))
    assert archive.report().exit_code == code


def test_the_json_holds_every_field_that_scripts_depend_on(archive):
    archive.keep(runs.full_story())
    document = json.loads(archive.report("--json").stdout)
    (migration,) = document["migrations"]
    assert document["run"] == "20270102-081500-ab12"
    assert (migration["verdict"], migration["recommended"]) == ("pass", "mini+repaired")
    assert (
        migration["findings"][0].items() >= {"code": "brittle", "case": "us-3", "line": 53}.items()
    )
    incumbent = {
        "name": "gpt-4o",
        "model": "gpt-4o",
        "calls": 200,
        "errors": 0,
        "accuracy": 0.95,
        "cost_per_call": 0.0027 * 0.95,
        "cost_per_completed": 0.0027,
        "p50_ms": 1400,
        "p95_ms": 2800,
        "reused_age_s": 3 * 3600,
    }
    assert migration["incumbent"].items() >= incumbent.items()
    failed, repaired = migration["candidates"][:2]
    assert (failed["verdict"], failed["repaired_from"], len(failed["broke"])) == ("fail", None, 13)
    assert (repaired["repaired_from"], repaired["differs_in"]) == ("mini", ["model", "prompt"])
    check = {"name": "accuracy_drop", "verdict": "pass", "value": 0.01, "limit": 0.05}
    assert repaired["checks"][0].items() >= {**check, "interval": [-0.01, 0.03]}.items()


def test_what_was_never_measured_is_null_and_never_zero_or_empty(archive):
    archive.keep(runs.alone(runs.unpriced()))
    (refused,) = judged(archive)[1]["candidates"]
    unknown = ("accuracy", "cost_per_call", "cost_per_completed", "p95_ms", "price", "broke")
    assert {refused[key] for key in unknown} == {None}


def test_a_changed_budget_changes_the_verdict_and_is_marked(archive):
    archive.keep(runs.alone(runs.candidate(drop=0.1)))
    code, migration = judged(archive, "--budget", "accuracy_drop=15%")
    assert (code, migration["rejudged"], migration["recommended"]) == (0, True, "mini")
    shown = archive.report("--budget", "accuracy_drop=0.15").stdout
    assert "changed after the run" in shown
    assert "noworse apply" not in shown


@pytest.mark.parametrize("option", ["--html", "--markdown", "--junit"])
def test_every_file_carries_the_mark_of_a_changed_budget(archive, option):
    archive.keep(runs.alone(runs.candidate(drop=0.1)))
    archive.report("--budget", "accuracy_drop=0.15", option, "out")
    written = (archive.root / "out").read_text(encoding="utf-8")
    assert "changed after the run" in written
    assert 'if-changed">Judged' not in written


def test_a_changed_budget_is_never_stored(archive):
    archive.keep(runs.alone(runs.candidate(drop=0.1)))
    assert judged(archive, "--budget", "accuracy_drop=0.15")[0] == 0
    code, migration = judged(archive)
    assert (code, migration["rejudged"]) == (1, False)


def test_a_failure_found_early_is_inconclusive_under_any_looser_margin(archive):
    (stopped,) = runs.gated(0.6)
    archive.keep(runs.alone(stopped))
    assert judged(archive)[0] == 1
    code, migration = judged(archive, "--budget", "accuracy_drop=0.99", "--budget", "cost_ratio=99")
    assert code == 3
    assert "lack an answer" in migration["candidates"][0]["reasons"][0]


def test_no_budget_turns_a_halted_run_into_a_pass(archive):
    archive.keep(runs.alone(runs.candidate(halted="The spend cap was reached.")))
    assert judged(archive, "--budget", "accuracy_drop=0.5")[0] == 3


def test_a_model_about_to_shut_down_is_not_recommended_under_any_budget(archive):
    archive.keep(runs.alone(runs.ending(runs.candidate())))
    assert judged(archive, "--budget", "accuracy_drop=0.5")[1]["recommended"] is None
    assert "noworse apply" not in archive.report().stdout


def test_no_budget_lets_a_refused_candidate_pass(archive):
    archive.keep(runs.alone(runs.unpriced()))
    assert judged(archive, "--budget", "cost_ratio=100")[0] == 4


def test_a_limit_can_be_added_or_changed_for_one_tag(archive):
    budget = Budget(runs.BUDGET.limits, {"eu": {"accuracy_drop": 0.1}})
    archive.keep(runs.alone(runs.candidate(budget=budget), budget=budget))
    assert judged(archive)[0] == 0
    assert judged(archive, "--budget", "p95_ms=1000")[0] == 1
    assert judged(archive, "--budget", "tags.eu.accuracy_drop=0.03")[0] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--budget accuracy_dorp=0.1", "Did you mean `accuracy_drop`?"),
        ("--budget accuracy_drop=5", "write 0.05 or 5%"),
        ("--budget accuracy_drop", "is not KEY=VALUE"),
        ("--budget cost_ratio=", "is not KEY=VALUE"),
        ("--budget cost_ratio=nan", "finite"),
        ("--budget cost_ratio=-1", "greater than or equal to 0"),
        ("--budget cost_ratio=cheap%", "cannot be `cheap%`"),
        ("--budget tags.asia.p95_ms=900", "no limit on the tag `asia`"),
        ("--run 20270102-081500-ab13", "Did you mean `20270102-081500-ab12`?"),
        ("--compare yesterday", "There is no run `yesterday`"),
        ("refund", "No run holds `refund`"),
        ("--html migrations.yaml/report.html", "cannot be written"),
        ("--list --budget cost_ratio=1", "--list goes only with"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(archive, arguments, message):
    archive.keep(runs.alone(runs.candidate()))
    result = archive.report(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_before_any_run_it_says_how_to_make_one(archive):
    result = archive.report()
    assert result.exit_code == 2
    assert "noworse migrate" in result.stderr


def test_a_name_picks_the_last_run_of_that_migration_and_its_verdict_alone(archive):
    refund = runs.migration(runs.candidate(drop=0.3), name="refund")
    archive.keep(runs.run(runs.migration(runs.candidate()), refund), later(runs.run(refund)))
    assert judged(archive)[0] == 1
    assert judged(archive, "expense")[0] == 0


def test_the_list_has_the_newest_run_first(archive):
    archive.keep(runs.alone(runs.candidate()), later(runs.alone(runs.candidate(drop=0.3))))
    listed = json.loads(archive.report("--list", "--json").stdout)["runs"]
    assert [each["migrations"][0]["verdict"] for each in listed] == ["fail", "pass"]
    rows = [line.split()[:3] for line in archive.report("--list").stdout.splitlines()]
    assert rows[2] == ["20270103-090000-cd34", "expense", "FAIL"]


def test_a_comparison_names_what_changed_between_two_runs(archive):
    before = runs.alone(runs.candidate(changes=(runs.change("a"), runs.change("b"))))
    worse = runs.candidate(
        drop=0.2, prompt="Extract.", changes=(runs.change("b"), runs.change("c"))
    )
    archive.keep(before, later(runs.alone(worse, runs.candidate("new", drop=0.3))))
    result = archive.report("--compare", before.run)
    assert result.exit_code == 1
    for line in ("PASS → FAIL", "prompt text", "1 case newly broken: c", "no longer broken: a"):
        assert line in result.stdout
    compared = json.loads(archive.report("--compare", before.run, "--json").stdout)["compared"]
    _, mini, new = compared["migrations"][0]["models"]
    assert (mini["newly_broken"], new["before"]) == (["c"], None)


def test_a_run_that_stopped_early_is_not_said_to_have_fixed_a_case(archive):
    before = runs.alone(runs.candidate(changes=(runs.change("a"),)))
    archive.keep(before, later(runs.alone(runs.candidate(evidence={"unrun": 50}))))
    assert "no longer broken" not in archive.report("--compare", before.run).stdout
