"""The result of a run, from which every report is made. It is stored, so it is a format."""

from typing import Any, Literal

from msgspec import Struct

from noworse.core.bundles import Bundle
from noworse.core.cases import Miss
from noworse.core.evidence import Estimate, Figures, Sampling, UnauthorizedCall
from noworse.core.free_text import FreeTextAudit, Standard
from noworse.core.messages import Message, spoken
from noworse.core.models import ModelFacts
from noworse.core.trials import Outcome, ToolCall
from noworse.core.verdicts import Budget, Decision, Finding, Verdict

ChangeKind = Literal["broke", "fixed", "flaky", "differs", "critical", "unauthorized"]


class Timing(Struct, frozen=True):
    """How one side's calls ran, on all cases or on those of one tag."""

    quantiles_ms: tuple[float, ...]
    """Total time at 0%, 5%, ... 100%."""
    first_p50_ms: float | None = None
    first_p95_ms: float | None = None
    round_trips: float = 1.0
    """The mean for a case."""
    retries: int = 0


class AppStep(Struct, frozen=True, kw_only=True):
    """The calls that one place in an app makes. `calls` and `cost` are means for a case."""

    name: str
    """How its instructions begin."""
    other_model: str = ""
    """Empty for the side's own."""
    calls: float
    cost: float | None
    p50_ms: float
    unusable: int = 0
    """Replies that were refused, empty or cut off."""


class Side(Struct, frozen=True, kw_only=True):
    """One model's part in a comparison."""

    bundle: Bundle
    facts: ModelFacts
    figures: Figures = Figures()
    spend: float = 0.0
    """USD paid in this run; stored calls cost nothing."""
    reused: int = 0
    oldest_at: float | None = None
    """When the oldest reused call was made, in seconds since the epoch."""
    outcomes: dict[Outcome, int] = {}
    tool_calls: dict[str, int] = {}
    """How many were `answered`, `malformed`, `rejected` or `unrecorded`."""
    requirements: dict[str, tuple[float, int]] = {}
    """For each requirement: cases that met it (in part, if only some repeats did), and cases that
    it applied to."""
    timing: dict[str, Timing] = {}
    """By tag, with all cases under the empty one."""
    steps: tuple[AppStep, ...] = ()
    unauthorized: tuple[UnauthorizedCall, ...] = ()
    """The incumbent's. A candidate's are in its estimate, since they count against it."""


class CaseAnswer(Struct, frozen=True, kw_only=True):
    """One side's work on one case, shown by a failing repeat where there is one."""

    passes: int
    runs: int
    outcome: Outcome
    value: Any = None
    text: str = ""
    """The reply itself, where it gave no value."""
    misses: tuple[Miss, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    turns: tuple[int, ...] = ()
    """The turn of each call, from 1. Release 0.1 kept none."""
    faults: tuple[tuple[int, str], ...] = ()
    """A place among `calls`, and the requirement that the call there missed."""


class Change(Struct, frozen=True, kw_only=True):
    """A case that the two sides do not answer alike."""

    case: str
    kind: ChangeKind
    input: dict[str, Any]
    tags: tuple[str, ...] = ()
    critical: bool = False
    incumbent: CaseAnswer
    candidate: CaseAnswer


class Step(Struct, frozen=True, kw_only=True):
    """One prompt that the optimizer tried, with its score on training cases."""

    id: int
    parent: int | None
    move: str
    prompt: str
    passed: int = 0
    tried: int = 0
    cost_per_call: float | None = None
    p95_ms: float | None = None
    rejected: str | None = None
    """Why it was thrown out before any call."""
    frontier: bool = False


class Search(Struct, frozen=True, kw_only=True):
    """What the optimizer did about one failed candidate."""

    summary: str
    """Why it ended, or why it did not start."""
    steps: tuple[Step, ...] = ()
    best: int | None = None
    calls: int = 0
    spend: float = 0.0
    training: int = 0
    held_out: int = 0
    folder: str | None = None


class PromptEdits(Struct, frozen=True, kw_only=True):
    """All that a repair did to a prompt."""

    removed: tuple[str, ...] = ()
    """Sentences that were deleted or reworded."""
    added: tuple[str, ...] = ()
    demonstrations: tuple[tuple[Message, ...], ...] = ()

    def sentences(self) -> list[tuple[str, str]]:
        """Labelled lines, as are those of `shown`."""
        return [("Removed", s) for s in self.removed] + [("Added", s) for s in self.added]

    def shown(self) -> list[tuple[str, str]]:
        numbered = enumerate(self.demonstrations, 1)
        return [(f"Demonstration {n}", "\n".join(map(spoken, turns))) for n, turns in numbered]


class CandidateResult(Struct, frozen=True, kw_only=True):
    side: Side
    decision: Decision
    estimate: Estimate | None = None
    """None when it was refused, and so never called."""
    halted: str | None = None
    """Why its calls stopped before the schedule did: an outage, or the spend cap."""
    changes: tuple[Change, ...] = ()
    incumbent: Side | None = None
    """As it stood when this candidate stopped, and so on the same cases. None in release 0.1."""
    repaired_from: str | None = None
    edits: PromptEdits | None = None
    """On a repair, unless release 0.1 made it."""
    search: Search | None = None
    """On the candidate that failed, whether or not a repair came of it."""

    @property
    def name(self) -> str:
        return self.side.bundle.name

    @property
    def cases_run(self) -> int:
        """How many cases it answered. Of a large corpus, the gate may need only a sample."""
        if (estimate := self.estimate) is None:
            return 0
        if estimate.cases_run is None:
            return max(estimate.cases - estimate.unrun, 0)
        return estimate.cases_run

    @property
    def audit(self) -> FreeTextAudit | None:
        return self.estimate.audit if self.estimate else None

    @property
    def awaits_review(self) -> bool:
        return (
            bool(self.audit and self.audit.awaiting) and self.decision.verdict is not Verdict.FAIL
        )


class MigrationResult(Struct, frozen=True, kw_only=True):
    name: str
    verdict: Verdict
    recommended: str | None = None
    budget: Budget
    sampling: Sampling
    cases: int
    findings: tuple[Finding, ...] = ()
    incumbent: Side
    candidates: tuple[CandidateResult, ...] = ()
    spend: float = 0.0
    suite: str = ""
    """The hash of the cases and their requirements."""
    incidents: tuple[str, ...] = ()
    """The hashes of the cases from an incident, which no sample leaves out."""
    harvested: str | None = None
    """The hash of which cases a review labelled. None in release 0.1."""
    source: str = ""
    """The hash of the BAML source or chat workflow that was judged."""
    scoring_files: dict[str, str] | None = None
    """Hashes of the user's Python that scored it, and of what that read. None in release 0.1."""
    tool_rules: str = ""
    """The hash of what the spec says under `tools:`."""
    cost_down: bool = False
    rejudged: bool = False
    """Whether the budget was changed after the run. Such a PASS unlocks nothing."""
    standard: Standard = "people"
    awaiting_review: int = 0
    """Pairs of free text, for all candidates together."""
    uncovered_call_sites: dict[str, str] = {}
    """Those that the spec lists, and that have no migration."""


class RunResult(Struct, frozen=True, kw_only=True):
    run: str
    started: float
    seconds: float
    version: str
    migrations: tuple[MigrationResult, ...]

    @property
    def exit_code(self) -> int:
        return max((migration.verdict.exit_code for migration in self.migrations), default=0)
