"""One turn of a chat from production. The app runs the tools, so no recorder takes part."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import structs

from noworse.core.errors import InputError
from noworse.core.messages import Message
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.providers.client import ModelClient, OnText
from noworse.harness.tasks.chat.caller import ChatCaller, opening, request_body
from noworse.harness.tasks.chat.reasoning import packed, restore
from noworse.harness.tasks.chat.result import NotTheResult
from noworse.harness.tasks.conversation import Conversation
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.live_request import (
    MALFORMED,
    LiveRequest,
    Violation,
    failure,
    misuse,
)
from noworse.harness.tasks.tools.tool_use import ToolUseScorer
from noworse.testgen.corpus.chat_fields import ROLES

_INSTRUCTIONS = ("system", "developer")


class ChatRequest(LiveRequest):
    takes_any_reply = True

    def __init__(
        self, messages: object, forbid: Sequence[str], has_prompt: bool, scorer: ToolUseScorer
    ) -> None:
        self._messages = _conversation(messages, has_prompt)
        super().__init__({"messages": self._messages}, forbid, {})
        self._scorer = scorer

    def thread(self) -> bytes:
        return msgspec.json.encode(next((m for m in self._messages if m["role"] == "user"), None))

    @staticmethod
    def shadow_case(given: dict[str, Any]) -> tuple[Any, int]:
        """All requests of one turn share the conversation up to the user's last words."""
        messages = given["messages"]
        spoken = (i for i in range(len(messages), 0, -1) if messages[i - 1].get("role") == "user")
        return messages[: next(spoken, len(messages))], len(messages)

    async def send(
        self, model: CallableModel, client: ModelClient, on_text: OnText | None = None
    ) -> Trial:
        bundle = model.bundle
        messages = opening(bundle, self._messages).messages
        restore(self._messages, messages, bundle.model)
        body = request_body(bundle, messages)
        body["stream"] = on_text is not None and body.get("stream", True)
        turn, reply = await _caller(model).turn(body, client, on_text)
        self.reasoning = packed(reply, bundle.model)
        if not all(call.id for call in turn.calls):
            turn = structs.replace(turn, calls=tuple(map(_identified, turn.calls)))
        return Trial(turn.outcome, (turn,), time.time())

    def violation(self, model: CallableModel, trial: Trial) -> Violation | None:
        (turn,) = trial.turns
        if turn.calls:
            earlier = Conversation(self._messages).calls
            return misuse(self._scorer.tool_use(self.case, [turn.calls], earlier)) or failure(trial)
        if failed := failure(trial):
            return failed
        try:
            _caller(model).result([turn])
        except NotTheResult:
            return Violation(MALFORMED, Outcome.UNPARSEABLE.value)
        return None


def _caller(model: CallableModel) -> ChatCaller:
    assert isinstance(model.caller, ChatCaller)
    return model.caller


def _identified(call: ToolCall) -> ToolCall:
    """Google gives a call no id, and the app needs one to answer it."""
    return structs.replace(call, id=call.id or f"call_{secrets.token_hex(8)}")


def _conversation(messages: object, has_system_prompt: bool) -> list[Message]:
    """Without the app's own opening instructions, where the bundle brings its own."""
    if not isinstance(messages, list) or not messages:
        raise InputError("`messages` must be a list of one message or more.")
    for place, message in enumerate(messages):
        if not isinstance(message, dict) or message.get("role") not in ROLES:
            raise InputError(f"`messages[{place}]` needs a `role`:", f"{', '.join(ROLES)}.")
    if not has_system_prompt:
        return messages
    for place, message in enumerate(messages):
        if message["role"] not in _INSTRUCTIONS:
            return messages[place:]
    raise InputError("`messages` holds only instructions.", "Add what the user said.")
