"""The decisions of a search: what to run, what to keep, and when it is over."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from noworse.core.cases import Case
from noworse.core.results import Step
from noworse.optimizer.feedback import varied
from noworse.optimizer.history import History
from noworse.optimizer.moves import FOR_ACCURACY, FOR_COST, Moves, Proposal
from noworse.optimizer.problem import Problem, Prompt
from noworse.optimizer.scoreboard import Scoreboard
from noworse.optimizer.standing import Standing

AIM = 0.25
"""The share of the margin that a prompt may use on training cases, which flatter it."""

PATIENCE = 6
"""Proposals in a row that gain nothing, after which the search is flat."""

_SCREEN = 4
_BATCH = 8
_ENOUGH = 4
"""A prompt that is so many cases short needs another move, and has shown what to mend."""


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
        self._aim = AIM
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
        if standing.load <= 1 and not standing.unrun:
            if standing.accurate(self._aim) and self.current not in self._refused:
                return Ending.REACHED
            self._out_of_moves |= not standing.trouble
        if self._out_of_moves:
            return Ending.OUT_OF_MOVES
        return Ending.FLAT if self._flat >= PATIENCE else None

    def minibatch(self) -> list[Case]:
        """Where the current prompt is behind the incumbent, then where both have answered."""
        standing = self.standing
        rest = [pair for pair in standing.pairs if pair.incumbent and not (pair.lost or pair.fatal)]
        return [pair.case for pair in varied(standing.trouble) + rest][: 4 * _SCREEN]

    def propose(self) -> Prompt | None:
        proposal = self.moves.propose(self.current, self._wanted_moves())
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
        scorable = {case.id for case in self.board.scorable(prompt)}
        self.board.measure(prompt, [case for case in cases if case.id in scorable][:_SCREEN])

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
        return True

    def finish_if_close(self) -> None:
        """A search that ends short of its aim may still hold a prompt inside the whole margin."""
        standing = self.standing
        close = standing.deficit <= standing.allowance(1.0) + _ENOUGH and standing.cost_load <= 1
        if close and self.current not in self._refused:
            self.board.measure(self.current, standing.unrun)
            self._count_wins(self.current)

    def best(self) -> Prompt | None:
        """The prompt that is worth a gate: run on every case, and inside the whole budget."""
        fit = [
            (standing.deficit, standing.load, number, prompt)
            for prompt, number in self.history.numbers.items()
            if prompt not in self._refused
            and not (standing := self.board.standing(prompt)).unrun
            and standing.accurate(1.0)
            and standing.load <= 1
        ]
        return min(fit)[-1] if fit else None

    def raise_aim(self) -> None:
        """The gate did not pass the best so far, so only a better prompt is worth another."""
        self._refused.update(self.history.numbers)
        self._aim = 0.0

    def _race(self, prompt: Prompt) -> None:
        """Run more cases only while the prompt may still be the last one."""
        first = {pair.case.id for pair in self.standing.trouble}
        seen = set(self.board.readings(self.current))
        while (standing := self.board.standing(prompt)).unrun and not self._hopeless(standing):
            queue = sorted(standing.unrun, key=lambda case: (case.id not in first, case.id in seen))
            self.board.measure(prompt, queue[:_BATCH])
            self._pair_enough(prompt)
        if not standing.unrun and not standing.accurate(self._aim) and not self._short(standing):
            self._count_wins(prompt)

    def _short(self, standing: Standing) -> bool:
        return standing.deficit >= standing.allowance(self._aim) + _ENOUGH

    def _hopeless(self, standing: Standing) -> bool:
        dear = standing.cost_load > 1 and len(standing.pairs) >= _BATCH
        return dear or self._short(standing)

    def _pair_enough(self, prompt: Prompt) -> None:
        """Cost and latency are ratios, so some cases need the incumbent's answer in any event."""
        pairs = self.board.standing(prompt).pairs
        missing = _BATCH - sum(pair.incumbent is not None for pair in pairs)
        unpaired = [pair.case for pair in pairs if pair.incumbent is None]
        self.board.measure_incumbent(unpaired[: max(0, missing)])

    def _count_wins(self, prompt: Prompt) -> None:
        self.board.measure_incumbent([pair.case for pair in self.board.standing(prompt).pairs])

    def _wanted_moves(self) -> Sequence[str]:
        standing = self.standing
        over = standing.cost_load > 1 or (standing.accurate(self._aim) and standing.load > 1)
        return FOR_COST if over else FOR_ACCURACY

    def _improves(self) -> bool:
        child, parent = self.board.standing(self._proposal.prompt), self.standing
        if self._proposal.move in FOR_ACCURACY:
            return child.lead_over(parent) > 0 and child.cost_load <= 1
        holds = child.accurate(self._aim) or child.lead_over(parent) >= 0
        return holds and (child.cost_load < parent.cost_load or child.load < parent.load)

    def _gains_nothing(self, too_dear: bool = False) -> None:
        self._flat += 1
        self.moves.failed(self._proposal, too_dear)
