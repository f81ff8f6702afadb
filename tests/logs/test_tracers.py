"""The entries follow what each tracer's SDK writes for one and the same request."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from noworse.core.shapes import ANY, ListOf, Signature
from noworse.logs.layouts import LogReader
from noworse.logs.settings import Settings, settings_of
from tests.logs.entries import TOOLS, asked, user

SYSTEM = {"role": "system", "content": "You handle refunds."}
CALL = {"name": "get_order", "arguments": '{"order_id": "A17"}'}
TALK = [
    user("Find it"),
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "call_1", "type": "function", "function": CALL}],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": '{"cents": 1250}'},
    user("Again"),
]
MESSAGES = [SYSTEM, *TALK]
SETTINGS = {"model": "gpt-4o", "temperature": 0.2, "tools": TOOLS}
FUNCTION = TOOLS[0]["function"]

_OF_CALL = "1.message.tool_calls.0.tool_call"
FLAT = {
    "0.message.role": "user",
    "0.message.contents.0.message_content.type": "text",
    "0.message.contents.0.message_content.text": "Find it",
    "1.message.role": "assistant",
    f"{_OF_CALL}.id": "c",
    f"{_OF_CALL}.function.name": "get_order",
    f"{_OF_CALL}.function.arguments": CALL["arguments"],
    "2.message.role": "tool",
    "2.message.tool_call_id": "c",
    "2.message.content": '{"cents": 1250}',
    "10.message.role": "user",
    "10.message.content": "Again",
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.invocation_parameters": json.dumps({"model": "gpt-4o", "temperature": 0.2}),
    "llm.tools.0.tool.json_schema": json.dumps(TOOLS[0]),
    **{f"llm.input_messages.{key}": value for key, value in FLAT.items()},
}
_NAMED = {"toolCallId": "c", "toolName": "get_order"}
_OUTPUT = {"type": "json", "value": {"cents": 1250}}
VERCEL_MESSAGES = [
    SYSTEM,
    user([{"type": "text", "text": "Find it"}]),
    {
        "role": "assistant",
        "content": [{"type": "tool-call", **_NAMED, "input": {"order_id": "A17"}}],
    },
    {"role": "tool", "content": [{"type": "tool-result", **_NAMED, "output": _OUTPUT}]},
    user("Again"),
]
VERCEL = {
    "ai.operationId": "ai.streamText.doStream",
    "ai.model.id": "gpt-4o",
    "ai.settings.temperature": 0.2,
    "ai.settings.maxRetries": 2,
    "ai.prompt.messages": json.dumps(VERCEL_MESSAGES),
    "ai.prompt.tools": [
        json.dumps({"type": "function", "name": "get_order", "inputSchema": FUNCTION["parameters"]})
    ],
    "gen_ai.system": "openai.chat",
}


def span(attributes):
    return {"name": "call", "attributes": attributes}


def run(inputs, kind="llm"):
    return {"run_type": kind, "inputs": inputs, "extra": {"invocation_params": SETTINGS}}


def generation(given, **fields):
    return {"traceId": "t", "type": "GENERATION", "input": given, **fields}


def phoenix_row():
    listed = {}
    for key, value in FLAT.items():
        number, _, rest = key.partition(".")
        listed.setdefault(number, {})[rest] = value
    return {
        "span_kind": "LLM",
        "attributes.llm.input_messages": list(listed.values()),
        "attributes.llm.tools": [{"tool.json_schema": json.dumps(TOOLS[0])}],
        "attributes.llm.invocation_parameters": OPENINFERENCE["llm.invocation_parameters"],
    }


CHAIN = convert_to_messages(MESSAGES)
ENTRIES = {
    "openinference": span(OPENINFERENCE),
    "openinference with the body": span(
        {
            "openinference.span.kind": "LLM",
            "input.value": json.dumps({"messages": MESSAGES} | SETTINGS),
        }
    ),
    "phoenix": phoenix_row(),
    "vercel": span(VERCEL),
    "langsmith": run({"messages": [dumpd(CHAIN)]}),
    "langsmith with dicts": run({"messages": messages_to_dict(CHAIN)}),
    "langsmith with dumps": run({"messages": [message.model_dump() for message in CHAIN]}),
    "braintrust": {"span_attributes": {"type": "llm"}, "input": MESSAGES, "metadata": SETTINGS},
    "langfuse with a span": generation(repr(CHAIN), metadata={"attributes": OPENINFERENCE}),
    "langfuse with the reply of the Responses API": generation(
        TALK,
        model="gpt-4o",
        modelParameters={"temperature": 0.2},
        output={"object": "response", "instructions": SYSTEM["content"], "tools": [FUNCTION]},
    ),
    "pydantic ai": span(
        {
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.request.temperature": 0.2,
            "gen_ai.input.messages": json.dumps(MESSAGES),
            "model_request_parameters": {"function_tools": [FUNCTION], "allow_text_output": True},
        }
    ),
    "printed dicts": generation(repr({"messages": MESSAGES} | SETTINGS)),
    "litellm": {"call_type": "completion", "messages": MESSAGES, "model_parameters": SETTINGS},
    "anthropic": {
        **SETTINGS,
        "messages": TALK,
        "tools": [{"name": "get_order", "input_schema": FUNCTION["parameters"]}],
    },
    "gemini": {
        "model": "gpt-4o",
        "contents": TALK,
        "config": {"temperature": 0.2, "tools": [{"function_declarations": [FUNCTION]}]},
    },
}


@pytest.mark.parametrize("tracer", ENTRIES)
def test_every_tracer_gives_the_conversation_that_was_sent(chat, tracer):
    assert chat.report([ENTRIES[tracer]])["skipped"] == []
    assert chat.inputs == [{"messages": TALK}]


def settings_in(entry, folder):
    (path := folder / "log.jsonl").write_text(json.dumps(entry))
    ((_, call),) = LogReader(Signature("chat", {"messages": ListOf(ANY)}, ANY)).calls(path)
    return settings_of(call.fields)


@pytest.mark.parametrize("tracer", ENTRIES)
def test_every_tracer_gives_the_model_tools_and_parameters(tmp_path, tracer):
    expected = Settings("gpt-4o", TOOLS, None, {"temperature": 0.2})
    assert settings_in(ENTRIES[tracer], tmp_path) == expected


SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
NAMED = {"name": "result", "schema": SCHEMA}


@pytest.mark.parametrize(
    "entry",
    [
        asked("a", response_format={"type": "json_schema", "json_schema": NAMED}),
        span(
            {
                "gen_ai.prompt": "a",
                "model_request_parameters": {
                    "output_mode": "native",
                    "output_object": {"json_schema": SCHEMA, "name": None},
                },
            }
        ),
        {"model": "m", "input": "a", "text": {"format": {"type": "json_schema", **NAMED}}},
        asked("a", output_config={"format": {"type": "json_schema", "schema": SCHEMA}}),
        asked(
            "a",
            generationConfig={
                "responseSchema": {"type": "OBJECT", "properties": {"ok": {"type": "BOOLEAN"}}}
            },
        ),
        span(
            {
                "ai.operationId": "ai.generateObject",
                "ai.prompt": '{"prompt": "a"}',
                "ai.schema": json.dumps(SCHEMA),
                "ai.schema.name": "result",
            }
        ),
    ],
)
def test_a_schema_is_found_in_every_form(tmp_path, entry):
    found = settings_in(entry, tmp_path).response_format
    assert found == {"type": "json_schema", "json_schema": NAMED}


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (generation(repr(CHAIN)), "printed Python object"),
        (generation(str(CHAIN[1])), "printed Python object"),
        (generation({"messages": ["role='user' content='a' name=None"]}), "printed Python object"),
        (generation("{'question': 'a'}"), "printed Python object"),
        (generation("Job(id=1, text='a')"), "printed Python object"),
        ({"input": "<app.Request object at 0x7f00>"}, "printed Python object"),
        ({"messages": repr(CHAIN)}, "printed Python object"),
        ({"messages": repr(MESSAGES)[:60]}, "printed Python object"),
        (generation(json.dumps(MESSAGES)[:60]), "truncated"),
        (generation("system: Be brief.\nuser: Hi"), "as one text"),
        (generation('{"content": "role"}'), "no request"),
        (span(OPENINFERENCE | {"openinference.span.kind": "CHAIN"}), "not a call"),
        (span({"openinference.span.kind": "LLM", "input.value": "__REDACTED__"}), "capture is off"),
        (span(OPENINFERENCE | {"llm.input_messages.10.message.content": "__REDACTED__"}), "hid"),
        (span(VERCEL | {"ai.operationId": "ai.toolCall"}), "not a call"),
        (span(VERCEL | {"ai.operationId": "ai.generateObject.doGenerate"}), "lacks its schema"),
        (span({"ai.operationId": "ai.generateText.doGenerate"}), "capture is off"),
        (run({"question": "a"}, "chain"), "not a call"),
        ({"model": "m", "input": "a", "previous_response_id": "r"}, "stored at the vendor"),
        (asked("a", tools=[{"type": "web_search"}]), "no function"),
        (asked("a", tools=[{"name": "a", "parameters": {"properties": 1}}]), "cannot be used"),
        ({"span_attributes": {"type": "llm", "purpose": "scorer"}, "input": MESSAGES}, "scorer"),
    ],
)
def test_what_is_no_request_never_becomes_a_users_message(chat, entry, reason):
    (skipped,) = chat.report([asked("fine"), entry])["skipped"]
    assert reason in skipped["reason"]
    assert chat.inputs == [asked("fine")]


def test_a_user_may_well_paste_a_printed_object(chat):
    chat.run([asked(repr(CHAIN))])
    assert chat.inputs == [asked(repr(CHAIN))]
