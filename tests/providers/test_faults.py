import asyncio
import itertools
import socket
import threading
import time
from collections import Counter

import pytest

from testkit.project import number_in, right
from testkit.server import Raw, Say, error


def first_time(fault, every=4):
    """`fault` on the first request for some of the cases, and the right answer otherwise."""
    seen = Counter()

    def reply(asked):
        number = number_in(asked)
        seen[number] += 1
        return fault if seen[number] == 1 and number % every == 0 else right(asked)

    return reply


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "Slow down", {"retry-after": "0"}),
        error(500, "Oops"),
        error(529, "Overloaded"),
        Raw(502, "<html>Bad gateway</html>"),
        Raw(200, '{"choices": [{"mess'),
        Raw(200, {"error": {"message": "Upstream failed"}}),
        Raw(200, {"choices": []}),
        Raw(200, {"choices": [{"message": {"content": "{"}, "finish_reason": "network_error"}]}),
        Raw(200, {"output": [], "status": "cancelled"}),
        error(424, "The model failed"),
        error(429, "Usage limit reached: 60 requests per minute, 5000 per day"),
    ],
)
def test_a_passing_fault_is_retried_and_costs_no_accuracy(project, fault):
    project.server.models["new"] = first_time(fault, every=10)
    ran = project.migrate()
    assert (ran.code, ran.candidate["accuracy"], ran.candidate["errors"]) == (0, 1, 0)


def test_retry_after_is_honoured_and_is_not_the_models_latency(project):
    times = []

    def reply(asked):
        times.append(time.monotonic())
        return error(429, "Slow down", {"retry-after": "2"}) if len(times) == 1 else right(asked)

    project.server.models["new"] = reply
    project.cases = project.cases[:2]
    project.migration["repeats"] = 1
    ran = project.migrate("--exhaustive")
    assert times[1] - times[0] >= 2
    assert ran.candidate["p95_ms"] < 2000


def test_concurrency_narrows_to_what_the_provider_allows(project):
    busy = 0

    async def reply(asked):
        nonlocal busy
        if busy >= 4:
            return error(429, "Too many at once")
        busy += 1
        await asyncio.sleep(0.02)
        busy -= 1
        return right(asked)

    project.server.models["new"] = reply
    project.migration["concurrency"] = 64
    ran = project.migrate("--exhaustive")
    assert (ran.code, ran.candidate["errors"]) == (0, 0)


def test_rpm_spaces_the_requests(project):
    times = []
    project.server.models["new"] = lambda asked: times.append(time.monotonic()) or right(asked)
    project.models["new"]["rpm"] = 600
    project.cases = project.cases[:4]
    project.migrate("--exhaustive")
    assert times[-1] - times[0] >= 0.8


@pytest.mark.parametrize(
    ("fault", "said", "most"),
    [
        (error(401, "Incorrect key"), "Check the API key", 1),
        (error(404, "No such model"), "may be retired", 1),
        (error(429, "No credit", type="insufficient_quota"), "Add credit", 1),
        (error(429, "Quota exceeded", quotaId="RequestsPerDayPerProject"), "Add credit", 1),
        (error(429, "Later", {"retry-after": "86400"}), "86400 s", 1),
        (error(400, "Unsupported value", param="temperature"), "{temperature: null}", 1),
        (error(200, "Out of credit", code=402), "Add credit", 1),
        (error(400, "`temperature` is deprecated for this model"), "{temperature: null}", 1),
        (error(400, "This model does not support assistant message prefill"), "shape", 4),
        (error(400, "Unsupported role: system"), "allowed_roles", 4),
        (error(400, "'max_tokens' is too large. The maximum context length is 9"), "Lower", 4),
        (error(413, "Request too large on tokens per minute (TPM): Limit 60"), "account", 4),
        (error(403, "Forbidden"), "Check the API key", 4),
        (error(400, "No."), "the provider's message", 4),
        (Raw(307, "", {"location": "/elsewhere"}), "base URL", 1),
        (error(500, "Down"), "Run again later", 4),
        (error(429, "Slow down"), "Set `rpm`", 4),
    ],
)
def test_a_hopeless_endpoint_is_found_within_a_few_calls(project, fault, said, most):
    project.baml = project.baml.replace('model "new"', 'model "new"\n    temperature 0')
    project.server.models["new"] = fault
    project.migration["retries"] = 1
    ran = project.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (3, None)
    assert said in ran.candidate["reasons"][0]
    assert len(project.server.calls("new")) == most
    assert len(project.server.calls("old")) <= 1


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "Unsupported image format"),
        error(400, "Conversation roles must alternate"),
        Raw(422, {"detail": [{"msg": "Bad", "loc": ["body", 0], "input": "My daily API key"}]}),
        Raw(403, "<html>Blocked by the firewall</html>"),
        Raw(413, "<html>Request Entity Too Large</html>"),
    ],
)
def test_a_rejection_of_the_first_case_alone_stops_no_other(project, fault):
    def reply(asked):
        first = project.server.calls("new")[0]
        return fault if number_in(asked) == number_in(first) else right(asked)

    project.server.models["new"] = reply
    project.migration["repeats"] = 1
    ran = project.migrate("--exhaustive")
    assert (ran.code, ran.candidate["outcomes"]["answered"]) == (3, 39)
    (finding,) = ran.findings("unanswered")
    assert finding["case"] == f"c{number_in(project.server.calls('new')[0])}"
    assert f"HTTP {fault.status}" in finding["message"]


def test_a_dead_incumbent_stops_the_candidates_calls(project):
    project.server.models["old"] = error(404, "Retired")
    ran = project.migrate()
    assert (ran.code, "Old cannot be called" in ran.candidate["reasons"][0]) == (3, True)
    assert len(project.server.calls("new")) <= 1


def test_a_dead_candidate_does_not_stop_the_others(project):
    project.add_model("dead", error(401, "Bad key"))
    project.migration["candidates"] = ["dead", "New"]
    verdicts = [each["verdict"] for each in project.migrate().migration["candidates"]]
    assert verdicts == ["inconclusive", "pass"]


def test_a_quota_that_runs_out_keeps_the_finished_calls(project):
    count = itertools.count()
    spent = error(429, "No credit", code="insufficient_quota")
    project.server.models["new"] = lambda asked: right(asked) if next(count) < 30 else spent
    assert project.migrate("--exhaustive").code == 3
    project.server.models["new"] = right
    project.server.asked.clear()
    assert project.migrate("--exhaustive").code == 0
    assert len(project.server.calls("new")) == 120 - 30


def test_cases_that_always_error_leave_the_verdict_open(project):
    project.server.models["new"] = lambda a: error(500, "Oops") if number_in(a) < 3 else right(a)
    project.migration["retries"] = 0
    ran = project.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (3, 1)


@pytest.fixture
def listener(project):
    """The candidate's server is a bare socket."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        project.add_model("raw", base_url=f"http://127.0.0.1:{bound.getsockname()[1]}/v1")
        project.migration |= {"candidates": ["raw"], "retries": 1, "timeout": 1}
        yield bound


def test_a_refused_connection_is_named(project, listener):
    ran = project.migrate()
    assert (ran.code, "the server is running" in ran.candidate["reasons"][0]) == (3, True)


def test_a_hung_connection_ends_at_the_timeout(project, listener):
    listener.listen()
    project.migration["retries"] = 0
    ran = project.migrate()
    assert (ran.code, "No reply within 1 s" in ran.candidate["reasons"][0]) == (3, True)


def test_a_body_that_breaks_off_is_the_providers_fault(project, listener):
    def serve():
        for _ in range(4):
            with listener.accept()[0] as connection:
                connection.recv(1 << 16)
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 900\r\n\r\n{")

    listener.listen()
    threading.Thread(target=serve, daemon=True).start()
    ran = project.migrate()
    assert (ran.code, "The connection broke" in ran.candidate["reasons"][0]) == (3, True)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        (Say(""), "empty"),
        (Say("", "length"), "truncated"),
        (Say("I would rather chat."), "unparseable"),
        (Say('{"merchant": "Shop", "total": NaN}'), "unparseable"),
        (Say('{"merchant": "Shop", "total": 1e999}'), "unparseable"),
        (Say("{}", "sensitive"), "refusal"),
        (error(400, "Output blocked by content filtering policy"), "refusal"),
        (error(400, "Input length and max_tokens exceed context limit"), "too_long"),
        (error(400, "Filtered", code="content_filter"), "refusal"),
        (error(400, "Too long", code="context_length_exceeded"), "too_long"),
    ],
)
def test_the_models_own_failures_count_against_it_under_their_labels(project, reply, label):
    project.server.models["new"] = reply
    ran = project.migrate()
    assert (ran.code, list(ran.candidate["outcomes"])) == (1, [label])
    assert len(project.server.calls("new")) == ran.candidate["calls"]


def test_a_slow_start_is_not_the_models_latency(project):
    delays = itertools.chain([2], itertools.repeat(0))
    project.server.models["new"] = lambda asked: Say(right(asked), delay=next(delays))
    project.cases = project.cases[:3]
    assert project.migrate("--exhaustive").candidate["p95_ms"] < 2000
