"""What a live request may ask besides its messages.

Both models were judged with the spec's tools and parameters. A request may repeat those, and each
side then sends its own form of them. Any other value is refused by name.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from noworse.core.messages import as_text
from noworse.harness.providers.formats.reply import Json
from noworse.harness.proxy.exchange import RefusedPart, is_given
from noworse.harness.proxy.responses_request import chat_parameters

_DEFAULTS: Json = {
    "n": 1,
    "store": False,
    "logprobs": False,
    "top_logprobs": 0,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "service_tier": "auto",
    "modalities": ["text"],
    "response_format": {"type": "text"},
}
"""Values that ask for nothing, which some clients send unasked."""
_NOT_RETURNED = ("logprobs", "top_logprobs", "audio", "modalities", "include")
_SYNONYMS = {"max_completion_tokens": "max_tokens"}
_UNNAMED_SCHEMA = "result"
_UNJUDGED = "The models are judged with what the spec holds."


class SpecParts:
    def __init__(self, tools: Sequence[Json], params: Sequence[Mapping[str, Any]]) -> None:
        """`params` has each set of parameters that the spec says the app sends."""
        self._tools = {tool["function"]["name"]: _comparable_tool(tool) for tool in tools}
        self._params: dict[str, list[Any]] = {}
        # The spec and the request may each be in the form of either of OpenAI's APIs.
        for each in (*map(chat_parameters, params), *params):
            for key, value in {**(each.get("extra_body") or {}), **each}.items():
                if value is not None and key not in _NOT_RETURNED:
                    self._params.setdefault(_SYNONYMS.get(key, key), []).append(value)

    def overrides(self, parts: Mapping[str, Any]) -> Json:
        """What is to be sent in place of the bundle's own. Raises `RefusedPart`."""
        found: Json = {}
        for key, value in parts.items():
            if key == "tools":
                self._require_tools(value)
            elif refused := self._refusal(key, value):
                # It steers one turn of a conversation, so no spec could hold it.
                if key != "tool_choice":
                    raise refused
                found |= self._tool_choice(value)
        return found

    def _refusal(self, key: str, value: Any) -> RefusedPart | None:
        held = self._params.get(_SYNONYMS.get(key, key))
        if held is None:
            if key in _DEFAULTS and value == _DEFAULTS[key]:
                return None
            if key in (*_NOT_RETURNED, "n"):
                return RefusedPart(key, "asks for more than one reply's text and tool calls.")
            place = "`chat.schema`" if key == "response_format" else "`chat.params`"
            remedy = f"{_UNJUDGED} Add it under {place}, or leave it out."
            return RefusedPart(key, "is not in the spec.", remedy)
        found = [
            _difference(key, _comparable(key, value, each), _comparable(key, each, each))
            for each in held
        ]
        return found[0] if all(found) else None

    def _require_tools(self, tools: object) -> None:
        if not isinstance(tools, list):
            raise RefusedPart("tools", "must be a list.")
        missing = dict.fromkeys(self._tools)
        for number, tool in enumerate(tools):
            match tool:
                case {"function": {"name": str(name)}} if name in self._tools:
                    missing.pop(name, None)
                    place = f"tools[{number}]"
                    if refused := _difference(place, _comparable_tool(tool), self._tools[name]):
                        raise refused
                case _:
                    remedy = f"{_UNJUDGED} Add it to the file under `chat.tools`."
                    raise RefusedPart(f"tools[{number}]", "is not one of the spec's.", remedy)
        for name in missing:
            remedy = f"{_UNJUDGED} Send them all, or leave `tools` out."
            raise RefusedPart("tools", f"lacks `{name}`.", remedy)

    def _tool_choice(self, choice: object) -> Json:
        match choice:
            case "none" | "auto" if not self._tools:
                return {}
            case "none" | "auto" | "required" if self._tools:
                return {"tool_choice": choice}
            case {"type": "function", "function": {"name": str(name)}} if name in self._tools:
                return {"tool_choice": {"type": "function", "function": {"name": name}}}
        remedy = "Write `none`, `auto`, `required` or one function of the spec's."
        raise RefusedPart("tool_choice", "does not fit the spec's tools.", remedy)


def _comparable_tool(tool: Json) -> Json:
    function = _without_unset(tool["function"])
    if function.get("parameters") == {"type": "object", "properties": {}}:
        del function["parameters"]
    return {"type": "function", **tool, "function": function}


def _without_unset(fields: Json) -> Json:
    return {k: v for k, v in fields.items() if is_given(v) and v is not False and v != ""}


def _comparable(key: str, value: Any, held: Any) -> Any:
    match key, value, held:
        case "stop", str(), _:
            return [value]
        case "response_format", {"json_schema": {"schema": dict(schema)} as named}, {
            "json_schema": dict(ours)
        }:
            # LangChain moves the title into the name, and a file with a bare schema gives no name.
            named = named | {"schema": schema | {"title": None}}
            named |= {"name": None} if ours.get("name") == _UNNAMED_SCHEMA else {}
            return value | {"json_schema": _without_unset(named)}
    return value


def _difference(place: str, given: Any, held: Any) -> RefusedPart | None:
    """Names the innermost part that differs."""
    if given == held:
        return None
    if isinstance(given, dict) and isinstance(held, dict):
        inner = (_difference(f"{place}.{k}", given.get(k), held.get(k)) for k in given | held)
        if found := next(filter(None, inner), None):
            return found
    theirs, ours = ("not set" if each is None else as_text(each)[:80] for each in (given, held))
    why = f"is {theirs} in the request, and {ours} in the spec."
    return RefusedPart(place, why, f"{_UNJUDGED} Make the two the same.")
