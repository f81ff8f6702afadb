"""One turn of a chat from production. The app runs the tools, so no recorder takes part."""

import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import structs

from noworse.core.errors import suggest
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.providers.client import ModelClient, OnText
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.tasks.chat.caller import ChatCaller, opening, request_body
from noworse.harness.tasks.chat.definition import ChatDefinition
from noworse.harness.tasks.chat.reasoning import carrying, restore, with_plain_ids
from noworse.harness.tasks.chat.request_limits import unsendable
from noworse.harness.tasks.chat.request_messages import legible, own_messages
from noworse.harness.tasks.chat.request_parts import SpecParts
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


class ChatRequest(LiveRequest):
    """`given` is a request in OpenAI's chat form. Raises `RefusedPart`."""

    takes_any_reply = True

    def __init__(
        self,
        given: Mapping[str, Any],
        forbid: Sequence[str],
        chat: ChatDefinition,
        spec_parts: SpecParts,
        scorer: ToolUseScorer,
    ) -> None:
        self._signed, own = own_messages(given.get("messages"), chat)
        self._given = given["messages"]
        self._overrides = spec_parts.overrides({k: v for k, v in given.items() if k != "messages"})
        # Reasoning cannot be redacted inside an id, so it stays out of the shadow's samples.
        self._messages = list(map(with_plain_ids, self._signed))
        super().__init__({"messages": self._messages, **own}, forbid, {})
        tools = [tool.name for tool in chat.arguments]
        for name in set(self.case.forbid).difference(tools):
            why = f"names `{name[:80]}`, which is not one of the tools."
            raise RefusedPart("forbid", why, suggest(name[:80], tools))
        self._scorer = scorer

    def thread(self) -> bytes:
        return msgspec.json.encode(next((m for m in self._messages if m["role"] == "user"), None))

    @staticmethod
    def shadow_case(given: dict[str, Any]) -> tuple[Any, int]:
        """All requests of one turn share the conversation up to the user's last words."""
        messages = given["messages"]
        spoken = (i for i in range(len(messages), 0, -1) if messages[i - 1].get("role") == "user")
        shared = messages[: next(spoken, len(messages))]
        return shared if len(given) == 1 else given | {"messages": shared}, len(messages)

    def unsendable(self, model: CallableModel) -> RefusedPart | None:
        vendor = _caller(model).route.vendor
        return next(unsendable(self._given, self._overrides, model.bundle, vendor), None)

    async def send(
        self, model: CallableModel, client: ModelClient, on_text: OnText | None = None
    ) -> Trial:
        bundle = model.bundle
        messages = opening(bundle, map(legible, self._messages), self.case.input).messages
        restore(self._signed, messages, bundle.model)
        body = request_body(bundle, messages) | self._overrides
        body["stream"] = on_text is not None and body.get("stream", True)
        turn, reply = await _caller(model).turn(body, client, on_text)
        self.declined = reply.declined
        if turn.calls:
            calls = carrying(list(map(_identified, turn.calls)), reply, bundle.model)
            turn = structs.replace(turn, calls=calls)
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
