"""A conversation that was recorded at one provider, in the form that all of them accept."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import structs

from noworse.core.messages import Message, as_text, objects_among, proposal
from noworse.core.trials import ToolCall

LOST_RESULT = {"error": "no_recorded_result", "message": "No result is recorded for this call."}
PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
"""OpenAI limits the length, and Anthropic the characters."""
MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")

_NO_OUTPUT = "(no output)"
_REASONING = ("thinking", "redacted_thinking", "reasoning")
NOT_CONTENT = (*_REASONING, "tool_use", "tool_result")


class Conversation:
    """Messages in OpenAI's form. Each call has an id of its own, and its result comes next."""

    def __init__(self, messages: Iterable[Message] = (), ids: re.Pattern[str] = PORTABLE_ID):
        self.messages: list[Message] = []
        self.turns: list[tuple[ToolCall, ...]] = []
        """The calls of each assistant message that has any, with their results as data."""
        self.repairs: set[str] = set()
        """What had to be changed."""
        self._valid_id = ids.fullmatch
        self._ids: set[str] = set()
        self._open: list[ToolCall] = []
        self._results: dict[int, Any] = {}
        for message in messages:
            self._add(message)
        self._close()

    @property
    def calls(self) -> list[ToolCall]:
        return [call for turn in self.turns for call in turn]

    def identified(self, call: ToolCall) -> ToolCall:
        """The call with its own id if that is valid and unused, and otherwise with a new one."""
        call_id, number = call.id, len(self._ids)
        while call_id in self._ids or not self._valid_id(call_id):
            call_id, number = f"call{number:05}", number + 1
        self._ids.add(call_id)
        return call if call_id == call.id else structs.replace(call, id=call_id)

    def answer(self, call: ToolCall) -> None:
        """Add the message that gives a call its result."""
        text = as_text(call.result)
        content = text if text.strip() else _NO_OUTPUT
        self.messages.append({"role": "tool", "tool_call_id": call.id, "content": content})

    def _add(self, message: Message) -> None:
        role, content = message.get("role"), message.get("content")
        if role == "tool":
            self._take(message.get("tool_call_id"), content)
            return
        for block in _blocks(content, "tool_result"):
            self._take(block.get("tool_use_id"), block.get("content"))
        if _blocks(content, *_REASONING) or any(map(holds_reasoning, message)):
            self.repairs.add("reasoning was left out")
        content = _spoken(content)
        calls = list(_calls(message)) if role == "assistant" else []
        # An empty turn of the assistant's is an error at Anthropic and Google.
        if content or calls or (role != "assistant" and isinstance(content, str)):
            self._close()
            blank = None if calls else ""
            named = {"name": message["name"]} if message.get("name") else {}
            self.messages.append({"role": role, "content": content or blank, **named})
            self._open = calls

    def _take(self, call_id: object, content: Any) -> None:
        """A result belongs to the first open call with its id, since logs reuse ids."""
        waiting = (i for i in range(len(self._open)) if i not in self._results)
        place = next((i for i in waiting if not call_id or self._open[i].id == str(call_id)), None)
        if place is None:
            self.repairs.add("a tool result that answers no call was left out")
        else:
            self._results[place] = _flattened(content)

    def _close(self) -> None:
        if not self._open:
            return
        if len(self._results) < len(self._open):
            self.repairs.add("a tool call with no result was answered with an error")
        calls = [
            structs.replace(self.identified(call), result=self._results.get(place, LOST_RESULT))
            for place, call in enumerate(self._open)
        ]
        self.messages[-1]["tool_calls"] = [proposal(sendable(call)) for call in calls]
        for call in calls:
            self.answer(call)
        self.turns.append(tuple(structs.replace(c, result=as_data(c.result)) for c in calls))
        self._open, self._results = [], {}


def sendable(call: ToolCall) -> ToolCall:
    """Providers reject a history that repeats a malformed name or arguments."""
    name = call.name if PORTABLE_ID.fullmatch(call.name[:40]) else "invalid_name"
    valid = call.arguments.strip() and arguments_of(call) is not None
    return ToolCall(call.id, name[:64], call.arguments if valid else "{}")


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """None unless they are a JSON object. Some servers send no text for no arguments."""
    found = as_data(call.arguments) if call.arguments.strip() else {}
    return found if isinstance(found, dict) else None


def as_data(value: Any) -> Any:
    """What a JSON text holds. Anything else stays as it is."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _calls(message: Message) -> Iterator[ToolCall]:
    for call in objects_among(message.get("tool_calls")):
        function = call["function"] if isinstance(call.get("function"), dict) else call
        yield _call(call, function.get("name"), function.get("arguments", function.get("args")))
    for block in _blocks(message.get("content"), "tool_use"):
        yield _call(block, block.get("name"), block.get("input"))


def _call(call: Message, name: object, arguments: Any) -> ToolCall:
    return ToolCall(str(call.get("id") or ""), str(name or ""), as_text(arguments or "{}"))


def _blocks(content: Any, *kinds: str) -> list[Message]:
    return [block for block in objects_among(content) if block.get("type") in kinds]


def holds_reasoning(key: str) -> bool:
    return key.startswith(("reasoning", "thinking"))


def _spoken(content: Any) -> Any:
    if not isinstance(content, list):
        return content if content is None else as_text(content)
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return [
        p for p in objects_among(parts) if p.get("type") not in NOT_CONTENT and p.get("text") != ""
    ]


def _flattened(content: Any) -> Any:
    texts = _blocks(content, "text")
    if texts and len(texts) == len(content):
        return "".join(as_text(block.get("text", "")) for block in texts)
    return "" if content is None else content
