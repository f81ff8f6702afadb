"""The scripts of the example GitHub workflow, run as a runner runs them, on scripted models."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from noworse.core.providers import PROVIDERS
from testkit.project import wrong

WORKFLOW = Path(__file__).parents[2] / "examples" / "github" / "noworse.yml"


def step_named(name):
    jobs = yaml.safe_load(WORKFLOW.read_text(encoding="utf-8"))["jobs"].values()
    return next(step for job in jobs for step in job["steps"] if step.get("id") == name)


def run_step(name, **variables):
    step = step_named(name)
    shell = [sys.executable, "-c"] if step.get("shell") == "python" else ["bash", "-ec"]
    # GitHub gives a secret that is not set as an empty text.
    variables = dict.fromkeys(step["env"], "") | variables
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "summary", **variables}
    return subprocess.run([*shell, step["run"]], env=env, check=False).returncode


def test_actionlint_accepts_it():
    if not shutil.which("actionlint"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no actionlint on PATH.")
    assert subprocess.run(["actionlint", WORKFLOW], check=False).returncode == 0


def test_a_failed_gate_fails_the_job_and_still_leaves_its_reports(project):
    project.server.models["new"] = wrong
    project.write()
    assert run_step("judge") == 1
    assert "❌ FAIL: expense" in Path("summary").read_text(encoding="utf-8")
    assert ElementTree.parse("reports/junit.xml").getroot().get("failures") == "1"


def test_the_schedule_tries_a_model_once_and_only_when_it_is_new(project):
    project.add_model("newcomer")
    project.write()
    project.file("priced-models.txt", "veteran\n")
    assert run_step("try") == 0
    assert not Path("summary").exists()
    project.file("priced-models.txt", "newcomer\nveteran\n")
    assert [run_step("try"), run_step("try")] == [0, 0]
    assert Path("passed.md").read_text(encoding="utf-8").count("newcomer is no worse") == 1


@pytest.mark.parametrize("name", ["judge", "list", "try"])
def test_a_step_is_given_the_key_of_every_provider(name):
    keys = {key: f"${{{{ secrets.{key} }}}}" for each in PROVIDERS for key in each.keys}
    assert step_named(name)["env"].items() >= keys.items()


def test_the_schedule_lists_only_models_for_which_there_is_a_key(project):
    assert run_step("list", GEMINI_API_KEY="key") == 0
    listed = Path("priced-models.txt").read_text(encoding="utf-8").split()
    assert {name.partition("/")[0] for name in listed} == {"gemini"}
