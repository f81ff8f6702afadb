"""One call of a BAML function: BAML builds the request and parses the reply, and we send it."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

from noworse.baml.runtime import Runtime, Unparseable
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
        if provider in _SELF_SIGNING:
            turn = await client.turn(partial(_through_baml, runtime, case, client), label)
        else:
            request = runtime.request(case.input)
            url = f"{client.local_url}/chat/completions" if client.local_url else request.url
            turn = await client.turn(
                partial(client.http.post, url, request.headers, request.body), label
            )
        if turn.outcome is not Outcome.ANSWERED:
            return unanswered([turn])
        # A tool call is no answer to a function.
        if not turn.text.strip():
            return Trial(Outcome.EMPTY, (turn,), time.time())
        try:
            return answered([turn], runtime.parse(turn.text))
        except Unparseable as error:
            return Trial(Outcome.UNPARSEABLE, (turn,), time.time(), error=str(error)[:600])


async def _through_baml(runtime: Runtime, case: Case, client: ModelClient) -> Reply:
    # BAML's own limit is only a backstop, which ends its request after ours has fired.
    exchange = (await runtime.call(case.input, client.policy.timeout + 1))[-1]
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
