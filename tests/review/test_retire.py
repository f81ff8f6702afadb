import json
import re
import subprocess
from datetime import date, datetime, time, timedelta

import pytest
from msgspec.structs import replace

from noworse.harness.runner.store import Scores, Store
from noworse.harness.spec.workspace import load_workspace
from testkit.project import case, noworse, wrong_on
from tests.review.helpers import saved

TODAY = date(2031, 7, 1)
STEADY = (200, 120, 10)


def ran(days_ago, model, passed=("c0",), failed=()):
    """Store the result of a gate run of that day."""
    at = datetime.combine(TODAY - timedelta(days_ago), time(12)).timestamp()
    with Store(load_workspace().state) as store:
        store.put_scores("expense", Scores(at, model, list(passed), list(failed)))


def passed_on(old=STEADY, new=STEADY):
    for model, days in (("old", old), ("new", new)):
        for each in days:
            ran(each, model)


def retire(*options):
    result = noworse("retire", "--json", "--as-of", TODAY, *options)
    assert result.code == 0, result.text
    return {each["id"]: each["condition"] for each in result.json["cases"]}


def log(project):
    return (project.root / "corpus/CHANGELOG.expense.md").read_text()


@pytest.fixture
def suite(project):
    project.cases = project.cases[:3]
    project.write()
    return project


class TestHistory:
    def test_a_gate_run_edits_no_case_until_history_is_asked_to(self, suite, server):
        server.models["new"] = wrong_on(lambda number: number == 1)
        suite.migrate()
        assert "3 cases to update" in noworse("history").text
        assert list(saved(suite).values()) == suite.cases
        noworse("history", "--write")
        records = saved(suite)
        assert records["c0"] == case(0, models_seen_passing=["old", "new"])
        assert records["c1"]["models_seen_failing"] == ["new"]
        assert "up to date" in noworse("history").text

    def test_it_adds_to_what_the_file_says_and_follows_the_latest_result(self, suite):
        suite.cases[0].update(models_seen_failing=["gone"], models_seen_passing=["old"])
        suite.write()
        ran(5, "new")
        ran(30, "new", (), ["c0"])
        ran(20, "old", (), ["c0"])
        noworse("history", "--write")
        assert saved(suite)["c0"] == case(
            0,
            models_seen_failing=["gone", "new", "old"],
            models_seen_passing=["new"],
            last_failed_on="2031-06-11",
        )


class TestRetirementForAge:
    def test_two_quarters_of_passes_on_the_whole_roster_release_a_case(self, suite):
        ran(300, "new", (), ["c0"])
        passed_on()
        assert retire() == {"c0": "age"}
        assert list(saved(suite).values()) == suite.cases

    @pytest.mark.parametrize("days", [(), (10,), (92, 90), (181, 120, 10), (200, 10), (200, 120)])
    def test_each_model_needs_dated_results_over_the_whole_period(self, suite, days):
        passed_on(new=days)
        assert retire() == {}

    def test_what_the_file_claims_is_no_dated_result(self, suite):
        suite.cases[0].update(models_seen_passing=["old", "new"], last_failed_on="2020-01-01")
        suite.write()
        assert retire() == {}

    @pytest.mark.parametrize("day", [50, 120, 190])
    def test_one_failure_starts_the_period_again(self, suite, day):
        passed_on()
        ran(day, "old", (), ["c0"])
        assert retire() == {}

    @pytest.mark.parametrize(
        "mark",
        [
            {"critical": True},
            {"provenance": "incident"},
            {"incident_ref": "INC-1"},
            {"last_failed_on": "2031-06-01"},
            {"discovered_on": "2031-06-01"},
        ],
    )
    def test_a_critical_incident_or_recent_case_stays(self, suite, mark):
        suite.cases[0].update(mark)
        suite.write()
        passed_on()
        assert retire() == {}


class TestRetirementByEnforcement:
    def test_a_case_goes_once_the_type_enforces_all_that_it_requires(self, suite):
        rule = {"assert": {"positive": "this.total > 0"}}
        suite.cases[1].update(rule)
        suite.cases[2] = {"id": "c2", "input": {"note": "Shop 2"}, "critical": True, **rule}
        suite.cases.append({"id": "quick", "input": {"note": "x"}, "assert": "_.latency_ms < 9"})
        suite.cases.append({"id": "unlabelled", "input": {"note": "y"}})
        suite.write()
        assert retire() == {}
        suite.baml = suite.baml.replace("total float", "total float @assert({{ this >= 1 }})")
        suite.write()
        assert retire() == {"c2": "type"}

    def test_the_user_can_name_a_validator_in_their_own_code(self, suite):
        assert retire("--enforced", "c1", "app.rules:total", "--write") == {"c1": "validator"}
        assert "app.rules:total" in log(suite)
        assert "Did you mean `c2`" in noworse("retire", "--enforced", "C2", "x").text


class TestWriting:
    def test_the_case_is_deleted_and_logged_with_a_body_that_restores_it(self, suite):
        suite.cases[0]["input"]["note"] = "`a`\n# b"
        suite.write()
        passed_on()
        retire("--write")
        assert list(saved(suite)) == ["c1", "c2"]
        assert "- 2031-07-01: retired `c0`. Condition: age." in log(suite)
        assert json.loads(re.search("case: `(.*)`", log(suite))[1]) == suite.cases[0]
        assert retire("--write") == {}

    def test_the_body_is_left_out_only_where_git_holds_the_case_as_it_is(self, suite):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
        for step in (["init"], ["add", "corpus"], ["commit", "--no-gpg-sign", "-m", "Add cases"]):
            subprocess.run([*git, *step], check=True, capture_output=True)
        suite.cases[1]["tags"] = ["edited"]
        suite.write()
        retire("--enforced", "c0", "x", "--enforced", "c1", "x", "--write")
        assert "`c0`" in log(suite)
        assert ("Shop 0" in log(suite), "Shop 1" in log(suite)) == (False, True)


def test_results_under_another_label_or_input_do_not_retire_a_case(project):
    project.migrate()
    with Store(load_workspace().state) as store:
        for scores in store.scores("expense"):
            for days_ago in STEADY:
                at = datetime.combine(TODAY - timedelta(days_ago), time(12)).timestamp()
                store.put_scores("expense", replace(scores, at=at))
    project.cases[0]["expect"]["total"] = 99
    project.cases[1]["input"]["note"] += ", or so"
    project.cases[2]["tags"] = ["eu"]
    project.write()
    assert retire().keys() & {"c0", "c1", "c2"} == {"c2"}
