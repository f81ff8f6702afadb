"""BAML's own viewer, on a terminal, opens the run folders that a search writes."""

import os
import select
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from rich.text import Text

from noworse.core.results import Search
from noworse.optimizer.run_folder import new_folder, write_run
from tests.optimizer.support import PROMPT, Task, every_third

fcntl, pty, termios = map(pytest.importorskip, ("fcntl", "pty", "termios"))


def view(folder, until):
    """What the viewer draws up to the word `until`, without spaces, and its exit code on `q`."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 60, 200, 0, 0))
    command = [
        Path(sys.executable).with_name("baml-cli"),
        "optimize",
        "--view",
        "--run-dir",
        folder,
    ]
    viewer = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder, start_new_session=True
    )
    drawn = b""
    try:
        while until.encode() not in drawn and select.select([ours], [], [], 30)[0]:
            drawn += os.read(ours, 1 << 16)
        os.write(ours, b"q")
        while viewer.poll() is None and select.select([ours], [], [], 2)[0]:
            drawn += os.read(ours, 1 << 16)
        code = viewer.wait(30)
    finally:
        viewer.kill()
        os.close(ours)
        os.close(theirs)
    return "".join(Text.from_ansi(drawn.decode(errors="replace")).plain.split()), code


def test_the_viewer_shows_a_search_with_a_rejected_step(tmp_path):
    task = Task(
        lambda bundle, case: "Mind" in bundle.prompt or not every_third(case),
        ["Sorry.", f"{PROMPT} Mind."],
    )
    task.search()
    assert any(step.rejected for step in task.steps)
    folder = new_folder(tmp_path)
    search = Search(summary=task.summary, steps=task.steps, best=task.steps[-1].id)
    write_run(folder, "HelpDesk", search, task.search.history.trials())
    screen, code = view(folder, "Complete")
    assert code == 0
    assert "HelpDesk" in screen and "Complete" in screen
    assert all(f"#{step.id}" in screen for step in task.steps)


def test_the_viewer_opens_the_run_that_the_repository_keeps():
    screen, code = view(
        Path(__file__).parents[2] / ".baml_optimize/run_20270102_103646", "Complete"
    )
    assert code == 0
    assert "ExtractExpense" in screen and "Candidates:2" in screen


def test_two_searches_in_one_second_get_folders_of_their_own(tmp_path):
    assert len({new_folder(tmp_path) for _ in range(3)}) == 3
