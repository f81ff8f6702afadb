"""A comparison under way: it asks for calls, is told their results, and says when to stop."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, Draw, Estimate, Figures, Observation, Sampling
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from noworse.harness.judging import schedule
from noworse.harness.judging.bounds import Level
from noworse.harness.judging.estimate import Comparison, Roster
from noworse.harness.judging.ledger import Counts, Flags, Ledger
from noworse.harness.judging.measures import Calls
from noworse.harness.judging.schedule import Stage

LARGEST_BATCH = 1 << 16


class Contest:
    """The same cases, seed and observations always lead to the same draws and verdicts."""

    def __init__(
        self,
        cases: Sequence[Case],
        labelled: Sequence[bool],
        candidates: int,
        sampling: Sampling,
        budget: Budget,
        seed: str,
    ) -> None:
        self._sampling, self._budget, self._candidates = sampling, budget, candidates
        self._order = _shuffled(cases, seed)
        self._places: list[int] = np.argsort(self._order).tolist()
        order = self._order.tolist()
        self._roster = Roster([cases[i] for i in order], [labelled[i] for i in order], sampling)
        self._ledger = Ledger(1 + candidates, len(cases))
        self._stages = schedule.stages(len(cases), sampling)
        self._stage: Stage | None = None
        # For each side and case: the slots that the stages call for, and those plus probes.
        self._planned: Counts = np.zeros((1 + candidates, len(cases)), np.intp)
        self._asked: Counts = self._planned.copy()
        self.running = set(range(1, 1 + candidates))

    def next_draws(self) -> Sequence[Draw]:
        """The next batch, or nothing when all is settled. Record all of it before asking again."""
        while self.running:
            sides, places, repeats = self._ledger.missing(self._wanted(), LARGEST_BATCH)
            if len(sides):
                cases = self._order[places]
                return list(map(Draw, sides.tolist(), cases.tolist(), repeats.tolist()))
            self._advance()
        return []

    def record(self, draw: Draw, observation: Observation) -> None:
        self._ledger.record(draw.side, self._places[draw.case], draw.repeat, observation)

    def withdraw(self, side: int) -> None:
        """Draw nothing more for a candidate. What it has answered still counts."""
        self.running.discard(side)

    def estimate(self, side: int) -> Estimate:
        return self._comparison(side).detailed(self._budget)

    def figures(self, side: int) -> Figures:
        """A side's totals over all its calls, where an estimate has those of one pairing."""
        cells = self._ledger.cells[side]
        slots = np.arange(len(cells))[:, None]
        planned = self._planned.max(0) if side == INCUMBENT else self._planned[side]
        calls = Calls(cells, cells["answered"] & (slots < planned), self._roster.labels)
        return calls.figures(np.ones(cells.shape, np.bool_))

    def _wanted(self) -> Counts:
        wanted = np.zeros_like(self._asked)
        for side in self.running:
            wanted[side] = self._asked[side]
        wanted[INCUMBENT] = wanted.max(0)
        return wanted

    def _advance(self) -> None:
        """Look at each candidate, and plan the next stage for those that go on."""
        stage = next(self._stages, None)
        for side in sorted(self.running):
            if stage is None or not self._extend(side, stage):
                self.running.discard(side)
        self._stage = stage

    def _extend(self, side: int, stage: Stage) -> bool:
        if self._stage is None:
            self._plan(side, stage, self._roster.concerned(()))
            return True
        estimate = self._comparison(side).summary(self._budget)
        decision = judge(estimate, self._budget)
        rounds = self._stage.rounds + self._stage.cases / max(estimate.cases, 1)
        if not schedule.goes_on(decision, estimate, self._budget, rounds, self._level(side)):
            return False
        undecided = [check for check in decision.checks if check.verdict is not Verdict.PASS]
        unfinished = estimate.unrun or estimate.critical_open
        self._plan(side, stage, self._roster.concerned(() if unfinished else undecided))
        return True

    def _plan(self, side: int, stage: Stage, chosen: Flags) -> None:
        roster = self._roster
        slots = stage.rounds + (np.arange(len(roster.ids)) < stage.cases)
        begun = roster.critical & (slots > 0)
        slots[begun] = np.maximum(slots[begun], self._sampling.repeats)
        self._planned[side] = np.maximum(self._planned[side], slots * chosen)
        self._asked[side] = np.maximum(self._asked[side], self._planned[side])
        if stage.probe:
            first = self._ledger.cells["sound"][:, 0]
            differed = chosen & roster.labelled & (first[INCUMBENT] != first[side])
            self._asked[side] = np.maximum(self._asked[side], 2 * differed)

    def _level(self, side: int) -> Level:
        early = not self._planned[side].all()
        return schedule.level(len(self._order), self._candidates, self._sampling, early=early)

    def _comparison(self, side: int) -> Comparison:
        old, new = self._ledger.cells[INCUMBENT], self._ledger.cells[side]
        planned, asked = self._planned[side], self._asked[side]
        return Comparison(self._roster, old, new, planned, asked, self._level(side))


def _shuffled(cases: Sequence[Case], seed: str) -> Counts:
    """A case's rank hangs on its own input, so an edit to the corpus keeps stored calls useful."""
    ranks = [blake2b(f"{seed}:{case.digest}".encode(), digest_size=8).digest() for case in cases]
    return np.array(sorted(range(len(cases)), key=ranks.__getitem__), np.intp)
