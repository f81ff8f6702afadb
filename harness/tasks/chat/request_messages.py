"""The messages of a live request: each reaches the model, or the request is refused."""

from collections.abc import Sequence
from typing import Any

from noworse.core.messages import MEDIA_PARTS, SYSTEM_ROLES, Message, as_text
from noworse.core.trials import ToolCall
from noworse.harness.proxy.exchange import RefusedPart, require_known, require_object
from noworse.harness.tasks.chat.definition import ChatDefinition
from noworse.harness.tasks.conversation import (
    NOT_CONTENT,
    Conversation,
    arguments_of,
    holds_reasoning,
)
from noworse.testgen.corpus.chat_fields import ROLES
from noworse.testgen.corpus.system_prompt import MARK, own_system, sends_prompt

_ECHOED = ("annotations", "parsed")
"""What the SDKs add to a reply, and no model reads."""
_TEXT_FIELDS = ("type", "text", "cache_control", *_ECHOED)
_FIELDS = {
    "assistant": ("role", "content", "name", "tool_calls", "refusal", *_ECHOED),
    "tool": ("role", "content", "name", "tool_call_id"),
}


def own_messages(messages: object, chat: ChatDefinition) -> tuple[list[Message], dict[str, Any]]:
    """Without the app's copy of the prompt and demonstrations: each side sends its own.

    With them comes what the app wrote inside the prompt, as a case would hold it.
    """
    if not isinstance(messages, list) or not messages:
        raise RefusedPart("messages", "must be a list of one message or more.")
    checked = [_checked(each, f"messages[{n}]") for n, each in enumerate(messages)]
    _require_calls(checked)
    start = next((n for n, m in enumerate(checked) if m["role"] not in SYSTEM_ROLES), len(checked))
    if chat.prompt and start == len(checked):
        raise RefusedPart("messages", "holds only instructions.", "Add what the user said.")
    talk = without_demonstrations(checked[start:], chat.demonstrations)
    if own := _inside_prompt(checked[:start], chat.prompt.strip()):
        return talk, own
    return _without_prompt(checked[:start], chat) + talk, {}


def _inside_prompt(instructions: list[Message], prompt: str) -> dict[str, Any]:
    texts = [_text(message.get("content")) for message in instructions]
    if not (texts and all(texts)) or any(prompt in text or MARK.search(text) for text in texts):
        return {}
    return own if sends_prompt(own := own_system(texts, prompt)) else {}


def _checked(given: object, place: str) -> Message:
    message = require_object(given, place)
    if (role := message.get("role")) not in ROLES:
        raise RefusedPart(place, "needs a `role`:", f"{', '.join(ROLES)}.")
    known = _FIELDS.get(role, ("role", "content", "name"))
    if role == "assistant":
        # Reasoning is a model's own notes, which no other model can be given.
        known += tuple(filter(holds_reasoning, message))
    require_known(message, known, place)
    content = message.get("content")
    for number, part in enumerate(content if isinstance(content, list) else ()):
        _require_part(part, role, f"{place}.content[{number}]")
    if role == "assistant" and isinstance(content, list):
        content = [_refusal_as_text(part) for part in content]
        message = message | {"content": content}
    if refusal := message.get("refusal"):
        said = [*content, refusal] if isinstance(content, list) else f"{content or ''}{refusal}"
        return {**message, "content": said, "refusal": None}
    return message


def _require_part(part: object, role: str, place: str) -> None:
    if not isinstance(part, str):
        kind = require_object(part, place).get("type")
        if role == "tool" and kind in MEDIA_PARTS:
            raise RefusedPart(place, "is not text, as a tool's result must be.")
        if kind in NOT_CONTENT and role != ("user" if kind == "tool_result" else "assistant"):
            raise RefusedPart(place, f"is a `{kind}`, which has no place in this role's message.")
        if kind == "text":
            require_known(require_object(part, place), _TEXT_FIELDS, place)


def _refusal_as_text(part: Any) -> Any:
    """Only OpenAI knows such a part."""
    is_refusal = isinstance(part, dict) and part.get("type") == "refusal"
    return {"type": "text", "text": part.get("refusal") or ""} if is_refusal else part


def legible(message: Message) -> Message:
    """Providers take no arguments but a JSON object, so any others are quoted inside one."""
    if not (calls := message.get("tool_calls")):
        return message
    return message | {"tool_calls": list(map(_legible_call, calls))}


def _legible_call(call: Message) -> Message:
    match call:
        case {"function": {"arguments": str(text)} as function}:
            if arguments_of(ToolCall("", "", text)) is None:
                quoted = as_text({"malformed_arguments": text})
                return call | {"function": {**function, "arguments": quoted}}
    return call


def _require_calls(messages: Sequence[Message]) -> None:
    """Every tool call is a function's, and every result follows its call."""
    waiting: list[Any] = []
    for number, message in enumerate(messages):
        place, is_result = f"messages[{number}]", message["role"] == "tool"
        blocks = _of_blocks(message, "tool_result", "tool_use_id")
        for answered in [message.get("tool_call_id")] if is_result else blocks:
            if not (answered in waiting or (waiting and not answered)):
                remedy = "Put it right after the assistant's message that holds its call."
                raise RefusedPart(place, "is a result that answers no tool call.", remedy)
            waiting.remove(answered or waiting[0])
        if not is_result:
            waiting = _call_ids(message.get("tool_calls") or [], f"{place}.tool_calls")
            waiting += _of_blocks(message, "tool_use", "id")


def _of_blocks(message: Message, kind: str, key: str) -> list[Any]:
    """In Anthropic's form, calls and results are parts of the content."""
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    return [p.get(key) for p in parts if isinstance(p, dict) and p.get("type") == kind]


def _call_ids(calls: object, place: str) -> list[Any]:
    if not isinstance(calls, list):
        raise RefusedPart(place, "must be a list.")
    for number, call in enumerate(calls):
        if require_object(call, f"{place}[{number}]").get("type") == "custom":
            raise RefusedPart(f"{place}[{number}]", "is not the call of a function.")
    return [call.get("id") for call in calls]


def _without_prompt(instructions: list[Message], chat: ChatDefinition) -> list[Message]:
    """What the app wrote before or after the prompt, in the same message, stays."""
    prompt = chat.prompt.strip()
    for number, message in enumerate(instructions if prompt else ()):
        before, found, after = _text(message.get("content")).partition(prompt)
        # Inside a sentence, the prompt's words mean something else.
        if found and not (before.rstrip(" ")[-1:].strip() or after[:1].strip()):
            parts = message["content"] if isinstance(message["content"], list) else ()
            if not chat.cache and any("cache_control" in part for part in parts):
                why = "marks the prompt for the cache, and the spec does not."
                raise RefusedPart(f"messages[{number}]", why, "Set `chat.cache`, or drop the mark.")
            rest = "\n\n".join(filter(None, (before.strip(), after.strip())))
            kept = [message | {"content": rest}] if rest else []
            return [*instructions[:number], *kept, *instructions[number + 1 :]]
    return instructions


def _text(content: object) -> str:
    """Empty if it holds anything but text."""
    match content:
        case str():
            return content.replace("\r\n", "\n")
        case [{"type": "text", "text": str(text), **others}, *rest] if others.keys() <= {
            "cache_control"
        }:
            following = _text(rest)
            return "" if rest and not following else f"{_text(text)}\n{following}"
    return ""


def without_demonstrations(talk: list[Message], shown: Sequence[Message]) -> list[Message]:
    size = len(shown)
    copied = 0 < size < len(talk) and (
        Conversation(talk[:size]).messages == Conversation(shown).messages
    )
    return talk[size:] if copied else talk
