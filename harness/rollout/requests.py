"""One live request, to a chat workflow or a BAML function: how it is sent, and how checked."""

import re
import secrets
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import structs

from noworse.core.cases import Case, RecordedResult
from noworse.core.errors import InputError, Where, suggest
from noworse.core.messages import Message
from noworse.core.shapes import Signature
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.providers.client import ModelClient
from noworse.harness.rollout.live_models import Listener, LiveModel, LiveModels
from noworse.harness.rollout.samples import user_turn
from noworse.harness.rollout.triggers import ERRORS, MALFORMED, UNAUTHORIZED
from noworse.harness.tasks.chat.caller import ChatCaller, opening, request_body
from noworse.harness.tasks.chat.reasoning import packed, restore
from noworse.harness.tasks.chat.result import NotTheResult
from noworse.harness.tasks.chat.task import ChatTask
from noworse.harness.tasks.conversation import Conversation
from noworse.harness.tasks.interface import ToolUse
from noworse.testgen.corpus.chat_fields import ROLES

_LIVE = Where("a live request")
_INSTRUCTIONS = ("system", "developer")
_SIGNAL_NAME = re.compile(r"[\w.-]{1,64}")
_encode = msgspec.json.encode


class Violation(NamedTuple):
    """What is wrong with a candidate's reply. It is stored, so it quotes no one's text."""

    kind: str
    reason: str


class LiveRequest(Protocol):
    is_chat: bool
    input: dict[str, Any]
    reasoning: tuple[str, ...]
    """That of the latest reply."""

    def thread(self) -> bytes:
        """Stands for the user where none is named: equal throughout a conversation."""

    def turn(self) -> bytes:
        """Equal for the requests that are one case to the shadow."""

    async def send(
        self, live_model: LiveModel, client: ModelClient, listener: Listener | None = None
    ) -> Trial: ...

    def violation(self, live_models: LiveModels, trial: Trial) -> Violation | None: ...


class ChatRequest:
    is_chat = True
    reasoning: tuple[str, ...] = ()

    def __init__(
        self, live_models: LiveModels, messages: object, forbid: Sequence[str] = ()
    ) -> None:
        if not isinstance(live_models.task, ChatTask):
            raise InputError("This migration is a BAML function.", "Use `Router.call`.")
        self.messages = _conversation(messages, bool(live_models.incumbent.model.bundle.prompt))
        self.input = {"messages": self.messages}
        self._forbid = _names(forbid)

    def thread(self) -> bytes:
        return _encode(next((each for each in self.messages if each["role"] == "user"), None))

    def turn(self) -> bytes:
        return _encode(user_turn(self.messages))

    async def send(
        self, live_model: LiveModel, client: ModelClient, listener: Listener | None = None
    ) -> Trial:
        caller = _chat_caller(live_model)
        messages = opening(caller.bundle, self.messages).messages
        restore(self.messages, messages, caller.bundle.model)
        body = request_body(caller.bundle, messages)
        body["stream"] = listener is not None and body.get("stream", True)
        turn, reply = await caller.turn(body, client, listener and partial(listener, live_model))
        self.reasoning = packed(reply, caller.bundle.model)
        if not all(call.id for call in turn.calls):
            turn = structs.replace(turn, calls=tuple(map(_identified, turn.calls)))
        return Trial(turn.outcome, (turn,), time.time())

    def violation(self, live_models: LiveModels, trial: Trial) -> Violation | None:
        assert live_models.candidate
        caller, (turn,) = _chat_caller(live_models.candidate), trial.turns
        if turn.calls:
            return _misuse(self._tool_use(live_models, turn.calls)) or _failure(trial)
        if failure := _failure(trial):
            return failure
        try:
            caller.result([turn])
        except NotTheResult:
            return Violation(MALFORMED, Outcome.UNPARSEABLE.value)
        return None

    def _tool_use(self, live_models: LiveModels, calls: Sequence[ToolCall]) -> ToolUse:
        assert isinstance(live_models.task, ChatTask)
        case = Case(id="", input=self.input, digest="", where=_LIVE, forbid=self._forbid)
        earlier = Conversation(self.messages).calls
        return live_models.task.tool_scorer.tool_use(case, [calls], earlier)


class FunctionRequest:
    is_chat = False
    reasoning: tuple[str, ...] = ()

    def __init__(
        self,
        live_models: LiveModels,
        arguments: dict[str, Any],
        forbid: Sequence[str] = (),
        tool_results: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(live_models.task, ChatTask):
            raise InputError("This migration is a chat workflow.", "Use `Router.chat`.")
        self.input = _arguments(arguments, live_models.task.signature)
        self._case = Case(
            id="",
            input=arguments,
            digest="",
            where=_LIVE,
            forbid=_names(forbid),
            tool_results=_recorded(tool_results) if tool_results else {},
        )

    def thread(self) -> bytes:
        return _encode(self.input)

    turn = thread

    async def send(
        self, live_model: LiveModel, client: ModelClient, listener: Listener | None = None
    ) -> Trial:
        return await live_model.model.caller.call(self._case, client)

    def violation(self, live_models: LiveModels, trial: Trial) -> Violation | None:
        return _failure(trial) or _misuse(live_models.task.tool_use(self._case, trial))


def plain_data(value: object) -> Any:
    """A copy, which the app may go on changing. Pydantic models and dataclasses become dicts."""
    try:
        return msgspec.json.decode(_encode(value, enc_hook=_fields))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The request is not plain data: {error}.") from None


def signal_name(name: str) -> str:
    if not _SIGNAL_NAME.fullmatch(name):
        raise InputError("This cannot name a signal.", "Use up to 64 letters, digits and . - _")
    return name


def _fields(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.model_dump(mode="json")


def _names(tools: Sequence[str]) -> tuple[str, ...]:
    """One name is a sequence of texts too, and its letters would forbid nothing."""
    return (tools,) if isinstance(tools, str) else tuple(tools)


def _failure(trial: Trial) -> Violation | None:
    if trial.outcome is Outcome.ANSWERED:
        return None
    last = trial.turns[-1].attempts[-1]
    if last.ok:
        return Violation(MALFORMED, trial.outcome.value)
    cause = f"HTTP {last.status}" if last.status else "no reply"
    return Violation(ERRORS, "timeout" if last.timed_out else cause)


def _misuse(tool_use: ToolUse) -> Violation | None:
    if not (tool_use.misses or tool_use.malformed):
        return None
    kind = UNAUTHORIZED if tool_use.unauthorized else MALFORMED
    return Violation(
        kind, ", ".join(miss.requirement for miss in tool_use.misses) or "malformed_call"
    )


def _chat_caller(live_model: LiveModel) -> ChatCaller:
    caller = live_model.model.caller
    assert isinstance(caller, ChatCaller)
    return caller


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


def _arguments(arguments: dict[str, Any], signature: Signature) -> dict[str, Any]:
    """BAML would pass over a misspelt optional one."""
    if not isinstance(arguments, dict):
        raise InputError(f"`{signature.name}` takes its arguments as a dict, by name.")
    for name in arguments.keys() - signature.parameters.keys():
        problem = f"`{signature.name}` has no parameter `{name}`."
        raise InputError(problem, suggest(name, signature.parameters))
    return arguments


def _recorded(results: Mapping[str, Any]) -> dict[str, tuple[RecordedResult, ...]]:
    try:
        return msgspec.convert(results, dict[str, tuple[RecordedResult, ...]])
    except msgspec.ValidationError as error:
        remedy = 'Write {"tool": [{"args": {...}, "result": ...}]}.'
        raise InputError(f"`tool_results` is not valid: {error}.", remedy) from None
