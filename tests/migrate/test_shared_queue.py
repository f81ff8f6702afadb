"""A server that makes each model's calls wait for the other's."""

import asyncio
from contextlib import nullcontext

import pytest

from testkit.project import number_in, right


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


def at_ollama(project, seconds, loading):
    """It holds one model, and answers one call at a time."""
    queue, loaded = asyncio.Lock(), {}

    def model(name):
        async def reply(asked):
            async with queue:
                await asyncio.sleep(seconds(name, asked) + loading * (loaded.get("model") != name))
                loaded["model"] = name
            return right(asked)

        return reply

    project.baml = project.baml.replace("openai-generic", "ollama")
    project.server.models.update(old=model("old"), new=model("new"))


@pytest.mark.parametrize("settings", [{}, {"concurrency": 8}])
def test_the_time_that_ollama_takes_to_load_a_model_is_no_calls_latency(project, settings):
    project.migration.update(settings)
    at_ollama(project, lambda *_: 0.001, loading=1)
    ran = project.migrate("--exhaustive")
    assert max(ran.candidate["p95_ms"], ran.migration["incumbent"]["p95_ms"]) < 1000


def test_ollamas_queue_does_not_even_out_a_slow_tail(project):
    def seconds(name, asked):
        return 0.2 if name == "new" and number_in(asked) % 6 == 0 else 0.03

    at_ollama(project, seconds, loading=0)
    ran = project.migrate()
    assert ran.check("p95_ratio")["verdict"] == "fail"


def test_at_another_server_a_slow_candidate_cannot_pass_and_the_remedy_then_shows_it(project):
    serve(project, 0.01, 0.09, asyncio.Lock())
    ran = project.migrate()
    assert ran.code == 3 and "`concurrency: 1`" in ran.candidate["reasons"][0], ran.text
    project.migration["concurrency"] = 1
    project.server.asked.clear()
    assert (project.migrate().code, project.server.asked) == (3, [])
    assert project.migrate("--fresh").check("p95_ratio")["verdict"] == "fail"


def test_nor_can_it_by_another_address_of_that_server_or_against_a_pin(project):
    serve(project, 0.05, 0.15, asyncio.Semaphore(4))
    project.models["new"]["base_url"] = project.server.url.replace("127.0.0.1", "localhost")
    project.migration["candidates"] = ["new"]
    assert "seems to queue" in project.migrate().text
    assert project.run("pin").code == 0
    project.migration["concurrency"] = 1
    project.server.asked.clear()
    ran = project.migrate("--fresh")
    assert (ran.code, "`pins/`" in ran.text, project.server.calls("old")) == (3, True, [])


def test_nor_can_it_when_the_spend_cap_leaves_no_room_to_time_it_alone(project):
    serve(project, 0.05, 0.15, asyncio.Semaphore(4))
    project.migration["budget"]["p95_ratio"] = 1000
    assert project.migrate().code == 0
    project.migration["budget"]["p95_ratio"] = 2.5
    project.migration["max_spend"] = 0
    ran = project.migrate()
    assert ran.code == 3 and "spend cap" in ran.text


def test_no_pin_is_written_if_the_spend_cap_leaves_no_room_to_time_the_incumbent_alone(project):
    serve(project, 0.05, 0.15, asyncio.Semaphore(2))
    project.migration["budget"]["p95_ratio"] = 1000
    project.migrate("--exhaustive")
    project.migration["max_spend"] = 0
    ran = project.run("pin", "--repeats", "1")
    assert "spend cap" in ran.text and not list(project.root.glob("pins/*"))


def test_an_equal_candidate_passes_at_such_a_server(project):
    project.migration["budget"]["p95_ratio"] = 3
    serve(project, 0.04, 0.04, asyncio.Lock())
    assert project.migrate().code == 0


def test_at_a_server_with_no_queue_the_candidate_gets_no_extra_call(project):
    project.migration["budget"]["p95_ratio"] = 3
    serve(project, 0.5, 0.5, nullcontext())
    ran = project.migrate()
    assert ran.code == 0 and len(project.server.calls("new")) == ran.candidate["calls"]
