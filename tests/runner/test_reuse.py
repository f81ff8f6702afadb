import json
import sqlite3

import pytest

from testkit.project import case, noworse, wrong_on
from testkit.server import error


def paid_again(project, *arguments):
    project.server.asked.clear()
    ran = project.migrate(*arguments)
    return ran, {each.model for each in project.server.asked}


def store(project):
    return sqlite3.connect(project.root / ".noworse/store.sqlite", isolation_level=None)


def test_a_rerun_is_free_and_gives_the_same_figures(project):
    project.server.models["new"] = wrong_on(lambda number: number == 3)
    first = project.migrate()
    second, called = paid_again(project)
    assert not called
    assert second.candidate["checks"] == first.candidate["checks"]
    assert "reused" in project.run("migrate").text


def test_a_changed_label_or_budget_costs_nothing(project):
    project.migrate("--exhaustive")
    project.cases[0]["expect"]["total"] = 7
    project.migration["budget"]["cost_ratio"] = 0.5
    ran, called = paid_again(project, "--exhaustive")
    assert (ran.code, called, ran.candidate["accuracy"]) == (1, set(), 39 / 40)


@pytest.mark.parametrize(
    ("old", "new", "models"),
    [
        ("Extract the expense.", "Extract it.", {"old", "new"}),
        ("tax float?", 'tax float? @description("VAT")', {"old", "new"}),
        ("temperature 0", "temperature 1", {"old"}),
        ('"URL"\n    model "new"', '"URL/b"\n    model "new"', {"new"}),
        ("class Expense", "// A comment.\nclass Expense", set()),
    ],
)
def test_only_a_changed_bundle_is_called_again(project, old, new, models):
    project.migrate()
    project.baml = project.baml.replace(old, new)
    assert paid_again(project)[1] == models


def test_fresh_measures_again(project):
    project.migrate()
    assert paid_again(project, "--fresh")[1] == {"old", "new"}


def test_calls_older_than_a_day_are_made_again(project):
    project.migrate()
    store(project).execute("UPDATE trials SET at = at - 24 * 3600 WHERE entrant LIKE '%incumbent'")
    assert paid_again(project)[1] == {"old"}


def test_the_store_ignores_itself_for_git(project):
    project.migrate()
    assert (project.root / ".noworse/.gitignore").read_text() == "*\n"


def test_a_store_from_a_newer_release_is_left_alone(project):
    project.migrate()
    store(project).execute("PRAGMA user_version = 99")
    ran = project.migrate()
    assert (ran.code, "Upgrade noworse" in ran.err) == (2, True)


def test_a_damaged_store_is_named(project):
    project.file(".noworse/store.sqlite", "not a database" * 100)
    ran = project.migrate()
    assert (ran.code, "store.sqlite: The store is damaged" in ran.err) == (2, True)


def retire_after_pinning(project):
    assert project.run("pin").code == 0
    for path in (project.root / ".noworse").glob("store.sqlite*"):
        path.unlink()
    project.server.models["old"] = error(404, "The model has been retired")
    del project.models["old"]


def test_pinned_results_gate_after_the_incumbent_and_its_price_are_gone(project):
    retire_after_pinning(project)
    ran, called = paid_again(project)
    assert (ran.code, called) == (0, {"new"})
    assert ran.findings("pinned")


def test_a_case_added_after_the_pin_cannot_pass_on_the_others(project):
    retire_after_pinning(project)
    project.cases.append(case(77))
    ran = project.migrate()
    assert (ran.code, len(ran.findings("pin_stale"))) == (3, 1)


def test_a_pin_of_another_prompt_is_not_used(project):
    project.run("pin")
    project.baml = project.baml.replace("the expense.", "it.")
    ran, called = paid_again(project)
    assert called == {"old", "new"}
    assert "prompt changed" in ran.findings("pin_stale")[0]["message"]


def pinned_at_the_default_address(project, as_format):
    """The calls are made on loopback, and the header then says what the vendor's own would."""
    project.file(".env", f"OLLAMA_API_BASE={project.server.url}")
    project.migration["incumbent"] = "ollama/old"
    assert project.run("pin").code == 0
    path = project.root / "pins/expense.jsonl"
    first, _, rows = path.read_text().partition("\n")
    header = json.loads(first)
    del header["bundle"]["endpoint"]
    path.write_text(json.dumps(header | as_format) + "\n" + rows)


@pytest.mark.parametrize(("as_format", "stale"), [({}, True), ({"format": 1}, False)])
def test_a_variable_moves_a_pinned_incumbent_unless_its_release_ignored_it(
    project, as_format, stale
):
    pinned_at_the_default_address(project, as_format)
    ran = project.migrate()
    assert (bool(ran.findings("pin_stale")), bool(ran.findings("pinned"))) == (stale, not stale)


def test_a_pin_of_format_1_does_not_follow_a_client_to_another_server(project):
    pinned_at_the_default_address(project, {"format": 1})
    project.file(".env", "")
    project.baml = project.baml.replace("provider openai-generic", "provider ollama", 1)
    assert "endpoint changed" in project.migrate().findings("pin_stale")[0]["message"]


def test_nothing_is_pinned_from_a_dead_incumbent(project):
    project.server.models["old"] = error(401, "Bad key")
    assert project.run("pin").code == 3
    assert not (project.root / "pins").exists()


def test_a_damaged_pin_is_named(project):
    project.write()
    project.file("pins/expense.jsonl", '{"format": 3}\n')
    ran = noworse("check")
    assert (ran.code, "expense.jsonl: The pinned results" in ran.err) == (2, True)


def test_a_pass_no_longer_unlocks_apply_once_a_case_changes_its_tag(project):
    for each in project.cases[:30]:
        each["tags"] = ["eu"]
    project.migration["budget"]["tags"] = {"eu": {"accuracy_drop": 0.2}}
    assert project.migrate().code == project.run("apply", "--dry-run").code == 0
    project.cases[35]["tags"] = ["eu"]
    ran = project.run("apply", "--dry-run")
    assert (ran.code, "no longer holds" in ran.text) == (2, True)
