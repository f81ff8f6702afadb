"""What a search is given. It reaches the task and the models through these callables alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from noworse.core.bundles import Bundle
from noworse.core.cases import Case, Miss
from noworse.core.evidence import Observation
from noworse.core.guards import Guard
from noworse.core.messages import Message
from noworse.core.trials import Trial, Usage
from noworse.core.verdicts import Budget


class ScoredTrial(Struct, frozen=True):
    """One scored answer to one case."""

    trial: Trial
    observation: Observation
    misses: tuple[Miss, ...] = ()

    @property
    def right(self) -> bool:
        """A malformed tool call counts against an answer, even if the model went on to fix it."""
        return bool(self.observation.passed) and not self.observation.malformed

    @property
    def wrong(self) -> bool:
        return not (self.right or self.observation.gap)

    @property
    def usages(self) -> list[Usage]:
        return [each.usage for turn in self.trial.turns for each in turn.attempts if each.usage]


class Prompt(Struct, frozen=True):
    """A point in the search."""

    instructions: str
    demonstrations: tuple[str, ...] = ()
    """The ids of the cases shown."""


class PromptForm(Protocol):
    """How a kind of task writes its prompts."""

    rules: str
    """What the reflection model must know to write valid instructions."""

    def complete(self, rewrite: str, instructions: str) -> str:
        """A rewrite of `instructions` that is prose alone, with the rest of them put back."""

    def fault(self, instructions: str) -> str | None:
        """Why the task cannot use these instructions."""

    def messages(self, instructions: str, case: Case, trial: Trial) -> tuple[Message, ...]:
        """The turns that demonstrate a right answer; empty where none can."""

    def bundle(self, instructions: str, messages: Sequence[Message]) -> Bundle:
        """The candidate with these instructions, followed by these turns."""


Evaluate = Callable[[Bundle, Sequence[Case], int], Sequence[ScoredTrial]]
"""The number says which repeat: a higher one is a new call."""
Reflect = Callable[[Sequence[Message]], str]


class SearchProblem(Struct, frozen=True, kw_only=True):
    incumbent: Bundle
    candidate: Bundle
    form: PromptForm
    evaluate: Evaluate
    reflect: Reflect
    cases: Sequence[Case]
    """Labelled training cases. No other case may be given to a search."""
    budget: Budget
    max_calls: int
    watched: frozenset[Guard] = frozenset()
    """The guards that failed a candidate whose average accuracy did not."""
    family: Mapping[str, str] = {}
    """By case id, a key that near-duplicates share."""
    private: frozenset[str] = frozenset()
    """Ids of cases that are scored, but shown neither in a prompt nor to the reflection model."""
    is_personal: Callable[[object], bool] = lambda _: False
    """Whether cases or answers hold personal data, and so are not shown either."""
    may_delete: bool = False
    """Whether a proposal may drop or reword the original's instructions."""
    known: Mapping[tuple[str, str], ScoredTrial] = {}
    """Trials that are already paid for, by bundle digest and case id."""
