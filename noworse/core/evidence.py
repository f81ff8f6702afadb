"""What the gate is told: single observations, and the estimates made from them."""

from typing import Literal, NamedTuple

from msgspec import Struct

from noworse.core.free_text import FreeTextAudit
from noworse.core.guards import REQUIREMENT_DROP, UNUSABLE_RISE, Profile
from noworse.core.uncovered import Difference, Uncovered

INCUMBENT = 0
"""The incumbent's side in a sequential test. Candidates are sides 1, 2 and so on."""

LATENCY_FLOOR_MS = 50.0
"""In a ratio, a faster p95 counts as this: below it the machine's jitter outweighs the model."""

NO_FINITE_RATIO = 1e9
"""The lower bound of a price over a price of zero. Stored runs are JSON, which has no infinity."""

SHARES = ("accuracy_drop", "malformed_rise", REQUIREMENT_DROP, UNUSABLE_RISE)
"""The budget keys and guards whose limit is a share of the cases, which is told in points."""

COST_AND_LATENCY = ("cost_ratio", "p95_ratio", "p95_ms")
"""The budget keys that say nothing of whether an answer is right."""

ALL_UP_TO = 500
"""A candidate answers at least so many cases before a PASS, or all that there are."""

RECENT_DAYS = 7
"""For so long, what a bundle did counts in its later verdicts."""

RECENT = "recent"
"""The `part` of a check that also counts those calls."""

HELD_OUT = "held-out"
"""The cases on which a repair is judged, and that the optimizer never saw."""

Claim = Literal["corpus", "traffic"]

Coverage = Literal["sample", "candidate", "all"]
"""What runs on a large corpus: a sample, every case on the candidate, or every case on both."""


class Sampling(Struct, frozen=True):
    repeats: int = 3
    max_repeats: int = 10
    confidence: float = 0.95
    claim: Claim = "corpus"
    exhaustive: bool = False
    coverage: Coverage = "sample"


class RepeatLimits(Struct, frozen=True):
    """What keeps a case from running more often."""

    most: int
    """The spec's `max_repeats`."""
    exhaustive: bool = False
    pinned: int | None = None
    """How many of the incumbent's answers a pin holds for each case."""


class Draw(NamedTuple):
    """One call that a sequential test wants: a side, an index into its cases, and which repeat."""

    side: int
    case: int
    repeat: int


class Observation(Struct, frozen=True, kw_only=True, gc=False):
    """One scored trial."""

    passed: bool | None
    """None for a gap, and for a well-formed answer to an unlabelled case."""
    gap: bool = False
    """The provider gave no answer. It counts neither for the model nor against it."""
    unscored: str | None = None
    """On a gap: the model did answer, and this is why the answer could not be scored."""
    cost: float | None = None
    """USD; None when the provider reported no usage."""
    cost_spread: float = 0.0
    """The cost by the second price table, less that by the first. `cost` is the higher."""
    ms: float | None = None
    """On a gap, the time waited: a call that timed out belongs to the tail."""
    stalled: bool = False
    """It was held up along with the other side's calls, so no ratio counts its time."""
    failed: tuple[str, ...] = ()
    """The requirements missed, or the outcome's label when there was no answer to score."""
    raised: tuple[str, ...] = ()
    """Those of them that gave an error in place of true or false."""
    only_limits: bool = False
    """All that it missed are assertions on the call's cost or time."""
    answer: str | None = None
    """For an unlabelled case: a hash that is equal for answers that differ only in wording.
    None if the answer is nothing but free text."""
    uncovered: Uncovered | None = None
    """None where there is no answer."""
    unauthorized: int = 0
    malformed: int = 0
    profile: Profile = Profile()

    @property
    def is_wrong(self) -> bool:
        """Whether the answer itself missed something."""
        return bool(self.failed) and not self.only_limits


class Measure(Struct, frozen=True):
    """A figure that a budget limits, with its bounds. None is unknown, or unbounded."""

    name: str
    """The budget key."""
    value: float | None
    low: float | None
    high: float | None
    tag: str | None = None
    part: str | None = None
    """`training`, on the cases that the optimizer saw, or `hand-picked`."""
    requirement: str | None = None
    """The requirement, or the field of free text, that a guard watches."""


class Figures(Struct, frozen=True, kw_only=True):
    """One side's totals."""

    calls: int = 0
    errors: int = 0
    """Calls that ended in a gap."""
    without_usage: int = 0
    """Answers whose cost is unknown. One is enough to make both costs unknown."""
    accuracy: float | None = None
    cost_per_call: float | None = None
    cost_per_completed: float | None = None
    p50_ms: float | None = None
    p95_ms: float | None = None
    box_ms: tuple[float, ...] = ()
    """The p5, p25 and p75, taken as the other two are."""
    cases: int = 0
    """How many the figures rest on. Release 0.1 did not count them."""


class Branch(Struct, frozen=True):
    """Both sides on the cases of one tag."""

    cases: int
    incumbent: Figures
    candidate: Figures


class Sample(Struct, frozen=True):
    """The random part of a large corpus on which both models ran."""

    cases: int
    inputs: int
    harm: Measure | None = None
    """The share that disagree, with any drop in accuracy. None if requirements cover everything."""


class UnauthorizedCall(Struct, frozen=True, kw_only=True):
    case: str
    tags: tuple[str, ...] = ()
    tool: str
    call: str
    """With its arguments."""
    rule: str
    """The requirement that it missed."""
    turn: int
    """From 1."""
    trace: tuple[tuple[str, ...], ...]
    """The tools that the trial called, by turn."""
    times: int = 1
    earlier: bool = False
    """It was made in a recent call outside the run."""


class AppCalls(Struct, frozen=True, kw_only=True):
    """Where one side of an app sent its calls."""

    name: str
    model: str
    ran: bool = True
    """Whether any case ended in more than a gap."""
    own: bool = True
    """Whether any call went to this side's model."""
    others: tuple[str, ...] = ()
    error: str | None = None
    """The app's first."""
    stand_ins: dict[str, str] = {}
    """For each other model that took a step that this side's model also takes: that step."""


class RepeatedStep(Struct, frozen=True):
    """Among the cases that a side answered twice: in how many a step called the side's model."""

    name: str
    cases: int
    first: int
    second: int


class ProbedStep(Struct, frozen=True):
    """Of inputs that no cache had seen: for how many a step was taken at first, and not again."""

    name: str
    probes: int
    once: int
    in_cases: bool
    """Whether the candidate took it in any of the real cases."""


class LapsedStep(Struct, frozen=True):
    """A step that some cases took at first, and none when they ran again."""

    name: str
    cases: int
    """Those in which the model had made the same choices until then."""
    same_replies: int
    """Those of them in which it had said exactly the same."""


class TimesAlone(Struct, frozen=True):
    """Mean times of the same few cases. 0 where they were not timed."""

    shared_ms: float
    """The incumbent's, among other calls. The next two are each model's alone."""
    incumbent_ms: float
    candidate_ms: float = 0
    pinned: bool = False

    @property
    def ratio(self) -> float:
        return self.candidate_ms / max(self.incumbent_ms, LATENCY_FLOOR_MS)


class ShadowRulings(Struct, frozen=True):
    """What people made of the live calls on which the two models differed."""

    lost: int
    won: int
    ruled: int
    unruled: int
    replayed: int
    cases: float
    """How many cases the replayed calls come to."""


class AppEvidence(Struct, frozen=True):
    """What shows whether a run of an app compared the two models."""

    incumbent: AppCalls
    candidate: AppCalls
    cached: tuple[str, ...] = ()
    """Cases that were answered with a model call at one time, and with none at another."""
    unqueued: tuple[Measure, ...] = ()
    """`high` is what `p95_ratio` could be if no case had queued in the app."""
    repeated: tuple[RepeatedStep, ...] = ()
    probed: tuple[ProbedStep, ...] = ()
    lapsed: tuple[LapsedStep, ...] = ()
    untaken: tuple[str, ...] = ()
    """The incumbent's steps, and the source's system prompts, that the candidate never took."""
    unexpected: tuple[str, ...] = ()
    """Those of them that the spec does not list under `expect_untaken`."""
    cache_at: str | None = None
    """Where the source names something that could hold earlier answers."""
    leaned_on: dict[str, float] = {}
    """For another model: in how many more cases the candidate's side called it, as a share."""
    taken_over: tuple[Measure, ...] = ()
    """That share for all other models, in all and by tag. `low` is what counts of it."""
    harmed_tags: tuple[Measure, ...] = ()
    """The tags' guards, had the candidate failed those cases."""
    critical_taken_over: tuple[str, ...] = ()
    rulings: ShadowRulings | None = None


class Estimate(Struct, frozen=True, kw_only=True):
    """All that the gate needs to judge one candidate under any budget."""

    incumbent: Figures
    candidate: Figures
    measures: tuple[Measure, ...]
    guards: tuple[Measure, ...] = ()
    """The guards that show some harm, with the cases taken as a sample."""
    claims: dict[Claim, Measure] = {}
    """The accuracy drop under each claim. The one that decides is also in `measures`."""
    claim: Claim = "corpus"
    """The claim that decides."""
    cases: int
    cases_run: int | None = None
    """Cases that the candidate answered. None in release 0.1."""
    skipped: int = 0
    """Cases of a large corpus that the candidate did not need to run."""
    sample: Sample | None = None
    """None once both models have run every case, and on a corpus that is too small to sample."""
    copies: int = 0
    """Cases whose input an earlier one has."""
    scored_copies: int = 0
    """The same among those that are labelled or `agreed`."""
    cost_ratios: tuple[float | None, ...] = ()
    """By each of the two price tables, where they disagree."""
    rounds: float = 1.0
    """How often the two sides have answered a case, on average."""
    repeat_limits: RepeatLimits | None = None
    """For forecasts. None in release 0.1."""
    unseen_flips: float = 0.0
    """The harmful flips that a bound leaves room for although none was seen. For forecasts."""
    calls_for_p95: int = 0
    """How many calls it takes to put an upper bound on a p95. For forecasts."""
    unseen_share: float | None = None
    """A kind of call that is rarer than this may not have come up in the run."""
    recent_gaps: dict[str, tuple[int, int]] = {}
    """By side: gaps and calls among its latest, in this run or before it."""
    unrun: int = 0
    """Cases that a pass needs, and that a side has not yet answered."""
    unscored: dict[str, int] = {}
    """How many answers of either side could not be scored, by the reason."""
    critical_failed: tuple[str, ...] = ()
    """Critical cases that the candidate failed and the incumbent did not."""
    critical_shared: tuple[str, ...] = ()
    """Critical cases that both failed."""
    critical_earlier: tuple[str, ...] = ()
    """Those of these two kinds that the candidate failed only in a recent call outside the run."""
    critical_open: tuple[str, ...] = ()
    """Critical cases with repeats still to run."""
    unlabelled: int = 0
    disagreements: tuple[str, ...] = ()
    """The cases on which the sides differ in something that no requirement covers."""
    disagreements_apart: int = 0
    """Those of them that repeat an input, are training cases, or are outside `sample`."""
    unreviewed: tuple[Measure, ...] = ()
    """Their share among the cases of a tag, or among the training cases."""
    critical_differs: tuple[str, ...] = ()
    """Those of them that are critical."""
    differences: tuple[Difference, ...] = ()
    """The fields and tool calls in which they do, the most frequent first."""
    unjudged: tuple[str, ...] = ()
    """The fields of free text that nothing judges."""
    agreement: Measure | None = None
    """The share of the unlabelled cases on which the sides agree."""
    agreed: int = 0
    """Unlabelled cases whose agreement bounds the accuracy drop. None do before a review."""
    unvouched: bool = False
    """After a review, neither side meets any label: what they agree on may be nonsense."""
    broke: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    tags: dict[str, Branch] = {}
    audit: FreeTextAudit | None = None
    """Under `judge:`, unless the candidate failed before any pair was drawn."""
    app: AppEvidence | None = None
    alone: TimesAlone | None = None
    """Where a server may have queued the models' calls."""
    unauthorized: tuple[UnauthorizedCall, ...] = ()
    waived: tuple[str, ...] = ()
    """The assertions on cost or time whose misses do not count toward accuracy."""
    held_out: bool = False
    """Whether these are a repair's held-out cases."""
    training: Branch | None = None
    """For a repair: both sides on the training cases. All other figures are held out."""
    training_run: int | None = None
    """How many of `cases_run` they are."""
    in_training: tuple[str, ...] = ()
    """The training cases among the ids that are listed above."""

    @property
    def listed(self) -> tuple[str, ...]:
        """Every case that it has something to say of."""
        changed = (*self.broke, *self.fixed, *self.flaky, *self.disagreements)
        offending = (call.case for call in self.unauthorized)
        return tuple(sorted({*changed, *self.critical_failed, *self.critical_shared, *offending}))

    @property
    def compared_inputs(self) -> int:
        return self.sample.inputs if self.sample else self.cases - self.copies

    @property
    def disagreeing_inputs(self) -> int:
        return len(self.disagreements) - self.disagreements_apart
