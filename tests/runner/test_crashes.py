import json
import resource
import signal

import pytest

from testkit import crashes

IN_FLIGHT = 2 * crashes.CONCURRENCY


@pytest.fixture(autouse=True)
def _prepared(project):
    crashes.prepare(project)


@pytest.mark.parametrize(
    ("sent", "after_calls", "code"),
    [(signal.SIGKILL, 1, -9), (signal.SIGKILL, 100, -9), (signal.SIGINT, 60, 130)],
)
def test_a_stopped_run_gives_no_verdict_and_loses_only_calls_in_flight(
    project, sent, after_calls, code
):
    after = crashes.stop_and_resume(project, sent, after_calls)
    assert (after.stopped_code, after.stopped_output, after.runs_stored) == (code, "", 0)
    assert after.next_code == 0
    assert 0 <= after.paid_twice <= IN_FLIGHT


def test_a_full_disk_gives_no_verdict_and_loses_only_calls_in_flight(project):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    after = crashes.resume(project, crashes.start(project, preexec_fn=fill_up))
    assert (after.stopped_code, after.stopped_output, after.runs_stored) == (3, "", 0)
    assert after.next_code == 0
    assert 0 < after.paid_twice <= IN_FLIGHT


def test_two_runs_at_once_both_reach_their_verdict(project):
    outputs = [run.communicate(timeout=120)[0] for run in map(crashes.start, [project] * 2)]
    documents = [json.loads(output) for output in outputs]
    assert [each["migrations"][0]["verdict"] for each in documents] == ["pass", "pass"]
    project.server.asked.clear()
    assert (project.migrate("--exhaustive").code, project.server.asked) == (0, [])
