"""One call of a BAML function: BAML builds the request and parses the reply, and we send it."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

from msgspec import structs

from noworse.baml.runtime import Exchange, PastLimit, Runtime, Unparseable
from noworse.core.cases import Case
from noworse.core.trials import Outcome, Trial, Usage
from noworse.harness.providers.client import ModelClient
from noworse.harness.providers.faults import Fault, Kind, classify
from noworse.harness.providers.formats.detect import read_reply
from noworse.harness.providers.formats.reply import NotAReply, Reply, outcome_of
from noworse.harness.tasks.interface import answered, unanswered

_SELF_SIGNING = ("aws-bedrock", "vertex-ai")
"""These find their own credentials, so BAML has to make the call."""


class Member(NamedTuple):
    """One client that answers. A round-robin client has several."""

    runtime: Runtime
    provider: str
    label: str | None


class BamlCaller:
    def __init__(self, members: Sequence[Member]) -> None:
        self._first = members[0]
        self._members = cycle(members)

    async def warm_up(self) -> None:
        """Its source was compiled when it was made."""

    def request_text(self, case: Case) -> str:
        if self._first.provider in _SELF_SIGNING:
            return str(case.input)
        return self._first.runtime.request(case.input).body.decode()

    async def call(self, case: Case, client: ModelClient) -> Trial:
        runtime, provider, label = next(self._members)
        sender = (_BamlSender if provider in _SELF_SIGNING else _Sender)(runtime, case, client)
        turn = await client.turn(sender.send, label)
        if turn.outcome is not Outcome.ANSWERED:
            return unanswered([turn])
        try:
            if (text := sender.text()) != turn.text:
                turn = structs.replace(turn, text=text)
            # A tool call is no answer to a function.
            if not text.strip():
                return Trial(Outcome.EMPTY, (turn,), time.time())
            return answered([turn], _result(runtime, text))
        except Unparseable as error:
            outcome = Outcome.UNREAD if isinstance(error, PastLimit) else Outcome.UNPARSEABLE
            return Trial(outcome, (turn,), time.time(), error=str(error)[:600])


def _result(runtime: Runtime, text: str) -> Any:
    value = runtime.parse(text)
    if runtime.comes_from_thinking(text, value):
        raise Unparseable("BAML takes its result from the model's thinking, not from its answer.")
    return value


class _Sender:
    """Sends the request that BAML built."""

    def __init__(self, runtime: Runtime, case: Case, client: ModelClient) -> None:
        self._runtime, self._client = runtime, client
        self._request = runtime.request(case.input)
        self._body = b""

    async def send(self) -> Reply:
        request, local = self._request, self._client.local_url
        path = "responses" if request.url.endswith("/responses") else "chat/completions"
        url = f"{local}/{path}" if local else request.url
        reply = await self._client.http.post(url, request.headers, request.body)
        self._body = reply.body
        return reply

    def text(self) -> str:
        """What the user's app would parse, of the last reply. Raises `Unparseable`."""
        return self._runtime.reply_text(self._body)


class _BamlSender:
    """Lets BAML make the call."""

    def __init__(self, runtime: Runtime, case: Case, client: ModelClient) -> None:
        # BAML's own limit is only a backstop, which ends its request after ours has fired.
        self._call = partial(runtime.call, case.input, client.policy.timeout + 1)

    async def send(self) -> Reply:
        self._exchange = (await self._call())[-1]
        return _reply_of(self._exchange)

    def text(self) -> str:
        if self._exchange.failure:
            raise Unparseable(self._exchange.failure)
        return self._exchange.text or ""


def _reply_of(exchange: Exchange) -> Reply:
    if not exchange.status:
        raise Fault(Kind.UNREACHABLE, exchange.error or "No reply")
    if exchange.error:
        raise classify(exchange.status, exchange.headers, exchange.error)
    try:
        return read_reply(exchange.body)
    except NotAReply:
        if exchange.text is None:
            raise Fault(Kind.SERVER, "The reply could not be read", exchange.status) from None
    counted = exchange.input_tokens and exchange.output_tokens is not None
    usage = Usage(exchange.input_tokens or 0, exchange.output_tokens or 0) if counted else None
    return Reply(exchange.text, outcome_of(None, exchange.text), usage)
