"""Output that a vendor reports as an error is the model's failure."""

import itertools
import json
from collections import Counter

import pytest

from testkit.project import number_in, right
from testkit.server import Raw, Say, error

CALL = '{"name": "get_order", "arguments": {"id": }}'
GROQ = {"message": "Failed.", "type": "invalid_request_error", "failed_generation": CALL}
WRAPPED = {"raw": json.dumps({"error": {"message": "Failed.", "code": "tool_use_failed"}})}
CONTEXT = {"message": "Too long.", "code": "context_length_exceeded"}


def stream(*events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, body, {"content-type": "text/event-stream"})


def finished(reason, **more):
    message = {"role": "assistant", "content": ""}
    choice = {"index": 0, "message": message, "finish_reason": reason, **more}
    return Raw(200, {"model": "new", "choices": [choice]})


OPENING = {"choices": [{"index": 0, "delta": {"role": "assistant"}}]}
BAD_CALLS = {
    "groq": error(400, **GROQ, code="tool_use_failed"),
    "groq stream": stream(OPENING, {"error": {**GROQ, "code": "tool_use_failed"}}),
    "bedrock": Raw(424, {"message": "Model produced invalid sequence as part of ToolUse."}),
    "bedrock reason": Raw(
        200, {"output": {"message": {"content": []}}, "stopReason": "malformed_tool_use"}
    ),
    "ollama": Raw(500, {"error": "error parsing tool call: raw='{]', err=invalid character"}),
    "llama.cpp": error(500, "Failed to parse tool call arguments as JSON: parse error"),
    "openrouter": error(400, "Provider returned error", code=400, metadata=WRAPPED),
    "openrouter reason": finished("error", native_finish_reason="MALFORMED_FUNCTION_CALL"),
    "google": Raw(200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
    "google as openai": finished("function_call_filter: MALFORMED_FUNCTION_CALL"),
}
OTHERS = {
    "groq": (error(400, **GROQ, code="json_validate_failed"), "unparseable"),
    "cerebras": (
        Raw(400, {"message": "No.", "param": "x", "failed_generation": "{"}),
        "unparseable",
    ),
    "openai": (
        error(500, "The model produced invalid content.", type="model_error"),
        "unparseable",
    ),
    "openai cap": (error(400, "max_tokens or model output limit was reached."), "truncated"),
    "anthropic": (error(400, "Output blocked by content filtering policy"), "refusal"),
    "filter in a stream": (stream(OPENING, {"error": {"code": "content_filter"}}), "refusal"),
    "filter in a choice": (finished("error", error={"code": "content_filter"}), "refusal"),
    "context in a stream": (stream({"error": CONTEXT}), "too_long"),
    "responses event": (stream({"type": "error", **CONTEXT}), "too_long"),
    "responses failed": (
        stream({"type": "response.failed", "response": {"error": CONTEXT}}),
        "too_long",
    ),
    "armor": (Raw(200, {"candidates": [{"finishReason": "MODEL_ARMOR"}]}), "refusal"),
    "armor on the prompt": (
        Raw(200, {"promptFeedback": {"blockReason": "MODEL_ARMOR"}}),
        "refusal",
    ),
}


def once_for_each_case(shop, reply):
    shop.server.models["new"] = reply
    shop.migration |= {"repeats": 1, "max_repeats": 1}
    candidate = shop.migrate("--exhaustive").candidate
    assert len(shop.server.calls("new")) == candidate["calls"]
    assert candidate["cost_per_call"] is not None
    return candidate


@pytest.mark.parametrize("vendor", BAD_CALLS)
def test_a_call_that_the_vendor_rejects_is_malformed_and_is_not_tried_again(shop, vendor):
    candidate = once_for_each_case(shop, BAD_CALLS[vendor])
    assert candidate["outcomes"] == {"unparseable": candidate["calls"]}
    assert candidate["tool_calls"] == {"malformed": candidate["calls"]}
    checks = {check["name"]: check["verdict"] for check in candidate["checks"]}
    assert checks["malformed_rise"] == "fail"


@pytest.mark.parametrize("vendor", OTHERS)
def test_other_errors_about_the_output_count_under_their_own_outcome(shop, vendor):
    reply, outcome = OTHERS[vendor]
    candidate = once_for_each_case(shop, reply)
    assert (candidate["outcomes"], candidate["tool_calls"]) == ({outcome: candidate["calls"]}, {})


@pytest.mark.parametrize(
    "fault",
    [
        Raw(424, {"message": "The system encountered an unexpected error. Try again."}),
        Raw(200, {"error": {"type": "overloaded_error", "message": "Overloaded"}}),
        error(503, "The content filter is unavailable."),
    ],
)
def test_a_vendors_own_fault_is_still_tried_again(project, fault):
    faults = [fault]
    project.server.models["new"] = lambda asked: faults.pop() if faults else right(asked)
    assert project.migrate().candidate["accuracy"] == 1


def test_a_rerun_does_not_ask_again_for_what_failed(project):
    turns = itertools.count()
    failed = OTHERS["groq"][0]
    project.server.models["new"] = lambda asked: right(asked) if next(turns) % 3 else failed
    first = project.migrate()
    project.server.models["new"], calls = right, len(project.server.asked)
    second = project.migrate()
    assert (first.code, second.code, len(project.server.asked)) == (1, 1, calls)


def test_a_failure_with_no_counts_costs_what_a_request_of_its_size_does(project):
    seen = Counter()

    def reply(asked):
        seen[number_in(asked)] += 1
        if number_in(asked) >= 30 and len(seen) > 1:
            return OTHERS["groq"][0]
        return Say(right(asked), usage=(len(json.dumps(asked.body)) // 2, 500))

    for case in project.cases[30:]:
        case["input"]["note"] += " and more" * 500
    project.server.models["new"] = reply
    project.migration |= {"repeats": 1, "max_repeats": 1, "concurrency": 1}
    cost = project.migrate("--exhaustive").candidate["cost_per_call"]
    bills = [len(json.dumps(asked.body)) // 2 + 2 * 500 for asked in project.server.calls("new")]
    assert cost == pytest.approx(sum(bills) / len(bills) / 1e6, rel=0.05)


def test_a_hit_in_openrouters_cache_is_not_scored(project):
    project.server.models["new"] = Raw(
        200, finished("stop").body, {"X-OpenRouter-Cache-Status": "HIT"}
    )
    assert "answered from a cache" in project.run("migrate").text
