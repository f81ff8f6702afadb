"""One contract for every way of calling a model: BAML, OpenAI's format, and each translation."""

import asyncio
import json

import pytest

from noworse.core.trials import Outcome, Usage
from testkit.server import Raw, Say, error
from testkit.shop import serve_as
from tests.tasks.helpers import one_call

ANSWER = {"merchant": "Café {{x}}", "total": 1.5, "tax": None}
TEXT = json.dumps(ANSWER, ensure_ascii=False)
NOTE = 'Paid "#1.50" at Café {{x}}\n'
PATHS = ["baml", "openai", "anthropic", "gemini", "bedrock"]


@pytest.fixture(params=PATHS)
def call(request, project):
    """Makes one call whose attempts get these replies, and gives the trial and why it halted."""
    project.cases = [{"input": NOTE}]
    project.migration.update(retries=1)
    if request.param == "baml":
        project.baml = project.baml.replace('model "new"', 'model "new"\n    api_key "sk-secret"')
    else:
        serve_as(project, request.param)
        project.file("result.json", json.dumps({"type": "object", "required": ["total"]}))
        del project.migration["function"]
        project.migration.update(chat={"schema": "result.json"}, incumbent="openai/old")

    def make(*replies):
        pending = list(replies)
        project.server.models["new"] = lambda _: pending.pop(0) if pending[1:] else pending[0]
        return asyncio.run(one_call(project.write()))

    return make


def test_the_case_arrives_as_written_and_the_answer_is_parsed(call, server):
    trial, _ = call(TEXT)
    assert trial.value == ANSWER
    (asked,) = server.asked
    assert NOTE.strip() in asked.text
    assert "temperature" not in json.dumps(asked.body)


def test_usage_is_the_providers_own_count_with_cached_tokens_apart(call):
    trial, _ = call(Say(TEXT, usage=(1000, 10), cached=900))
    assert [a.usage for a in trial.turns[0].attempts] == [Usage(100, 10, 900)]


def test_usage_that_the_provider_leaves_out_is_unknown_and_never_estimated(call):
    trial, _ = call(Say(TEXT, usage=None))
    assert (trial.value, trial.turns[0].attempts[0].usage) == (ANSWER, None)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Say("", "refusal"), Outcome.REFUSAL),
        (Say(TEXT, "length"), Outcome.TRUNCATED),
        (Say(""), Outcome.EMPTY),
        (Say("No idea."), Outcome.UNPARSEABLE),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), Outcome.TOO_LONG),
    ],
)
def test_a_models_own_failure_has_its_label_and_is_not_retried(call, server, reply, outcome):
    trial, halted = call(reply, TEXT)
    assert (trial.outcome, halted, len(server.asked)) == (outcome, None, 1)


def test_a_retry_is_recorded_and_its_wait_is_not_the_models_time(call):
    trial, _ = call(error(429, "Slow down"), TEXT)
    throttled, answered = trial.turns[0].attempts
    assert (throttled.status, trial.value, trial.ms) == (429, ANSWER, answered.ms)


def test_an_outage_is_a_gap_after_exactly_the_allowed_retries(call, server):
    trial, _ = call(Raw(200, '{"choices": [{"mess'))
    assert (trial.outcome, len(server.asked)) == (Outcome.GAP, 2)


def test_a_bad_key_stops_the_calls_and_is_never_repeated(call, server):
    trial, halted = call(error(401, "Incorrect API key: sk-secret"))
    assert "Check the API key" in str(halted)
    assert "sk-secret" not in f"{trial} {halted}"
    assert len(server.asked) == 1


def test_nothing_is_printed(call, capfd):
    call(TEXT)
    assert capfd.readouterr() == ("", "")
