"""The scripts of the example GitHub workflow, run as a runner runs them, on scripted models."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from testkit.project import wrong

WORKFLOW = Path(__file__).parents[2] / "examples" / "github" / "noworse.yml"


def run_step(name, **variables):
    jobs = yaml.safe_load(WORKFLOW.read_text(encoding="utf-8"))["jobs"].values()
    step = next(step for job in jobs for step in job["steps"] if step.get("id") == name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "GITHUB_STEP_SUMMARY": "summary", **variables}
    return subprocess.run(["bash", "-ec", step["run"]], env=env, check=False).returncode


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
