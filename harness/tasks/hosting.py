"""What the runner and a program that makes its own model calls know of each other."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.models import Price
from noworse.core.trials import Trial
from noworse.core.verdicts import Finding
from noworse.harness.providers.client import ModelClient

if TYPE_CHECKING:
    from noworse.harness.proxy.upstream import Forwarded
    from noworse.harness.tasks.interface import CallableModel

Send = Callable[[ModelClient], Awaitable["Forwarded"]]
RunCase = Callable[[Case], Awaitable[Trial]]

ALTERED = "altered-"
"""Begins the digest of a case whose input noworse has changed, and which the program may reject."""


class SourcePrompt(NamedTuple):
    """A system prompt, or the template of a first message, as it stands in a program's source."""

    step: str
    keys: frozenset[str]
    """Of its constant pieces, as in `Turn.constant`."""


class Refusal(InputError):
    """An error that `check` would have found, if it could be known before a call."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message, finding.fix or "", finding.where)
        self.finding = replace(finding, needs_run=True)


class Meter(Protocol):
    """For one side. Its requests go through the runner's clients, and under its spend cap."""

    side: "CallableModel"
    client: ModelClient
    """The side's own. Once it is stopped, so is the side."""

    async def paid(self, model: "CallableModel", tokens: int, send: Send) -> "Forwarded":
        """One request of about so many `tokens`. Raises `Halt` at the spend cap."""

    def void(self, problem: str, remedy: str) -> None:
        """Stop the side. No later run reuses its trials, or a rerun could get past the fault."""


class Program(Protocol):
    def running(self, meter: Meter) -> AbstractAsyncContextManager[RunCase]:
        """Its processes live no longer than this context."""

    def price_of(self, model: str) -> Price | None:
        """For another model that it calls, by `Attempt.model`."""

    @property
    def prompts(self) -> Sequence[SourcePrompt]: ...

    @property
    def cache_at(self) -> str | None:
        """The first file and line that name something that could hold earlier answers."""

    @property
    def optional_steps(self) -> Sequence[str]:
        """Those that a candidate may never take, by the user's word."""

    def outdated(self, case: Case, trial: Trial) -> bool:
        """Whether a trial of an earlier run no longer tells what the program would do."""
