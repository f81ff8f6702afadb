"""The decisions of a search: what to run, what to keep, and when it is over."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from math import sqrt

from noworse.core.cases import Case
from noworse.core.results import Step
from noworse.optimizer.feedback import varied
from noworse.optimizer.history import History
from noworse.optimizer.moves import FOR_ACCURACY, FOR_COST, Moves, Proposal
from noworse.optimizer.problem import Problem, Prompt
from noworse.optimizer.scoreboard import Scoreboard
from noworse.optimizer.standing import Standing

AIM = 0.25
"""The share of the margin that a prompt may use on all training cases, which flatter it."""

PATIENCE = 16
"""Proposals in a row that gain nothing, after which the search is flat."""

_BATCH = 4
_STUCK = 4

_CASES_PER_MEND = 6
"""The more steps a repair took, the likelier that a fault is left, so the more cases it runs."""


class Ending(Enum):
    REACHED = auto()
    FLAT = auto()
    OUT_OF_MOVES = auto()
    OUT_OF_CALLS = auto()


class Climb:
    def __init__(self, problem: Problem, on_step: Callable[[Step], None] = lambda _: None) -> None:
        self.board = Scoreboard(problem)
        self.history = History(self.board, on_step)
        self.current = self.board.original
        self.moves = Moves(self.board)
        self._proposal = Proposal("original", self.current)
        self._refused = {self.current}
        self._exacting = False
        self._mends = 0
        self._flat = 0
        self._out_of_moves = False

    @property
    def standing(self) -> Standing:
        return self.board.standing(self.current)

    def begin(self) -> None:
        self._flat, self._out_of_moves = 0, False
        self._race(self.current)

    def ending(self) -> Ending | None:
        standing = self.standing
        if standing.load <= 1 and self._on_aim(self.current, standing):
            return Ending.REACHED
        if self._out_of_moves or (standing.load <= 1 and not standing.trouble):
            return Ending.OUT_OF_MOVES
        return Ending.FLAT if self._flat >= PATIENCE else None

    def minibatch(self) -> list[Case]:
        """Where the current prompt is behind the incumbent; for a cut, where the two compare."""
        standing = self.standing
        paired = [pair for pair in standing.pairs if pair.incumbent]
        pairs = paired if self._over_budget() else varied(standing.trouble)
        return [pair.case for pair in pairs]

    def propose(self) -> Prompt | None:
        proposal = self.moves.propose(
            self.current, FOR_COST if self._over_budget() else FOR_ACCURACY
        )
        if proposal is None:
            self._out_of_moves = True
            return None
        self._proposal = proposal
        self.history.add(proposal, self.current)
        if proposal.rejected:
            self._gains_nothing()
            self.history.announce()
        return None if proposal.rejected else proposal.prompt

    def screen(self, prompt: Prompt, cases: Sequence[Case]) -> None:
        self.board.measure(prompt, self.board.scorable(prompt, cases)[:_BATCH])

    def accept(self) -> bool:
        """Whether the screened proposal still leads once it has run the cases that it deserves."""
        child = self._proposal.prompt
        if self._improves():
            self._race(child)
        self.history.announce()
        if not self._improves():
            self._gains_nothing(too_dear=self.board.standing(child).cost_load > 1)
            return False
        self.current, self._flat = child, 0
        self._mends += 1
        return True

    def finish_if_close(self) -> None:
        """A search that ends short of its aim may still hold a prompt inside the whole margin."""
        if self.current in self._refused:
            return
        while (standing := self.standing).cost_load <= 1 and standing.accurate(slack=_BATCH):
            if not standing.unrun or standing.convincing:
                self.board.measure_incumbent([pair.case for pair in standing.pairs])
                return
            self.board.measure(self.current, standing.unrun[:_BATCH])

    def best(self) -> Prompt | None:
        """The prompt that is worth a gate: run on enough cases, and inside the whole budget."""
        fit = [
            (standing.deficit, standing.load, number, prompt)
            for prompt, number in self.history.numbers.items()
            if prompt not in self._refused
            and (standing := self.board.standing(prompt)).load <= 1
            and (standing.convincing or (standing.accurate() and not standing.unrun))
        ]
        return min(fit)[-1] if fit else None

    def raise_aim(self) -> None:
        """The gate did not pass the best so far, so only a better prompt is worth another."""
        self._refused.update(self.history.numbers)
        self._exacting = True

    def _on_aim(self, prompt: Prompt, standing: Standing) -> bool:
        if prompt in self._refused:
            return False
        if not standing.unrun:
            return standing.accurate(0.0 if self._exacting else AIM)
        if self._exacting or not standing.convincing:
            return False
        earlier = self._mends - (prompt == self.current)
        enough = len(standing.pairs) >= _CASES_PER_MEND * (3 + earlier)
        return enough and self._troublesome().isdisjoint(case.id for case in standing.unrun)

    def _troublesome(self) -> set[str]:
        """The cases on which any prompt has been behind the incumbent."""
        standings = map(self.board.standing, self.history.numbers)
        return {pair.case.id for standing in standings for pair in standing.trouble}

    def _race(self, prompt: Prompt) -> None:
        """Run more cases only while the prompt may still be the last one, but is not shown to be.

        The likeliest failures go first: those seen so far, then cases that its parent has not met.
        """
        trouble = self._troublesome()
        met = set(self.board.readings(self.current))
        while (standing := self.board.standing(prompt)).unrun:
            if self._hopeless(prompt, standing) or self._on_aim(prompt, standing):
                return
            queue = sorted(
                standing.unrun, key=lambda c: (not (c.critical or c.id in trouble), c.id in met)
            )
            self.board.measure(prompt, queue[: max(_BATCH, len(standing.pairs) // 6)])

    def _hopeless(self, prompt: Prompt, standing: Standing) -> bool:
        """An equal model loses some cases by chance, in step with the incumbent's errors."""
        cases = len(standing.pairs)
        slack = sqrt(2 * self.board.incumbent_error * cases)
        if prompt == self.board.original:
            # The first moves need a few failures to learn from, and others to be tested on.
            slack = max(slack, 1.5)
        dear = standing.cost_load > 1 or (standing.convincing and standing.load > 1)
        return (dear and cases >= _BATCH) or not standing.accurate(slack=slack)

    def _over_budget(self) -> bool:
        standing = self.standing
        return standing.cost_load > 1 or (standing.accurate() and standing.load > 1)

    def _improves(self) -> bool:
        child = self.board.standing(self._proposal.prompt)
        if self._proposal.move in FOR_ACCURACY:
            return child.lead_over(self.standing) > 0 and child.cost_load <= 1
        # A cut is to blame only for the cases that pass without it.
        self.board.measure(self.current, [pair.case for pair in child.trouble])
        parent = self.standing
        holds = child.accurate(AIM) or child.lead_over(parent) >= 0
        return holds and (child.cost_load < parent.cost_load or child.load < parent.load)

    def _gains_nothing(self, too_dear: bool = False) -> None:
        self._flat += 1
        self.moves.failed(self._proposal, too_dear)
        if self._flat % _STUCK == 0 and not self._over_budget():
            # The few failures at hand may be flukes, or the hardest of their kind.
            self.board.measure(self.current, self.standing.unrun[: 2 * _BATCH])
