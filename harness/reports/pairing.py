"""Which figures may stand side by side. Every report takes the ones that it compares from here.

Candidates stop after different cases, so each has an incumbent of its own: the gate's estimate of
it on those cases. A side's own totals are never compared.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from noworse.core.evidence import HELD_OUT, Branch, Estimate, Figures, Measure
from noworse.core.formatting import count, points, some
from noworse.core.guards import REQUIREMENT_DROP, TAG_DROP
from noworse.core.projection import projected, widest
from noworse.core.results import CandidateResult, MigrationResult, Side
from noworse.harness.gate import TRAINING, guarded
from noworse.harness.statistics.observations import HAND_PICKED

COMPARED = ("accuracy", "cost_per_call", "cost_per_completed", "p50_ms", "p95_ms")


class Pairing(NamedTuple):
    """The incumbent and one candidate, on the same cases."""

    old: Figures
    new: Figures
    cases: int
    out_of: int
    part: str = ""
    ran: int = 0
    """On a large corpus: the cases that the candidate ran, where that is more than `cases`."""

    @property
    def loss(self) -> float:
        before, after = self.old.accuracy, self.new.accuracy
        return 0.0 if before is None or after is None else before - after

    @property
    def basis(self) -> str:
        whole = count(self.out_of, f"{self.part} case".lstrip())
        most = max(self.cases, self.ran)
        ran = f"all {whole}" if most >= self.out_of else f"{most:,} of {whole}"
        return ran + f", with a random {self.cases:,} on both models" * bool(self.ran)


class Group(NamedTuple):
    """Candidates beside which the incumbent has the same figures, from as many calls."""

    pairing: Pairing
    members: list[tuple[CandidateResult, Pairing]]
    basis: str = ""
    """Its cases, told apart from those of another group that ran the same ones."""


def paired(candidate: CandidateResult) -> Pairing | None:
    """For a repair, on the held-out cases."""
    if not (estimate := candidate.estimate):
        return None
    both = Branch(estimate.cases, estimate.incumbent, estimate.candidate)
    own = _pairing(both, estimate, _drop(estimate), HELD_OUT if candidate.repaired_from else "")
    return _sampled(own, candidate.cases_run - (estimate.training_run or 0), estimate)


def on_training(candidate: CandidateResult) -> Pairing | None:
    if not (estimate := candidate.estimate) or not estimate.training:
        return None
    own = _pairing(estimate.training, estimate, _drop(estimate, part=TRAINING), TRAINING)
    return _sampled(own, estimate.training_run or 0, estimate)


def best_accuracy_on_training(candidate: CandidateResult) -> float | None:
    """The incumbent's, had it passed every case that the gate saw no need to run it on."""
    own, estimate = on_training(candidate), candidate.estimate
    if not (own and estimate) or own.old.accuracy is not None or own.new.accuracy is None:
        return None
    drop = _drop(estimate, part=TRAINING)
    return None if drop is None else own.new.accuracy + drop


def _sampled(own: Pairing, ran: int, estimate: Estimate) -> Pairing:
    return own._replace(ran=ran) if estimate.sample and ran > own.cases else own


def by_tag(candidate: CandidateResult) -> dict[str, Pairing]:
    if not (estimate := candidate.estimate):
        return {}
    part = HELD_OUT if candidate.repaired_from else ""
    return {
        # An audit gives a tag's drop, but no share of its own to take that from.
        tag: _pairing(branch, estimate, None if estimate.audit else _drop(estimate, tag), part)
        for tag, branch in estimate.tags.items()
    }


def is_uneven(candidate: CandidateResult) -> bool:
    """Whether the incumbent ran only on a sample of its cases, and on those that it failed."""
    return bool((own := paired(candidate)) and own.ran)


def is_pooled(estimate: Estimate) -> bool:
    """After a review, the drop also counts cases that have no label, and so no accuracy."""
    return bool(estimate.agreed) or any(m.part == HAND_PICKED for m in estimate.measures)


def _drop(estimate: Estimate, tag: str | None = None, part: str | None = None) -> float | None:
    return _value((*estimate.measures, *estimate.guards), estimate, TAG_DROP, tag, part, None)


def _value(measures: Iterable[Measure], estimate: Estimate, *key: str | None) -> float | None:
    found = (m.value for m in measures if (m.name, m.tag, m.part, m.requirement) == key)
    return None if is_pooled(estimate) else next(found, None)


def _pairing(both: Branch, estimate: Estimate, drop: float | None, part: str = "") -> Pairing:
    old, new = both.incumbent, both.candidate
    if old.accuracy is not None and new.accuracy is not None:
        before, after = _apart(old.accuracy, new.accuracy, drop)
        old, new = replace(old, accuracy=before), replace(new, accuracy=after)
    # Release 0.1 kept no count of cases, but a gate answers each case once before it repeats any.
    uncounted = min(both.cases, new.calls - new.errors) if estimate.unrun else both.cases
    return Pairing(old, new, new.cases or (uncounted if new.p50_ms else 0), both.cases, part)


def _apart(old: float, new: float, drop: float | None) -> tuple[float, float]:
    """Two shares that differ by the gate's drop, where that is more than a difference of means."""
    if drop is None or abs(old - new - drop) < 1e-9:
        return old, new
    new = min(max(new, 0.0, -drop), 1.0, 1.0 - drop)
    return new + drop, new


def incumbent_beside(candidate: CandidateResult, migration: MigrationResult) -> Side | None:
    """None where release 0.1 kept the incumbent's details only for other cases."""
    if candidate.incumbent or not candidate.estimate:
        return candidate.incumbent
    same = migration.incumbent.figures.calls == candidate.estimate.incumbent.calls
    return migration.incumbent if same else None


def requirement_shares(
    candidate: CandidateResult, migration: MigrationResult
) -> dict[str, tuple[float, float]]:
    """For each requirement, the share of the incumbent's and the candidate's cases that met it."""
    incumbent, estimate = incumbent_beside(candidate, migration), candidate.estimate
    if not (incumbent and estimate and incumbent.figures.calls):
        return {}
    old, new = (
        {name: met / applied for name, (met, applied) in side.requirements.items() if applied}
        for side in (incumbent, candidate.side)
    )
    return {
        # A fault, such as an invented id, is listed only for a side that committed it.
        name: _apart(
            old.get(name, 1.0),
            new.get(name, 1.0),
            _value(estimate.guards, estimate, REQUIREMENT_DROP, None, None, name),
        )
        for name in new | old
    }


class Drop(NamedTuple):
    size: float
    requirement: str = ""
    tag: str | None = None


def drops_over_the_margin(candidate: CandidateResult, migration: MigrationResult) -> list[Drop]:
    """As measured, on the requirements and tags that only a guard watches. The largest first."""
    margin = migration.budget.limits.get("accuracy_drop", inf)
    shares = requirement_shares(candidate, migration)
    drops = [Drop(old - new, name) for name, (old, new) in shares.items()]
    drops += [
        Drop(own.loss, tag=tag)
        for tag, own in by_tag(candidate).items()
        if guarded(tag, migration.budget)
    ]
    return sorted((d for d in drops if points(d.size) > points(margin)), key=lambda d: -d.size)


def groups(candidates: Iterable[CandidateResult]) -> list[Group]:
    return grouped((each, paired(each)) for each in candidates)


def grouped(
    pairings: Iterable[tuple[CandidateResult, Pairing | None]], by: Sequence[str] = COMPARED
) -> list[Group]:
    found: dict[tuple[str, ...], Group] = {}
    for candidate, own in pairings:
        if own:
            key = (own.basis, *(_rounded(getattr(own.old, name)) for name in ("calls", *by)))
            found.setdefault(key, Group(own, [])).members.append((candidate, own))
    bases = Counter(each.pairing.basis for each in found.values())
    return [_titled(each, shared=bases[each.pairing.basis] > 1) for each in found.values()]


def _titled(group: Group, *, shared: bool) -> Group:
    names = some([candidate.name for candidate, _ in group.members])
    return group._replace(basis=group.pairing.basis + f", as run for {names}" * shared)


def _rounded(figure: float | None) -> str:
    return "" if figure is None else f"{figure:.9g}"


def baseline(migration: MigrationResult) -> Pairing | None:
    """The comparison on the most cases. Its incumbent is the one that others are projected to."""
    fullest = widest(each.estimate for each in migration.candidates if each.estimate)
    return next((paired(c) for c in migration.candidates if c.estimate is fullest), None)


class Scaled(NamedTuple):
    figures: Figures
    projected: bool = False


def on_one_scale(migration: MigrationResult) -> list[Scaled]:
    """The incumbent, then each candidate, all as on the cases of the baseline."""
    if not (base := baseline(migration)):
        return [
            Scaled(migration.incumbent.figures),
            *(Scaled(Figures()) for _ in migration.candidates),
        ]
    return [Scaled(base.old), *(_scaled(paired(each), base) for each in migration.candidates)]


def _scaled(pairing: Pairing | None, base: Pairing) -> Scaled:
    if pairing is None:
        return Scaled(Figures())
    figures = projected(pairing.new, pairing.old, base.old)
    moved = (_rounded(getattr(figures, n)) != _rounded(getattr(pairing.new, n)) for n in COMPARED)
    return Scaled(figures, any(moved))


def totals(side: Side, migration: MigrationResult) -> Figures:
    """A side's own counts of calls, with the gate's figures wherever it has them."""
    if side is migration.incumbent:
        gates = (base := baseline(migration)) and base.old
    else:
        own = next(paired(each) for each in migration.candidates if each.side is side)
        gates = own and own.new
    known = {
        name: getattr(gates, name)
        for name in (*COMPARED, "box_ms", "cases")
        if gates and None not in (getattr(gates, name), getattr(side.figures, name))
    }
    return (
        replace(side.figures, **known) if gates and (gates.cases or gates.p50_ms) else side.figures
    )
