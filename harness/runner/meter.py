"""Pays for a program's requests one by one, since nobody knows ahead how many a case takes."""

from typing import TYPE_CHECKING

from noworse.core.errors import Halt
from noworse.core.trials import Usage
from noworse.harness.providers.client import ModelClient
from noworse.harness.tasks.hosting import Send
from noworse.harness.tasks.interface import CallableModel

if TYPE_CHECKING:
    from noworse.harness.proxy.upstream import Forwarded
    from noworse.harness.runner.runner import Runner


class RequestMeter:
    def __init__(self, runner: "Runner", side: CallableModel, client: ModelClient) -> None:
        self.side, self.client = side, client
        self._runner = runner

    def void(self, problem: str, remedy: str) -> None:
        self.client.stop(problem, remedy)
        self._runner.void(self.side)

    async def paid(self, model: CallableModel, tokens: int, send: Send) -> "Forwarded":
        runner, price = self._runner, model.facts.price
        account = runner.account(model)
        client = account.client or await runner.client_for(model)
        assert price
        reserved = max(account.highest_cost, price.cost(Usage(tokens, 1)))
        try:
            await runner.spend_cap.reserve(reserved)
        except Halt as halt:
            runner.stop(halt)
            raise
        charged = reserved
        try:
            forwarded = await send(client)
            if (cost := self.side.cost([forwarded.turn])) is not None:
                charged, account.highest_cost = cost, max(account.highest_cost, cost)
        finally:
            runner.spend_cap.settle(reserved, charged)
            runner.account(self.side).spent += charged
        self.client.error = self.client.error or client.error
        return forwarded
