"""The decisions of a search: what to run, what to keep, and when it is over."""

from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from math import sqrt

from noworse.core.cases import Case
from noworse.core.results import Step
from noworse.optimizer.feedback import varied
from noworse.optimizer.moves import FOR_ACCURACY, FOR_COST, MERGE, Moves, Proposal
from noworse.optimizer.problem import Prompt, SearchProblem
from noworse.optimizer.score import PromptScore
from noworse.optimizer.scoreboard import OutOfCalls, Scoreboard
from noworse.optimizer.steps import StepLog

AIM = 0.25
"""The share of the margin that a search that gains nothing settles for."""

STALL = 3
"""Proposals that gain nothing, after which GEPA takes over."""

PATIENCE = 16
"""Proposals in a row that gain nothing, after which the search is flat."""

_BATCH = 4
_STUCK = 4
_LUCK = 3
_SHARED = 2
"""A case that more prompts lose is no slip."""


class Ending(Enum):
    REACHED = auto()
    FLAT = auto()
    OUT_OF_MOVES = auto()
    OUT_OF_CALLS = auto()


def _with_gepa(search: "PromptSearch") -> None:
    # Most searches never stall, and need not load it.
    from noworse.optimizer.gepa_adapter import evolve

    evolve(search)


class PromptSearch:
    def __init__(
        self, problem: SearchProblem, on_step: Callable[[Step], None] = lambda _: None
    ) -> None:
        self.board = Scoreboard(problem)
        self.history = StepLog(self.board, on_step)
        self.current = self.board.original
        self.moves = Moves(self.board)
        self._pending: Proposal | None = None
        self._refused = {self.current}
        self._exacting = False
        self._flat = 0
        self._setbacks = 0
        self._out_of_moves = False

    @property
    def score(self) -> PromptScore:
        return self.board.score(self.current)

    @property
    def stalled(self) -> bool:
        return self._setbacks >= STALL and not self._over_budget()

    def run(self, when_stalled: Callable[["PromptSearch"], None] = _with_gepa) -> Ending:
        """Go on until a prompt is inside the budget. Errors of `evaluate` and `reflect` escape."""
        self._flat, self._out_of_moves = 0, False
        try:
            self._race(self.current)
            while not (ending := self.ending()):
                (when_stalled if self.stalled else PromptSearch.step)(self)
            if ending is not Ending.REACHED:
                self._finish_if_close()
        except OutOfCalls:
            return Ending.OUT_OF_CALLS
        return ending

    def step(self) -> None:
        """One move from the best prompt so far."""
        cases = self.minibatch(self.current)
        if child := self.propose(self.current):
            self.board.measure(child, self.board.scorable(child, cases)[:_BATCH])
            self.settle()

    def ending(self) -> Ending | None:
        score = self.score
        if score.load <= 1 and self._on_aim(self.current, score):
            return Ending.REACHED
        if self._out_of_moves or (score.load <= 1 and not score.trouble):
            return Ending.OUT_OF_MOVES
        return Ending.FLAT if self._flat >= PATIENCE else None

    def minibatch(self, parent: Prompt) -> list[Case]:
        """Where a prompt is behind the incumbent; for a cut, where the two compare."""
        score = self.board.score(parent)
        paired = [pair for pair in score.pairs if pair.incumbent]
        pairs = paired if self._over_budget() else varied(score.trouble)
        return [pair.case for pair in pairs]

    def propose(self, parent: Prompt) -> Prompt | None:
        """None if the proposal is rejected, or there is none. Run the child, then `settle`."""
        proposal = self.moves.propose(parent, FOR_COST if self._over_budget() else FOR_ACCURACY)
        if proposal:
            return self._enter(proposal, parent)
        self._out_of_moves = parent == self.current
        self.skip()
        return None

    def propose_merged(self, prompt: Prompt) -> Prompt | None:
        if prompt in self.history.numbers:
            return prompt
        return self._enter(self.moves.merged(prompt), self.current)

    def skip(self) -> None:
        """A turn with no proposal counts too, so that every search ends."""
        self._flat += 1

    def settle(self) -> None:
        """The last proposal takes the lead if it holds it on the cases that it deserves to run."""
        proposal, self._pending = self._pending, None
        if proposal is None:
            return
        if self._improves(proposal):
            self._race(proposal.prompt)
        self.history.announce()
        if self._improves(proposal):
            self.current, self._flat = proposal.prompt, 0
        else:
            self._gains_nothing(proposal, self.board.score(proposal.prompt).cost_load > 1)

    def best(self) -> Prompt | None:
        """The prompt that is worth a gate: run on enough cases, and inside the whole budget."""
        fit = [
            (prompt != self.current, score.deficit, score.load, number, prompt)
            for prompt, number in self.history.numbers.items()
            if prompt not in self._refused
            and (score := self.board.score(prompt)).load <= 1
            and (score.convincing or (score.accurate() and not score.unrun))
        ]
        return min(fit)[-1] if fit else None

    def reusable(self, prompt: Prompt) -> tuple[set[str], set[str]]:
        """The ids of the cases whose answers a gate may reuse: the incumbent's, and the prompt's.

        Not where the prompt passed and another one lost: it was chosen for those, maybe by luck.
        And nowhere if its rivals kept slipping, as it may then be just the luckiest of them.
        """
        pairs, lost = self.board.score(prompt).pairs, self.failures()
        own = {pair.case.id for pair in pairs if not (pair.passed and pair.case.id in lost)}
        slips = sum(len(self.board.score(p).slips) for p in self.history.numbers if p != prompt)
        return {p.case.id for p in pairs if p.incumbent}, own if slips < _LUCK else set()

    def raise_aim(self) -> None:
        """The gate did not pass the best so far, so only a better prompt is worth another."""
        self._refused.update(self.history.numbers)
        self._exacting = True

    def _enter(self, proposal: Proposal, parent: Prompt) -> Prompt | None:
        self.history.add(proposal, parent)
        if proposal.rejected:
            self.history.announce()
            self._gains_nothing(proposal)
            return None
        self._pending = proposal
        return proposal.prompt

    @property
    def _calls_left(self) -> int:
        return self.board.problem.max_calls - self.board.calls

    @property
    def _short_of_calls(self) -> bool:
        """Whether too few are left to run one more prompt on every case."""
        return self._calls_left < len(self.board.cases) + _STUCK * _BATCH

    @property
    def _aim(self) -> float:
        """A fault on one training case is likely on several held-out ones, so it is worth a try."""
        settles = self._short_of_calls or self._flat >= PATIENCE // 2
        return AIM if settles and not self._exacting else 0.0

    def _on_aim(self, prompt: Prompt, score: PromptScore) -> bool:
        """The gate uses these answers, so to run every case costs little more than to stop."""
        if prompt in self._refused:
            return False
        if not score.unrun:
            return score.accurate(self._aim)
        enough = len(score.unrun) > self._calls_left and score.convincing and not self._exacting
        return enough and self.failures().keys().isdisjoint(case.id for case in score.unrun)

    def failures(self) -> Counter[str]:
        """By case id, how many prompts have been behind the incumbent."""
        scores = map(self.board.score, self.history.numbers)
        return Counter(pair.case.id for score in scores for pair in score.trouble)

    def _race(self, prompt: Prompt) -> None:
        """Run more cases only while the prompt may still be the last one.

        The likeliest failures go first: those seen so far, then those that have run least.
        """
        trouble = self.failures().keys()
        met = Counter(case for each in self.history.numbers for case in self.board.trials(each))
        while (score := self._without_slips(prompt)).unrun:
            if self._hopeless(prompt, score) or self._on_aim(prompt, score):
                return
            first = trouble | {case.id for case in score.unrun if score.must_run(case)}
            queue = sorted(score.unrun, key=lambda case: (case.id not in first, met[case.id]))
            self.board.measure(prompt, queue[: max(_BATCH, len(score.pairs) // 6)])

    def _without_slips(self, prompt: Prompt) -> PromptScore:
        """Its score, once a few losses have run again, up to the first that is lost again."""
        score, failures = self.board.score(prompt), self.failures()
        few = len(score.trouble) <= min(_BATCH, len(score.pairs) // _BATCH)
        if prompt == self.board.original or not few:
            return score
        for pair in sorted(score.trouble, key=lambda pair: -failures[pair.case.id]):
            if not pair.lost or failures[pair.case.id] > _SHARED:
                break
            if not self.board.repeat(prompt, pair.case).right:
                break
        return self.board.score(prompt)

    def _hopeless(self, prompt: Prompt, score: PromptScore) -> bool:
        """An equal model loses some cases by chance, in step with the incumbent's errors."""
        cases = len(score.pairs)
        slack, share = sqrt(2 * self.board.incumbent_error * cases), 1.0
        if prompt == self.board.original:
            # The first moves need a few failures to learn from, and others to be tested on.
            slack = max(slack, 1.5)
        elif not self._aim:
            # The known failures run first, and wins over a weak incumbent show only later.
            wins = sqrt(2 * sum(pair.won for pair in score.pairs))
            slack, share = wins if self.board.incumbent_seldom_fails else slack, 0.0
        expensive = score.cost_load > 1 or (score.convincing and score.load > 1)
        behind = bool(score.trouble) and not score.accurate(share, slack)
        return (expensive and cases >= _BATCH) or behind

    def _finish_if_close(self) -> None:
        """A search that ends short of its aim may still hold a prompt inside the whole margin."""
        if self.current in self._refused:
            return
        while (score := self.score).cost_load <= 1 and score.accurate(slack=_BATCH):
            if not score.unrun or score.convincing:
                self.board.measure_incumbent([pair.case for pair in score.pairs])
                return
            self.board.measure(self.current, score.unrun[:_BATCH])

    def _over_budget(self) -> bool:
        score = self.score
        return score.cost_load > 1 or (score.accurate() and score.load > 1)

    def _improves(self, proposal: Proposal) -> bool:
        child = self.board.score(proposal.prompt)
        if proposal.move not in FOR_COST:
            return child.lead_over(self.score) > 0 and child.cost_load <= 1
        # A cut is to blame only for the cases that pass without it.
        self.board.measure(self.current, [pair.case for pair in child.trouble])
        parent = self.score
        holds = child.accurate(AIM) or child.lead_over(parent) >= 0
        return holds and (child.cost_load < parent.cost_load or child.load < parent.load)

    def _gains_nothing(self, proposal: Proposal, too_expensive: bool = False) -> None:
        self._flat += proposal.move != MERGE
        self._setbacks += 1
        self.moves.failed(proposal, too_expensive)
        if self._aim and self.current not in self._refused:
            self._race(self.current)
        if self._flat % _STUCK == 0 and not self._over_budget():
            # The few failures at hand may be flukes, or the hardest of their kind.
            self.board.measure(self.current, self.score.unrun[: 2 * _BATCH])
