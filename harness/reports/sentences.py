"""The sentences that every format shares. Commands in them stand between backticks."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from noworse.core.bundles import Bundle
from noworse.core.cases import Miss
from noworse.core.errors import Where
from noworse.core.evidence import LATENCY_FLOOR_MS
from noworse.core.formatting import count, literal, one_line, some, span, usd
from noworse.core.models import Price
from noworse.core.results import CandidateResult, CaseAnswer, MigrationResult, Search, Side
from noworse.core.trials import Outcome
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.gate import about_to_go, is_gone
from noworse.harness.reports import free_text

REJUDGED = (
    "Judged under a budget that was changed after the run. "
    "You cannot apply this verdict, or start a canary on it."
)

HEADLINES = {
    Verdict.PASS: "{candidate} is no worse than {incumbent}, within every budget.",
    Verdict.INCONCLUSIVE: "{candidate} is not yet shown to be no worse than {incumbent}.",
    Verdict.FAIL: "{candidate} cannot replace {incumbent} within the budget.",
    Verdict.REFUSED: "{candidate} cannot be judged against {incumbent}.",
}

TOOL_FAULTS = {
    "malformed": "malformed",
    "rejected": "rejected by a rule",
    "unrecorded": "answered with an error for lack of a recorded result (see `tool_results`)",
}
CLAIMS = {
    "corpus": "The verdict is about these cases. It allows for answers that vary between runs.",
    "traffic": "The verdict is about your traffic, taking these cases as a random sample of it.",
}


def ranked(migration: MigrationResult) -> list[CandidateResult]:
    """The recommended candidate, then from the best verdict to the worst, then by the judge."""
    rank = list(Verdict).index
    return sorted(
        migration.candidates,
        key=lambda each: (
            each.name != migration.recommended,
            rank(each.decision.verdict),
            free_text.judges_drop(each) or 0.0,
        ),
    )


def leader(migration: MigrationResult) -> CandidateResult | None:
    """The candidate whose verdict the migration took."""
    sharing = (each for each in ranked(migration) if each.decision.verdict is migration.verdict)
    return next(sharing, None)


def headline(migration: MigrationResult) -> str:
    candidate = leader(migration)
    name = candidate.name if candidate else "This migration"
    told = sentence(migration.verdict, name, migration.incumbent.bundle.name, candidate)
    told += caveats(candidate, migration.verdict) if candidate else ""
    told += " It is already the incumbent, so it was compared with itself." * is_in_use(migration)
    return told + uncovered_sites(migration)


def is_in_use(migration: MigrationResult) -> bool:
    """Whether the verdict is on a candidate that changes nothing, as after `apply`."""
    first = leader(migration)
    in_use = [each.candidate for each in migration.findings if each.code == "in_use"]
    return bool(first and first.estimate and first.name in in_use)


def uncovered_sites(migration: MigrationResult) -> str:
    if not (names := [f"`{name}`" for name in migration.uncovered_call_sites]):
        return ""
    return f" No migration covers the call site{'s' * (len(names) > 1)} {some(names, 10)}."


def caveats(candidate: CandidateResult, verdict: Verdict) -> str:
    audit, warning = candidate.audit, _shutdown_warning(candidate, verdict)
    by_judge = audit is not None and audit.standard == "judge"
    return f"{warning} {free_text.judges_verdict(audit)}" if by_judge else warning


def _shutdown_warning(candidate: CandidateResult, verdict: Verdict) -> str:
    """By today's date, since a report may be read long after its run."""
    facts, today = candidate.side.facts, date.today()
    if verdict is not Verdict.PASS or not about_to_go(facts, today):
        return ""
    past = ", so you cannot apply this PASS" * is_gone(facts, today)
    return f" But its shutdown date is {facts.shutdown}{past}."


def unjudged(candidate: CandidateResult | None) -> tuple[str, ...]:
    fields, steps, models = _unjudged(candidate)
    return (*fields, *(f"step: {step}" for step in steps), *(f"model: {m}" for m in models))


def _unjudged(candidate: CandidateResult | None) -> tuple[Sequence[str], ...]:
    """Fields of free text, an app's steps, and other models that do some of the work."""
    if not (estimate := candidate and candidate.estimate):
        return (), (), ()
    if not (app := estimate.app):
        return estimate.unjudged, (), ()
    steps = [step or "(no system prompt)" for step in app.untaken]
    return estimate.unjudged, steps, sorted({*app.leaned_on, *app.candidate.stand_ins})


def sentence(verdict: Verdict, name: str, incumbent: str, candidate: CandidateResult | None) -> str:
    text = HEADLINES[verdict].format(candidate=one_line(name), incumbent=one_line(incumbent))
    fields, steps, models = unread = _unjudged(candidate)
    if verdict is not Verdict.PASS or not any(unread):
        return text
    clauses = (
        ("nothing judged the free text in", fields),
        (f"it never took the step{'s' * (len(steps) > 1)}", steps),
        ("the app also takes answers from", models),
    )
    told = (
        f"{opening} {some([f'`{one_line(each)}`' for each in names], 10)}"
        for opening, names in clauses
        if names
    )
    return f"{text.removesuffix('.')}, but {', and '.join(told)}."


def scope(migration: MigrationResult) -> str:
    parts = [f"{count(migration.cases, 'case')} in the corpus", f"{usd(migration.spend)} spent"]
    parts += ["by the judge's standard"] * (migration.standard == "judge")
    return ", ".join([*parts, "cost-down budget"] if migration.cost_down else parts)


def sides(migration: MigrationResult) -> list[Side]:
    return [migration.incumbent, *(candidate.side for candidate in migration.candidates)]


def reused_age(side: Side, started: float) -> float | None:
    """Seconds from the oldest reused call to the start of the run."""
    return None if side.oldest_at is None else max(0.0, started - side.oldest_at)


def listed_prices(side: Side) -> list[Price]:
    """Two, where the price tables disagree."""
    price = side.facts.price
    return [each for each in (price, price and price.other) if each]


def prices(migration: MigrationResult) -> Iterator[tuple[str, str]]:
    """Each model's input and output rates, by where they came from."""
    by_source: dict[str, dict[str, str]] = {}
    for side in sides(migration):
        for price in listed_prices(side):
            rates = f"${price.rates.input:g}/${price.rates.output:g}"
            by_source.setdefault(price.source, {})[side.bundle.model] = rates
    for source, models in by_source.items():
        listed = ", ".join(f"{model} {rates}" for model, rates in models.items())
        yield "Prices", one_line(f"{listed} per million tokens in/out, from {source}")


def notes(migration: MigrationResult, started: float) -> Iterator[tuple[str, str]]:
    """For each side, what a reader should know of how its figures came about."""
    for side in sides(migration):
        if text := "; ".join(_side_notes(side, started)):
            yield side.bundle.name, text


def _side_notes(side: Side, started: float) -> Iterator[str]:
    if side.reused and (age := reused_age(side, started)) is not None:
        yield f"{count(side.reused, 'stored call')} reused, the oldest {span(age)} old"
    for outcome, calls in side.outcomes.items():
        # Gaps are told for each comparison, and a total for the run would seem to disagree.
        if calls and outcome not in (Outcome.ANSWERED, Outcome.GAP):
            yield f"{calls:,} {outcome}"
    for kind, meaning in TOOL_FAULTS.items():
        if faulty := side.tool_calls.get(kind):
            yield f"{count(faulty, 'tool call')} {meaning}"
    if side.facts.shutdown:
        yield f"shuts down on {side.facts.shutdown}"


def differences(old: Bundle, new: Bundle) -> list[str]:
    """Exactly what the candidate's bundle changes."""
    return [change for part in old.differences(new) for change in _changes(part, old, new)]


def _changes(part: str, old: Bundle, new: Bundle) -> Iterator[str]:
    before, after = getattr(old, part), getattr(new, part)
    if part == "params":
        for key in sorted(before.keys() | after.keys()):
            was, now = (literal(each[key]) if key in each else "unset" for each in (before, after))
            if before.get(key, ...) != after.get(key, ...):
                yield f"{key} {was} → {now}"
    elif part == "replaces":
        yield "the app's system prompt"
    elif part == "prompt" and new.replaces:
        # An app's bundle holds no prompt before a repair, so there is no length to compare with.
        return
    elif part == "prompt":
        yield f"prompt text ({len(before):,} → {len(after):,} characters)"
    elif isinstance(before, tuple):
        yield f"{part} ({len(before)} → {len(after)}{' messages' * (part == 'demonstrations')})"
    else:
        yield f"{part} {before or 'default'} → {after or 'default'}"


def failure(answer: CaseAnswer) -> str:
    if answer.outcome is not Outcome.ANSWERED or not answer.misses:
        why = "".join(f" ({one_line(m.error, 110)})" for m in answer.misses[:1] if m.error)
        return f"{answer.outcome}{why}" + (f": {literal(answer.text)}" if answer.text else "")
    more = len(answer.misses) - 1
    return _miss(answer.misses[0]) + (f" (and {more} more)" if more else "")


def _miss(miss: Miss) -> str:
    if miss.error:
        return f"{miss.requirement}: could not be evaluated: {miss.error}"
    if miss.expected is None and miss.actual is None:
        return miss.requirement
    return f"{miss.requirement}: expected {literal(miss.expected)}, got {literal(miss.actual)}"


def method(migration: MigrationResult) -> dict[str, str]:
    sampling = migration.sampling
    stopping = "No repeat was skipped" if sampling.exhaustive else "Calls stopped at a verdict"
    judged = any(candidate.audit for candidate in migration.candidates)
    return {
        **({"Free text": free_text.METHOD[migration.standard]} if judged else {}),
        "Verdict": (
            "A pass needs every interval inside its limit, and a failure one wholly outside, at "
            f"{sampling.confidence * 100:g}% confidence. A critical case that only the candidate "
            "fails is a failure by itself."
        ),
        "Claim": CLAIMS[sampling.claim],
        "Sampling": (
            "Cases ran in a seeded random order, with the two models interleaved. "
            f"{stopping} (`repeats: {sampling.repeats}`, `max_repeats: {sampling.max_repeats}`)."
        ),
        "Cost": "The tokens that the replies reported, at the prices below. "
        "Cost per completed case divides that by the cases that passed.",
        "Latency": (
            "The model's own time, without queueing, back-off or failed attempts. "
            "Each case counts the same, however often it ran. "
            f"In a ratio, a p95 under {LATENCY_FLOOR_MS:g} ms counts as {LATENCY_FLOOR_MS:g} ms."
        ),
        "Hashes": f"Cases and requirements `{migration.suite}`, source `{migration.source}`.",
    }


def search_summary(search: Search) -> str:
    if not search.steps:
        return search.summary
    return (
        f"{search.summary} It tried {count(len(search.steps), 'prompt')} in "
        f"{count(search.calls, 'call')} ({usd(search.spend)}) on "
        f"{count(search.training, 'training case')}, with {search.held_out:,} held out."
    )


def place(finding: Finding) -> str:
    parts = (
        _nearby(finding.where) if finding.where else None,
        finding.case and f"case {finding.case}",
        finding.candidate and f"candidate {finding.candidate}",
    )
    return one_line(", ".join(filter(None, parts)))


def _nearby(where: Where) -> str:
    file = Path(where.file)
    if file.is_relative_to(here := Path.cwd()):
        file = file.relative_to(here)
    return str(Where(str(file), where.line))
