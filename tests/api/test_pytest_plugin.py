import os
import subprocess
import sys

import pytest

from testkit.project import wrong


@pytest.fixture
def run_pytest(project):
    project.file("pytest.ini", "[pytest]\ntestpaths = tests\naddopts = --strict-markers\n")
    project.file("tests/test_own.py", "def test_own():\n    assert 1 + 1 == 2\n")
    project.add_model("worse", wrong)
    project.migration["candidates"] = ["New", "worse"]

    def run(*arguments):
        project.write()
        # Other installed plugins would only slow the start.
        env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
        command = [sys.executable, "-m", "pytest", "-p", "noworse.pytest_plugin", *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


def collected(ran):
    return [line for line in ran.stdout.splitlines() if "::" in line]


def test_without_the_flag_nothing_is_collected_or_called(run_pytest, server):
    ran = run_pytest(".")
    assert (ran.returncode, server.asked) == (0, [])
    assert "1 passed" in ran.stdout


def test_each_candidate_is_a_test_that_fails_with_its_reasons(run_pytest, project):
    project.add_model("unpriced", price=None)
    project.migration["candidates"].append("unpriced")
    ran = run_pytest("--noworse", "-v")
    assert ran.returncode == 1
    assert "migrations.yaml::expense::New PASSED" in ran.stdout
    assert "migrations.yaml::expense::worse FAILED" in ran.stdout
    assert "FAIL: Accuracy fell by 100.0 points" in ran.stdout
    assert "REFUSED: " in ran.stdout
    assert "Traceback" not in ran.stdout


def test_a_deselected_candidate_is_never_called(run_pytest, server):
    assert run_pytest("--noworse", "-m", "noworse", "-k", "not worse or New").returncode == 0
    assert {asked.model for asked in server.asked} == {"old", "new"}


def test_a_manual_migration_is_collected_only_by_name(run_pytest, project, server):
    project.spec["migrations"]["expensive"] = {**project.migration, "manual": True}
    assert collected(run_pytest("--noworse", "--collect-only", "-q", ".")) == [
        "tests/test_own.py::test_own",
        "migrations.yaml::expense::New",
        "migrations.yaml::expense::worse",
    ]
    named = run_pytest("--noworse", "--collect-only", "-q", "migrations.yaml::expensive::New")
    assert collected(named) == ["migrations.yaml::expensive::New"]
    assert server.asked == []


def test_a_broken_spec_stops_the_run_with_its_line(run_pytest, project):
    project.migration["budgt"] = {}
    ran = run_pytest("--noworse")
    assert ran.returncode == pytest.ExitCode.INTERRUPTED
    assert "Did you mean `budget`?" in ran.stdout


def test_a_broken_corpus_fails_the_tests_with_its_cause(run_pytest, project):
    project.cases = []
    ran = run_pytest("--noworse")
    assert "2 failed, 1 passed" in ran.stdout
    assert "The corpus holds no case." in ran.stdout
