"""Finds the request in a log's entry. Each entry is recognised by itself, so a log may mix them."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from noworse.core.shapes import Signature
from noworse.logs import otel, promptfoo, settings, tracers
from noworse.logs.entries import NO_MODEL_CALL, RECORDED, LoggedCall, Skip
from noworse.logs.fields import FieldMap, is_given, label_field
from noworse.logs.normalize import unpacked
from noworse.logs.requests import (
    MESSAGE_KEYS,
    SYSTEM_KEYS,
    Request,
    decoded,
    lists_objects,
    request_in,
    with_system,
    wrapped_request,
)
from noworse.logs.sources import CONTAINERS, Entries, TableRow, read_entries
from noworse.testgen.corpus.chat_fields import OWN_PARTS
from noworse.testgen.corpus.columns import Column, Header, RowReader, put
from noworse.testgen.corpus.convert import fold
from noworse.testgen.corpus.labels import USUAL_INPUTS, final_number

_INPUT_KEYS = ("input", "inputs", "args", "arguments", "prompt", *USUAL_INPUTS)
_TELLING = (*MESSAGE_KEYS, "input", "inputs", "request", "attributes", "span_kind")
_STATED = (
    *("expect", "also_accept", "assert", "assert_extra"),
    *("tags", "critical", "tool_results", "forbid"),
)
_SPAN_KEYS = ("name", "spanId", "eventName", "event_name")
_OF_A_REQUEST = frozenset({*MESSAGE_KEYS, *SYSTEM_KEYS, *settings.KEYS, "input", "config"})
_BESIDE_MESSAGES = frozenset({*OWN_PARTS, "response_format"})
_REMEMBERED = 256


class LogReader:
    """`meanings` says what some fields hold, as `--map` does."""

    def __init__(self, signature: Signature, meanings: Mapping[str, str] | None = None) -> None:
        self.signature = signature
        self.header = Header(signature)
        self.field_map = FieldMap(signature, meanings or {})
        self._known = {*_INPUT_KEYS, *_OF_A_REQUEST, *_STATED, *signature.parameters}
        self._row_reader = lru_cache(_REMEMBERED)(self._new_row_reader)
        self._label_fields = lru_cache(_REMEMBERED)(self._find_labels)

    def calls(self, path: Path) -> Iterator[tuple[str, LoggedCall | Skip]]:
        for place, entry in self._entries(path):
            try:
                yield place, entry if isinstance(entry, Skip) else self._mapped(entry, path)
            except Skip as skip:
                yield place, skip

    def _entries(self, path: Path) -> Entries:
        for place, entry in read_entries(path, self.recognise):
            if not isinstance(entry, dict):
                yield place, entry
            elif "vars" in entry or (
                ("tests" in entry or "scenarios" in entry) and "messages" not in entry
            ):
                tests = (
                    [(place, entry)]
                    if "vars" in entry
                    else promptfoo.tests(entry, path, self.recognise)
                )
                for at, test in tests:
                    expanded = promptfoo.expanded(test, path.parent, self.signature)
                    yield from ((at, each) for each in expanded)
            elif (inner := self._parts(entry)) is not None:
                yield from ((f"{place}, part {n}", each) for n, each in enumerate(inner, 1))
            else:
                yield place, entry

    def _parts(self, entry: dict[str, Any]) -> list[Any] | None:
        return _contained(entry, self.signature)

    def recognise(self, names: list[str]) -> int:
        names = [name.strip() for name in names]
        telling = sum(name.lower() in _TELLING or name in self.field_map.columns for name in names)
        telling += sum(name.startswith("__expected") for name in names)
        return telling + self.header.recognise(names)

    def _mapped(self, entry: Any, path: Path) -> LoggedCall:
        if not isinstance(entry, dict):
            raise Skip("not a JSON object")
        if not self.field_map.columns:
            return _with_solution(self._call(entry, path))
        record, others = self.field_map.record(entry), self.field_map.others(entry)
        if (given := record.pop("input", None)) is None:
            call = self._call(others, path)
        else:
            named = {name: others[name] for name in self.signature.parameters if name in others}
            call = LoggedCall(entry, "mapped", arguments=named | given)
            self._read_label(call, others, set(named))
        if own := {key: record.pop(key) for key in OWN_PARTS if key in record}:
            call.fields = call.fields | own
            if call.messages:
                call.messages = with_system(call.messages, own)
        call.source, call.stated = entry, call.stated | record
        return call

    def _call(self, entry: dict[str, Any], path: Path) -> LoggedCall:
        if "vars" in entry or promptfoo.is_row(entry):
            return promptfoo.call(entry, path.parent, self.signature)
        if entry.get("recorded_by") == RECORDED and (request := request_in(entry)):
            return _logged(entry, RECORDED, request)
        if is_span(entry):
            attributes = otel.attributes_of(entry)
            return _logged(entry | attributes, *tracers.span(entry, attributes))
        if "run_type" in entry:
            return self._langsmith(entry)
        if "span_attributes" in entry:
            return self._braintrust(entry)
        if "type" in entry and ("traceId" in entry or "trace_id" in entry):
            return self._langfuse(entry)
        if "expectedOutput" in entry or "datasetName" in entry or "datasetId" in entry:
            return self._dataset_item(entry)
        if "call_type" in entry:
            return _logged(entry, "LiteLLM", tracers.litellm(entry))
        if "custom_id" in entry:
            return _logged(entry, "batch", tracers.batch(entry))
        return self._row(entry) if isinstance(entry, TableRow) else self._home_made(entry)

    def _langfuse(self, entry: dict[str, Any]) -> LoggedCall:
        is_model = str(entry["type"]).upper() == "GENERATION"
        if self._holds_arguments(entry, entry.get("input"), entry.get("name"), is_model):
            return self._given(entry, entry.get("input"), "Langfuse")
        return _logged(entry, "Langfuse", tracers.langfuse(entry))

    def _langsmith(self, entry: dict[str, Any]) -> LoggedCall:
        is_model = entry["run_type"] in ("llm", "chat_model")
        if self._holds_arguments(entry, entry.get("inputs"), entry.get("name"), is_model):
            return self._given(entry, entry.get("inputs"), "LangSmith")
        return _logged(entry, "LangSmith", tracers.langsmith(entry))

    def _braintrust(self, entry: dict[str, Any]) -> LoggedCall:
        span = found if isinstance(found := unpacked(entry["span_attributes"]), dict) else {}
        if span.get("purpose") == "scorer":
            raise Skip("a scorer's call to a model")
        kind, is_item = span.get("type"), entry.get("expected") not in (None, "")
        if (is_item and kind in (None, "eval")) or self._holds_arguments(
            entry, entry.get("input"), span.get("name"), kind == "llm"
        ):
            call = self._given(entry, entry.get("input"), "Braintrust")
        else:
            call = _logged(entry, "Braintrust", tracers.braintrust(entry))
        return _labelled(call, entry.get("expected"))

    def _holds_arguments(
        self, entry: dict[str, Any], given: Any, name: Any, is_model: bool
    ) -> bool:
        """Whether a traced step is the function itself. Raises `Skip` if it is no model either."""
        if is_model:
            value = unpacked(given)
            return _names_any(value, self.signature) and not request_in(value)
        if fold(str(name)) != fold(self.signature.name):
            raise Skip(NO_MODEL_CALL)
        return True

    def _dataset_item(self, entry: dict[str, Any]) -> LoggedCall:
        if entry.get("status") == "ARCHIVED":
            raise Skip("an archived item")
        call = self._given(entry, entry.get("input"), "Langfuse data set")
        return _labelled(call, entry.get("expectedOutput"))

    def _row(self, row: TableRow) -> LoggedCall:
        reader = self._row_reader(tuple(row))
        record = reader.record(list(row.values()))
        is_request = self.header.own_parts and not _BESIDE_MESSAGES.isdisjoint(map(str.lower, row))
        if "input" not in record or is_request or request_in(decoded(row.get("input"))):
            return self._home_made({name.lower(): cell for name, cell in row.items()})
        if not any(map(str, record["input"].values())):
            raise Skip("has no input")
        stated = {key: record[key] for key in _STATED if key in record}
        unused = (name for name, column in zip(row, reader.columns, strict=True) if not column)
        return LoggedCall(row, "table", None, record["input"], stated, unused=tuple(unused))

    def _new_row_reader(self, names: tuple[str, ...]) -> RowReader:
        """In a log, a column named like a result field holds the old model's answer: no label."""
        columns: list[Column | None] = []
        meanings = self.header.meanings(list(names))
        label, _ = self._label_fields(names)
        for name, column in zip(names, meanings, strict=True):
            key = column[0] if column else None
            if name == label and key != "input":
                columns.append(("expect",))
            elif key == "expect":
                columns.append(column if name.lower().startswith("expect") else ())
            else:
                columns.append(column if key in ("input", *_STATED) else ())
        return RowReader(self.header, [column or () for column in columns])

    def _find_labels(self, names: tuple[str, ...]) -> tuple[str | None, dict[str, Column]]:
        """The field that holds the whole label, or else those that each hold a part of it."""
        dotted = (name for name in names if name.lower().startswith(("expect.", "expected.")))
        if parts := {name: column for name in dotted if (column := self.header.spelt_out(name))}:
            return None, parts
        return label_field(name for name in names if name not in self.signature.parameters), {}

    def _home_made(self, entry: dict[str, Any]) -> LoggedCall:
        if request := wrapped_request(entry):
            call = _logged(entry, "chat", request)
            used = _fields_of(request, entry)
        elif named := {name: entry[name] for name in self.signature.parameters if name in entry}:
            call, used = LoggedCall(entry, "arguments", arguments=named), set(named)
        elif key := next((key for key in _INPUT_KEYS if key in entry), None):
            call, used = self._given(entry, entry[key], "arguments"), {key}
            if call.messages:
                call.messages, call.fields = with_system(call.messages, entry), entry | call.fields
                used |= _OF_A_REQUEST
        elif "choices" in entry:
            raise Skip("a response without its request; log the messages too")
        elif known := {name: name.lower() for name in entry if self._differs_in_case(name)}:
            return self._home_made({known.get(name, name): value for name, value in entry.items()})
        else:
            reason = "in no known layout: it has no `messages`, `input` or parameter's name"
            raise Skip(f"{reason}; say which field is which with `noworse import --map`")
        if "dataset_id" in entry and "inputs" in entry:
            call = _labelled(call, _reply(_only_value(entry.get("outputs"), self.header.fields)))
            used.add("outputs")
        self._read_label(call, entry, used)
        return call

    def _differs_in_case(self, name: str) -> bool:
        return name not in self._known and name.lower() in self._known

    def _read_label(self, call: LoggedCall, entry: dict[str, Any], used: set[str]) -> None:
        label, parts = self._label_fields(tuple(entry))
        if label or parts or "assert" in entry:
            call.stated = {key: entry[key] for key in _STATED if key in entry}
        if parts and "expect" not in entry:
            used = used | parts.keys()
            for name, column in parts.items():
                if is_given(self.header, column, entry[name]):
                    put(call.stated, column, entry[name])
        if label and label != "expect":
            _labelled(call, entry[label])
        call.unused = tuple(k for k in entry if not (k in used or k in call.stated or k == label))

    def _given(self, entry: dict[str, Any], given: Any, layout: str) -> LoggedCall:
        """`given` is the input of a data set's item, or of a traced function."""
        if (value := decoded(given)) in (None, "", [], {}):
            raise Skip("has no input")
        if request := request_in(value):
            return _logged(entry, layout, request)
        if isinstance(value, dict) and value.keys() <= {"args", "kwargs"}:
            args, named = value.get("args") or [], value.get("kwargs") or {}
            if isinstance(args, list) and isinstance(named, dict):
                value = dict(zip(self.signature.parameters, args, strict=False)) | named
        text = given if isinstance(given, str) else _only_value(value)
        if _names_any(value, self.signature) or not isinstance(text, str):
            return LoggedCall(entry, layout, arguments=value)
        if self.header.own_parts and self.header.sole not in (None, "messages"):
            return LoggedCall(entry, layout, arguments={self.header.sole: text})
        return LoggedCall(entry, layout, [text])


def is_span(entry: dict[str, Any]) -> bool:
    return bool("attributes" in entry and entry.keys() & _SPAN_KEYS) or "span_kind" in entry


def _logged(entry: dict[str, Any], layout: str, request: Request) -> LoggedCall:
    return LoggedCall(entry, layout, request.messages, fields=request.fields)


def _labelled(call: LoggedCall, label: Any) -> LoggedCall:
    if label not in (None, ""):
        call.stated = call.stated | {"expect": unpacked(label)}
    return call


def _with_solution(call: LoggedCall) -> LoggedCall:
    """An `answer` is the old model's, unless it is a solution in GSM8K's form."""
    for name in () if call.stated else call.unused:
        if name.lower() == "answer" and final_number(call.source.get(name)):
            call.stated = {"expect": call.source[name]}
            call.unused = tuple(other for other in call.unused if other != name)
    return call


def _fields_of(request: Request, entry: dict[str, Any]) -> set[str]:
    """The fields of the entry that hold its request."""
    if "messages" in entry or request.fields is entry or "contents" in entry:
        return set(_OF_A_REQUEST)
    for key, value in entry.items():
        if value is request.fields or wrapped_request({key: value}):
            return {key}
    return set()


def _only_value(value: Any, names: Any = ()) -> Any:
    """LangSmith puts even a lone input or output under a name."""
    if isinstance(value, dict) and len(value) == 1 and not value.keys() & {*names, "calls"}:
        return next(iter(value.values()))
    return value


def _reply(label: Any) -> Any:
    """In a data set of chats, the label is a message."""
    match label:
        case {"role": "assistant", "content": str(text)} | [
            {"role": "assistant", "content": str(text)}
        ]:
            return text or label
    return label


def _names_any(value: Any, signature: Signature) -> bool:
    return isinstance(value, dict) and bool(value.keys() & signature.parameters)


def _contained(entry: dict[str, Any], signature: Signature) -> list[Any] | None:
    if otel.is_envelope(entry):
        return list(otel.spans(entry))
    if entry.keys() <= {"events", "cursor"} and lists_objects(entry.get("events")):
        return list(entry["events"])
    if not entry.keys() & CONTAINERS or entry.keys() & {*MESSAGE_KEYS, *signature.parameters}:
        return None
    # A trace has an input of its own, but `items` beside `input` is more likely a field.
    keys = ("observations",) if "input" in entry else CONTAINERS
    return next((entry[key] for key in keys if lists_objects(entry.get(key))), None)
