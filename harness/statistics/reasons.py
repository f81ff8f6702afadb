"""The gate's reasons, as sentences. Nothing here decides anything."""

from collections.abc import Sequence

from noworse.core.evidence import (
    HELD_OUT,
    NO_FINITE_RATIO,
    RECENT,
    RECENT_DAYS,
    SHARES,
    Estimate,
    Figures,
    Measure,
    TimesAlone,
)
from noworse.core.formatting import count, one_line, points, some
from noworse.core.free_text import FreeTextAudit
from noworse.core.guards import REQUIREMENT_DROP, TAG_DROP, UNUSABLE_RISE
from noworse.core.verdicts import Check
from noworse.harness.statistics.audit_reasons import rejected_before, way_on, whose_word
from noworse.harness.statistics.settling import bill, what_would_settle
from noworse.harness.statistics.ways_out import differing_in, other_ways_out

NO_LIMITS = "The budget sets no limit, so there is nothing to pass. Set `accuracy_drop`."
INCUMBENT_PASSES_NOTHING = (
    "The incumbent passed no case, so matching it shows nothing. "
    "Check the labels and the assertions against its answers."
)

_SUBJECTS = {
    "accuracy_drop": "Accuracy",
    "cost_ratio": "Cost per completed case",
    "p95_ratio": "p95 latency",
    "p95_ms": "p95 latency",
    "unauthorized": "The count of unauthorized tool calls",
    "malformed_rise": "The rate of malformed tool calls",
    UNUSABLE_RISE: "The share of unusable answers",
}


def is_about_tool_calls(reason: str) -> bool:
    return reason.startswith((_SUBJECTS["unauthorized"], _SUBJECTS["malformed_rise"]))


def inside(check: Check, estimate: Estimate) -> str:
    sentence = f"{finding(check, estimate)}, inside the limit of {_limit(check)}."
    if audit := _audit_behind(check, estimate):
        return f"{sentence} {whose_word(audit)}"
    if estimate.audit and check.name == "accuracy_drop":
        return f"{sentence} That counts only assertions: nothing read the free text there."
    whole = check.name == "cost_ratio" and not (check.tag or check.part)
    if whole and estimate.unseen_share and estimate.candidate.cost_per_call:
        share = f"{100 * estimate.unseen_share:.2g}%"
        return f"{sentence} A far higher cost could still occur in up to {share} of calls."
    return sentence


def _audit_behind(check: Check, estimate: Estimate) -> FreeTextAudit | None:
    """A repair's free text is read on the held-out cases alone."""
    return estimate.audit if check.name == "accuracy_drop" and not check.part else None


def failed(check: Check, estimate: Estimate) -> str:
    first = _first_call(check, estimate) if check.name == "unauthorized" else ""
    return outside(check, estimate) + first


def _first_call(check: Check, estimate: Estimate) -> str:
    calls = [
        call
        for call in estimate.unauthorized
        if check.tag in (None, *call.tags)
        and (call.case in estimate.in_training) == (check.part not in (None, RECENT))
    ]
    if not calls:
        return ""
    first = min(calls, key=lambda call: call.earlier != (check.part == RECENT))
    return (
        f" The first is `{one_line(first.tool, 80)}` in turn {first.turn} of the case "
        f"`{one_line(first.case, 80)}` ({first.rule}){', in an earlier run' * first.earlier}."
    )


def outside(check: Check, estimate: Estimate) -> str:
    if check.value is None:
        free = check.interval[0] == NO_FINITE_RATIO
        cause = "the incumbent costs nothing" if free else "the candidate completed no case"
        return f"{_subject(check, estimate)} is over the limit of {_limit(check)}, since {cause}."
    if check.name == "malformed_rise":
        return f"{finding(check, estimate)}, and no rise is allowed."
    return f"{finding(check, estimate)}, over the limit of {_limit(check)}."


def guards_failed(checks: Sequence[Check], estimate: Estimate) -> list[str]:
    """One sentence for each kind of guard: the worst in full, and the others by name."""
    sentences = []
    for name in (UNUSABLE_RISE, TAG_DROP, REQUIREMENT_DROP):
        if own := sorted((c for c in checks if c.name == name), key=lambda c: -(c.value or 0)):
            worst, *others = dict.fromkeys(check.tag or check.requirement for check in own)
            named = [f"`{each}`" for each in others if each and each != worst]
            likewise = f" The same holds for {some(named)}." * bool(named)
            sentences.append(outside(own[0], estimate) + likewise)
    return sentences


def unsettled(check: Check, estimate: Estimate) -> str:
    audit = _audit_behind(check, estimate)
    if check.value is None and audit:
        return f"{_subject(check, estimate)} is unknown. {way_on(audit)}"
    if check.value is None:
        return f"{_subject(check, estimate)} is unknown: {_why_unknown(check, estimate)}."
    remedy = way_on(audit) if audit else what_would_settle(check, check.value, estimate)
    return (
        f"{finding(check, estimate)}, so it may be on either side of the limit of "
        f"{_limit(check)}. {remedy}"
    )


def critical_failed(estimate: Estimate) -> str:
    cases = _named(estimate.critical_failed)
    return f"It failed {cases}, which the incumbent passed.{_earlier(estimate)}"


def critical_shared(estimate: Estimate) -> str:
    return (
        f"Both models failed {_named(estimate.critical_shared)}. "
        f"Correct the label or the prompt, or remove `critical`.{_earlier(estimate)}"
    )


def _earlier(estimate: Estimate) -> str:
    if not estimate.critical_earlier:
        return rejected_before(estimate.audit)
    return (
        f" Its failure of {_named(estimate.critical_earlier)} was in an earlier call, which counts "
        f"for {RECENT_DAYS} days unless the prompt, the parameters or the label change."
    )


def recent_gaps(side: str, gaps: int, calls: int) -> str:
    return (
        f"The {side} gave no answer to {gaps:,} of its last {count(calls, 'call')}, earlier runs "
        "included, too many to leave out. Run again with `--fresh` when its provider is healthy."
    )


def critical_open(estimate: Estimate) -> str:
    return f"Repeats are missing for {_named(estimate.critical_open)}. Run again to finish them."


def how_many_ran(estimate: Estimate) -> list[str]:
    """Nothing if both models ran every case."""
    ran = estimate.cases_run or 0
    if estimate.skipped:
        return [
            f"The verdict was clear once {ran:,} of the {ran + estimate.skipped:,} cases had run. "
            "Its ranges allow for the others. `coverage: all` runs them all."
        ]
    if estimate.sample:
        return [
            f"All {ran:,} cases ran on the candidate. The incumbent ran on those that it failed, "
            f"and on {estimate.sample.cases:,} at random."
        ]
    return []


def unrun(estimate: Estimate) -> str:
    if estimate.sample:
        return "Some cases that a pass needs lack an answer from one model or both. Run again."
    among = (
        f"the {HELD_OUT} and training cases" if estimate.held_out else count(estimate.cases, "case")
    )
    return (
        f"{estimate.unrun:,} of {among} lack an answer from one model "
        f"or both, and a pass needs them all. Run again ({bill(estimate.unrun, estimate)})."
    )


def unscored(estimate: Estimate) -> str:
    answers = count(sum(estimate.unscored.values()), "answer")
    return (
        f"{answers} could not be scored. That counts against neither model, but prevents a pass. "
        f"{max(estimate.unscored, key=estimate.unscored.__getitem__)}"
    )


def too_few_cases(estimate: Estimate, needed: int) -> str:
    labelled = estimate.cases - estimate.unlabelled
    if not labelled and (share := estimate.agreement):
        return (
            "No case is labelled, so accuracy is unknown. The models agree on "
            f"{share.value:.1%} of the cases (between {share.low:.1%} and {share.high:.1%}). "
            "A verdict follows once the rows in `noworse review` are judged."
        )
    if not labelled and estimate.unjudged:
        return (
            "No case is labelled, and the answers are free text, which cannot be compared. "
            "Add `judge:` with a `rubric` to the migration, and run again."
        )
    if estimate.scored_copies:
        return too_few_inputs(labelled + estimate.agreed, estimate.scored_copies, needed)
    return (
        f"A pass needs at least {needed} labelled cases, and the corpus has {labelled}. "
        f"Add {needed - labelled} or more{', or run `noworse review`' * bool(estimate.agreement)}."
    )


def too_few_inputs(cases: int, copies: int, needed: int) -> str:
    return (
        f"A pass needs at least {needed} labelled cases with different inputs, and these "
        f"{cases:,} have {count(cases - copies, 'input')}. Add {needed - cases + copies} or more."
    )


def unreviewed(estimate: Estimate, margin: float, drop: float) -> str:
    differing = estimate.disagreeing_inputs
    allowed = int((margin - drop) * estimate.compared_inputs)
    beside = f"with the drop of {drop * 100:.1f} points" if drop else "alone"
    cases = count(differing, "case" if estimate.differences else "unlabelled case")
    among = "a sample of " if estimate.sample else ""
    return (
        f"The models disagree on {cases} of {among}{estimate.compared_inputs:,}, "
        f"which {beside} could exceed the margin of {margin * 100:g} points.{_subjects(estimate)} "
        f"Label at least {differing - allowed:,} with `noworse review`"
        f"{other_ways_out(estimate.differences)}."
    )


def unreviewed_elsewhere(estimate: Estimate, margin: float) -> str:
    return (
        f"A sample of {count(estimate.compared_inputs, 'case')} is too small to show that the "
        f"models' disagreements stay inside the margin of {margin * 100:g} points. "
        "`noworse migrate` with this limit runs more."
    )


def unreviewed_part(estimate: Estimate, share: Measure, limit: float) -> str:
    tag = f" tagged `{share.tag}`" if share.tag is not None else ""
    cases = f"{share.part} cases" if share.part else "cases"
    return (
        f"The models disagree on {share.value:.0%} of the {cases}{tag}, which could exceed "
        f"the margin of {limit * 100:g} points there.{_to_review(estimate)}"
    )


def critical_unreviewed(estimate: Estimate) -> str:
    return f"The models disagree on {_named(estimate.critical_differs)}.{_to_review(estimate)}"


def _to_review(estimate: Estimate) -> str:
    ways = other_ways_out(estimate.differences)
    return f"{_subjects(estimate)} Say which is right with `noworse review`{ways}."


def _subjects(estimate: Estimate) -> str:
    return f" They differ in {differing_in(estimate.differences)}." * bool(estimate.differences)


def shared_queue(times: TimesAlone) -> str:
    pin = " The pin holds queued times, so first move it out of `pins/`." * times.pinned
    return (
        "The server seems to queue calls, which hides a slow candidate. The incumbent took "
        f"{times.shared_ms:,.0f} ms among other calls, and {times.incumbent_ms:,.0f} ms alone. "
        f"The candidate alone took {times.ratio:.1f}x as long. Set `concurrency: 1`, so that the "
        f"models take turns, and run again with --fresh.{pin}"
    )


def too_many_gaps(side: str, figures: Figures) -> str:
    return (
        f"The {side} gave no answer to {figures.errors:,} of {count(figures.calls, 'call')}, "
        "too many to leave out. Run again when its provider is healthy, or raise `timeout`."
    )


def cases_of(check: Check, estimate: Estimate) -> str:
    """Such as `training`. Empty for the whole corpus."""
    return check.part or HELD_OUT * estimate.held_out


def _subject(check: Check, estimate: Estimate) -> str:
    tag = f" on cases tagged `{check.tag}`" if check.tag is not None else ""
    part = f" on the {cases} cases" if (cases := cases_of(check, estimate)) else ""
    if check.part == RECENT:
        counted = "very expensive" if check.name == "cost_ratio" else "other"
        part = f", with the {counted} calls of the last {RECENT_DAYS} days,"
    named = one_line(check.requirement or "", 80)
    if check.name == REQUIREMENT_DROP:
        # Under `expect`, `calls` are tool calls, and not the model calls that are counted here.
        meeting = "answers with the expected" if named == "calls" else "calls that meet"
        return f"The share of {meeting} `{named}`{part}"
    how = f", with `{named}` empty, a refusal, looping or in another script," if named else ""
    return f"{_SUBJECTS.get(check.name, check.name)}{tag}{part}{how}"


def finding(check: Check, estimate: Estimate) -> str:
    subject, value, (low, high) = _subject(check, estimate), check.value or 0.0, check.interval
    if check.name in SHARES:
        return f"{subject} {movement(check.name, value, low, high)}"
    whose = " the incumbent's" if check.name.endswith("_ratio") else ""
    span = "" if low == high else f" ({_span(check, low, high)})"
    return f"{subject} is {_amount(check, value)}{whose}{span}"


def movement(name: str, value: float, low: float | None, high: float | None) -> str:
    """How a share moved, such as "rose by 10.1 points (between 3.4 and 18.5)"."""
    if name.endswith("_drop"):
        value, low, high = -value, high and -high, low and -low
    if not (size := points(abs(value))):
        return f"did not change ({_rises(low, high, 0)})"
    verb = "rose" if value > 0 else "fell"
    return f"{verb} by {size:.1f} points ({_rises(low, high, value)})"


def _rises(low: float | None, high: float | None, value: float) -> str:
    """Bounds on a rise, with no minus sign. Bare figures go the same way as `value`."""
    ends = [end for end in (low, high) if end is not None]
    if not ends:
        return "with no bounds yet"
    sizes = [f"{points(size):.1f}" for size in sorted(map(abs, ends))]
    alike = bool(value) and all(end * value >= 0 for end in ends)
    if len(ends) == 2:
        first, second = sizes if alike else map(_rise, ends)
        return f"between {first} and {second}"
    if alike:
        return f"at {'least' if (low is not None) == (value > 0) else 'most'} {sizes[0]}"
    least = (low is not None) == (ends[0] > 0)
    return _rise(ends[0]) + (" at least" if least else " at most")


def _rise(share: float) -> str:
    return f"a {'rise' if share > 0 else 'fall'} of {points(abs(share)):.1f}"


def _span(check: Check, low: float | None, high: float | None) -> str:
    if low is None or (low == 0 and high is None):
        return "with no bounds yet" if high is None else f"at most {_amount(check, high)}"
    if high is None:
        return f"at least {_amount(check, low)}"
    return f"between {_amount(check, low).split()[0]} and {_amount(check, high)}"


def _limit(check: Check) -> str:
    """After a change for the better, it says which way it counts."""
    if check.name in SHARES and check.value is not None and points(check.value) < 0:
        way = "fall" if check.name.endswith("_drop") else "rise"
        return f"a {points(check.limit):.1f}-point {way}"
    return _amount(check, check.limit)


def _amount(check: Check, number: float) -> str:
    if check.name in SHARES:
        return f"{number * 100:z.1f} points"
    if check.name.endswith("_ratio"):
        return f"{number:,.2f}x"
    return f"{number:,.0f} ms" if check.name == "p95_ms" else f"{number:g}"


def _why_unknown(check: Check, estimate: Estimate) -> str:
    if check.name == "cost_ratio":
        for side, figures in (("candidate", estimate.candidate), ("incumbent", estimate.incumbent)):
            if figures.without_usage:
                calls = count(figures.without_usage, "call")
                return f"{calls} to the {side} came back without token usage"
        return "it needs cases that both models completed"
    return "no case has measured it"


def _named(cases: Sequence[str]) -> str:
    shown = ", ".join(f"`{case}`" for case in cases[:5])
    rest = f" and {len(cases) - 5:,} more" if len(cases) > 5 else ""
    return f"the critical case{'s' * (len(cases) > 1)} {shown}{rest}"
