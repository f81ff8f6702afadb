import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.logs.entries import TOOLS, asked, otlp, reasons, user

TEXT = 'Tea at "Café", {{x}}\n3.50'
MESSAGES = [{"role": "system", "content": "You handle refunds."}, user(TEXT)]
REPLY = {"role": "assistant", "content": "ok"}
PARTS = [{"role": "user", "parts": [{"type": "text", "content": TEXT}]}]


def span(attributes, **fields):
    pairs = otlp({"gen_ai.request.model": "m", **attributes})["kvlistValue"]["values"]
    one = {"spanId": "1", "name": "chat", "attributes": pairs, **fields}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}


def generation(given):
    return {"id": "1", "traceId": "t", "type": "GENERATION", "input": given, "output": "ok"}


DETAILS = {
    "eventName": "gen_ai.client.inference.operation.details",
    "attributes": otlp({"gen_ai.input.messages": PARTS})["kvlistValue"]["values"],
}
BODY = {"messages": MESSAGES, "tools": TOOLS}
LAYOUTS = {
    "chat request": {"model": "m", "messages": MESSAGES},
    "wrapped request": {"at": 1, "req": {"body": {"messages": MESSAGES}}, "res": {"choices": []}},
    "fine-tuning": {"messages": [*MESSAGES, REPLY | {"weight": 1}]},
    "preference": {"input": {"messages": MESSAGES}, "preferred_output": [REPLY]},
    "batch": {"custom_id": "1", "url": "/v1/chat/completions", "body": BODY},
    "responses": {"model": "m", "instructions": "You handle refunds.", "input": TEXT},
    "anthropic": {
        "system": "You handle refunds.",
        "messages": [user([{"type": "text", "text": TEXT}])],
    },
    "gemini": {"contents": [{"role": "user", "parts": [{"text": TEXT}]}]},
    "litellm": {"call_type": "acompletion", "status": "success", "messages": MESSAGES},
    "litellm spend log": {
        "call_type": "agenerate_content_stream",
        "messages": "{}",
        "proxy_server_request": json.dumps({"messages": MESSAGES}),
    },
    "otel from litellm": span({"gen_ai.operation.name": "acompletion", "gen_ai.prompt": TEXT}),
    "otel log record": {"resourceLogs": [{"scopeLogs": [{"logRecords": [DETAILS]}]}]},
    "otel text": span({"gen_ai.input.messages": json.dumps(PARTS)}),
    "otel structured": span({"gen_ai.input.messages": PARTS}),
    "otel flattened": span({"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": TEXT}),
    "otel events": span(
        {}, events=[{"name": "gen_ai.user.message", "attributes": {"content": TEXT}}]
    ),
    "otel console": {"name": "chat", "attributes": {"gen_ai.input.messages": json.dumps(PARTS)}},
    "langfuse list": generation(MESSAGES),
    "langfuse twice encoded": generation(json.dumps(json.dumps({"messages": MESSAGES}))),
    "langfuse text": generation(TEXT),
    "langfuse blob": {"trace_id": "t", "type": "GENERATION", "input": json.dumps(PARTS)},
    "langfuse trace": {"trace": {}, "observations": [generation({"contents": TEXT})]},
    "langfuse page": {"data": [generation(MESSAGES)], "meta": {}},
    "bare input": {"input": TEXT, "output": "ok"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_a_function_its_argument_and_no_label(importing, layout):
    assert importing.run([LAYOUTS[layout]]).code == 0
    (case,) = importing.cases
    assert case == {"id": case["id"], "input": {"note": TEXT}, "imported": True, "count": 1}


def test_every_layout_gives_a_chat_workflow_the_same_conversation(chat):
    report = chat.report(list(LAYOUTS.values()))
    assert report["skipped"] == []
    assert [(c["input"], c["count"]) for c in chat.cases] == [(asked(TEXT), len(LAYOUTS))]


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


ENTRIES = [generation(MESSAGES), generation("two")]
LINES = "".join(json.dumps(entry) + "\r\n" for entry in ENTRIES)
FILES = {
    "list.json": json.dumps(ENTRIES, indent=1),
    "page.json": json.dumps({"meta": {"page": 1}, "data": ENTRIES}, indent=1),
    "list.jsonl": json.dumps(ENTRIES, indent=1),
    "lines.json": LINES,
    "pretty.json": "\n".join(json.dumps(entry, indent=1) for entry in ENTRIES),
    "marked.jsonl": "\ufeff" + LINES,
    "powershell.log": LINES.encode("utf-16"),
    "log.jsonl.gz": gzip.compress(LINES.encode()),
    "langfuse.csv": table(
        [
            ["traceId", "type", "input"],
            ["t", "GENERATION", json.dumps(MESSAGES)],
            ["t", "GENERATION", "two"],
        ]
    ),
    "plain.csv": table(
        [["When", "Note", "Total"], [1, TEXT, "3,5"], [2, "two", "x"]], delimiter=";"
    ),
    "messages.tsv": table([["messages"], [json.dumps(MESSAGES)], ["two"]], delimiter="\t"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_cases(importing, name):
    assert importing.report(FILES[name], name=name)["skipped"] == []
    assert importing.inputs == [{"note": TEXT}, {"note": "two"}]
    assert not any("expect" in case for case in importing.cases)


def test_a_data_set_and_an_expect_column_keep_their_labels(importing):
    importing.run([{"input": {"note": "a"}, "expectedOutput": {"total": 2}, "datasetName": "d"}])
    importing.run("note,expect.total\nb,3\n", name="labelled.csv")
    assert [case["expect"] for case in importing.cases] == [{"total": 2}, {"total": 3}]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"custom_id": "1", "response": {"body": {}}}, "import the batch's input file"),
        ({"object": "chat.completion", "choices": []}, "without its request"),
        ({"call_type": "completion", "messages": "{}"}, "is off"),
        ({"call_type": "completion", "messages": "[{...truncated by litellm"}, "truncated"),
        (span({"gen_ai.prompt": "a ... (litellm_truncated skipped 9 chars.) ... z"}), "truncated"),
        ({"call_type": "aembedding", "messages": MESSAGES}, "not a call to a model"),
        ({"call_type": "completion", "status": "failure", "messages": MESSAGES}, "failed"),
        ({"call_type": "completion", "messages": [user("redacted-by-litellm")]}, "is off"),
        (span({}), "capture is off"),
        (span({"gen_ai.input.messages": json.dumps(PARTS)[:30]}), "truncated"),
        (span({"gen_ai.operation.name": "execute_tool"}), "not a call to a model"),
        (generation("x") | {"type": "SPAN"}, "not a call to a model"),
        (generation(None), "has no input"),
        (asked(""), "has no input"),
        ({"input": {"note": ["a"]}}, "does not fit"),
        ({"level": "info"}, "no known layout"),
        ([1], "not a JSON object"),
    ],
)
def test_an_entry_that_is_no_case_is_skipped_with_its_reason_and_line(importing, entry, reason):
    (skipped,) = importing.report([asked("fine"), entry])["skipped"]
    assert reason in skipped["reason"]
    assert skipped["examples"][0].startswith("log.jsonl:2")
    assert importing.inputs == [{"note": "fine"}]


def test_a_damaged_line_costs_only_itself(importing):
    good = json.dumps(asked("a")).encode()
    lines = [good[:9], b'{"input": "\xff"}', b"[" * 100_000, b"", good, good[:-1]]
    report = importing.report(b"\n".join(lines))
    assert reasons(report) == {"not valid JSON": 3, "not UTF-8 text": 1}
    assert report["added"] == 1


def test_a_row_that_does_not_fit_is_skipped_and_never_shifted(importing):
    report = importing.report("id,note\n1,a,b\n2,c\n", name="log.csv")
    assert (importing.inputs, report["skipped"][0]["examples"]) == ([{"note": "c"}], ["log.csv:2"])


def test_a_document_that_is_cut_short_gives_what_came_before(importing):
    report = importing.report(FILES["list.json"][:-20], name="log.json")
    assert (report["added"], reasons(report)) == (
        1,
        {"not valid JSON, so the rest was not read": 1},
    )


KEYS = st.sampled_from(
    [
        "messages",
        "role",
        "content",
        "parts",
        "type",
        "text",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "id",
        "input",
        "vars",
        "assert",
        "value",
        "tests",
        "attributes",
        "key",
        "spanId",
        "resourceSpans",
        "spans",
        "events",
        "traceId",
        "call_type",
        "custom_id",
        "body",
        "observations",
        "expect",
        "tags",
        "args",
        "kwargs",
        "model",
        "system",
        "contents",
        "note",
        "tool_results",
        "defaultTest",
        "expectedOutput",
        "image_url",
        "gen_ai.input.messages",
        "gen_ai.prompt.0.role",
        "options",
    ]
)
WORDS = (
    "user assistant tool function tool_use tool_result GENERATION completion equals regex x [ {}"
)
JUNK = st.recursive(
    st.sampled_from([None, 1, 1.5, True, "", *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


def mutated(entry, path, junk):
    """`entry` with the value that `path` leads to replaced."""
    if not (path and entry and isinstance(entry, dict | list)):
        return junk
    keys = list(entry) if isinstance(entry, dict) else range(len(entry))
    copy = entry.copy()
    copy[key := keys[path[0] % len(keys)]] = None
    copy[key] = mutated(entry[key], path[1:], junk)
    return copy


CALL = {"id": "1", "function": {"name": "get_order", "arguments": "{}"}}
TOOL_TURNS = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "1"}]
TEST = {"vars": {"note": "a"}, "assert": [{"type": "equals", "value": "{}"}]}
SEEDS = [
    *LAYOUTS.values(),
    {"messages": [user("a"), *TOOL_TURNS, user("b")]},
    {"tests": [TEST], "defaultTest": TEST},
    {"input": "a", "expect": {"total": 1}, "tags": ["t"], "tool_results": {}},
]
MUTANTS = st.builds(mutated, st.sampled_from(SEEDS), st.lists(st.integers(0, 5), max_size=9), JUNK)


@pytest.mark.parametrize("is_chat", [False, True])
def test_no_entry_however_odd_stops_an_import(importing, is_chat):
    if is_chat:
        importing.as_chat()

    @settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(st.lists(MUTANTS, min_size=30, max_size=30))
    def imports(entries):
        assert importing.run([asked("fine"), *entries], "--stratify", "messages").code == 0

    imports()


def test_a_row_keeps_a_system_prompt_of_its_own(chat):
    chat.run(table([["question", "system"], ["Hi", "Be rude."]]), name="log.csv")
    assert chat.inputs == [asked("Hi", system=["Be rude."])]
