import json
import resource
import subprocess
import sys

import pytest

from noworse.files.text import MAX_CASE_BYTES
from testkit.project import noworse


@pytest.mark.parametrize(("name", "opening"), [("c.csv", "note\n"), ("c.yaml", "- input: ")])
def test_a_case_past_the_limit_is_refused_in_any_format(project, name, opening):
    project.migration["corpus"] = name
    project.file(name, opening + "x" * (MAX_CASE_BYTES + 1))
    ran = project.run("check")
    assert (ran.code, "the limit is 64 MB" in ran.err) == (2, True)


def test_a_path_of_too_many_steps_is_refused(project):
    project.cases[0]["expect"] = {"a." * 50_000: 1}
    ran = project.run("check")
    assert (ran.code, "over 200 steps" in ran.err) == (2, True)


def test_each_list_in_a_type_counts_as_a_level(project):
    project.baml = project.baml.replace("float?", "float" + "[]" * 5000)
    ran = project.run("check")
    assert (ran.code, "64 levels" in ran.err) == (2, True)


def on_a_full_disk(room, *arguments):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = [sys.executable, "-Bc", "from noworse.harness.cli import main; main()", *arguments]
    return subprocess.run(command, preexec_fn=fill_up, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("lines", [500, 10_000])
def test_a_full_disk_leaves_the_imported_cases_as_they_were(project, lines):
    project.file("first.jsonl", '{"note": "a"}\n')
    project.run("import", "first.jsonl")
    before = {path: path.read_bytes() for path in (project.root / "corpus").iterdir()}
    log = (json.dumps({"note": f"{n} {'tea ' * 100}"}) + "\n" for n in range(lines))
    project.file("log.jsonl", "".join(log))
    ran = on_a_full_disk(50_000, "import", "log.jsonl")
    assert (ran.returncode, "Free some disk space" in ran.stderr) == (3, True)
    assert {path: path.read_bytes() for path in (project.root / "corpus").iterdir()} == before


def test_a_run_whose_report_cannot_be_written_leaves_no_verdict_and_keeps_its_calls(project):
    obstacle = project.file(".noworse/reports", "")
    assert "cannot be written" in project.migrate().err
    assert noworse("report").code == 2
    obstacle.unlink()
    project.server.asked.clear()
    assert (project.migrate().code, project.server.asked) == (0, [])
