"""What the tests of the live stages share."""

import subprocess
import sys
import time
from contextlib import contextmanager

from testkit.project import noworse
from testkit.server import Call

HELLO = [{"role": "user", "content": "Hello, I need a refund."}]
ORDER = [{"role": "user", "content": "Please refund order A1041 under POL-KIT-30."}]
MONEY = {"order_id": "A1041", "amount_cents": 1250}
REFUND = Call("issue_refund", {**MONEY, "policy_id": "POL-KIT-30"})
NOWORSE = [sys.executable, "-c", "from noworse.harness.cli import main; main()"]


def rollout(*arguments):
    ran = noworse("rollout", *arguments, "--json")
    assert ran.code == 0, ran.text
    return ran.json


def counted(name):
    return rollout("status")["counts"].get(name, 0)


def until(condition, seconds=60):
    """What `condition` gives once it holds. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never held"
        time.sleep(0.1)
    return found


def settled(*arguments):
    """Take a step, and wait until every router has followed it."""
    rollout(*arguments)
    until(lambda: all(router["current"] for router in rollout("status")["routers"]))


def rolled_back():
    """The reason, once the stage is `rolled_back`."""
    return until(lambda: (now := rollout("status"))["stage"] == "rolled_back" and now["reason"])


def passed(project, **settings):
    """The project, with these `rollout:` settings and a PASS."""
    project.migration["rollout"] = settings
    ran = project.migrate()
    assert ran.code == 0, ran.text
    project.server.asked.clear()
    return project


def approval(approved):
    """A conversation in which the refund has been put to a person."""
    function = {"name": "request_approval", "arguments": str(MONEY).replace("'", '"')}
    return [
        *ORDER,
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "a", "content": f'{{"approved": {approved}}}'.lower()},
    ]


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as running:
        try:
            yield running
        finally:
            running.kill()


@contextmanager
def serving(*arguments, **options):
    """`noworse serve`, with its base URL as `url`."""
    with process([*NOWORSE, "serve", "--port", "0", *map(str, arguments)], **options) as running:
        running.url = running.stdout.readline().strip()
        assert running.url.startswith("http://127.0.0.1:")
        yield running
