"""Each figure that a budget can limit, with its bounds, from the calls of two sides."""

from collections.abc import Callable, Collection
from functools import cached_property
from math import inf, isfinite, nan, sqrt
from operator import methodcaller

import numpy as np
from msgspec.structs import replace

from noworse.core.evidence import LATENCY_FLOOR_MS, NO_FINITE_RATIO, Claim, Figures, Measure
from noworse.harness.gate import MIN_CASES, mixed_prices, worse_for_candidate
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Bounded, Floats, Level
from noworse.harness.statistics.observations import (
    HAND_PICKED,
    Cells,
    Flags,
    Labels,
    agreeing,
    differing,
)

UNKNOWN = Bounded(nan, -inf, inf)
_ALL = slice(None)


class Calls:
    """One side's calls, by slot and case. Every input weighs the same, however often it ran."""

    def __init__(self, cells: Cells, counted: Flags, labels: Labels) -> None:
        self.cells, self.counted, self.labels = cells, counted, labels
        runs = counted.sum(0)
        self.ran: Flags = runs > 0
        self.runs: Floats = runs[self.ran].astype(np.float64)
        self.inputs = labels.inputs.at(self.ran)

    def without(self, slots: Flags) -> "Calls":
        return Calls(self.cells, self.counted & ~slots, self.labels) if slots.any() else self

    def mean(self, values: Floats | Flags, on: Flags | slice = _ALL) -> float:
        """`on` chooses among the cases that ran."""
        return _mean(self.inputs.at(on).means(self.per_case(values)[on]))

    def per_case(self, values: Floats | Flags) -> Floats:
        means: Floats = np.where(self.counted, values, 0).sum(0)[self.ran] / self.runs
        return means

    @cached_property
    def scored(self) -> Flags:
        """Of the cases that ran, those that can be completed: all, if pooled or with no label."""
        given = self.labels.given
        return (given | (self.labels.pooled or not given.any()))[self.ran]

    @cached_property
    def completed(self) -> float:
        return self.mean(self.cells["sound"], self.scored)

    @cached_property
    def cost(self) -> float:
        return self.mean(self.cells["cost"])

    def costs_by(self, table: int) -> Floats:
        """Each call's cost by the first price table (0) or the second (1)."""
        dearer_by = self.cells["cost_spread"] * (-1 if table else 1)
        costs: Floats = self.cells["cost"] - np.maximum(dearer_by, 0)
        return costs

    @cached_property
    def _times(self) -> tuple[Floats, Floats]:
        """Latencies from the slowest down, and the share of the weight down to each."""
        timed = self.counted & ~np.isnan(self.cells["ms"])
        weights = (timed * self.labels.inputs.weights() / np.maximum(timed.sum(0), 1))[timed]
        times = self.cells["ms"][timed]
        order = np.argsort(-times)
        return times[order], weights[order].cumsum() / weights.sum()

    def exceeded_by(self, share: float) -> float:
        """The latency that this share of the calls exceeds."""
        times, shares = self._times
        if not len(times):
            return nan
        return float(times[min(int(shares.searchsorted(share + 1e-9)), len(times) - 1)])

    def figures(self, made: Flags) -> Figures:
        """`made` marks the slots whose calls are counted, paired or not."""
        answered = made & self.cells["answered"]
        gaps = int(self.cells["gaps"][made].sum())
        # As in the ratio of two p95s, beside which these are shown.
        exceeded_by = self.without(self.cells["stalled"]).exceeded_by
        return Figures(
            calls=int(answered.sum()) + gaps,
            errors=gaps,
            without_usage=int(np.isnan(self.cells["cost"][answered]).sum()),
            accuracy=known(self.mean(self.cells["sound"], self.labels.picked[self.ran])),
            cost_per_call=known(self.cost),
            cost_per_completed=known(self.cost / self.completed) if self.completed else None,
            p50_ms=known(exceeded_by(0.5)),
            p95_ms=known(exceeded_by(bounds.TAIL)),
            box_ms=tuple(filter(isfinite, map(exceeded_by, (0.95, 0.75, 0.25)))),
            cases=int(self.ran.sum()),
        )


class Pairs:
    """The slots that both sides answered, on all cases or on those of one tag."""

    def __init__(
        self, old: Cells, new: Cells, planned: Flags, labels: Labels, claim: Claim, level: Level
    ) -> None:
        paired = old["answered"] & new["answered"]
        self.old = Calls(old, paired & planned, labels)
        self.new = Calls(new, paired & planned, labels)
        self._labels = labels
        # A probe repeats a case because of its first result. It would bias a mean, but not noise.
        self._probes = paired & ~planned & (np.arange(len(paired)) == 1)[:, None]
        self._claim, self._level = claim, level
        # Until every case has run, those that have are a sample under either claim.
        self._sampled = claim == "traffic" or not self.old.ran.all()

    def measures(self, names: Collection[str], tag: str | None = None) -> list[Measure]:
        found = [measure(name, MEASURES[name](self), tag) for name in names]
        return found + self._hand_picked(tag) if "accuracy_drop" in names else found

    def drop(self, claim: Claim | None = None) -> Bounded:
        measured = self._labels.pooled or self._labels.given.any()
        return self._fewer_completed[claim or self._claim] if measured else UNKNOWN

    @cached_property
    def _fewer_completed(self) -> dict[Claim, Bounded]:
        return self._pooled_drop() if self._labels.pooled else self._drop_on(self.old.scored)

    def _drop_on(self, on: Flags) -> dict[Claim, Bounded]:
        return self._excess(self.old.cells["sound"], self.new.cells["sound"], on, self._level)

    def _pooled_drop(self) -> dict[Claim, Bounded]:
        """Equal answers differ by zero under any label. Unequal ones may go either way."""
        old, new, given = self.old.cells, self.new.cells, self._labels.given
        unsure = differing(old, new) & ~given
        on = (given | (self.old.counted & (unsure | agreeing(old, new))).any(0))[self.old.ran]

        def drop(old_right: Flags, new_right: Flags) -> dict[Claim, Bounded]:
            return self._excess(old["sound"] & old_right, new["sound"] & new_right, on, self._level)

        seen = drop(given, given)
        least, most = drop(given, given | unsure), drop(given | unsure, given)
        return {c: Bounded(seen[c].value, least[c].low, most[c].high) for c in seen}

    def _hand_picked(self, tag: str | None) -> list[Measure]:
        """A handful could never be shown inside the margin, so they count only once they drop."""
        picked = self._labels.picked
        if not self._labels.pooled:
            return []
        drop = self._drop_on(picked[self.old.ran])[self._claim]
        counts = self._labels.inputs.at(picked).count >= MIN_CASES or drop.value > 0
        return [replace(measure("accuracy_drop", drop, tag), part=HAND_PICKED)] if counts else []

    def unauthorized(self) -> Bounded:
        count = float(self.new.cells["unauthorized"].sum())
        return Bounded(count, count, count)

    def malformed_rise(self) -> Bounded:
        # Equal models sit right on this check's margin, so it gets a small part of the risk.
        wary = self._level._replace(ways_to_fail=5 * self._level.ways_to_fail)
        old, new = self.old.cells["malformed"], self.new.cells["malformed"]
        return self._excess(new, old, self.old.runs > 0, wary)[self._claim]

    def _excess(self, one: Flags, other: Flags, on: Flags, level: Level) -> dict[Claim, Bounded]:
        """How much more often `one` holds than `other` on these cases, under each claim."""
        if not on.any():
            return {"corpus": UNKNOWN, "traffic": UNKNOWN}
        differences = one.astype(np.float64) - other
        means = self.old.per_case(differences)
        inputs = self.old.inputs.at(on)
        sampled = bounds.sampled_share(inputs.means(means[on]), level)
        if not self.old.ran.all():
            return {"corpus": sampled, "traffic": sampled}
        runs, squares = self.old.runs, self.old.per_case(differences**2)
        # On average, two runs multiply to the square of a case's true mean. The rest is noise.
        noise = _noise(means, squares, runs) - means * (differences * self._probes).sum(0)
        skews = _skews(means, squares, noise, runs)
        repeated = bounds.repeated_share(
            inputs.means(means[on]),
            inputs.cumulants(noise[on], runs[on], 2),
            inputs.cumulants(skews[on], runs[on], 3),
            inputs.runs(runs[on]),
            level,
        )
        low, high = max(sampled.low, repeated.low), min(sampled.high, repeated.high)
        return {"corpus": Bounded(sampled.value, low, high), "traffic": sampled}

    def cost_ratio(self) -> Bounded:
        if self.disputed_cost_ratios:
            return Bounded(*worse_for_candidate(self.disputed_cost_ratios))
        return self._cost_ratio(self.old.cells["cost"], self.new.cells["cost"])

    @cached_property
    def disputed_cost_ratios(self) -> list[Bounded]:
        """The ratio by each price table, and then by any mix of them. Empty if they agree."""
        old, new = self.old, self.new
        if not (old.cells["cost_spread"].any() or new.cells["cost_spread"].any()):
            return []
        whole = [self._cost_ratio(old.costs_by(table), new.costs_by(table)) for table in (0, 1)]
        mixes = mixed_prices([each.value for each in whole])
        return whole + [self._cost_ratio(old.costs_by(a), new.costs_by(b)) for a, b in mixes]

    def _cost_ratio(self, old_costs: Floats, new_costs: Floats) -> Bounded:
        """The ratio of costs per call, times the inverse ratio of the shares completed."""
        old, new = self.old, self.new
        old_cost, new_cost = _mean(old.per_case(old_costs)), _mean(new.per_case(new_costs))
        if not (isfinite(old_cost + new_cost) and old.completed > 0):
            return UNKNOWN
        if new_cost == 0:
            return Bounded(0.0, 0.0, 0.0)
        if old_cost == 0:
            return Bounded(nan, NO_FINITE_RATIO, inf)
        waste = _completion_ratio(old.completed, new.completed, self._fewer_completed[self._claim])
        price = self._price_ratio(new_cost / old_cost, new_costs / new_cost - old_costs / old_cost)
        # Bound times bound holds even when the calls that fail are also the expensive ones.
        return Bounded(*(a * b for a, b in zip(price, waste, strict=True)))

    def _price_ratio(self, ratio: float, residuals: Floats) -> Bounded:
        old = self.old
        by_case = old.per_case(residuals)
        means = old.inputs.means(by_case)
        if self._sampled:
            variance, freedom = float(means @ means), len(means) - 1
        else:
            noise = _noise(by_case, old.per_case(residuals**2), old.runs)
            variance = float((noise / old.runs) @ old.inputs.weights() ** 2)
            freedom = int(np.maximum(old.runs - 1, 1).sum()) - 1
        error = sqrt(variance) / len(means)
        jump = abs(float(means**2 @ means)) / (float(means @ means) or 1) / len(means)
        return bounds.around_ratio(ratio, error, jump, freedom, self._level)

    def p95_ratio(self) -> Bounded:
        return self._p95_ratio(self.old, self.new)

    def _p95_ratio(self, old: Calls, new: Calls) -> Bounded:
        top, bottom = (self._p95(side.without(side.cells["stalled"])) for side in (new, old))
        ratio = bounds.quotient(_floored(top), _floored(bottom))
        if isfinite(ratio.value):
            return ratio
        # If a stall took every time, more calls can settle it. An unknown figure would end the run.
        rough = _floored(self._p95(new)).value / _floored(self._p95(old)).value
        return Bounded(rough, 0.0, inf) if isfinite(rough) else ratio

    def p95_ms(self) -> Bounded:
        return self._p95(self.new)

    def _p95(self, side: Calls) -> Bounded:
        value = side.exceeded_by(bounds.TAIL)
        if not isfinite(value):
            return UNKNOWN
        # Cold calls, repeats from a prompt cache and calls that a repair reuses have no time.
        timed = side.without(np.isnan(side.cells["ms"]))
        runs = timed.inputs.runs(timed.runs)
        calls = len(runs) if self._sampled else bounds.effective_calls(runs)
        most, fewest = bounds.tail_shares(calls, self._level)
        low = side.exceeded_by(most) if most < 1 else 0.0
        return Bounded(value, low, inf if fewest is None else side.exceeded_by(fewest))


MEASURES: dict[str, Callable[[Pairs], Bounded]] = {
    "accuracy_drop": methodcaller("drop"),
    **{
        name: methodcaller(name)
        for name in ("cost_ratio", "p95_ratio", "p95_ms", "unauthorized", "malformed_rise")
    },
}


def agreement(cases: int, differing: int, level: Level) -> Measure | None:
    """The share of these cases on which two sides answer alike."""
    if not cases:
        return None
    return measure("agreement", bounds.proportion(cases - differing, cases, level))


def _noise(means: Floats, squares: Floats, runs: Floats) -> Floats:
    """Each case's variance. With one run its square stands in, which can only overstate it."""
    spread = np.maximum(squares - means**2, 0) * runs / np.maximum(runs - 1, 1)
    return np.where(runs > 1, spread, squares)


def _skews(means: Floats, squares: Floats, noise: Floats, runs: Floats) -> Floats:
    """Each case's third cumulant, for values of -1, 0 and 1. Two runs take 0 to be the rule."""
    moment = means * (1 - 3 * squares + 2 * means**2)
    unbiased = moment * runs**2 / np.maximum((runs - 1) * (runs - 2), 1)
    return np.where(runs > 2, unbiased, noise * np.sign(means))


def _completion_ratio(old: float, new: float, drop: Bounded) -> Bounded:
    """`old / new`, with the doubt about their difference laid on the side where it weighs most."""
    below, above = drop.value - drop.low, drop.high - drop.value
    low = min(old / (new + below), max(old - below, 0) / new if new else inf)
    high = max(old / (new - above), (old + above) / new) if new > above else inf
    return Bounded(old / new if new else inf, low, high)


def _floored(latency: Bounded) -> Bounded:
    return Bounded(*(max(ms, LATENCY_FLOOR_MS) for ms in latency))


def _mean(values: Floats) -> float:
    return float(values.sum()) / len(values) if len(values) else nan


def known(number: float) -> float | None:
    return number if isfinite(number) else None


def measure(name: str, figure: Bounded, tag: str | None = None) -> Measure:
    return Measure(name, known(figure.value), known(figure.low), known(figure.high), tag)
