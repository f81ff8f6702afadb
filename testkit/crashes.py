"""`noworse migrate` in a process of its own, stopped at a chosen moment."""

import shutil
import subprocess
import sys
import threading
import time
from typing import NamedTuple

from testkit.project import case, noworse, right
from testkit.server import Say

CASES, REPEATS, CONCURRENCY = 40, 3, 4
CALLS = 2 * CASES * REPEATS


class Aftermath(NamedTuple):
    stopped_code: int
    stopped_output: str
    runs_stored: int
    paid_twice: int
    next_code: int


def prepare(project):
    project.cases = [case(number) for number in range(CASES)]
    project.migration |= {"repeats": REPEATS, "concurrency": CONCURRENCY}
    project.write()


def start(project, **options):
    command = [sys.executable, "-m", "noworse.harness.cli", "--exhaustive", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=project.root, **pipes, **options)


def stop_and_resume(project, signal, after_calls, then_seconds=0.0):
    """In a new store: signal the run once so many calls have arrived, and run it again."""
    shutil.rmtree(project.root / ".noworse", ignore_errors=True)
    server, reached = project.server, threading.Event()
    server.asked.clear()

    def reply(asked):
        if len(server.asked) >= after_calls:
            reached.set()
        return Say(right(asked), delay=0.003)

    server.models.update(old=reply, new=reply)
    process = start(project)
    assert not after_calls or reached.wait(120)
    time.sleep(then_seconds)
    process.send_signal(signal)
    return resume(project, process)


def resume(project, process):
    output = process.communicate(timeout=120)[0]
    spec = ("--spec", project.root / "migrations.yaml")
    stored = noworse("report", *spec).code != 2
    code = noworse("migrate", "--exhaustive", *spec).code
    return Aftermath(process.returncode, output, stored, len(project.server.asked) - CALLS, code)
