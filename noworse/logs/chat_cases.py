"""A logged request as cases of a chat workflow. What differs from the spec goes into the case."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from noworse.core.messages import Message
from noworse.logs.conversations import Turns, cuts
from noworse.logs.entries import AS_SENT, Skip
from noworse.logs.settings import RecentSettings, Settings, settings_of
from noworse.testgen.corpus.system_prompt import (
    MARK,
    is_the_specs_agent,
    own_system,
    sends_prompt,
)

NO_SYSTEM = "The log holds no system prompt, so the spec's is sent"
OTHER_SYSTEM = "Another system prompt than the spec's was logged, and is sent in its place"
OTHER_TOOLS = "Other tools than the spec's were logged, and are sent in their place"
OTHER_SCHEMA = "Another schema than the spec's was logged, and is sent in its place"
UNKNOWN_TOOLS = "The log does not say which tools went with that prompt, so the spec's are sent"
HAND_OFF = re.compile(r"transfer_?(back_?)?to|hand_?off", re.IGNORECASE)


@dataclass(frozen=True)
class ChatTarget:
    """What the spec sends with every case."""

    prompt: str
    fields: dict[str, Any]
    """Its tools and parameters, as a request has them."""
    final: Collection[str]
    without_demonstrations: Callable[[list[Message]], list[Message]]
    check: Callable[[dict[str, Any]], object]
    """Raises `InputError` for an input that cannot be sent."""


class ChatCases:
    def __init__(self, target: ChatTarget, turns: Turns, redacted: Callable[[Any], Any]) -> None:
        self.target, self.turns, self._redacted = target, turns, redacted
        self.spec = _comparable(target.fields)
        self._settings = RecentSettings()
        self._plain_prompt = None if MARK.search(target.prompt) else [target.prompt]
        self._logs_tools: set[str] = set()
        self._logs_schema: set[str] = set()

    def drafts(
        self, messages: list[Message], fields: dict[str, Any], layout: str, notes: set[str]
    ) -> Iterator[tuple[dict[str, Any], bool]]:
        settings = self._settings.of(fields)
        own, messages = self._own_system(messages, notes)
        own |= self._own_settings(settings, layout, notes)
        if len(messages) > 1 and is_the_specs_agent(own):
            messages = self.target.without_demonstrations(messages)
        offered = own.get("tools", None if settings.tools is None else self.spec.tools)
        if offered is None and not self.spec.tools and settings.model and layout in AS_SENT:
            offered = []
        handed_over = None
        if messages[-1]["role"] != "user":
            handed_over = self._hand_off(messages, offered, not sends_prompt(own))
        if offered is None and self.spec.tools and not sends_prompt(own):
            notes.add(UNKNOWN_TOOLS)
        for cut in cuts(messages, self.turns, notes, handed_over):
            given = {"messages": cut.messages, **own}
            yield {"input": given, "tool_results": cut.tool_results}, cut.is_new

    def _own_system(
        self, messages: list[Message], notes: set[str]
    ) -> tuple[dict[str, Any], list[Message]]:
        """A system message further down is part of the conversation."""
        if not self.target.prompt:
            return {}, messages
        if not (start := system_count(messages)):
            notes.add(NO_SYSTEM)
            return {}, messages
        texts = [system_text(message["content"]) for message in messages[:start]]
        if texts == self._plain_prompt:
            return {}, messages[start:]
        if any(map(MARK.search, texts)):
            raise Skip(
                "its system message holds `{{ chat.system }}`, which has a meaning in a case"
            )
        own = own_system(texts, self.target.prompt)
        if not sends_prompt(own):
            notes.add(OTHER_SYSTEM)
        return own, messages[start:]

    def _own_settings(self, logged: Settings, layout: str, notes: set[str]) -> dict[str, Any]:
        """A request without tools had none if its log has been seen to record them."""
        own: dict[str, Any] = {}
        if logged.tools is not None:
            self._logs_tools.add(layout)
        if logged.response_format:
            self._logs_schema.add(layout)
        knows_tools = logged.tools is not None or (logged.model and layout in self._logs_tools)
        # `init --from` writes the spec's tools and schema redacted.
        if knows_tools and self._differs(_by_name, logged.tools, self.spec.tools):
            own["tools"] = logged.tools or []
            notes.add(OTHER_TOOLS)
        knows_schema = logged.response_format or (logged.model and layout in self._logs_schema)
        if knows_schema and self._differs(
            _schema, logged.response_format, self.spec.response_format
        ):
            own["schema"] = logged.response_format
            notes.add(OTHER_SCHEMA)
        for name, value in logged.params.items():
            if value != self.spec.params.get(name, _DEFAULTS.get(name)):
                notes.add(f"The log has another `{name}` than the spec, whose setting is sent")
        return own

    def _differs(self, compared: Callable[[Any], Any], logged: Any, own: Any) -> bool:
        if logged == own or compared(logged) == compared(own):
            return False
        return bool(compared(self._redacted(logged)) != compared(own))

    def _hand_off(self, messages: list[Message], offered: Any, is_other: bool) -> int | None:
        """The last message of an earlier agent since the user spoke, if there is one."""
        names = _by_name(self.spec.tools if offered is None else offered)
        last, waiting = None, False
        for position, message in enumerate(messages):
            if message["role"] == "user":
                last, waiting = None, False
            elif message["role"] != "tool":
                called = [call["function"]["name"] for call in message.get("tool_calls", ())]
                waiting = any(self._hands_off(name, names, offered, is_other) for name in called)
            elif waiting:
                last = position
        if last is not None and offered is None:
            raise Skip("is the turn of another agent, whose tools the log does not hold")
        return last

    def _hands_off(self, tool: str, names: Collection[str], offered: Any, is_other: bool) -> bool:
        if tool not in names:
            return is_other or offered is not None
        return is_other and (tool in self.target.final or bool(HAND_OFF.match(tool)))


_DEFAULTS = {"tool_choice": "auto", "parallel_tool_calls": True, "top_p": 1, "temperature": 1}
_DEFAULTS |= {"frequency_penalty": 0, "presence_penalty": 0}


def _comparable(fields: dict[str, Any]) -> Settings:
    try:
        return settings_of(fields)
    except Skip:
        return settings_of({"tools": fields["tools"]})


def _by_name(tools: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {str(tool["function"].get("name")): tool for tool in tools or ()}


def _schema(response_format: dict[str, Any] | None) -> Any:
    """Without its name, which most tracers do not keep."""
    named = (response_format or {}).get("json_schema")
    return named | {"name": None} if named else response_format


def system_count(messages: list[Message]) -> int:
    """How many system messages stand before the first other one."""
    for position, message in enumerate(messages):
        if message["role"] != "system":
            return position
    return 0


def system_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if not all("text" in part for part in content):
        raise Skip("its system message holds more than text")
    return "\n".join(part["text"] for part in content)
