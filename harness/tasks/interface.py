"""What the rest of the harness knows of a task, whatever its kind."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from msgspec import Struct

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.models import ModelFacts, Price
from noworse.core.results import Side
from noworse.core.shapes import Signature
from noworse.core.trials import Outcome, ToolCall, Trial, Turn
from noworse.core.verdicts import Finding
from noworse.harness.providers.client import ModelClient
from noworse.harness.providers.model_rules import Adapted
from noworse.harness.spec.catalog import Catalog
from noworse.harness.spec.migration import CandidateSpec, ModelSpec
from noworse.harness.spec.workspace import Workspace
from noworse.testgen.assertions.matching import Matching
from noworse.testgen.corpus.media import with_media

if TYPE_CHECKING:
    from noworse.baml.project import Project
    from noworse.harness.proxy.app_request import AppRequest
    from noworse.harness.tasks.hosting import Program
    from noworse.harness.tasks.live_request import LiveRequest, WholeRequest
    from noworse.harness.tasks.source_edits import SourceEdits
    from noworse.logs.importer import Target
    from noworse.optimizer.problem import PromptForm
    from noworse.redaction.redactor import Redactor

SHORTEST_SECRET = 8
"""A shorter key is a placeholder, such as `none`, and may well occur in ordinary text."""


class Caller(Protocol):
    async def call(self, case: Case, client: ModelClient) -> Trial:
        """Send what production would send, each round trip through `client.turn`."""

    async def warm_up(self) -> None:
        """Do now what would hold up the first request. It calls no model."""

    def request_text(self, case: Case) -> str:
        """The text of the first request, from which its size is estimated before any call."""


@dataclass(frozen=True, eq=False)
class CallableModel:
    """A bundle that is ready to be called."""

    bundle: Bundle
    facts: ModelFacts
    caller: Caller
    vendor: str
    """Who serves it, as `models:` and the price table name them. A BAML client may not say."""
    role: str = "candidate"
    """Keeps apart the stored trials of sides whose bundles are the same."""
    missing_keys: tuple[str, ...] = ()
    secrets: tuple[str, ...] = field(default=(), repr=False)
    member_prices: dict[str, Price] = field(default_factory=dict)
    """By `Attempt.model`, for a client that has several."""
    pinned: dict[tuple[str, int], Trial] = field(default_factory=dict, repr=False)
    """Trials that stand in for calls, however old they are, by case digest and repeat."""
    adapted: Adapted = field(default_factory=lambda: Adapted({}))
    """What was changed so that the model takes its requests, and what it will still reject."""
    program: "Program | None" = field(default=None, repr=False)
    """What makes the calls in the place of `caller`, if the user's own code does."""
    fallbacks: "Sequence[Callable[[], CallableModel]]" = field(default=(), repr=False)
    """Each makes a model that live traffic turns to next. They are no part of the bundle."""
    outdated: Callable[[Case, Trial], bool] | None = field(default=None, repr=False)
    """Whether a stored trial was shaped by something outside the bundle that has changed."""

    @property
    def name(self) -> str:
        return self.bundle.name

    @cached_property
    def key(self) -> str:
        return f"{self.bundle.digest}:{self.role}"

    def entry(self, catalog: Catalog) -> ModelSpec | None:
        return catalog.entry(self.vendor, self.bundle.model)

    def uncalled(self) -> Side:
        """Its part in a result, before any call."""
        return Side(bundle=self.bundle, facts=self.facts)

    def cost(self, turns: Sequence[Turn]) -> float | None:
        """USD for every attempt, at the higher price; None if one that succeeded has no usage."""
        costs = self.costs(turns)
        return None if costs is None else max(costs)

    def costs(self, turns: Sequence[Turn]) -> tuple[float, float] | None:
        """The same by each of the two price tables."""
        first = second = 0.0
        for turn in turns:
            for attempt in turn.attempts:
                price = self._price_of(attempt.model) if attempt.model else self.facts.price
                if attempt.usage and price:
                    one, other = price.costs(attempt.usage)
                    first, second = first + one, second + other
                elif attempt.ok:
                    return None
        return first, second

    def _price_of(self, model: str) -> Price | None:
        if self.program:
            return self.program.price_of(model)
        return self.member_prices.get(model, self.facts.price)


ARGUMENTS_PATH = "calls.args"


class MadeCall(NamedTuple):
    """A well-formed call of a tool."""

    name: str
    args: dict[str, Any]
    turn: int
    read_only: bool = False
    path: str = ARGUMENTS_PATH
    """Where its arguments are in the result, as `match` names them."""
    matching: Matching | None = None


class CallFault(NamedTuple):
    """What is wrong with one call, whatever the case expects."""

    place: int
    """Among all the calls of the trial."""
    miss: Miss
    malformed: bool = False
    unauthorized: bool = False


class ToolUse(Struct, frozen=True):
    """How a trial used its tools."""

    misses: tuple[Miss, ...] = ()
    unauthorized: int = 0
    malformed: int = 0
    cost: float = 0.0
    calls: tuple[MadeCall, ...] = ()
    fields: Any = None
    """The result without its calls. None where models are compared on the result as it is."""
    reply: bool = False
    """Whether the result's `text` holds words for the user."""
    faults: tuple[CallFault, ...] = ()
    turns: Sequence[Sequence[ToolCall]] = ()
    """All the calls that were judged, by turn."""

    def well_formed(self, calls: Sequence[Any]) -> list[Any]:
        """Of a list that has an item for each call of the trial."""
        malformed = {fault.place for fault in self.faults if fault.malformed}
        return [call for place, call in enumerate(calls) if place not in malformed]


class ReleaseParts(NamedTuple):
    """What a release file holds of a task."""

    spec: dict[str, Any]
    """Keys of the migration."""
    sources: dict[str, dict[str, str]]
    """For each side, its files by name."""


class Task(ABC):
    """One migration's feature. A kind of task is a subclass, in a folder of its own.

    tests/tasks/test_contract.py holds every kind to this interface.
    """

    description: ClassVar[str]
    """For messages: "a BAML function"."""
    router_method: ClassVar[str]
    """The method of `Router` that takes its requests."""
    served: ClassVar[bool] = False
    """Whether `noworse serve` can take them too."""
    routes_requests: ClassVar[bool] = False
    """Whether a router gets its single model calls, by `whole_request`, and not its inputs."""
    probe_input: ClassVar[dict[str, Any] | None] = None
    """An input that every task of this kind can answer, if there is one."""
    has_test_blocks: ClassVar[bool] = False

    signature: Signature
    source: str
    """The hash of the user's files that define it."""
    test_project: "Project | None" = None
    """Where its cases can run as BAML test blocks, if it `has_test_blocks`."""

    def __init__(self, workspace: Workspace, migration: str) -> None:
        self.workspace = workspace
        self.migration = migration
        self.spec = workspace.spec.migrations[migration]

    @classmethod
    def load(cls, workspace: Workspace, migrations: Sequence[str]) -> list[Self]:
        """Several at once, so that they can share their source. Raises `InputError`."""
        return [cls(workspace, name) for name in migrations]

    # Its models

    @abstractmethod
    def incumbent(self) -> CallableModel: ...

    @abstractmethod
    def candidate(self, choice: CandidateSpec) -> CallableModel: ...

    @abstractmethod
    def revised(self, choice: CandidateSpec, bundle: Bundle) -> CallableModel:
        """The candidate with the name, prompt and demonstrations of `bundle`.

        Raises `InputError` if those do not compile.
        """

    @abstractmethod
    def freeform(self, choice: CandidateSpec | None) -> CallableModel:
        """A model (None: the incumbent) without the task's prompt or token cap. A case's input is
        `{"messages": [{"role", "content"}]}`, and the reply is the text of the last turn."""

    # Checking and scoring

    @abstractmethod
    def findings(self, cases: Sequence[Case], models: Sequence[CallableModel]) -> list[Finding]:
        """What is wrong with the task's own prompts, tools and tests."""

    @abstractmethod
    def tool_use(self, case: Case, trial: Trial) -> ToolUse: ...

    def round_trips(self, case: Case) -> int:
        """How many requests a right answer is likely to take."""
        return 1

    def with_prompt(self, candidate: Bundle, trials: Sequence[Trial]) -> Bundle | None:
        """The candidate, under the same hash, with the prompt from which a repair starts.

        None if these trials of it show no prompt that could be changed.
        """
        return candidate

    @abstractmethod
    def prompt_form(self, candidate: Bundle) -> "PromptForm":
        """How the optimizer writes this candidate's prompts."""

    @abstractmethod
    def log_target(self, redactor: "Redactor | None") -> "Target":
        """How a logged request becomes one of its cases."""

    # Calls from another machine

    def files(self) -> dict[Path, bytes]:
        """All that it takes, besides the spec and the keys, to load it elsewhere. No case."""
        return {}

    def portable(self, given: dict[str, Any]) -> dict[str, Any]:
        """A case's input, with no reference to a file on this machine."""
        return with_media(given)

    # Production

    def require_incumbent_in_source(self) -> None:
        """Raises `InputError` if the user's source calls something else than the incumbent."""
        return

    @classmethod
    def live_differences(cls, now: Bundle, then: Bundle) -> list[str]:
        """The parts that differ, of those that shape a live request and its reply."""
        return now.differences(then)

    @abstractmethod
    def edit_source(self, edits: "SourceEdits", choice: CandidateSpec, winner: Bundle) -> None:
        """Add the edits that make the user's source call `winner`."""

    @abstractmethod
    def unapplied(self, choice: CandidateSpec, winner: Bundle) -> list[str]:
        """The parts of `winner` that the user's source does not have."""

    @abstractmethod
    def live_request(
        self, given: Any, forbid: Sequence[str] = (), tool_results: Any = None
    ) -> "LiveRequest":
        """`given` is an input, as a case has it. Raises `InputError` if it does not fit."""

    def whole_request(self, asked: "AppRequest") -> "WholeRequest":
        """For a task that `routes_requests`."""
        raise NotImplementedError

    @abstractmethod
    def release_parts(self, choice: CandidateSpec, winner: Bundle) -> ReleaseParts:
        """Raises `InputError` if they would hold a secret."""

    @classmethod
    @abstractmethod
    def from_release(
        cls, workspace: Workspace, migration: str, release: "ReleasedSide"
    ) -> tuple["Task", CallableModel]:
        """One side of what `release_parts` gave, with no project around it."""


class ReleasedSide(NamedTuple):
    is_candidate: bool
    bundle: Bundle
    incumbent: Bundle
    sources: dict[str, str]


def unanswered(turns: Sequence[Turn]) -> Trial:
    """The trial whose last turn was refused, cut off, empty or lost."""
    last = turns[-1]
    error = last.attempts[-1].error if last.attempts else None
    return Trial(last.outcome, tuple(turns), time.time(), error=error)


def answered(turns: Sequence[Turn], value: Any) -> Trial:
    return Trial(Outcome.ANSWERED, tuple(turns), time.time(), value)
