"""Finds the request in a log's entry. Each entry is recognised by itself, so a log may mix them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from noworse.core.shapes import Signature
from noworse.logs import otel, promptfoo
from noworse.logs.entries import NO_MODEL_CALL, LoggedCall, Skip
from noworse.logs.normalize import unpacked
from noworse.logs.sources import CONTAINERS, Entries, TableRow, read_entries
from noworse.testgen.corpus.columns import Header, RowReader
from noworse.testgen.corpus.convert import fold

_REQUEST_KEYS = ("messages", "contents")
_INPUT_KEYS = ("input", "inputs", "args", "arguments", "prompt", "question", "query")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_WRAPPERS = ("request", "body", "kwargs", "input", "params", "payload")
_STATED = ("expect", "also_accept", "tags", "tool_results", "forbid")
_CUT_BY_LITELLM = re.compile(
    r"litellm_truncated skipped|base64_data truncated|truncated by litellm"
)
_SPAN_KEYS = ("name", "spanId", "eventName", "event_name")


class LogReader:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.header = Header(signature)
        self._row_readers: dict[tuple[str, ...], RowReader] = {}

    def calls(self, path: Path) -> Iterator[tuple[str, LoggedCall | Skip]]:
        for place, entry in self._entries(path):
            try:
                yield place, entry if isinstance(entry, Skip) else self._call(entry, path)
            except Skip as skip:
                yield place, skip

    def _entries(self, path: Path) -> Entries:
        for place, entry in read_entries(path, self._recognise):
            if not isinstance(entry, dict):
                yield place, entry
            elif "vars" in entry or ("tests" in entry and "messages" not in entry):
                tests = (
                    [(place, entry)]
                    if "vars" in entry
                    else promptfoo.tests(entry, path, self._recognise)
                )
                for at, test in tests:
                    yield from ((at, each) for each in promptfoo.expanded(test, self.signature))
            elif (inner := _contained(entry, self.signature)) is not None:
                yield from ((f"{place}, part {n}", each) for n, each in enumerate(inner, 1))
            else:
                yield place, entry

    def _recognise(self, names: list[str]) -> int:
        telling = sum(
            name.strip().lower() in (*_REQUEST_KEYS, "input", "request") for name in names
        )
        return telling + self.header.recognise(names)

    def _call(self, entry: Any, path: Path) -> LoggedCall:
        if not isinstance(entry, dict):
            raise Skip("not a JSON object")
        if "vars" in entry or promptfoo.is_row(entry):
            return promptfoo.call(entry, path.parent, self.signature)
        if "attributes" in entry and entry.keys() & _SPAN_KEYS:
            attributes = otel.attributes_of(entry)
            messages = _whole(otel.span_messages(entry, attributes))
            return LoggedCall(entry | attributes, "OpenTelemetry", messages)
        if "type" in entry and ("traceId" in entry or "trace_id" in entry):
            return self._observation(entry)
        if "expectedOutput" in entry or "datasetName" in entry or "datasetId" in entry:
            return self._dataset_item(entry)
        if "call_type" in entry:
            return _litellm(entry)
        if "custom_id" in entry:
            return _batch(entry)
        return self._row(entry) if isinstance(entry, TableRow) else self._home_made(entry)

    def _observation(self, entry: dict[str, Any]) -> LoggedCall:
        is_the_function = fold(str(entry.get("name"))) == fold(self.signature.name)
        if str(entry["type"]).upper() != "GENERATION" and not is_the_function:
            raise Skip(NO_MODEL_CALL)
        return self._given(entry, entry.get("input"), "Langfuse")

    def _dataset_item(self, entry: dict[str, Any]) -> LoggedCall:
        if entry.get("status") == "ARCHIVED":
            raise Skip("an archived item")
        call = self._given(entry, entry.get("input"), "Langfuse data set")
        if (expected := entry.get("expectedOutput")) not in (None, ""):
            call.stated = {"expect": unpacked(expected)}
        return call

    def _row(self, row: TableRow) -> LoggedCall:
        if (names := tuple(row)) not in self._row_readers:
            self._row_readers[names] = RowReader(self.header, self._columns(list(names)))
        record = self._row_readers[names].record(list(row.values()))
        if "input" not in record or _conversation(unpacked(row.get("input"))) is not None:
            return self._home_made({name.lower(): cell for name, cell in row.items()})
        if not any(map(str, record["input"].values())):
            raise Skip("has no input")
        stated = {key: record[key] for key in _STATED if key in record}
        return LoggedCall(row, "table", arguments=record["input"], stated=stated)

    def _columns(self, names: list[str]) -> list[tuple[str, ...]]:
        """In a log, a column named like a result field holds the old model's answer: no label."""
        columns = []
        for name, column in zip(names, self.header.meanings(names), strict=True):
            is_answer = column and column[0] == "expect" and not name.lower().startswith("expect")
            columns.append(column if column and not is_answer else ())
        return columns

    def _home_made(self, entry: dict[str, Any]) -> LoggedCall:
        parameters = self.signature.parameters
        if (messages := _wrapped_conversation(entry)) is not None:
            call = LoggedCall(entry, "chat", messages)
        elif named := {name: entry[name] for name in parameters if name in entry}:
            call = LoggedCall(entry, "arguments", arguments=named)
        elif key := next((key for key in _INPUT_KEYS if key in entry), None):
            call = self._given(entry, entry[key], "arguments")
        elif "choices" in entry:
            raise Skip("a response without its request; log the messages too")
        else:
            raise Skip("in no known layout: it has no `messages`, `input` or parameter's name")
        if "expect" in entry:
            call.stated = {key: entry[key] for key in _STATED if key in entry}
        return call

    def _given(self, entry: dict[str, Any], given: Any, layout: str) -> LoggedCall:
        """`given` is whatever a tracer recorded as the input."""
        if (value := unpacked(given)) in (None, "", [], {}):
            raise Skip("has no input")
        if (messages := _conversation(value)) is not None:
            return LoggedCall(entry, layout, messages)
        if isinstance(value, dict) and value.keys() <= {"args", "kwargs"}:
            args, named = value.get("args") or [], value.get("kwargs") or {}
            if isinstance(args, list) and isinstance(named, dict):
                value = dict(zip(self.signature.parameters, args, strict=False)) | named
        if isinstance(given, str) and not _names_any(value, self.signature):
            return LoggedCall(entry, layout, [given])
        return LoggedCall(entry, layout, arguments=value)


def _names_any(value: Any, signature: Signature) -> bool:
    return isinstance(value, dict) and bool(value.keys() & signature.parameters)


def _contained(entry: dict[str, Any], signature: Signature) -> list[Any] | None:
    if otel.is_envelope(entry):
        return list(otel.spans(entry))
    if not entry.keys() & CONTAINERS or entry.keys() & {*_REQUEST_KEYS, *signature.parameters}:
        return None
    # A trace has an input of its own, but `items` beside `input` is more likely a field.
    keys = ("observations",) if "input" in entry else CONTAINERS
    return next((entry[key] for key in keys if _lists_objects(entry.get(key))), None)


def _lists_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _litellm(entry: dict[str, Any]) -> LoggedCall:
    if not str(entry["call_type"]).endswith(otel.MODEL_CALLS):
        raise Skip(NO_MODEL_CALL)
    if entry.get("status") == "failure":
        raise Skip("the call failed")
    # The proxy's table of spend holds `{}` for the messages, and the request in another column.
    request = entry if unpacked(entry.get("messages")) else entry.get("proxy_server_request")
    return LoggedCall(entry, "LiteLLM", _whole(_conversation(unpacked(request))))


def _whole(messages: list[Any] | None) -> list[Any]:
    """LiteLLM leaves a mark in place of what it withholds or cuts, in its spans too."""
    text = str(messages)
    if not messages or "redacted-by-litellm" in text:
        raise Skip("LiteLLM's logging of messages is off")
    if "truncated" in text and _CUT_BY_LITELLM.search(text):
        raise Skip("LiteLLM truncated its messages")
    return messages


def _batch(entry: dict[str, Any]) -> LoggedCall:
    if "response" in entry and "body" not in entry:
        raise Skip("a batch's output, which holds no prompt; import the batch's input file")
    is_embedding = str(entry.get("url")).endswith("embeddings")
    if is_embedding or (messages := _wrapped_conversation(entry)) is None:
        raise Skip(NO_MODEL_CALL)
    return LoggedCall(entry, "batch", messages)


def _wrapped_conversation(entry: Any, depth: int = 3) -> list[Any] | None:
    """A home-made log keeps the request under keys of its own."""
    if not isinstance(entry, dict) or not depth:
        return None
    if (messages := _conversation(entry)) is not None:
        return messages
    usual = (unpacked(entry[key]) for key in _WRAPPERS if key in entry)
    for inner in (*usual, *(value for key, value in entry.items() if key not in _WRAPPERS)):
        if (messages := _wrapped_conversation(inner, depth - 1)) is not None:
            return messages
    return None


def _conversation(value: Any) -> list[Any] | None:
    """The messages of a request to OpenAI, Anthropic or Gemini, or a bare list of messages."""
    if isinstance(value, list):
        return value if _lists_objects(value) and value[0].keys() & {"role", "parts"} else None
    if not isinstance(value, dict):
        return None
    found = value.get("messages") or value.get("contents")
    if not found and "model" in value and isinstance(value.get("input"), str | list):
        found = value["input"]
    if not found:
        return None
    messages = listed if isinstance(listed := unpacked(found), list) else [found]
    for key in _SYSTEM_KEYS:
        if system := value.get(key):
            body = system if isinstance(system, dict) else {"content": system}
            return [{**body, "role": "system"}, *messages]
    return messages
