"""A server that makes each model's calls wait for the other's."""

import asyncio
from contextlib import nullcontext

import pytest

from testkit.project import right


@pytest.fixture(autouse=True)
def timed(project):
    project.migration["budget"].update(accuracy_drop=0.3, p95_ratio=1.5)


def serve(project, old, new, queue):
    def taking(seconds):
        async def reply(asked):
            async with queue:
                await asyncio.sleep(seconds)
            return right(asked)

        return reply

    project.server.models.update(old=taking(old), new=taking(new))


def test_a_slow_candidate_cannot_hide_by_holding_up_the_incumbent_at_ollama(project):
    project.baml = project.baml.replace("openai-generic", "ollama")
    project.migration["concurrency"] = 2
    serve(project, 0.01, 0.12, asyncio.Lock())
    assert project.migrate().check("p95_ratio")["verdict"] == "fail"


def test_nor_at_another_server_where_the_remedy_then_shows_it(project):
    serve(project, 0.01, 0.09, asyncio.Lock())
    ran = project.migrate()
    assert ran.code == 3 and "`concurrency: 1`" in ran.candidate["reasons"][0], ran.text
    project.migration["concurrency"] = 1
    project.server.asked.clear()
    assert (project.migrate().code, project.server.asked) == (3, [])
    assert project.migrate("--fresh").check("p95_ratio")["verdict"] == "fail"


def test_an_equal_candidate_passes_at_such_a_server(project):
    project.migration["budget"]["p95_ratio"] = 3
    serve(project, 0.04, 0.04, asyncio.Lock())
    assert project.migrate().code == 0


def test_at_a_server_with_no_queue_the_candidate_gets_no_extra_call(project):
    project.migration["budget"]["p95_ratio"] = 3
    serve(project, 0.5, 0.5, nullcontext())
    ran = project.migrate()
    assert ran.code == 0 and len(project.server.calls("new")) == ran.candidate["calls"]
