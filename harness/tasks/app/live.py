"""One of an app's model calls in production. The app runs elsewhere, and has sent it to `serve`."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.messages import as_text
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.providers.client import ModelClient, OnText
from noworse.harness.providers.faults import Fault
from noworse.harness.proxy.app_request import AppRequest, read_app_request
from noworse.harness.proxy.contents import (
    first_words,
    offered_tools,
    require_checkable,
    wants_json,
)
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.proxy.passing import OF_THE_FORMAT
from noworse.harness.proxy.relay import SIDE_HEADER, Connection, Relay
from noworse.harness.proxy.rewriting import rewritten
from noworse.harness.proxy.translation import Translator
from noworse.harness.proxy.upstream import Forwarded, Upstream
from noworse.harness.tasks.app.tools import AppToolValidator, as_requested
from noworse.harness.tasks.conversation import Conversation
from noworse.harness.tasks.interface import SHORTEST_SECRET, CallableModel
from noworse.harness.tasks.live_request import MALFORMED, Violation, WholeRequest, failure, misuse
from noworse.harness.tasks.tools.tool_use import ToolUseScorer

_AT_THE_VENDOR = ("previous_response_id", "prompt", "cachedContent")
_HELLO = [{"role": "user", "content": "Hello"}]
_CHANGED_AT_THE_VENDOR = ("conversation", "container")


class RequestCaller:
    """Sends one request of an app's. The app itself is run through `CallableModel.program`."""

    def __init__(
        self,
        upstream: Upstream,
        replacements: Mapping[str, str],
        is_candidate: bool = False,
        shares_storage: bool = True,
    ) -> None:
        self.upstream, self._replacements = upstream, replacements
        self.is_candidate = is_candidate
        self.shares_storage = shares_storage
        """Whether it sees what the incumbent's vendor has stored, and the other way round."""

    async def forward(
        self, asked: AppRequest, client: ModelClient, relay: Relay | None = None
    ) -> Forwarded:
        return await self.upstream.send(rewritten(asked, self._replacements), client, None, relay)

    async def call(self, case: Case, client: ModelClient) -> Trial:
        turn = (await self.forward(read_request(case.input), client)).turn
        return Trial(turn.outcome, (turn,), time.time())

    async def warm_up(self) -> None:
        """Starting the translator takes seconds, which no user and no trigger should notice."""
        if self.is_candidate and not self.shares_storage:
            with suppress(Fault):
                await self.upstream.route.request({"model": "", "messages": _HELLO})

    def request_text(self, case: Case) -> str:
        return as_text(case.input)


def read_request(given: Any) -> AppRequest:
    """From the form in which the shadow keeps one, and the drill is given one."""
    match given:
        case {"path": str(path), "body": dict(body)}:
            headers = given.get("headers") if isinstance(given.get("headers"), dict) else {}
            return read_app_request("", path, msgspec.json.encode({"model": ""} | body), headers)
    remedy = 'Write one of its model calls: {"path": "chat/completions", "body": {...}}.'
    raise InputError("This is not a request of an app.", remedy)


class AppLiveRequest(WholeRequest):
    def __init__(
        self, asked: AppRequest, validator: AppToolValidator, other: CallableModel | None = None
    ) -> None:
        gemini = f"models/{asked.model}:" * (asked.dialect == "google")
        given = {"path": gemini + asked.endpoint, "body": asked.body}
        headers = {name: asked.headers[name] for name in OF_THE_FORMAT if name in asked.headers}
        super().__init__(given | {"headers": headers} if headers else given, (), {})
        self.other = other
        self._asked, self._validator = asked, validator

    def thread(self) -> bytes:
        body = self._asked.body
        named = body.get("user") or body.get("safety_identifier")
        if isinstance(metadata := body.get("metadata"), dict):
            named = named or metadata.get("user_id")
        return str(named or first_words(self._asked)).encode(errors="replace")

    def unsendable(self, model: CallableModel) -> RefusedPart | None:
        """The incumbent gets all that the app sends. A candidate gets what can be taken back."""
        caller = _caller(model)
        return _refusal(self._require_sendable, caller) if caller.is_candidate else None

    @property
    def replayable(self) -> bool:
        # Earlier turns at the vendor were not redacted, and no reviewer could see them.
        unseen = self._asked.body.get("previous_response_id")
        return not (unseen or _refusal(_require_no_effect, self._asked))

    def readable(self) -> dict[str, Any]:
        """In one form for every vendor, and without the model's name."""
        try:
            body = Translator().request(self._asked).body
        except RefusedPart:
            return {"request": as_text({k: v for k, v in self._asked.body.items() if k != "model"})}
        more = {key: as_text(body[key]) for key in body if key in ("tools", "response_format")}
        return {"messages": _without_files(body["messages"]), **more}

    def _require_sendable(self, caller: RequestCaller) -> None:
        asked, elsewhere = self._asked, self.way_back and not caller.shares_storage
        _require_no_effect(asked)
        stored = next((key for key in _AT_THE_VENDOR if asked.body.get(key)), None)
        if stored and (self._needs_history or elsewhere):
            raise RefusedPart(stored, "refers to what only the vendor can read.")
        if asked.wire == "responses" and elsewhere and asked.body.get("store") is not False:
            why = (
                "must be false: the incumbent could not go on from another vendor's reply. "
                "Set `openai_store=False` in Pydantic AI's model settings, or `store=False` in the "
                "Agents SDK's."
            )
            raise RefusedPart("store", why)
        caller.upstream.require_translatable(asked)
        # A call could not be checked against a history that cannot be read.
        _ = self._history

    async def send(
        self, model: CallableModel, client: ModelClient, on_text: OnText | None = None
    ) -> Trial:
        return await self._relayed(model, client, self.connection, None)

    async def send_guarded(self, model: CallableModel, client: ModelClient) -> Trial:
        # Only its end shows whether it is JSON.
        connection = None if wants_json(self._asked) else self.connection
        return await self._relayed(model, client, connection, client.policy.timeout)

    async def _relayed(
        self,
        model: CallableModel,
        client: ModelClient,
        connection: Connection | None,
        patience: float | None,
    ) -> Trial:
        caller, self.response = _caller(model), None
        side = None if self.other else "candidate" if caller.is_candidate else "incumbent"
        secrets = [each for each in model.secrets if len(each) >= SHORTEST_SECRET]
        relay = Relay(connection, side, secrets, patience)
        turn, response, _ = await caller.forward(self._asked, client, relay)
        self.response = response if turn.attempts[-1].ok else relay.own
        if side and self.response is not None:
            self.response.headers[SIDE_HEADER] = side
        return Trial(turn.outcome, (turn,), time.time())

    def violation(self, model: CallableModel, trial: Trial) -> Violation | None:
        (turn,), asked = trial.turns, self._asked
        if turn.calls:
            offered = offered_tools(asked)
            calls = [as_requested(call, offered, asked.content) for call in turn.calls]
            told = " ".join(text for call in calls for text in call.cited)
            use = ToolUseScorer(self._validator, told).tool_use(self.case, [calls], self._history)
            return misuse(use) or failure(trial)
        if trial.outcome is Outcome.ANSWERED and wants_json(asked):
            try:
                msgspec.json.decode(turn.text)
            except (ValueError, RecursionError):
                return Violation(MALFORMED, Outcome.UNPARSEABLE.value)
        return failure(trial)

    @cached_property
    def _needs_history(self) -> bool:
        return any(tool.after for tool in self._validator.tools.values())

    @cached_property
    def _history(self) -> list[ToolCall]:
        if not self._needs_history:
            return []
        return list(Conversation(Translator().request(self._asked).body["messages"]).calls)


def _require_no_effect(asked: AppRequest) -> None:
    """Raises `RefusedPart` where a reply that nobody uses would still change something."""
    require_checkable(asked)
    why = "is changed by every reply, even one that is kept back."
    for key in _CHANGED_AT_THE_VENDOR:
        if asked.body.get(key):
            raise RefusedPart(key, why)
    if any(isinstance(tool.get("container"), str) for tool in asked.body.get("tools") or ()):
        raise RefusedPart("container", why)


def _without_files(value: Any) -> Any:
    """In a case, `file` names one on this machine, which a request must not get shown."""
    if isinstance(value, list):
        return list(map(_without_files, value))
    if isinstance(value, dict) and not isinstance(value.get("file"), str):
        return {key: _without_files(item) for key, item in value.items()}
    return as_text(value) if isinstance(value, dict) else value


def _refusal(require: Callable[[Any], None], subject: object) -> RefusedPart | None:
    try:
        require(subject)
    except RefusedPart as part:
        return part
    except (LookupError, TypeError, AttributeError, ValueError):
        return RefusedPart("body", "is not in its vendor's format.")
    return None


def _caller(model: CallableModel) -> RequestCaller:
    assert isinstance(model.caller, RequestCaller)
    return model.caller
