"""Finds what an app was given in a log's entry. What it then asked a model is no case of it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from noworse.core.messages import SYSTEM_ROLES
from noworse.core.shapes import ANY_OR_NULL, Signature
from noworse.logs import openinference, otel, vercel
from noworse.logs.entries import TRUNCATED, LoggedCall, Skip
from noworse.logs.layouts import LogReader, is_span
from noworse.logs.normalize import unpacked
from noworse.logs.requests import MESSAGE_KEYS, decoded, request_in, wrapped_request
from noworse.logs.sources import TableRow
from noworse.testgen.corpus.convert import fold

MODEL_CALL = "a call to a model, which does not say what the app was given"
INNER_STEP = "a step inside the app; the root of its trace is read"
NO_INPUT = "the root of a trace that does not hold the app's input"
UNNAMED = "its input is not an object of the app's arguments; say which is which with --map"
_SPAN_INPUTS = (
    *("input.value", "traceloop.entity.input", "mlflow.spanInputs"),
    *("langfuse.observation.input", "langfuse.trace.input"),
)
_PARENTS = (
    *("parentSpanId", "parent_span_id", "parent_id", "parent_run_id", "span_parents"),
    *("parentObservationId", "parent_observation_id"),
)
_HOLDERS = ("input", "inputs", "args", "arguments", "kwargs", "request", "body", "payload")
_PREFIX = "input."
_MOST_PARAMETERS = 200


class AppLogReader(LogReader):
    """With `is_open`, the app's source does not list its arguments, so the log names them."""

    def __init__(
        self, signature: Signature, meanings: Mapping[str, str], function: str, is_open: bool
    ) -> None:
        self._meanings, self._function, self._is_open = meanings, fold(function), is_open
        super().__init__(self._widened(signature, _prefixed(meanings.values())), meanings)
        self._stated = set(self.signature.parameters)
        """The source, the corpus or the user named these. One odd entry cannot add to them."""

    def recognise(self, names: list[str]) -> int:
        return super().recognise(names) + len(_prefixed(names))

    def _widened(self, signature: Signature, names: Iterable[str]) -> Signature:
        new = [name for name in names if self._is_open and name not in signature.parameters]
        if not new or len(new) + len(signature.parameters) > _MOST_PARAMETERS:
            return signature
        parameters = {**signature.parameters, **dict.fromkeys(new, ANY_OR_NULL)}
        return structs.replace(signature, parameters=parameters)

    def _admit(self, names: Iterable[str]) -> None:
        if (wider := self._widened(self.signature, names)) is not self.signature:
            field_map = self.field_map
            super().__init__(wider, self._meanings)
            self.field_map = field_map

    def _parts(self, entry: dict[str, Any]) -> list[Any] | None:
        is_trace = "observations" in entry and entry.get("input") not in (None, "")
        return None if is_trace else super()._parts(entry)

    def _call(self, entry: dict[str, Any], path: Path) -> LoggedCall:
        if "call_type" in entry or "custom_id" in entry:
            raise Skip(MODEL_CALL)
        if is_span(entry):
            return self._span(entry, otel.attributes_of(entry))
        if isinstance(entry, TableRow):
            self._admit(n for n in _prefixed(entry) if fold(n) not in self.header.parameters)
        elif isinstance(entry.get("vars"), dict):
            self._admit(entry["vars"])
        call = super()._call(entry, path)
        if call.messages is not None:
            raise Skip(MODEL_CALL)
        return call

    def _span(self, entry: dict[str, Any], attributes: dict[str, Any]) -> LoggedCall:
        kind = attributes.get(openinference.KIND) or entry.get("span_kind")
        operation = str(attributes.get("gen_ai.operation.name"))
        is_model = (
            str(kind).upper() in ("LLM", "EMBEDDING")
            or vercel.is_span(attributes)
            or operation.endswith(otel.MODEL_CALLS)
            or (operation == "None" and "gen_ai.request.model" in attributes)
        )
        self._require_whole(entry, entry.get("name"), is_model)
        named = {name: attributes[name] for name in self.signature.parameters if name in attributes}
        given = next((attributes[key] for key in _SPAN_INPUTS if attributes.get(key)), named)
        if not given:
            raise Skip(NO_INPUT)
        layout = "OpenInference" if openinference.is_span(attributes) else "OpenTelemetry"
        return self._given(entry | attributes, given, layout)

    def _holds_arguments(
        self, entry: dict[str, Any], given: Any, name: Any, is_model: bool
    ) -> bool:
        self._require_whole(entry, name, is_model)
        return True

    def _require_whole(self, entry: dict[str, Any], name: Any, is_model: bool) -> None:
        """A server may have a span of its own around the function's."""
        if is_model:
            raise Skip(MODEL_CALL)
        is_inner = any(unpacked(entry.get(key)) for key in _PARENTS)
        own = [fold(word) for word in str(name).split(".")]
        if is_inner and not (self._function and self._function in own):
            raise Skip(INNER_STEP)

    def _home_made(self, entry: dict[str, Any]) -> LoggedCall:
        parameters = self.signature.parameters
        named = {name: entry[name] for name in parameters if name in entry}
        held = (key for key in _HOLDERS if key in entry and key not in parameters)
        key = next((key for key in held if isinstance(decoded(entry[key]), dict)), None)
        # A row may name the model that the app used, beside the app's input.
        is_row = isinstance(entry.get("input"), str) and "instructions" not in entry
        takes_talk = not self._stated.isdisjoint(entry.keys() & set(MESSAGE_KEYS))
        if request_in(entry) and not is_row and (self._is_model_call(entry) or not takes_talk):
            raise Skip(MODEL_CALL)
        if key and (not named or decoded(entry[key]).keys() & parameters):
            call, used = self._given(entry, entry[key], "arguments"), {key}
            if "dataset_id" in entry and isinstance(label := entry.get("outputs"), dict) and label:
                # LangSmith gives that name to a result that is no object.
                call.stated = {"expect": label["output"] if label.keys() == {"output"} else label}
                used.add("outputs")
        elif named:
            call, used = LoggedCall(entry, "arguments", arguments=named), set(named)
        elif "choices" in entry or ("input" not in entry and wrapped_request(entry)):
            raise Skip(MODEL_CALL)
        else:
            return super()._home_made({k: v for k, v in entry.items() if k != "model"})
        self._read_label(call, entry, used)
        return call

    def _is_model_call(self, given: Any) -> bool:
        """An app may take messages too. A request to a model also has a model or instructions."""
        if not (request := request_in(given)):
            return False
        first = request.messages[0]
        instructs = isinstance(first, dict) and first.get("role") in SYSTEM_ROLES
        return instructs or ("model" in request.fields and "model" not in self._stated)

    def _given(self, entry: dict[str, Any], given: Any, layout: str) -> LoggedCall:
        if (value := decoded(given)) in (None, "", [], {}):
            raise Skip("has no input")
        if self._is_model_call(value):
            raise Skip(MODEL_CALL)
        parameters = self.signature.parameters
        if isinstance(value, dict) and value.keys() <= {"args", "kwargs"}:
            value = _by_name(value, () if self._is_open else parameters)
        elif isinstance(given, str) and value is given and given.lstrip().startswith(('{"', "{'")):
            raise Skip(TRUNCATED if given.lstrip()[1] == '"' else UNNAMED)
        if isinstance(value, dict) and len(value) == 1 and not self._is_open:
            # Tracers put a lone argument under a name of their own.
            value = value.get("input", value) if "input" not in parameters else value
        if isinstance(value, dict) and (self._is_open or value.keys() & parameters):
            self._admit(value)
        elif self.header.sole:
            value = {self.header.sole: given if isinstance(value, int | float) else value}
        else:
            raise Skip(UNNAMED)
        return LoggedCall(entry, layout, arguments=value)


def _by_name(call: dict[str, Any], parameters: Iterable[str]) -> dict[str, Any]:
    args, named, names = call.get("args") or [], call.get("kwargs") or {}, list(parameters)
    if not (isinstance(args, list) and isinstance(named, dict)) or len(args) > len(names):
        raise Skip(UNNAMED)
    return dict(zip(names, args, strict=False)) | named


def _prefixed(names: Iterable[str]) -> list[str]:
    """The parameters that names such as `input.question` stand for."""
    names = (name.strip() for name in names)
    return [name.split(".")[1] for name in names if name.lower().startswith(_PREFIX)]
