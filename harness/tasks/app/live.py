"""One of an app's model calls in production. The app runs elsewhere, and has sent it to `serve`."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.messages import as_text
from noworse.core.trials import Outcome, ToolCall, Trial
from noworse.harness.providers.client import ModelClient, OnText
from noworse.harness.proxy.app_request import AppRequest, read_app_request
from noworse.harness.proxy.contents import (
    first_words,
    offered_tools,
    require_checkable,
    wants_json,
)
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.proxy.rewriting import rewritten
from noworse.harness.proxy.translation import Translator
from noworse.harness.proxy.upstream import Forwarded, Upstream
from noworse.harness.tasks.app.tools import AppToolValidator, as_requested
from noworse.harness.tasks.conversation import Conversation
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.live_request import MALFORMED, Violation, WholeRequest, failure, misuse
from noworse.harness.tasks.tools.tool_use import ToolUseScorer

_AT_THE_VENDOR = ("previous_response_id", "conversation", "prompt", "cachedContent")


class RequestCaller:
    """Sends one request of an app's. The app itself is run through `CallableModel.program`."""

    def __init__(
        self,
        upstream: Upstream,
        replacements: Mapping[str, str],
        is_candidate: bool = False,
        shares_storage: bool = True,
    ) -> None:
        self._upstream, self._replacements = upstream, replacements
        self.is_candidate = is_candidate
        self.shares_storage = shares_storage
        """Whether it sees what the incumbent's vendor has stored, and the other way round."""

    async def forward(self, asked: AppRequest, client: ModelClient) -> Forwarded:
        return await self._upstream.send(rewritten(asked, self._replacements), client, None)

    async def call(self, case: Case, client: ModelClient) -> Trial:
        turn = (await self.forward(read_request(case.input), client)).turn
        return Trial(turn.outcome, (turn,), time.time())

    async def warm_up(self) -> None:
        pass

    def request_text(self, case: Case) -> str:
        return as_text(case.input)


def read_request(given: Any) -> AppRequest:
    """From the form in which the shadow keeps one, and the drill is given one."""
    match given:
        case {"path": str(path), "body": dict(body)}:
            return read_app_request("", path, msgspec.json.encode({"model": ""} | body), {})
    remedy = 'Write one of its model calls: {"path": "chat/completions", "body": {...}}.'
    raise InputError("This is not a request of an app.", remedy)


class AppLiveRequest(WholeRequest):
    def __init__(
        self, asked: AppRequest, validator: AppToolValidator, other: CallableModel | None = None
    ) -> None:
        gemini = f"models/{asked.model}:" * (asked.dialect == "google")
        super().__init__({"path": gemini + asked.endpoint, "body": asked.body}, (), {})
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
        caller, body = _caller(model), self._asked.body
        if not caller.is_candidate:
            return None
        try:
            require_checkable(self._asked)
        except RefusedPart as part:
            return part
        stored = next((key for key in _AT_THE_VENDOR if body.get(key)), None)
        if stored and (self._needs_history or not caller.shares_storage):
            return RefusedPart(stored, "refers to what only the vendor can read.")
        if self._asked.wire == "responses" and not caller.shares_storage:
            why = "must be false: the incumbent could not go on from another vendor's reply."
            return None if body.get("store") is False else RefusedPart("store", why)
        return None

    async def send(
        self, model: CallableModel, client: ModelClient, on_text: OnText | None = None
    ) -> Trial:
        turn, self.response, _ = await _caller(model).forward(self._asked, client)
        return Trial(turn.outcome, (turn,), time.time())

    def violation(self, model: CallableModel, trial: Trial) -> Violation | None:
        (turn,), asked = trial.turns, self._asked
        if turn.calls:
            offered = offered_tools(asked)
            calls = [as_requested(call, offered, asked.content) for call in turn.calls]
            told = " ".join(text for call in calls for text in call.cited)
            use = ToolUseScorer(self._validator, told).tool_use(self.case, [calls], self._history())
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

    def _history(self) -> list[ToolCall]:
        if not self._needs_history:
            return []
        return list(Conversation(Translator().request(self._asked).body["messages"]).calls)


def _caller(model: CallableModel) -> RequestCaller:
    assert isinstance(model.caller, RequestCaller)
    return model.caller
