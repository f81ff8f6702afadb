"""Text from logs stays out of git until the user adds it."""

import json
import re
import shlex
import subprocess

import pytest

from testkit.project import number_in, right

NAME = "Maria Keller"
IMPORTED = "corpus/expense.imported.jsonl"


def git(*arguments):
    return subprocess.run(["git", *arguments], capture_output=True, text=True, check=False).stdout


def taken_by_git():
    git("add", ".")
    return git("grep", "--cached", "-l", NAME).split()


def follow(advice):
    git(*shlex.split(re.search(r"`git (add -f [^`]+)`", advice)[1]))


@pytest.fixture
def imported(project, server, tmp_path_factory):
    """The output of an import, in a repository. The incumbent repeats the name."""
    git("init", "-q")
    echo = {"merchant": NAME, "total": 1}
    server.models["old"] = lambda asked: echo if number_in(asked) == 900 else right(asked)
    log = tmp_path_factory.mktemp("logs") / "log.jsonl"
    log.write_text(json.dumps({"input": {"note": f"{NAME}, 4 Elm Street, paid at Shop 900"}}))
    project.file("corpus/.gitignore", "*.bak")
    return project.run("import", log)


def case_id(project):
    return json.loads((project.root / IMPORTED).read_text())["id"]


def test_imported_cases_stay_out_until_the_printed_command_is_run(project, imported):
    assert taken_by_git() == []
    assert (project.root / "corpus/.gitignore").read_text().startswith("*.bak\n")
    assert project.run("check", "--json").findings("not_in_git")
    follow(imported.text)
    assert taken_by_git() == [IMPORTED]
    assert not project.run("check", "--json").findings("not_in_git")


def test_pinned_answers_to_them_stay_out_and_still_stand_in(project, server, imported):
    pinned = project.run("pin")
    assert (taken_by_git(), "pins/expense.jsonl" in git("ls-files")) == ([], True)
    server.asked.clear()
    assert project.migrate("--fresh").findings("pinned")
    assert not server.calls("old")
    follow(pinned.text)
    assert taken_by_git() == ["pins/expense.imported.jsonl"]


@pytest.mark.parametrize("committed", [False, True])
def test_old_files_are_kept_out_unless_git_already_has_them(project, imported, committed):
    project.run("pin")
    private, pin = project.root / "pins/expense.imported.jsonl", project.root / "pins/expense.jsonl"
    pin.write_text(pin.read_text() + private.read_text().split("\n", 1)[1])
    for path in (private, *project.root.glob("[cp]*/.gitignore")):
        path.unlink()
    before = taken_by_git() if committed else []
    assert project.migrate().findings("pinned")
    assert taken_by_git() == before


def test_a_reproduction_of_one_stays_out(project, imported):
    project.run("harvest")
    filed = project.run("triage", case_id(project), "--bucket", "C")
    assert taken_by_git() == []
    follow(filed.text)
    assert taken_by_git() == [f"reproductions/expense.{case_id(project)}.json"]


def test_the_changelog_entry_of_one_stays_out(project, imported):
    retired = project.run("retire", "--write", "--enforced", case_id(project), "shop:check")
    assert taken_by_git() == []
    follow(retired.text)
    assert taken_by_git() == ["corpus/CHANGELOG.expense.imported.md"]
