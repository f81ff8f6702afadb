"""Labelled lines on one candidate: what it changes, what was judged, and what came of it."""

from collections.abc import Iterator, Sequence

from noworse.core.evidence import HELD_OUT, Claim, Estimate, Measure
from noworse.core.formatting import count, one_line, percent, points, short_name, some
from noworse.core.free_text import FreeTextAudit
from noworse.core.guards import UNUSABLE_RISE
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Check, Verdict
from noworse.harness.gate import TRAINING, guarded
from noworse.harness.reports import free_text, pairing, sentences, units
from noworse.harness.statistics.reasons import movement
from noworse.harness.statistics.ways_out import differing_in

Lines = Iterator[tuple[str, str]]

_CLAIMS = {"corpus": "These cases", "traffic": "Similar traffic"}


def in_full(candidate: CandidateResult, migration: MigrationResult) -> Lines:
    yield from overview(candidate, migration)
    yield from adaptations(candidate, migration)
    yield from details(candidate, migration)


def overview(candidate: CandidateResult, migration: MigrationResult) -> Lines:
    changed = sentences.differences(migration.incumbent.bundle, candidate.side.bundle)
    yield "Changes", one_line("; ".join(changed)) or "nothing"
    if candidate.repaired_from:
        yield "Repaired", f"from {candidate.repaired_from}"
    if candidate.edits:
        yield from candidate.edits.sentences()
        yield from candidate.edits.shown()
    if candidate.search:
        yield "Optimizer", sentences.search_summary(candidate.search)
    yield from coverage(candidate, migration)
    if estimate := candidate.estimate:
        yield from _disputed_cost(estimate)
        yield from _case_lists(candidate, estimate)


def adaptations(candidate: CandidateResult, migration: MigrationResult) -> Lines:
    """The parameters that were renamed or dropped for this model."""
    names = (candidate.name, candidate.repaired_from or candidate.name)
    for finding in migration.findings:
        if finding.code == "adapted" and finding.candidate in names:
            yield "Adapted", " ".join([*finding.message.split("\n")[1:], finding.fix or ""]).strip()


def details(candidate: CandidateResult, migration: MigrationResult) -> Lines:
    if estimate := candidate.estimate:
        if share := estimate.agreement:
            yield "Agree", _agreement(share, estimate.agreed)
        yield from _claims(estimate, migration.sampling.claim)
    yield "Bundle", f"{migration.incumbent.bundle.digest} → {candidate.side.bundle.digest}"


def coverage(candidate: CandidateResult, migration: MigrationResult) -> Lines:
    """What the verdict rests on, and what it leaves out."""
    if not (estimate := candidate.estimate):
        return
    yield "Cases", _cases_run(candidate) + _quoted(candidate, migration)
    yield "Judged", _judged(candidate, migration)
    if left_out := "; ".join(_not_judged(candidate, estimate)):
        yield "Not judged", left_out
    if estimate.waived:
        yield (
            "Not in accuracy",
            f"{_named(estimate.waived)}. The incumbent missed an assertion on cost or time, so "
            "such misses lower neither model's accuracy. A guard still watches them",
        )
    if "accuracy_drop" in migration.budget.limits:
        yield "Guards", _guards(candidate, estimate, migration)
        yield from _unproven(candidate, migration)
    if estimate.audit:
        yield from free_text.facts(estimate.audit)
    if estimate.differences:
        yield "Differs in", differing_in(estimate.differences)


def _cases_run(candidate: CandidateResult) -> str:
    parts = [each for each in (pairing.paired(candidate), pairing.on_training(candidate)) if each]
    ran = " and ".join(f"{each.basis} ({count(each.new.calls, 'call')})" for each in parts)
    short = any(each.cases < each.out_of for each in parts)
    return f"compared on {ran}" + ", and then halted" * bool(short and candidate.halted)


def _quoted(candidate: CandidateResult, migration: MigrationResult) -> str:
    """Why a repair's held-out and training cases do not add up to the corpus."""
    held_out, training = pairing.paired(candidate), pairing.on_training(candidate)
    if not (held_out and training):
        return ""
    rest = migration.cases - held_out.out_of - training.out_of
    return f", without {count(rest, 'case')} that the prompt gives away" * (rest > 0)


def _named(names: Sequence[str]) -> str:
    return some([f"`{short_name(name, 50)}`" if name else "the result" for name in names])


def _judged(candidate: CandidateResult, migration: MigrationResult) -> str:
    checks = candidate.decision.checks
    checked = [c.name for c in checks if c.value is not None or c.verdict is Verdict.FAIL]
    subjects = dict.fromkeys(filter(None, (units.UNITS[name].subject for name in checked)))
    usual = (candidate.incumbent or migration.incumbent).requirements
    waived = candidate.estimate.waived if candidate.estimate else ()
    asked = [name for name in candidate.side.requirements if name in usual and name not in waived]
    by = [_named(asked)] * bool(asked)
    if (audit := candidate.audit) and not _is_unread(audit):
        readers = "people" if audit.standard == "people" else "the judge"
        by.append(f"the free text as {readers} read it")
    scored_on = f". Accuracy is scored on {' and '.join(by)}" * bool(
        by and "accuracy_drop" in checked
    )
    return (", ".join(subjects) or "nothing yet") + scored_on


def _is_unread(audit: FreeTextAudit | None) -> bool:
    return audit is not None and audit.standard == "people" and not audit.labelled


def _not_judged(candidate: CandidateResult, estimate: Estimate) -> Iterator[str]:
    if _is_unread(estimate.audit):
        yield "the free text, until people label some"
    if estimate.unjudged:
        yield f"the free text in {_named(estimate.unjudged)}"
    if estimate.unlabelled:
        cases = count(estimate.unlabelled, "unlabelled case")
        yield f"which model is right on {cases}, where their answers were only compared"
    yield from _unanswered(candidate)
    if unscored := sum(estimate.unscored.values()):
        yield f"{count(unscored, 'answer')} that could not be scored"


def _unanswered(candidate: CandidateResult) -> Iterator[str]:
    """Counted as the reasons count them: among the calls of this comparison."""
    for own in filter(None, (pairing.paired(candidate), pairing.on_training(candidate))):
        sides = (("it", own.new), ("the incumbent", own.old))
        told = [f"{f.errors:,} of {count(f.calls, 'call')} to {to}" for to, f in sides if f.errors]
        if told:
            cases = f" on the {own.part} cases" * bool(own.part)
            yield f"{' and '.join(told)} that the provider did not answer{cases}"


def _guards(candidate: CandidateResult, estimate: Estimate, migration: MigrationResult) -> str:
    if failed := [_watched(check) for check in candidate.decision.checks if check.guard]:
        return f"failed on {some(list(dict.fromkeys(failed)))}"
    tags = any(guarded(tag, migration.budget) for tag in estimate.tags)
    return f"none failed. They watch {'tags, ' * tags}requirements and unusable answers"


def _unproven(candidate: CandidateResult, migration: MigrationResult) -> Lines:
    """A guard fails only on proof. Whoever ships a PASS should still see a large drop."""
    drops = pairing.drops_over_the_margin(candidate, migration)
    if candidate.decision.verdict is not Verdict.PASS or not drops:
        return
    named = [f"{_scope(d.requirement, d.tag)} fell by {points(d.size):.1f} points" for d in drops]
    more = f", and {len(drops) - 3:,} more" * (len(drops) > 3)
    held_out = f" on the {HELD_OUT} cases" * bool(candidate.repaired_from)
    own_limit = ", or give a tag its own limit under `budget.tags`"
    yield (
        "Look at",
        f"{', '.join(named[:3])}{more}{held_out}. That is over the limit, but not by enough to "
        f"fail a guard. Read the broken cases{own_limit * any(d.tag for d in drops)}",
    )


def _watched(check: Check) -> str:
    if check.name == UNUSABLE_RISE:
        return "unusable answers"
    return _scope(check.requirement or "", check.tag)


def _scope(requirement: str, tag: str | None) -> str:
    return _named([requirement]) if tag is None else f"the tag {_named([tag])}"


def _ids_by_kind(estimate: Estimate) -> dict[str, tuple[str, ...]]:
    return {
        "Critical": (*estimate.critical_failed, *estimate.critical_shared),
        "Broke": estimate.broke,
        "Fixed": estimate.fixed,
        "Flaky": estimate.flaky,
        "Disagree": estimate.disagreements,
    }


def part_of(candidate: CandidateResult, trained: bool) -> str:
    """Which of a repair's cases these are. Release 0.1 did not keep them apart."""
    estimate = candidate.estimate
    if not (candidate.repaired_from and estimate):
        return ""
    if not estimate.training and any(each.part == TRAINING for each in estimate.measures):
        return f"{HELD_OUT} or {TRAINING}"
    return TRAINING if trained else HELD_OUT


def _case_lists(candidate: CandidateResult, estimate: Estimate) -> Lines:
    training = set(estimate.in_training)
    for kind, ids in _ids_by_kind(estimate).items():
        told = [
            f"{count(len(own), f'{part_of(candidate, trained)} case'.lstrip())}: {some(own)}"
            for trained in (False, True)
            if (own := [each for each in ids if (each in training) == trained])
        ]
        if told and kind == "Fixed" and pairing.is_uneven(candidate):
            told.append("there may be more, as the incumbent did not run on every case")
        if told:
            yield kind, "; ".join(told)


def _agreement(share: Measure, agreed: int) -> str:
    rate = f"on {percent(share.value)} of the unlabelled cases that can be compared"
    counted = f"; these {agreed:,} count as no change" if agreed else ""
    return f"{rate} (between {percent(share.low)} and {percent(share.high)}){counted}"


def _claims(estimate: Estimate, deciding: Claim) -> Lines:
    for claim, drop in estimate.claims.items():
        if drop.value is not None and not _is_unread(estimate.audit):
            role = "The verdict uses this" if claim == deciding else "For information only"
            moved = movement(drop.name, drop.value, drop.low, drop.high)
            cases = f" on the {HELD_OUT} cases" * estimate.held_out
            yield _CLAIMS[claim], f"accuracy{cases} {moved}. {role}"


def _disputed_cost(estimate: Estimate) -> Lines:
    known = [ratio for ratio in estimate.cost_ratios if ratio is not None]
    ratios = [f"{ratio:,.2f}x" for ratio in known]
    if len(set(ratios)) > 1:
        both = f"{ratios[0]} by litellm's prices and {ratios[1]} by genai-prices'"
        if (worst := max(known)) > max(known[:2]):
            both += f"; {worst:,.2f}x by its higher price over the incumbent's lower"
        yield "Cost", f"{both}. The highest counts, unless you set your own under `models:`"
