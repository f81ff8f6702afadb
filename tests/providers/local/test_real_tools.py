"""A real model's tool conversation, in three formats, on llama.cpp's implementation of each."""

import asyncio
import json

import pytest

from noworse.core.trials import Outcome
from noworse.harness.providers.local.host import LocalHost
from tests.tasks.helpers import one_call

pytestmark = pytest.mark.local_models

GRANITE = "ibm-granite/granite-4.0-350m"
ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [
    {"name": "get_order", "description": "Look up the status of an order.", "parameters": ORDER_ID},
    {"name": "cancel_order", "description": "Cancel an order.", "parameters": ORDER_ID},
]
CASE = {
    "id": "status",
    "input": {"messages": [{"role": "user", "content": "What is the status of order A1041?"}]},
    "tool_results": {"get_order": {"result": {"status": "shipped", "carrier": "Zephyr"}}},
    "expect": {"calls": [{"name": "get_order", "args": {"order_id": "A1041"}}]},
}
CANDIDATES = {
    "chat": {"model": "openai/granite"},
    "responses": {"model": "openai/granite", "api": "responses"},
    "anthropic": {"model": "anthropic/granite"},
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with LocalHost(tmp_path_factory.mktemp("granite"), print) as host:
        yield host.base_url(GRANITE)


@pytest.mark.parametrize("wire", CANDIDATES)
def test_it_calls_the_right_tool_and_answers_from_the_result(project, url, wire):
    keys = "OPENAI_API_KEY=none\nANTHROPIC_API_KEY=none\n"
    project.file(".env", f"{keys}OPENAI_BASE_URL={url}\nANTHROPIC_BASE_URL={url}\n")
    project.file("tools.json", json.dumps(TOOLS))
    project.file("system.md", "You help the customers of a shop. Use the tools.")
    del project.migration["function"]
    params = {"temperature": 0, "max_tokens": 80}
    chat = {"system": "system.md", "tools": "tools.json", "params": params, "max_turns": 3}
    project.migration.update(chat=chat, incumbent="openai/old", candidates=[CANDIDATES[wire]])
    project.migration["timeout"] = 600
    project.models["granite"], project.cases = {"price": {"input": 1, "output": 1}}, [CASE]

    trial, halted = asyncio.run(one_call(project.write()))

    assert (trial.outcome, halted) == (Outcome.ANSWERED, None)
    [call] = trial.value["calls"]
    assert (call["name"], call["args"]) == ("get_order", {"order_id": "A1041"})
    assert "shipped" in trial.value["text"].lower()
    first, second = (turn.attempts[-1].usage for turn in trial.turns)
    assert second.prompt > first.prompt > 100
    assert all(turn.first_ms for turn in trial.turns)
