"""A comparison under way: it asks for calls, is told their results, and says when to stop.

Candidates share the incumbent's calls, and each stops on its own. Unless the corpus is sampled,
looks inside the first round can only fail. After it, a probe repeats the cases on which the sides
differed: for differences d1 and d2 of two runs, d1 * (d1 - d2) estimates a case's variance without
bias, and is zero when d1 is. Later rounds repeat the cases that an open check rests on.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, Draw, Estimate, Figures, Observation, Sampling
from noworse.core.verdicts import Budget, Decision, Verdict
from noworse.harness.gate import judge, unreviewed
from noworse.harness.statistics import schedule
from noworse.harness.statistics.bounds import Level
from noworse.harness.statistics.call_limits import CallLimits
from noworse.harness.statistics.estimate import CaseColumns, PairedSample
from noworse.harness.statistics.guards import Harms
from noworse.harness.statistics.measures import Calls
from noworse.harness.statistics.observations import Counts, Flags, ObservationTable
from noworse.harness.statistics.sample_plan import SamplePlan
from noworse.harness.statistics.sampled_estimate import LargeSample
from noworse.harness.statistics.sampled_measures import needs_incumbent
from noworse.harness.statistics.sampled_schedule import NextStage
from noworse.harness.statistics.schedule import Look
from noworse.harness.statistics.strata import Requirements, shuffled, stratified
from noworse.harness.statistics.uncovered_table import Slots, UncoveredSample, UncoveredTable

LARGEST_BATCH = 1 << 16

WAYS_WITH_TAGS = 1.5
"""On the margin the tags' guards can fail wrongly too, so a third of that risk is left to them."""


class SequentialTest:
    """The same cases, seed and observations always lead to the same draws and verdicts."""

    def __init__(
        self,
        cases: Sequence[Case],
        labelled: Sequence[bool],
        candidates: int,
        sampling: Sampling,
        budget: Budget,
        seed: str,
        shares: Sequence[float] = (),
        amend: Callable[[int, Estimate], Estimate] = lambda _, estimate: estimate,
        requirements: Requirements = (),
    ) -> None:
        """`shares` has each candidate's share of the risk. `amend` adds what is known of one from
        outside these calls."""
        self._shares, self._amend = shares or [1.0] * candidates, amend
        self._sampling, self._budget, self._candidates = sampling, budget, candidates
        self.running = set(range(1, 1 + candidates))
        self._plans: dict[int, SamplePlan] = {}
        """For each candidate, if the corpus is large enough to sample."""
        if schedule.is_sampled(len(cases), sampling):
            self._order, strata = stratified(cases, labelled, sampling, requirements, seed)
            self._columns = strata.columns
            self._plans = {side: SamplePlan(strata) for side in self.running}
        else:
            self._order = shuffled(cases, seed)
            order = self._order.tolist()
            self._columns = CaseColumns(
                [cases[i] for i in order], [labelled[i] for i in order], sampling
            )
        self._places: list[int] = np.argsort(self._order).tolist()
        self._table = ObservationTable(1 + candidates, len(cases))
        self._uncovered = UncoveredTable(1 + candidates)
        self._limits = CallLimits(cases)
        self._looks = schedule.looks(len(cases), sampling)
        self._look: Look | None = None
        # For each side and case: the slots that the stages call for, and those plus probes.
        self._planned: Counts = np.zeros((1 + candidates, len(cases)), np.intp)
        self._asked: Counts = self._planned.copy()
        # For each candidate and case: the slots up to which the incumbent is probed alone.
        self._alone: Counts = self._planned.copy()

    def next_draws(self) -> Sequence[Draw]:
        """The next batch, or nothing when all is settled. Record all of it before asking again."""
        while self.running:
            sides, places, repeats = self._table.missing(self._wanted(), LARGEST_BATCH)
            if len(sides):
                cases = self._order[places]
                return list(map(Draw, sides.tolist(), cases.tolist(), repeats.tolist()))
            if sum(map(self._follow_failures, self.running)):
                continue
            if not sum(map(self._probe_variation, self.running)):
                self._advance()
        return []

    def record(self, draw: Draw, observation: Observation) -> None:
        self._table.record(draw.side, self._places[draw.case], draw.repeat, observation)
        self._uncovered.record(draw.side, self._places[draw.case], draw.repeat, observation)
        if observation.only_limits:
            for (side, case, repeat), seen in self._limits.forgiven(draw, observation):
                self._table.forgive(side, self._places[case], repeat)
                self._uncovered.record(side, self._places[case], repeat, seen)

    def withdraw(self, side: int) -> None:
        """Draw nothing more for a candidate. What it has answered still counts."""
        self.running.discard(side)

    def estimate(self, side: int) -> Estimate:
        own = self._sample(side).detailed(self._budget)
        return self._amend(side, replace(own, waived=self._limits.waived(side)))

    def harms(self, side: int) -> tuple[Harms, Harms]:
        """What the guards and the tags' shares of disagreements rest on."""
        sample = self._sample(side)
        return sample.guards.harms, sample.unreviewed

    def figures(self, side: int, beside: int | None = None) -> Figures:
        """A side's totals over all its calls, where an estimate has those of one pairing.

        The calls on a large corpus are no fair sample of it. So there the rates are those of a
        pairing too: for the incumbent, that with `beside`, or else the widest.
        """
        cells = self._table.cells[side]
        slots = np.arange(len(cells))[:, None]
        planned = self._planned.max(0) if side == INCUMBENT else self._planned[side]
        calls = Calls(cells, cells["answered"] & (slots < planned), self._columns.labels)
        totals = calls.figures(np.ones(cells.shape, np.bool_))
        if not self._plans:
            return totals
        old, new = self._sample(side or beside or self._widest()).figures()
        counts = {name: getattr(totals, name) for name in ("calls", "errors", "without_usage")}
        return replace(new if side else old, **counts)

    def weights(self, side: int | None = None) -> list[float] | None:
        """For how many cases each stands in that pairing. None unless the corpus is sampled."""
        if not self._plans:
            return None
        plan = self._plans[side or self._widest()]
        weights: list[float] = plan.weights(plan.strata.everything)[self._places].tolist()
        return weights

    def _widest(self) -> int:
        return max(self._plans, key=lambda side: np.count_nonzero(self._planned[side]))

    def _wanted(self) -> Counts:
        wanted = np.zeros_like(self._asked)
        for side in self.running:
            wanted[side] = self._asked[side]
        wanted[INCUMBENT] = np.vstack([wanted, self._alone[list(self.running)]]).max(0)
        for side in self.running & self._plans.keys():
            wanted[side] = np.maximum(wanted[side], self._plans[side].drawn())
        return wanted

    def _follow_failures(self, side: int) -> bool:
        """Where the candidate ran alone, ask the incumbent if its answer could be the better."""
        if not self._plans:
            return False
        due = needs_incumbent(self._table.cells[side, 0]) & (self._asked[side] == 0)
        self._asked[side, due] = 1
        return bool(due.any())

    def _probe_variation(self, side: int) -> bool:
        """Repeat some cases that differ, if the incumbent's variation might explain enough."""
        margin = self._budget.limits.get("accuracy_drop")
        if margin is None or self._is_early(side):
            return False
        allowed = margin * self._columns.labels.inputs.at(self._planned[side] > 0).count
        probes = self._uncovered_sample(side).to_repeat(allowed, self._columns.critical)
        alone, both = map(list, probes)
        if not (alone or both):
            return False
        estimate = self._sample(side).summary(self._budget)
        if judge(estimate, self._budget).verdict is Verdict.FAIL:
            return False
        if not any(unreviewed(estimate, self._budget)):
            return False
        self._alone[side, alone] = self._slots(side).incumbent[alone] + 1
        self._asked[side, both] += 1
        return True

    def _slots(self, side: int) -> Slots:
        asked, most = self._asked[side], self._sampling.max_repeats
        return Slots(self._planned[side], asked, np.maximum(asked, self._alone[side]), most)

    def _uncovered_sample(self, side: int) -> UncoveredSample:
        return UncoveredSample(self._uncovered, side, self._columns.labelled, self._slots(side))

    def _advance(self) -> None:
        """Look at each candidate, and plan the next stage for those that go on."""
        if self._plans:
            self.running = set(filter(self._extend_sample, sorted(self.running)))
            return
        look = next(self._looks, None)
        for side in sorted(self.running):
            if look is None or not self._extend(side, look):
                self.running.discard(side)
        self._look = look

    def _extend(self, side: int, look: Look) -> bool:
        if self._look is None:
            self._plan(side, look, self._columns.concerned(()))
            return True
        sample = self._sample(side)
        estimate, decision = self._judged(side, sample)
        rounds = self._look.rounds + self._look.cases / max(estimate.cases, 1)
        if not schedule.goes_on(decision, estimate, self._budget, rounds, self._level(side)):
            settled = decision.verdict is Verdict.FAIL or rounds < 1
            return not settled and self._follow_up(side, look, sample)
        undecided = [check for check in decision.checks if check.verdict is not Verdict.PASS]
        unfinished = estimate.unrun or estimate.critical_open
        self._plan(side, look, self._columns.concerned(() if unfinished else undecided))
        return True

    def _extend_sample(self, side: int) -> bool:
        plan = self._plans[side]
        if self._planned[side].any():
            sample = self._sample(side)
            assert isinstance(sample, LargeSample)
            estimate, decision = self._judged(side, sample)
            if not NextStage(sample, estimate, decision, self._budget, self._level(side)).plan():
                return False
        else:
            plan.advance([plan.strata.everything])
        plan.end_stage()
        self._planned[side] = plan.planned()
        self._ask(side, plan.probed)
        return True

    def _judged(self, side: int, sample: PairedSample) -> tuple[Estimate, Decision]:
        estimate = sample.summary(self._budget)
        decision = judge(estimate, self._budget)
        # Not sooner, or a rerun from the store would stop elsewhere than the run that filled it.
        if decision.verdict is Verdict.PASS:
            estimate = self._amend(side, estimate)
            decision = judge(estimate, self._budget)
        return estimate, decision

    def _follow_up(self, side: int, look: Look, sample: PairedSample) -> bool:
        """Before stopping, repeat the cases of a guard that is close to failing."""
        suspected = sample.guards.suspected(self._budget)
        if suspected.any():
            self._plan(side, look, suspected)
        return bool(suspected.any())

    def _plan(self, side: int, look: Look, chosen: Flags) -> None:
        columns = self._columns
        slots = look.rounds + (np.arange(len(columns.ids)) < look.cases)
        begun = columns.critical & (slots > 0)
        slots[begun] = np.maximum(slots[begun], self._sampling.repeats)
        self._planned[side] = np.maximum(self._planned[side], slots * chosen)
        self._ask(side, chosen & look.probe)

    def _ask(self, side: int, probed: Flags) -> None:
        """For all that is planned, and a second run where the sides differed on a probed case."""
        first = self._table.cells["sound"][:, 0]
        differed = probed & self._columns.labelled & (first[INCUMBENT] != first[side])
        self._asked[side] = np.max([self._asked[side], self._planned[side], 2 * differed], 0)

    def _is_early(self, side: int) -> bool:
        """Whether some case that a pass needs is yet to be drawn."""
        return not (self._plans[side].covered if self._plans else self._planned[side].all())

    def _level(self, side: int) -> Level:
        early = self._is_early(side)
        level = schedule.level(len(self._order), self._candidates, self._sampling, early=early)
        ways = WAYS_WITH_TAGS if self._columns.tags else 1
        return level._replace(risk=level.risk * self._shares[side - 1], ways_to_fail=ways)

    def _sample(self, side: int) -> PairedSample:
        old, new = self._table.cells[INCUMBENT], self._table.cells[side]
        planned, asked = self._planned[side], self._asked[side]
        level, profiles = self._level(side), self._table.profiles
        unscored = Counter(
            why
            for (whose, slot, case), why in self._table.unscored.items()
            if whose == side or (whose == INCUMBENT and slot < asked[case])
        )
        calls = old, new, planned, asked, level, profiles, unscored, self._uncovered_sample(side)
        if self._plans:
            return LargeSample(self._plans[side], *calls)
        return PairedSample(self._columns, *calls)
