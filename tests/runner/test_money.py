import itertools
from collections import Counter

import pytest

from noworse.core.trials import Usage
from noworse.harness.spec.catalog import Catalog, row_facts
from testkit.project import number_in, right
from testkit.server import Raw, Say

ANSWER = '{"merchant": "Shop 0", "total": 0.5}'
CHAT = {"choices": [{"message": {"content": ANSWER}, "finish_reason": "stop"}]}
CLAUDE = {"content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn"}
GEMINI = {"candidates": [{"content": {"parts": [{"text": ANSWER}]}, "finishReason": "STOP"}]}


def chat(prompt, completion, **more):
    return {**CHAT, "usage": {"prompt_tokens": prompt, "completion_tokens": completion, **more}}


def claude(**usage):
    return {**CLAUDE, "usage": {"input_tokens": 10, "output_tokens": 5, **usage}}


def bedrock(**usage):
    counts = {"inputTokens": 10, "outputTokens": 5, "cacheWriteInputTokens": 1000, **usage}
    output = {"message": {"content": [{"text": ANSWER}]}}
    return {"output": output, "stopReason": "end_turn", "usage": counts}


def gemini(**usage):
    return {**GEMINI, "usageMetadata": {"promptTokenCount": 100, **usage}}


WRITTEN = {"cache_creation_input_tokens": 1000}
HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 400}}
THINKING = {"thoughtsTokenCount": 950, "totalTokenCount": 1100}
THREE_BUCKETS = 10 * 10 + 1000 * 12 + 500 * 1 + 5 * 50


@pytest.mark.parametrize(
    ("body", "millionths"),
    [
        (chat(1000, 10, prompt_tokens_details={"cached_tokens": 900}), 1000 + 900 + 500),
        (chat(1000, 10, prompt_tokens_details=None), 10_000 + 500),
        (claude(**WRITTEN, cache_read_input_tokens=500), THREE_BUCKETS),
        (chat(1510, 5, **WRITTEN, prompt_tokens_details={"cached_tokens": 500}), THREE_BUCKETS),
        (claude(**WRITTEN, **HOUR), 100 + 600 * 12 + 400 * 20 + 250),
        (gemini(candidatesTokenCount=50, **THINKING), 51_000),
        (gemini(candidatesTokenCount=1000, **THINKING), 51_000),
        (chat(100, 1000, completion_tokens_details={"reasoning_tokens": 950}), 51_000),
        (chat(100, 50, total_tokens=1100), 51_000),
        (claude(iterations=[{"input_tokens": 500, "output_tokens": 50}] * 2), 15_000),
        (bedrock(cacheDetails=[{"ttl": "1h", "inputTokens": 400}]), 100 + 7200 + 8000 + 250),
        (chat(1000, 10, cached_tokens=900), 1000 + 900 + 500),
        (chat(10**400, 1), None),
        (chat(float("inf"), 1), None),
        (CHAT, None),
        (chat(0, 0), None),
        (chat(-5, 1), None),
        (chat("many", 1), None),
    ],
)
def test_each_token_is_priced_once_whatever_the_wire_format(project, body, millionths):
    rates = {"input": 10, "output": 50, "cached_input": 1, "cache_write": 12, "cache_write_1h": 20}
    project.models["new"]["price"] = rates
    project.server.models["new"] = Raw(200, body)
    project.cases = project.cases[:1]
    project.migration |= {"repeats": 1, "retries": 0}
    cost = project.migrate("--exhaustive").candidate["cost_per_call"]
    assert cost == (millionths and pytest.approx(millionths / 1e6))


def test_absent_usage_on_half_the_calls_passes_nothing_and_is_counted(project):
    usages = itertools.cycle([(10, 10), None])
    project.server.models["new"] = lambda asked: Say(right(asked), usage=next(usages))
    ran = project.migrate("--exhaustive")
    assert (ran.code, ran.check("cost_ratio")["verdict"]) == (3, "inconclusive")
    assert any("60" in reason and "usage" in reason for reason in ran.candidate["reasons"])


def test_a_server_that_never_reports_usage_is_not_called_for_long(project):
    project.server.models["new"] = lambda asked: Say(right(asked), usage=None)
    ran = project.migrate("--exhaustive")
    assert (ran.code, ran.candidate["cost_per_call"]) == (3, None)
    assert len(project.server.calls("new")) < 30


def test_a_repeat_that_hits_the_prompt_cache_is_priced_as_the_first_call_was(project):
    seen = Counter()

    def reply(asked):
        seen[number_in(asked)] += 1
        return Say(
            right(asked), usage=(1000, 0), cached=200 if seen[number_in(asked)] == 1 else 990
        )

    project.server.models["new"] = reply
    project.models["new"]["price"]["cached_input"] = 0.1
    project.migration["concurrency"] = 1
    assert project.migrate("--exhaustive").candidate["cost_per_call"] == pytest.approx(820 / 1e6)


@pytest.mark.parametrize(("cap", "calls"), [(0, 0), (0.505, 50)])
def test_the_spend_cap_holds_with_many_calls_in_flight(project, cap, calls):
    def reply(asked):
        return Say(right(asked), usage=(10_000, 0), delay=0.01)

    project.server.models.update(old=reply, new=reply)
    project.migration |= {"max_spend": cap, "concurrency": 64}
    ran = project.migrate("--exhaustive")
    assert (ran.code, len(project.server.asked)) == (3, calls)
    assert "max_spend" in ran.candidate["reasons"][0]


def test_a_long_prompt_is_priced_at_its_tier():
    row = {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}
    row |= {f"{key}_above_200k_tokens": 2 * rate for key, rate in row.items()}
    price = row_facts("model", row).price
    assert price.cost(Usage(200_000, 1000)) == pytest.approx(0.202)
    assert price.cost(Usage(100_001, 1000, cached=100_000)) == pytest.approx(0.404002)


@pytest.mark.parametrize(
    "row",
    [
        {},
        {"input_cost_per_token": 0, "output_cost_per_token": 0},
        {"input_cost_per_token": 1e-6},
    ],
)
def test_a_missing_or_zero_rate_in_the_table_is_no_price(row):
    assert row_facts("model", row).price is None


def test_the_table_is_matched_by_exact_id_at_the_provider_in_use():
    catalog = Catalog()
    assert catalog.facts("anthropic", "claude-sonnet-5").price.source.endswith(": claude-sonnet-5")
    assert catalog.facts("google-ai", "gemini-2.5-pro").price.source.endswith(
        "gemini/gemini-2.5-pro"
    )
    assert catalog.facts("openai", "claude-sonnet-5").price is None
    assert catalog.facts("anthropic", "claude-sonnet-5-invented").price is None


@pytest.mark.parametrize(
    ("params", "rate"),
    [
        ({}, 1),
        ({"service_tier": "priority"}, 3),
        ({"service_tier": "fast"}, 3),
        ({"speed": "fast", "inference_geo": "us"}, 2.2),
        ({"service_tier": "ultrafast"}, None),
    ],
)
def test_a_parameter_that_changes_the_price_is_priced(params, rate):
    row = {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}
    row |= {f"{key}_priority": 3 * rate for key, rate in row.items()}
    row["provider_specific_entry"] = {"fast": 2, "us": 1.1}
    price = row_facts("model", row, params).price
    assert (price and price.rates.input) == rate


def test_a_scheduled_price_applies_from_its_day():
    changes = [
        {"effective_at": f"{year}-01-01T00:00:00Z", "input_cost_per_token": rate}
        for year, rate in ((2999, 9e-6), (2020, 3e-6))
    ]
    row = {"input_cost_per_token": 0, "output_cost_per_token": 2e-6, "scheduled_pricing": changes}
    assert row_facts("model", row).price.rates.input == 3


def test_the_host_decides_whose_price_applies():
    catalog = Catalog()
    azure = catalog.facts("openai", "gpt-4o", "https://acme.openai.azure.com/openai/v1")
    resold = catalog.facts("openai-generic", "gpt-4o", "https://ai-gateway.vercel.sh/v1")
    assert (azure.price.source.endswith(": azure/gpt-4o"), resold.price) == (True, None)
