"""A project that cannot be written, and files that are too large to read."""

import os
import shutil
import subprocess
import sys

import pytest

from testkit.project import Ran

# Root may write anywhere, unless it gives up that right.
AS_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def read_only(project):
    if AS_USER and not shutil.which("setpriv"):
        pytest.skip("There is no setpriv on PATH.")

    def run(*arguments):
        subprocess.run(["chmod", "-R", "a-w", project.root], check=True)
        command = [*AS_USER, sys.executable, "-c", "from noworse.harness.cli import main; main()"]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
        return Ran(done.returncode, done.stdout, done.stderr)

    yield run
    subprocess.run(["chmod", "-R", "u+w", project.root], check=True)


def test_commands_that_only_read_work_in_a_read_only_project(project, read_only):
    run = project.migrate().json["run"]
    assert read_only("report", "--json").json["run"] == run
    for command in ("check", "apply --dry-run", "retire"):
        assert (ran := read_only(*command.split())).code == 0, ran.text


def test_a_read_only_project_without_a_store_has_no_runs(project, read_only):
    project.write()
    assert "No runs yet" in read_only("report", "--list").text


@pytest.mark.parametrize("command", ["migrate", "pin"])
def test_a_command_that_must_write_says_so_before_any_call(project, server, read_only, command):
    project.write()
    ran = read_only(command)
    assert (ran.code, server.asked) == (2, [])
    assert "work in a copy of the project" in ran.text


@pytest.mark.parametrize(("size", "shown"), [(5_000_000, "4.8"), ((4 << 20) + 1, "4.1")])
def test_a_file_over_the_limit_is_told_a_size_over_the_limit(project, size, shown):
    project.write()
    spec = project.file("big.yaml", "#" * size)
    assert f"has {shown} MB, and the limit is 4 MB" in project.run("check", "--spec", spec).text
