"""What each model is known to reject, and what to send it instead. No I/O.

Parameters go by their names in OpenAI's chat completions or Responses API, or in Anthropic's.
"""

from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Any, NamedTuple

from noworse.core.bundles import Api
from noworse.harness.providers.abilities import Abilities, abilities
from noworse.harness.providers.efforts import (
    Params,
    effort_of,
    is_reasoning,
    thinking_budget,
    thinks,
)
from noworse.harness.providers.responses_request import SPELLINGS

CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LEAST_RESPONSES_CAP = 16
_PENALTIES = ("frequency_penalty", "presence_penalty")
_NOT_FOR_REASONERS = (*_PENALTIES, "stop", "logit_bias", "prediction")
_NOT_WHILE_REASONING = ("temperature", "top_p", "logprobs", "top_logprobs")
_ONLY_IN_CHAT = (*_NOT_FOR_REASONERS, "seed", "n", "logprobs", "stream_options")
_ONLY_IN_RESPONSES = ("include", "truncation", "max_tool_calls", "background")
_ONLY_AT_OPENAI = (
    *("logit_bias", "top_logprobs", "store", "metadata", "verbosity", "prediction"),
    *("safety_identifier", "stream_options"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
_UNKNOWN_TO = {
    "openai": ("top_k", "thinking", "output_config", "cache_control"),
    "claude": (*_ONLY_AT_OPENAI, *_PENALTIES, "seed", "logprobs", "n", "modalities"),
    "gemini": (*_ONLY_AT_OPENAI, "user", "output_config"),
}
_NEXT_EFFORT = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}


class Change(NamedTuple):
    name: str
    value: Any
    instead: dict[str, Any]
    """The parameters that take its place. With none, it is dropped."""
    why: str
    """A clause about the model, such as "it has no such parameter"."""


class Adapted(NamedTuple):
    params: dict[str, Any]
    api: Api = "chat"
    """`chat` also stands for the one endpoint of a vendor other than OpenAI."""
    changes: tuple[Change, ...] = ()
    rejected: tuple[Change, ...] = ()
    """What the user's own parameters would need. These changes were not made."""
    needs_responses: str = ""
    """Why chat completions would refuse the request, if they would."""
    reasons_within: int | None = None
    """An inherited token limit that the model's reasoning counts against."""


class _Request(NamedTuple):
    model: Abilities
    params: Params
    own: Params
    api: Api


def adapt(
    provider: str,
    model: str,
    inherited: Params,
    *,
    tools: bool = False,
    own: Params = MappingProxyType({}),
    api: Api = "chat",
    keep_api: bool = False,
) -> Adapted:
    """The request that `model` accepts, for one that was made for another model through `api`.

    `own` is what the user wrote for this model. It is never changed, and None in it removes a
    parameter. `keep_api` says the same of `api`.
    """
    known, params = abilities(provider, model), _given({**inherited, **own})
    need = _need_of_responses(known, params, tools)
    api = "responses" if need and not keep_api else api
    changes, rejected = list[Change](), list[Change]()
    for rule in _RULES[known.family]:
        for change in list(rule(_Request(known, params, own, api))):
            if change.name not in own:
                params = {k: v for k, v in params.items() if k != change.name}
                instead = {k: v for k, v in change.instead.items() if k not in {*own, *params}}
                params |= instead
                changes.append(change._replace(instead=instead))
            # A request is put into the Responses API's form as it is sent.
            elif known.family and not (api == "responses" and rule is _cap_name):
                rejected.append(change)
    caps = (params[name] for name in CAPS if name not in own and isinstance(params.get(name), int))
    within = next(caps, None) if thinks(known, params) else None
    return Adapted(params, api, tuple(changes), tuple(rejected), need, within)


def _given(params: Params) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _need_of_responses(model: Abilities, params: Params, tools: bool) -> str:
    if model.family != "openai":
        return ""
    if model.row.get("mode") == "responses":
        return "it answers nowhere else"
    if tools and model.version >= (5, 4) and is_reasoning(model, params):
        return "chat completions refuse tools while it reasons"
    return ""


def _drop(params: Params, names: tuple[str, ...], why: str) -> Iterator[Change]:
    return (Change(name, params[name], {}, why) for name in names if name in params)


def _not_default(params: Params) -> Params:
    return {k: v for k, v in params.items() if (k, v) not in (("temperature", 1), ("top_p", 1))}


def _other_apis(request: _Request) -> Iterator[Change]:
    params = request.params
    if request.api == "responses":
        yield from _drop(params, _ONLY_IN_CHAT, "the Responses API has no such parameter")
    elif request.model.family:
        why = "that belongs to the Responses API"
        yield from _drop(params, _ONLY_IN_RESPONSES, why)
        for name in ("reasoning", "text"):
            if isinstance(section := params.get(name), dict):
                yield Change(name, section, _in_chat_form(name, section), why)


def _in_chat_form(name: str, section: Params) -> dict[str, Any]:
    names = {path: each for each, path in SPELLINGS.items()}
    found = {names[path]: v for k, v in section.items() if (path := f"{name}.{k}") in names}
    match found.get("response_format"):
        case {"type": "json_schema", **schema}:
            found["response_format"] = {"type": "json_schema", "json_schema": schema}
    return found


def _cap_name(request: _Request) -> Iterator[Change]:
    model, params = request.model, request.params
    wrong: tuple[str, ...]
    if request.api == "responses":
        wrong, right = CAPS[:2], "max_output_tokens"
    elif model.family == "openai" and model.reasons:
        wrong, right = CAPS[::2], "max_completion_tokens"
    else:
        wrong, right = CAPS[2:], "max_tokens"
    why = "that is its name there" + (", and reasoning counts against it" if model.reasons else "")
    # The user's own limit, under any name, replaces the inherited one.
    replaced = any(request.own.get(name) is not None for name in CAPS)
    for name in filter(params.__contains__, CAPS):
        if replaced and name not in request.own and (model.family or name in wrong):
            yield Change(name, params[name], {}, "it has a limit of its own")
        elif name in wrong:
            yield Change(name, params[name], {right: params[name]}, why)


def _cap_size(request: _Request) -> Iterator[Change]:
    least = _LEAST_RESPONSES_CAP if request.api == "responses" else 0
    most = request.model.row.get("max_output_tokens")
    for name in CAPS:
        if isinstance(cap := request.params.get(name), int):
            if cap < least:
                yield Change(name, cap, {name: least}, "it takes no less")
            elif most and cap > most:
                yield Change(name, cap, {name: most}, "it takes no more")


def _unknown(request: _Request) -> Iterator[Change]:
    yield from _drop(request.params, _UNKNOWN_TO[request.model.family], "it has no such parameter")


def _openai_effort(request: _Request) -> Iterator[Change]:
    model, params = request.model, request.params
    effort = effort_of(params)
    if not model.reasons:
        yield from _drop(params, ("reasoning_effort", "reasoning"), "it does not reason")
        yield from _drop(params, ("verbosity",), "it has no such parameter")
    elif isinstance(effort, str) and model.lacks(f"{effort}_reasoning_effort"):
        name = "reasoning_effort" if "reasoning_effort" in params else "reasoning"
        level = _NEXT_EFFORT.get(effort, "medium")
        value = params[name] | {"effort": level} if name == "reasoning" else level
        yield Change(name, params[name], {name: value}, f"it has no effort `{effort}`")


def _openai_sampling(request: _Request) -> Iterator[Change]:
    model, params = request.model, request.params
    if model.reasons and request.api == "chat":
        yield from _drop(params, _NOT_FOR_REASONERS, "OpenAI's reasoning models reject it")
    if is_reasoning(model, params):
        why = "the model rejects it when reasoning is on"
        yield from _drop(_not_default(params), _NOT_WHILE_REASONING, why)


def _claude_sampling(request: _Request) -> Iterator[Change]:
    model, params = request.model, request.params
    if model.lacks("sampling_params") or model.version >= (4, 7):
        given = {k: v for k, v in params.items() if (k, v) != ("temperature", 1)}
        yield from _drop(given, ("temperature", "top_p", "top_k"), "it rejects sampling parameters")
    elif thinks(model, params):
        why = "the model rejects it when thinking is on"
        yield from _drop(_not_default(params), ("temperature", "top_p", "top_k"), why)
    elif isinstance(heat := params.get("temperature"), int | float) and heat > 1:
        yield Change("temperature", heat, {"temperature": 1}, "it takes no more")


def _claude_one_sampler(request: _Request) -> Iterator[Change]:
    if request.model.version >= (4, 1) and request.params.keys() >= {"temperature", "top_p"}:
        only_top_p = "top_p" in request.own and "temperature" not in request.own
        name = "temperature" if only_top_p else "top_p"
        yield from _drop(request.params, (name,), "it takes `temperature` or `top_p`, not both")


def _claude_options(request: _Request) -> Iterator[Change]:
    model, params = request.model, request.params
    choice = params.get("tool_choice")
    kind = choice.get("type") if isinstance(choice, dict) else choice
    unforced = model.lacks("forced_tool_use") or thinking_budget(model, params)
    if unforced and kind not in ("auto", "none"):
        yield from _drop(params, ("tool_choice",), "it cannot be forced to call a tool")
    if params.get("service_tier") not in ("auto", "standard_only"):
        yield from _drop(params, ("service_tier",), "it has no such tier")
    match params.get("thinking"):
        case {"type": "enabled"} as old if model.version >= (4, 7):
            yield Change("thinking", old, {"thinking": {"type": "adaptive"}}, "it takes no budget")


def _claude_output(request: _Request) -> Iterator[Change]:
    params = request.params
    if params.get("response_format") in ({"type": "json_object"}, {"type": "text"}):
        yield from _drop(params, ("response_format",), "it takes a schema, or no format")
    if isinstance(stop := params.get("stop"), str | list):
        given = [stop] if isinstance(stop, str) else stop
        kept = [each for each in given if str(each).strip()]
        if not kept or kept != given:
            instead = {"stop": kept} if kept else {}
            yield Change("stop", stop, instead, "it cannot stop at white space alone")


def _common_effort(request: _Request) -> Iterator[Change]:
    """Only OpenAI and the newest Claude have the efforts at either end."""
    model, effort = request.model, request.params.get("reasoning_effort")
    if effort in ("xhigh", "max") and not model.row.get(f"supports_{effort}_reasoning_effort"):
        instead = {"reasoning_effort": _NEXT_EFFORT[effort]}
        yield Change("reasoning_effort", effort, instead, f"it has no effort `{effort}`")
    elif effort == "none" and model.family == "claude" and not thinks(model, {}):
        yield from _drop(request.params, ("reasoning_effort",), "it thinks only when asked to")


def _claude_room(request: _Request) -> Iterator[Change]:
    budget = thinking_budget(request.model, request.params)
    for name in CAPS:
        if isinstance(cap := request.params.get(name), int) and cap <= budget:
            why = f"its limit must be over its thinking budget of {budget:,}"
            yield Change(name, cap, {name: cap + budget}, why)


def _gemini_options(request: _Request) -> Iterator[Change]:
    if request.model.version >= (3, 0):
        yield from _drop(request.params, _PENALTIES, "it has no such parameter")
    # litellm would ask for the expensive `priority` tier in its place.
    if request.params.get("service_tier") == "auto":
        yield from _drop(request.params, ("service_tier",), "it has no such tier")


_Rule = Callable[[_Request], Iterator[Change]]
_NAMES = (_other_apis, _cap_name)
_RULES: dict[str, tuple[_Rule, ...]] = {
    "": _NAMES,
    "openai": (*_NAMES, _unknown, _cap_size, _openai_effort, _openai_sampling),
    "claude": (
        *(*_NAMES, _unknown, _cap_size, _common_effort),
        *(_claude_sampling, _claude_one_sampler, _claude_options, _claude_output, _claude_room),
    ),
    "gemini": (*_NAMES, _unknown, _common_effort, _gemini_options),
}
"""Each rule sees what those before it have changed."""
