"""The line of the spec that fixes a request which its vendor has rejected."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from noworse.harness.providers.adaptations import as_params
from noworse.harness.providers.faults import Fault
from noworse.harness.providers.model_rules import CAPS

_SYNONYMS = (
    CAPS,
    ("stop", "stop_sequences"),
    ("reasoning_effort", "reasoning", "effort", "thinking", "thinking_level", "thinking_budget"),
    ("response_format", "text.format", "output_config.format", "response_json_schema"),
    ("verbosity", "text.verbosity"),
    ("frequency_penalty", "penalty"),
    ("presence_penalty", "penalty"),
    ("logprobs", "response_logprobs"),
)
"""What one parameter may be called by the time that a vendor sees it."""
_SECTIONS = ("generationConfig", "inference_configuration")
"""In a BAML client, `params` reaches inside these."""
_EVERYDAY_WORDS = ("user", "text", "stop", "n", "store", "tools", "include", "stream")
"""These name a parameter only in quotes."""
_ADDED_HERE: dict[str, dict[str, Any]] = {
    "stream": {"stream": False},
    "stream_options": {"stream": False},
    "include": {"include": []},
}
_OF_THE_CASE = re.compile(r"(messages|input|contents)\b")
_RESPONSES = "Give it `api: responses`, or its BAML client the provider `openai-responses`."


def remedy_for(fault: Fault, params: Mapping[str, Any]) -> str:
    """`params` are the bundle's. A remedy that names any other would change nothing."""
    on_responses = b'"input":' in fault.request and b'"messages":' not in fault.request
    if fault.status not in (0, 400, 404, 405, 422) or _OF_THE_CASE.match(fault.param or ""):
        return fault.remedy
    if not on_responses and re.search(r"v1/responses|Responses API", fault.message):
        return _RESPONSES
    if fault.status in (404, 405):
        lacking = " If the server has no Responses API, give it `api: chat`."
        return fault.remedy + (lacking if on_responses else "")
    if not re.search("`params:|client's options", fault.remedy):
        return fault.remedy
    if change := _change(fault, dict(_settable(params))):
        return f"Give it {as_params(change)}, or make that change in its BAML client."
    if "`params:" in fault.remedy and fault.status:
        return "That is none of its parameters. Check its tools, its schema and any gateway."
    return fault.remedy


def _change(fault: Fault, params: Mapping[str, Any]) -> dict[str, Any]:
    blamed = f"`{fault.param}`" if fault.param else fault.message
    # A name that is spelled as the vendor has it is a surer sign than a synonym.
    names = [name for name in params if _names(blamed, name.rpartition(".")[2])] or [
        name for name in params if any(_names(blamed, each) for each in _synonyms(name))
    ]
    if not names:
        return next((change for name, change in _ADDED_HERE.items() if _names(blamed, name)), {})
    if instead := re.search(r"[Uu]se ['`\"](\w+)['`\"] instead", fault.message):
        old = next((name for name in names if name != instead[1]), names[0])
        return {old: None, instead[1]: params[old]}
    return dict.fromkeys(names)


def _settable(params: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in params.items():
        if name in _SECTIONS and isinstance(value, dict):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        else:
            yield name, value


def _synonyms(name: str) -> list[str]:
    own = _plain(name.rpartition(".")[2])
    groups = (group for group in _SYNONYMS if own in map(_plain, group))
    return [each for group in groups for each in group]


def _names(text: str, name: str) -> bool:
    word = re.escape(_plain(name))
    pattern = rf"['`\"]{word}['`\".]" if name in _EVERYDAY_WORDS else rf"\b{word}\b"
    return re.search(pattern, _plain(text)) is not None


def _plain(text: str) -> str:
    """Google writes one name both as topP and as top_p."""
    return text.replace("_", "").lower()
