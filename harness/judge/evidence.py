"""An audit, as the gate and the reports see it."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from msgspec import structs

from noworse.core.evidence import Estimate
from noworse.core.formatting import one_line
from noworse.core.free_text import FreeTextAudit, JudgeView, Suspect
from noworse.core.messages import as_text
from noworse.harness.judge.audit_status import AuditStatus, by_judge
from noworse.harness.judge.questions import questions
from noworse.harness.judge.records import Answer, Pair
from noworse.harness.plan.plans import Plan
from noworse.harness.statistics.pair_stream import DROP

MOST_SUSPECTS = 200
_SHOWN_TEXT = 1000


def without_audit(estimate: Estimate) -> Estimate:
    """Labels and assertions alone can show a drop, but cannot rule one out."""
    measures = (structs.replace(m, high=None) if m.name == DROP else m for m in estimate.measures)
    return structs.replace(estimate, measures=tuple(measures), claims={})


def with_audit(plan: Plan, estimate: Estimate, status: AuditStatus) -> Estimate:
    """The audit takes in the labels and assertions too, so its drop replaces theirs."""
    assessment = status.assessment
    # People see a sample of the pairs that differ, beside all those that do not.
    sampled = status.audit.standard == "people"
    weights = [1 / pair.chance if sampled and not pair.same else 1.0 for pair in status.seen]
    old, new = _shares(status.seen, status.accepted, weights)
    shared = status.critical(old=True, new=True)
    failed = status.critical(old=False, new=True)
    return structs.replace(
        estimate,
        incumbent=structs.replace(estimate.incumbent, accuracy=old),
        candidate=structs.replace(estimate.candidate, accuracy=new),
        measures=(*assessment.measures, *(m for m in estimate.measures if m.name != DROP)),
        guards=(*estimate.guards, *assessment.guards),
        claims={estimate.claim: assessment.measures[0]},
        critical_failed=tuple(sorted({*estimate.critical_failed, *failed})),
        critical_shared=tuple(sorted({*estimate.critical_shared, *shared})),
        unjudged=estimate.unjudged if plan.judged_text and plan.judged_text.fields else (),
        audit=_summary(plan, status),
    )


def _summary(plan: Plan, status: AuditStatus) -> FreeTextAudit:
    audit, judge = status.audit, plan.judge_model
    read = status.critical_read
    sound = [answer for pair in audit.pairs for answer in pair.answers if answer.sound]
    return FreeTextAudit(
        standard=audit.standard,
        started=audit.started,
        pairs=len(audit.pairs),
        lost=len(audit.lost),
        one_sided=audit.one_sided,
        has_text=not sound or any(answer.shown for answer in sound),
        labelled=status.labelled,
        awaiting=len(questions([status])),
        likely_left=status.likely_left,
        critical_open=tuple(c.id for c in plan.cases if c.critical and c.id not in read),
        critical_past=tuple(sorted({pair.case for pair in status.rejected_before})),
        overrules=bool(plan.spec.judge and plan.spec.judge.standard != audit.standard),
        judge=_view(judge.name, status) if judge else None,
        labels=status.rests_on,
    )


def _shares(
    pairs: Sequence[Pair],
    accepted: Callable[[Answer], bool | None],
    weights: Sequence[float] | None = None,
) -> tuple[float | None, float | None]:
    if not pairs:
        return None, None
    old, new = (fmean([bool(accepted(p.answers[side])) for p in pairs], weights) for side in (0, 1))
    return old, new


def _view(name: str, status: AuditStatus) -> JudgeView:
    audit, labels = status.audit, status.labels
    pairs = [*audit.critical, *audit.pairs]
    grades = {a.key: a.grade for pair in pairs for a in pair.answers if a.grade}
    problems = [grade.reason for grade in grades.values() if grade.acceptable is None]
    both = [(g.acceptable, labels[key]) for key, g in grades.items() if key in labels]
    old, new = _shares([p for p in audit.pairs if None not in map(by_judge, p.answers)], by_judge)
    suspects = list({each.case: each for each in _suspects(pairs, status)}.values())
    return JudgeView(
        model=name,
        incumbent=old,
        candidate=new,
        ungraded=len(problems),
        problem=audit.problem or next(reversed(problems), None),
        compared=sum(grade is not None for grade, _ in both),
        too_kind=both.count((True, False)),
        too_harsh=both.count((False, True)),
        suspects=tuple(suspects[:MOST_SUSPECTS]),
    )


def _suspects(pairs: Sequence[Pair], status: AuditStatus) -> Iterator[Suspect]:
    """Not those that a person has since accepted."""
    for pair in pairs:
        grade, overruled = pair.new.grade, status.labels.get(pair.new.key)
        if grade and grade.acceptable is False and by_judge(pair.old) and not overruled:
            yield Suspect(pair.case, one_line(as_text(pair.new.shown), _SHOWN_TEXT), grade.reason)
