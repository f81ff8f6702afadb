"""The gate's reasons on free text, as sentences. Nothing here decides anything."""

from noworse.core.formatting import count, one_line, points, some
from noworse.core.free_text import FreeTextAudit

NO_TEXT = "No answer holds text in the judged fields, so nothing was judged. Check `judge.fields`."


def unchecked(audit: FreeTextAudit) -> str:
    if audit.judge is None or audit.judge.drop is None:
        return f"No person has read the free text yet. {way_on(audit)}"
    size = points(abs(audit.judge.drop))
    change = f"{'fell' if audit.judge.drop > 0 else 'rose'} by {size:.1f} points"
    return (
        f"By the judge's standard, accuracy {change if size else 'did not change'}. "
        f"No person has checked that. {way_on(audit)}"
    )


def whose_word(audit: FreeTextAudit) -> str:
    if audit.standard == "judge":
        return f"That is the judge's verdict: {checked_by_people(audit)}."
    return f"People labelled {count(audit.labelled, 'pair')} of answers."


def checked_by_people(audit: FreeTextAudit | None) -> str:
    """Under the judge's standard, where a label that exists still outranks a grade."""
    labels = list(audit.labels.values()) if audit else []
    if not (given := len(labels) - labels.count(None)):
        return "no person has checked the free text"
    return f"people have checked {given:,} of its {count(len(labels), 'answer')}"


def way_on(audit: FreeTextAudit) -> str:
    if not audit.awaiting:
        return (
            f"All {count(audit.pairs, 'pair')} of answers that these cases allow are used. "
            "Add cases, raise `max_repeats`, or choose another limit."
        )
    likely = f", and about {audit.likely_left:,} will likely be enough" * (
        audit.likely_left < audit.awaiting
    )
    verb = "awaits" if audit.awaiting == 1 else "await"
    return f"{count(audit.awaiting, 'pair')} {verb} `noworse review`{likely}."


def too_many_lost(audit: FreeTextAudit) -> str:
    problem = audit.judge and audit.standard == "judge" and audit.judge.problem
    cause = f" The judge's last failure: {one_line(problem, 200)}" if problem else ""
    return (
        f"{audit.lost:,} of {count(audit.lost + audit.pairs, 'pair')} lack an answer or a grade, "
        f"too many to leave out. Run again with `--fresh` when that is fixed.{cause}"
    )


def one_sided(audit: FreeTextAudit) -> str:
    return (
        f"In at least {audit.one_sided:,} of {count(audit.lost + audit.pairs, 'pair')} the judge "
        "graded only the incumbent's answer, which could hide a drop over the limit. "
        "Choose another judge, or remove `audit: 0` to let people decide."
    )


def rejected_before(audit: FreeTextAudit | None) -> str:
    if not (audit and audit.critical_past):
        return ""
    cases = some([f"`{case}`" for case in audit.critical_past])
    return (
        f" Its text on {cases} was rejected in an earlier audit, which `--fresh` does not undo. "
        "Another prompt or rubric does, or a corrected label."
    )


def critical_unread(audit: FreeTextAudit) -> str:
    cases = some([f"`{case}`" for case in audit.critical_open])
    remedy = way_on(audit) if audit.awaiting else "Run again with `--fresh`."
    return f"The free text of critical cases is still to be judged: {cases}. {remedy}"
