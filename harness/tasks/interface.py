"""The one interface behind BAML functions and chat workflows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from msgspec import Struct

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.models import ModelFacts, Price
from noworse.core.results import Side
from noworse.core.shapes import Signature
from noworse.core.trials import Outcome, Trial, Turn
from noworse.core.verdicts import Finding
from noworse.harness.providers.client import ModelClient
from noworse.harness.spec.migration import CandidateSpec

SHORTEST_SECRET = 8
"""A shorter key is a placeholder, such as `none`, and may well occur in ordinary text."""


class Caller(Protocol):
    async def call(self, case: Case, client: ModelClient) -> Trial:
        """Send what production would send, each round trip through `client.turn`."""

    def request_text(self, case: Case) -> str:
        """The text of the first request, from which its size is estimated before any call."""


@dataclass(frozen=True, eq=False)
class CallableModel:
    """A bundle that is ready to be called."""

    bundle: Bundle
    facts: ModelFacts
    caller: Caller
    role: str = "candidate"
    """Keeps apart the stored trials of sides whose bundles are the same."""
    missing_keys: tuple[str, ...] = ()
    secrets: tuple[str, ...] = field(default=(), repr=False)
    member_prices: dict[str, Price] = field(default_factory=dict)
    """By `Attempt.model`, for a client that has several."""
    pinned: dict[tuple[str, int], Trial] = field(default_factory=dict, repr=False)
    """Trials that stand in for calls, however old they are, by case digest and repeat."""

    @property
    def name(self) -> str:
        return self.bundle.name

    @cached_property
    def key(self) -> str:
        return f"{self.bundle.digest}:{self.role}"

    def uncalled(self) -> Side:
        """Its part in a result, before any call."""
        return Side(bundle=self.bundle, facts=self.facts)

    def cost(self, turns: Sequence[Turn]) -> float | None:
        """USD for every attempt; None if one that succeeded reported no usage."""
        total = 0.0
        for turn in turns:
            for attempt in turn.attempts:
                price = self.member_prices.get(attempt.model or "", self.facts.price)
                if attempt.usage and price:
                    total += price.cost(attempt.usage)
                elif attempt.ok:
                    return None
        return total


class ToolUse(Struct, frozen=True):
    """How a trial used its tools."""

    misses: tuple[Miss, ...] = ()
    unauthorized: int = 0
    malformed: int = 0
    cost: float = 0.0
    decision: Any = None
    """What stands for the answer when models are compared, if that is not the result itself."""


class Task(Protocol):
    signature: Signature
    source: str
    """The hash of the user's files that define it."""

    def incumbent(self) -> CallableModel: ...

    def candidate(self, choice: CandidateSpec) -> CallableModel: ...

    def revised(
        self,
        choice: CandidateSpec,
        name: str,
        prompt: str,
        demonstrations: tuple[dict[str, Any], ...] = (),
    ) -> CallableModel:
        """The candidate with another prompt. Raises `InputError` if that does not compile."""

    def freeform(self, choice: CandidateSpec | None) -> CallableModel:
        """A model (None: the incumbent) without the task's prompt or token cap. A case's input is
        `{"messages": [{"role", "content"}]}`, and the reply is the text of the last turn."""

    def tool_use(self, case: Case, trial: Trial) -> ToolUse: ...

    def findings(self, cases: Sequence[Case], models: Sequence[CallableModel]) -> list[Finding]:
        """What is wrong with the task's own prompts, tools and tests."""


def unanswered(turns: Sequence[Turn]) -> Trial:
    """The trial whose last turn was refused, cut off, empty or lost."""
    last = turns[-1]
    error = last.attempts[-1].error if last.attempts else None
    return Trial(last.outcome, tuple(turns), time.time(), error=error)


def answered(turns: Sequence[Turn], value: Any) -> Trial:
    return Trial(Outcome.ANSWERED, tuple(turns), time.time(), value)
