import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.project import case

GENERATED = Path("baml_src/generated_tests.baml")
REPOSITORY = Path(__file__).parents[2]


def names_in(folder):
    texts = (path.read_text() for path in sorted(Path(folder).rglob(GENERATED.name)))
    return [name for text in texts for name in re.findall(r"^test (\w+)", text, re.MULTILINE)]


def baml_cli(*arguments):
    command = [Path(sys.executable).with_name("baml-cli"), *arguments]
    return subprocess.run(command, env={"DO_NOT_TRACK": "1"}, capture_output=True, text=True)


@pytest.fixture
def two(project):
    """A second migration, which runs only when it is named."""
    project.file("corpus/more.jsonl", '{"id": "m", "input": {"note": "Paid 1.50 at Shop 1"}}\n')
    more = {"corpus": "corpus/more.jsonl", "manual": True}
    project.spec["migrations"]["more"] = project.migration | more
    return project


def test_check_fails_until_the_file_is_written_and_again_when_a_case_changes(project):
    assert project.run("testgen", "--check").code == 1
    assert not GENERATED.exists()
    assert "(40 tests): written" in project.run("testgen").text
    assert project.run("testgen", "--check").code == 0
    project.cases[0]["expect"]["total"] = 9
    assert project.run("testgen", "--check", "--json").json["stale"] == [str(GENERATED)]


def test_a_file_that_is_up_to_date_is_not_rewritten_even_if_git_changed_its_line_ends(project):
    project.run("testgen")
    GENERATED.write_bytes(GENERATED.read_bytes().replace(b"\n", b"\r\n"))
    os.utime(GENERATED, (1, 1))
    assert "up to date" in project.run("testgen").text
    assert GENERATED.stat().st_mtime == 1


def test_the_file_holds_every_migration_whichever_is_named(two):
    two.run("testgen", "more")
    assert names_in("baml_src")[-2:] == ["expense_c39", "more_m"]
    assert two.run("testgen", "expense", "--check").code == 0


def test_a_generated_name_yields_to_a_hand_written_one(project):
    project.baml += 'test expense_c0 {\n  functions [Extract]\n  args { note "mine" }\n}\n'
    project.run("testgen")
    assert names_in("baml_src")[0] == "expense_c0_2"
    assert baml_cli("check").returncode == 0


def test_migrate_adds_no_file_to_the_source(project):
    assert project.migrate().code == 0
    assert not GENERATED.exists()
    assert len(names_in(".noworse")) == 40


def test_migrate_refreshes_the_file_where_it_exists_with_every_migration(two):
    two.file(GENERATED, "// stale")
    assert two.migrate().code == 0
    assert two.run("testgen", "--check").code == 0


def test_a_bad_corpus_of_another_migration_does_not_stop_migrate(two):
    two.file(GENERATED, "// stale")
    two.file("corpus/more.jsonl", "{oops\n")
    ran = two.migrate()
    assert (ran.code, GENERATED.read_text()) == (0, "// stale")
    assert "more.jsonl:1" in ran.findings("tests_stale")[0]["message"]


def test_out_writes_every_case_as_projects_that_baml_runs(project, server):
    project.cases = [case(number) for number in range(302)]
    project.cases[-1]["imported"] = True
    assert project.run("testgen", "--out", "all").code == 0
    assert len(set(names_in("all"))) == 302
    assert not GENERATED.exists()
    assert Path("all/shard_002/.gitignore").read_text() == "*\n"
    assert baml_cli("test", "--from", "all/shard_002/baml_src").returncode == 0
    assert sorted(asked.last[5:8] for asked in server.asked) == ["300", "301"]


def test_out_removes_the_shards_that_a_smaller_corpus_no_longer_fills(project):
    project.cases = [case(number) for number in range(301)]
    project.run("testgen", "--out", "all")
    del project.cases[5:]
    project.run("testgen", "--out", "all")
    assert len(names_in("all")) == 5
    assert not list(Path("all/shard_002").rglob("*.baml"))


def test_out_touches_neither_the_source_nor_a_folder_of_someone_elses(project):
    theirs = project.file("all/shard_001/baml_src/main.baml", "// mine")
    assert "was not written by" in project.run("testgen", "--out", "all").text
    assert theirs.read_text() == "// mine"
    assert project.run("testgen", "--out", "baml_src/all").code == 2


def test_the_repositorys_own_file_is_up_to_date():
    launcher = [sys.executable, "-m", "harness.testgen", "--check"]
    done = subprocess.run(launcher, cwd=REPOSITORY, capture_output=True, text=True)
    assert (done.returncode, "up to date" in done.stdout) == (0, True), done.stdout + done.stderr
