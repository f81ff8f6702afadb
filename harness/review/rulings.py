"""The rulings on all of a case's disagreements, as one label."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.trials import Outcome
from noworse.harness.plan.plans import Plan
from noworse.harness.review.call_label import calls_cannot_tell, meets_calls, with_calls
from noworse.harness.review.disagreements import Disagreement, ModelAnswer, ReviewChoice
from noworse.harness.review.extended_label import LabelExtender
from noworse.harness.review.labeller import ALIKE, Labeller, NoLabel

Ruling = tuple[Disagreement, ReviewChoice]


def judged(plan: Plan, case: Case, rulings: Sequence[Ruling]) -> Case:
    """The case, labelled so that the gate passes the replies that were accepted, and no other."""
    labeller = Labeller(plan.trial_scorer, case)
    right, wrong = _right(rulings), _wrong(rulings)
    for reply in right:
        _require_acceptable(labeller, reply)
    by_calls = any(reply.calls for row, _ in rulings for reply in (row.old, row.new))
    after = (_by_calls if by_calls else _by_fields)(plan, labeller, case, rulings, wrong)
    if not labeller.separates(after, right, wrong):
        raise NoLabel(ALIKE)
    return after


def _by_calls(
    plan: Plan, labeller: Labeller, case: Case, rulings: Sequence[Ruling], wrong: list[ModelAnswer]
) -> Case:
    """The calls are labelled beside the fields, which need not turn down what the calls do."""
    right, subjects = _right(rulings), [each for row, _ in rulings for each in row.uncovered]
    of_calls, covered = any(s.tool for s in subjects), not all(r.uncovered for r, _ in rulings)
    called = case
    if of_calls or covered:
        called = with_calls(labeller, case, right, wrong, _read_only(plan))
    if of_calls and called == case:
        raise calls_cannot_tell()
    wrong = [reply for reply in wrong if meets_calls(labeller, called, reply)]
    has_facts = covered and any(map(labeller.outcome, right))
    if not (wrong or has_facts or called is case or any(not s.tool for s in subjects)):
        return called
    on_fields = [
        (replace(row, uncovered=tuple(s for s in row.uncovered if not s.tool)), ruling)
        for row, ruling in rulings
    ]
    ruled = _by_fields(plan, labeller, replace(case, calls=None, forbid=()), on_fields, wrong)
    return replace(ruled, calls=called.calls, forbid=called.forbid)


def _by_fields(
    plan: Plan, labeller: Labeller, case: Case, rulings: Sequence[Ruling], wrong: list[ModelAnswer]
) -> Case:
    """`wrong` are the replies that it is left to the fields to turn down."""
    covered = [(row, ruling) for row, ruling in rulings if not row.uncovered]
    uncovered = [(row, ruling) for row, ruling in rulings if row.uncovered]
    if covered:
        case = labeller.relabel(case, _right(covered), [r for r in _wrong(covered) if r in wrong])
    if uncovered:
        subjects = [subject for row, _ in uncovered for subject in row.uncovered]
        extender = LabelExtender(plan.scorer, labeller, subjects, _read_only(plan))
        case = extender.extended(
            case, _right(rulings), [r for r in _wrong(uncovered) if r in wrong]
        )
    return case


def _read_only(plan: Plan) -> list[str]:
    return [name for name, tool in plan.spec.tools.items() if tool.read_only]


def _require_acceptable(labeller: Labeller, reply: ModelAnswer) -> None:
    if reply.outcome is not Outcome.ANSWERED:
        raise NoLabel("A call that gave no usable answer cannot be right.")
    if broken := labeller.broken_rules(reply):
        raise NoLabel(
            f"That would accept an answer that breaks `{broken[0].requirement}`.",
            "It fails whatever the label says. Make another choice, or change that rule.",
        )


def _right(rulings: Iterable[Ruling]) -> list[ModelAnswer]:
    return [reply for row, ruling in rulings for reply in _sides(row, ruling, accepted=True)]


def _wrong(rulings: Iterable[Ruling]) -> list[ModelAnswer]:
    """A reply that breaks a rule of the whole migration needs no label to fail."""
    return [
        reply
        for row, ruling in rulings
        if row.direction != "agrees" or ruling == "neither"
        for reply in _sides(row, ruling, accepted=False)
        if row.labelled or not reply.misses
    ]


def _sides(row: Disagreement, ruling: ReviewChoice, accepted: bool) -> list[ModelAnswer]:
    sides = {"old": row.old, "new": row.new}
    return [reply for side, reply in sides.items() if (ruling in (side, "both")) == accepted]
