"""What a logged request held besides its messages, in the form of OpenAI's chat API."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from noworse.logs.entries import Skip
from noworse.logs.normalize import unpacked

_SAMPLING = {
    "temperature": (),
    "top_p": ("topP",),
    "top_k": ("topK",),
    "seed": (),
    "max_tokens": ("maxTokens", "max_output_tokens", "maxOutputTokens"),
    "max_completion_tokens": (),
    "stop": ("stop_sequences", "stopSequences"),
    "frequency_penalty": ("frequencyPenalty",),
    "presence_penalty": ("presencePenalty",),
    "logit_bias": (),
    "reasoning_effort": (),
    "verbosity": (),
    "thinking": (),
    "tool_choice": ("toolChoice",),
    "parallel_tool_calls": (),
}
_PARAMETERS = {logged: name for name, others in _SAMPLING.items() for logged in (name, *others)}
_NESTED = ("generationConfig", "generation_config", "output_config")
_SCHEMAS = ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")
_ARGUMENTS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
)
_AT_THE_VENDOR = ("previous_response_id", "cachedContent", "cached_content")
_UNREAD = {"thinkingConfig", "thinking_config", "toolConfig", "tool_config", "effort", "prediction"}
_UNREAD |= {"safetySettings", "safety_settings", "web_search_options", "function_call"}
_WORDS = {"true": True, "false": False, "null": None, "": None}
_UNSET: tuple[Any, ...] = (None, [], {}, -1, {"arrayValue": {}})
"""What tracers write for a parameter that was not sent."""
KEYS = frozenset(
    {"model", "tools", "functions", "response_format", "schema", *_PARAMETERS, *_NESTED, *_SCHEMAS}
)
_READ = KEYS - {"model"} | {"model_name", "prompt", "reasoning", "text", "output_format", "format"}
_READ |= {*_AT_THE_VENDOR, "responseMimeType", "response_mime_type"}
"""A request with none of these needs no further look."""
_REMEMBERED = 8


class Settings(Struct, frozen=True):
    model: str | None = None
    tools: list[dict[str, Any]] | None = None
    """None if the log does not say."""
    response_format: dict[str, Any] | None = None
    params: dict[str, Any] = {}


def settings_of(fields: dict[str, Any]) -> Settings:
    """Raises `Skip` for a request that cannot be sent again."""
    if _READ.isdisjoint(fields):
        return Settings(model if isinstance(model := fields.get("model"), str) else None)
    for key in _NESTED:
        if isinstance(inner := unpacked(fields.get(key)), dict):
            fields = inner | fields
    if any(_value(fields.get(key)) for key in _AT_THE_VENDOR) or _names_a_prompt(fields):
        raise Skip("a part of its prompt is stored at the vendor, and is not in the log")
    model = fields.get("model") or fields.get("model_name")
    listed = unpacked(fields.get("functions") or fields.get("tools"))
    tools = [t for each in listed for t in _tools(each)] if isinstance(listed, list) else None
    return Settings(
        model if isinstance(model, str) else None, tools, _format(fields), _params(fields)
    )


class RecentSettings:
    """An app sends the same few tools and parameters again and again, so each is read once."""

    def __init__(self) -> None:
        self._recent: deque[tuple[dict[str, Any], Settings]] = deque(maxlen=_REMEMBERED)

    def of(self, fields: dict[str, Any]) -> Settings:
        logged = {key: item for key, item in fields.items() if key in _READ or key == "model"}
        for known, settings in self._recent:
            if known == logged:
                return settings
        self._recent.appendleft((logged, settings := settings_of(logged)))
        return settings


def unread_settings(fields: dict[str, Any]) -> set[str]:
    """Those that shape an answer, and have no place in `Settings`."""
    holders = (fields, *(unpacked(fields[key]) for key in _NESTED if key in fields))
    objects = (each for each in holders if isinstance(each, dict))
    return {key for each in objects for key in _UNREAD & each.keys() if _value(each[key])}


def _names_a_prompt(fields: dict[str, Any]) -> bool:
    prompt = fields.get("prompt")
    return isinstance(prompt, dict) and str(prompt.get("id")).startswith("pmpt_")


def _value(logged: Any) -> Any:
    """Tracers turn what is no number into text."""
    return _WORDS.get(logged, unpacked(logged)) if isinstance(logged, str) else logged


def _params(fields: dict[str, Any]) -> dict[str, Any]:
    found = ((_PARAMETERS[key], _value(item)) for key, item in fields.items() if key in _PARAMETERS)
    params = {name: value for name, value in found if value not in _UNSET}
    match _value(fields.get("reasoning")):
        case {"effort": str(effort)}:
            params["reasoning_effort"] = effort
    match params.get("tool_choice"):
        case {"name": str(name)} | {"toolName": str(name)} | {"tool": {"name": str(name)}}:
            params["tool_choice"] = {"type": "function", "function": {"name": name}}
        case {"type": "auto" | "none" | "required" | "any" as kind}:
            params["tool_choice"] = "required" if kind == "any" else kind
        case {"any": _} | "any":
            params["tool_choice"] = "required"
        case {"auto": _}:
            params["tool_choice"] = "auto"
    return params


def _tools(logged: Any) -> Iterator[dict[str, Any]]:
    match tool := unpacked(logged):
        case {"functionDeclarations": list(listed)} | {"function_declarations": list(listed)}:
            yield from map(_function, listed)
        case {"toolSpec": {"inputSchema": {"json": schema}} as declared}:
            yield _function({**declared, "parameters": schema})
        case {"function": dict(function)}:
            yield _function(function)
        case {"name": str()} if tool.get("type") in (None, "function") or "input_schema" in tool:
            yield _function(tool)
        case _:
            raise Skip("offers a tool that is no function, such as the vendor's own search")


def _function(logged: Any) -> dict[str, Any]:
    if not isinstance(logged, dict):
        raise Skip("offers a tool in a form that is not known")
    function = {
        k: logged[k] for k in ("name", "description", "strict") if logged.get(k) is not None
    }
    if key := next((key for key in _ARGUMENTS if logged.get(key) is not None), None):
        function["parameters"] = _json_schema(unpacked(logged[key]))
    return {"type": "function", "function": function}


def _format(fields: dict[str, Any]) -> dict[str, Any] | None:
    text = _value(fields.get("text"))
    holders = (fields, text) if isinstance(text, dict) else (fields,)
    keys = ("response_format", "output_format", "format", "schema")
    match next((_value(each[key]) for each in holders for key in keys if each.get(key)), None):
        case {"json_schema": dict(named)} | dict(named) if isinstance(named.get("schema"), dict):
            return _named({key: item for key, item in named.items() if key != "type"})
        case {"type": "json_object"}:
            return {"type": "json_object"}
        case {"properties": dict()} as schema:
            return _named({"schema": schema})
        case str(printed) if printed.startswith("<class "):
            raise Skip("the log names the class of its reply, and does not hold the schema")
    for key in _SCHEMAS:
        if isinstance(schema := _value(fields.get(key)), dict):
            return _named({"schema": _json_schema(schema)})
    kind = fields.get("responseMimeType") or fields.get("response_mime_type")
    return {"type": "json_object"} if kind == "application/json" else None


def _named(schema: dict[str, Any]) -> dict[str, Any]:
    given = {key: item for key, item in schema.items() if item is not None}
    return {"type": "json_schema", "json_schema": {"name": "result", **given}}


def _json_schema(schema: Any) -> Any:
    """Google writes types in capitals, and allows null with `nullable`."""
    if not (isinstance(schema, dict) and str(schema.get("type")).isupper()):
        return schema
    plain = {key: _json_schema(item) for key, item in schema.items() if item is not None}
    if isinstance(properties := plain.get("properties"), dict):
        plain["properties"] = {key: _json_schema(item) for key, item in properties.items()}
    kind = str(schema["type"]).lower()
    return plain | {"type": [kind, "null"] if plain.pop("nullable", False) else kind}
