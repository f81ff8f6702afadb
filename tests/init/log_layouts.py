"""One request, as each layout that the manual lists writes it."""

import csv
import io
import json

from tests.logs.entries import otlp, user

SORT = "Sort the ticket into billing or shipping."
MODEL = "gpt-4o"


def talk(text):
    return [{"role": "system", "content": SORT}, user(text)]


def body(text):
    return {"model": MODEL, "messages": talk(text)}


def span(attributes, **fields):
    return {"name": "llm", "attributes": attributes, **fields}


def enveloped(attributes, levels=("resourceSpans", "scopeSpans", "spans"), **fields):
    entry = span(otlp(attributes)["kvlistValue"]["values"], **fields)
    for level in reversed(levels):
        entry = {level: [entry]}
    return entry


def flat(text, key):
    return {
        key.format(n, name): value
        for n, message in enumerate(talk(text))
        for name, value in message.items()
    }


GENAI = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL}


def genai(text):
    parts = [{"role": "user", "parts": [{"type": "text", "content": text}]}]
    system = [{"type": "text", "content": SORT}]
    return GENAI | {
        "gen_ai.input.messages": json.dumps(parts),
        "gen_ai.system_instructions": json.dumps(system),
    }


def openinference(text):
    named = {"openinference.span.kind": "LLM", "llm.model_name": MODEL}
    return named | flat(text, "llm.input_messages.{}.message.{}")


def vercel(operation, **attributes):
    named = {f"ai.{key.replace('_', '.')}": json.dumps(value) for key, value in attributes.items()}
    return span({"ai.operationId": f"ai.{operation}", "ai.model.id": MODEL} | named)


def langchain(text):
    return [
        {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": {"content": content}}
        for kind, content in (("SystemMessage", SORT), ("HumanMessage", text))
    ]


def generation(text):
    return {"type": "GENERATION", "traceId": "t", "model": MODEL, "input": talk(text)}


QUEUE = {"type": "object", "properties": {"queue": {"type": "string"}}, "required": ["queue"]}
LOGS = {
    "openai chat": body,
    "openai chat under own keys": lambda t: {"at": 1, "call": {"request": body(t)}},
    "openai responses": lambda t: {"model": MODEL, "instructions": SORT, "input": t},
    "anthropic": lambda t: {
        "model": "claude-sonnet-4-5",
        "max_tokens": 99,
        "system": [{"type": "text", "text": SORT}],
        "messages": [user(t)],
    },
    "anthropic with a forced tool": lambda t: {
        "model": "claude-sonnet-4-5",
        "max_tokens": 99,
        "system": SORT,
        "messages": [user(t)],
        "tools": [{"name": "sort", "input_schema": QUEUE}],
        "tool_choice": {"type": "tool", "name": "sort"},
    },
    "gemini": lambda t: {
        "model": "models/gemini-2.5-pro",
        "systemInstruction": {"parts": [{"text": SORT}]},
        "contents": [{"role": "user", "parts": [{"text": t}]}],
    },
    "batch": lambda t: {"custom_id": t, "url": "/v1/chat/completions", "body": body(t)},
    "otel otlp": lambda t: enveloped(genai(t)),
    "otel span": lambda t: span(genai(t)),
    "otel log record": lambda t: enveloped(genai(t), ("resourceLogs", "scopeLogs", "logRecords")),
    "otel flattened": lambda t: span(GENAI | flat(t, "gen_ai.prompt.{}.{}")),
    "otel events": lambda t: span(
        GENAI, events=[span(m, name=f"gen_ai.{m['role']}.message") for m in talk(t)]
    ),
    "pydantic ai": lambda t: span(
        genai(t)
        | {
            "model_request_parameters": json.dumps(
                {
                    "function_tools": [],
                    "output_tools": [{"name": "final_result", "parameters_json_schema": QUEUE}],
                    "allow_text_output": False,
                }
            )
        }
    ),
    "openinference otlp": lambda t: enveloped(openinference(t)),
    "openinference span": lambda t: span(openinference(t)),
    "phoenix.csv": lambda t: {
        "span_kind": "LLM",
        "attributes.llm.model_name": MODEL,
        "attributes.llm.input_messages": [
            {f"message.{key}": value for key, value in message.items()} for message in talk(t)
        ],
    },
    "vercel doGenerate": lambda t: vercel("generateText.doGenerate", prompt_messages=talk(t)),
    "vercel doStream": lambda t: vercel("streamText.doStream", prompt_messages=talk(t)),
    "vercel generateObject": lambda t: vercel(
        "generateObject", prompt={"system": SORT, "prompt": t}, schema=QUEUE
    ),
    "vercel streamObject": lambda t: vercel(
        "streamObject", prompt={"messages": talk(t)}, schema=QUEUE
    ),
    "langsmith": lambda t: {"run_type": "llm", "inputs": body(t)},
    "langsmith with langchain": lambda t: {
        "run_type": "llm",
        "inputs": {"messages": [langchain(t)]},
        "extra": {"metadata": {"ls_model_name": MODEL}},
    },
    "braintrust": lambda t: {
        "span_attributes": {"type": "llm"},
        "input": talk(t),
        "metadata": {"model": MODEL},
    },
    "litellm": lambda t: {"call_type": "acompletion", "custom_llm_provider": "openai", **body(t)},
    "litellm spend log": lambda t: {
        "call_type": "acompletion",
        "model": MODEL,
        "messages": "{}",
        "proxy_server_request": json.dumps(body(t)),
    },
    "langfuse api": lambda t: {"data": [generation(t)], "meta": {}},
    "langfuse ui.csv": generation,
    "langfuse blob": lambda t: {
        "trace_id": "t",
        "type": "GENERATION",
        "provided_model_name": MODEL,
        "input": json.dumps(talk(t)),
    },
    "printed dicts": lambda t: generation(t) | {"input": repr(talk(t))},
}
REPLY = {"role": "assistant", "content": "billing"}
WITHOUT_A_MODEL = {
    "fine-tuning": lambda t: {"messages": [*talk(t), REPLY]},
    "preference": lambda t: {"input": {"messages": talk(t)}, "preferred_output": [REPLY]},
}
DATA_SETS = {
    "langsmith examples": lambda t: {
        "dataset_id": "d",
        "inputs": {"messages": talk(t)},
        "outputs": {"message": REPLY},
    },
    "braintrust rows": lambda t: {"span_attributes": {}, "input": talk(t), "expected": "billing"},
    "langfuse items": lambda t: {"input": talk(t), "expectedOutput": "billing"},
    "plain objects": lambda t: {"question": t, "system": SORT, "ideal": "billing"},
    "table.csv": lambda t: {"question": t, "system": SORT, "expected": "billing"},
}


def file_text(layout, entries):
    if not layout.endswith(".csv"):
        return "".join(json.dumps(entry) + "\n" for entry in entries)
    cells = ([v if isinstance(v, str) else json.dumps(v) for v in e.values()] for e in entries)
    csv.writer(text := io.StringIO()).writerows([entries[0], *cells])
    return text.getvalue()
