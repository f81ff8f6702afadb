"""The decisions of a search: what to run, what to keep, when it is over, and why it stalled."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum, auto
from math import sqrt

from noworse.core.cases import Case
from noworse.core.formatting import count
from noworse.core.results import Step
from noworse.optimizer.feedback import varied
from noworse.optimizer.moves import FOR_ACCURACY, FOR_COST, Moves, Proposal
from noworse.optimizer.problem import Prompt, SearchProblem
from noworse.optimizer.scoreboard import PromptScore, Scoreboard
from noworse.optimizer.steps import StepLog

AIM = 0.25
"""The share of the margin that a prompt may use on all training cases, which flatter it."""

PATIENCE = 16
"""Proposals in a row that gain nothing, after which the search is flat."""

_BATCH = 4
_STUCK = 4

_CASES_PER_FIX = 6
"""The more steps a repair took, the likelier that a fault is left, so the more cases it runs."""

_KEPT_WHOLE = (
    " No instruction was deleted: to allow that, set `optimize.delete_instructions: true`."
)


class Ending(Enum):
    REACHED = auto()
    FLAT = auto()
    OUT_OF_MOVES = auto()
    OUT_OF_CALLS = auto()


class PromptSearch:
    def __init__(
        self, problem: SearchProblem, on_step: Callable[[Step], None] = lambda _: None
    ) -> None:
        self.board = Scoreboard(problem)
        self.history = StepLog(self.board, on_step)
        self.current = self.board.original
        self.moves = Moves(self.board)
        self._proposal = Proposal("original", self.current)
        self._refused = {self.current}
        self._exacting = False
        self._fixes = 0
        self._flat = 0
        self._out_of_moves = False

    @property
    def score(self) -> PromptScore:
        return self.board.score(self.current)

    def begin(self) -> None:
        self._flat, self._out_of_moves = 0, False
        self._race(self.current)

    def ending(self) -> Ending | None:
        score = self.score
        if score.load <= 1 and self._on_aim(self.current, score):
            return Ending.REACHED
        if self._out_of_moves or (score.load <= 1 and not score.trouble):
            return Ending.OUT_OF_MOVES
        return Ending.FLAT if self._flat >= PATIENCE else None

    def minibatch(self) -> list[Case]:
        """Where the current prompt is behind the incumbent; for a cut, where the two compare."""
        score = self.score
        paired = [pair for pair in score.pairs if pair.incumbent]
        pairs = paired if self._over_budget() else varied(score.trouble)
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
            self._gains_nothing(too_expensive=self.board.score(child).cost_load > 1)
            return False
        self.current, self._flat = child, 0
        self._fixes += 1
        return True

    def finish_if_close(self) -> None:
        """A search that ends short of its aim may still hold a prompt inside the whole margin."""
        if self.current in self._refused:
            return
        while (score := self.score).cost_load <= 1 and score.accurate(slack=_BATCH):
            if not score.unrun or score.convincing:
                self.board.measure_incumbent([pair.case for pair in score.pairs])
                return
            self.board.measure(self.current, score.unrun[:_BATCH])

    def best(self) -> Prompt | None:
        """The prompt that is worth a gate: run on enough cases, and inside the whole budget."""
        fit = [
            (score.deficit, score.load, number, prompt)
            for prompt, number in self.history.numbers.items()
            if prompt not in self._refused
            and (score := self.board.score(prompt)).load <= 1
            and (score.convincing or (score.accurate() and not score.unrun))
        ]
        return min(fit)[-1] if fit else None

    def raise_aim(self) -> None:
        """The gate did not pass the best so far, so only a better prompt is worth another."""
        self._refused.update(self.history.numbers)
        self._exacting = True

    def _on_aim(self, prompt: Prompt, score: PromptScore) -> bool:
        if prompt in self._refused:
            return False
        if not score.unrun:
            return score.accurate(0.0 if self._exacting else AIM)
        if self._exacting or not score.convincing:
            return False
        earlier = self._fixes - (prompt == self.current)
        enough = len(score.pairs) >= _CASES_PER_FIX * (3 + earlier)
        return enough and self._troublesome().isdisjoint(case.id for case in score.unrun)

    def _troublesome(self) -> set[str]:
        """The cases on which any prompt has been behind the incumbent."""
        scores = map(self.board.score, self.history.numbers)
        return {pair.case.id for score in scores for pair in score.trouble}

    def _race(self, prompt: Prompt) -> None:
        """Run more cases only while the prompt may still be the last one, but is not shown to be.

        The likeliest failures go first: those seen so far, then cases that its parent has not met.
        """
        trouble = self._troublesome()
        met = set(self.board.trials(self.current))
        while (score := self.board.score(prompt)).unrun:
            if self._hopeless(prompt, score) or self._on_aim(prompt, score):
                return
            first = trouble | {case.id for case in score.unrun if score.is_vital(case)}
            queue = sorted(score.unrun, key=lambda case: (case.id not in first, case.id in met))
            self.board.measure(prompt, queue[: max(_BATCH, len(score.pairs) // 6)])

    def _hopeless(self, prompt: Prompt, score: PromptScore) -> bool:
        """An equal model loses some cases by chance, in step with the incumbent's errors."""
        cases = len(score.pairs)
        slack = sqrt(2 * self.board.incumbent_error * cases)
        if prompt == self.board.original:
            # The first moves need a few failures to learn from, and others to be tested on.
            slack = max(slack, 1.5)
        expensive = score.cost_load > 1 or (score.convincing and score.load > 1)
        return (expensive and cases >= _BATCH) or not score.accurate(slack=slack)

    def _over_budget(self) -> bool:
        score = self.score
        return score.cost_load > 1 or (score.accurate() and score.load > 1)

    def _improves(self) -> bool:
        child = self.board.score(self._proposal.prompt)
        if self._proposal.move in FOR_ACCURACY:
            return child.lead_over(self.score) > 0 and child.cost_load <= 1
        # A cut is to blame only for the cases that pass without it.
        self.board.measure(self.current, [pair.case for pair in child.trouble])
        parent = self.score
        holds = child.accurate(AIM) or child.lead_over(parent) >= 0
        return holds and (child.cost_load < parent.cost_load or child.load < parent.load)

    def _gains_nothing(self, too_expensive: bool = False) -> None:
        self._flat += 1
        self.moves.failed(self._proposal, too_expensive)
        if self._flat % _STUCK == 0 and not self._over_budget():
            # The few failures at hand may be flukes, or the hardest of their kind.
            self.board.measure(self.current, self.score.unrun[: 2 * _BATCH])


def summarize(search: PromptSearch, ending: Ending) -> str:
    if best := search.best():
        score, shown = search.board.score(best), len(best.demonstrations)
        changes = (
            ["new instructions"] if best.instructions != search.board.original.instructions else []
        )
        changes += [count(shown, "demonstration")] if shown else []
        return (
            f"With {' and '.join(changes)}, the prompt passed {score.passed} of "
            f"{len(score.pairs)} training cases, inside every budget."
        )
    openings = {
        Ending.FLAT: f"The search stopped after {PATIENCE} proposals in a row gained nothing.",
        Ending.OUT_OF_CALLS: (
            f"The search reached `optimize.max_calls` ({search.board.problem.max_calls:,})."
        ),
    }
    opening = openings.get(ending, "The search has nothing more to try.")
    return " ".join(filter(None, [opening, _obstacle(search), _rejections(search)]))


def _obstacle(search: PromptSearch) -> str:
    score = search.score
    if not score.pairs:
        return ""
    if score.cost_load > 1 or (score.load > 1 and not score.trouble):
        budget = "cost" if score.cost_load > 1 else "cost or latency"
        return (
            f"The best prompt takes {score.load:.2f} times what the {budget} budget leaves."
            + _KEPT_WHOLE * (not search.board.problem.may_delete)
        )
    if not score.trouble:
        return (
            "No training case is behind the incumbent, so nothing shows what to fix: "
            "add more cases like those that broke."
        )
    if all(pair.case.id in search.board.problem.private for pair in score.trouble):
        return (
            "The cases that fail were imported from logs, so they may not be shown: "
            "set `optimize.use_imported: true` to allow it."
        )
    if all(search.board.is_personal(*pair) for pair in score.trouble):
        return (
            "The cases that fail hold personal data, so they may not be shown. "
            "If it is made up, set `optimize.use_personal_data: true`."
        )
    missed = Counter(name for pair in score.trouble for name in pair.own.observation.failed)
    missed.update(guard.requirement for guard in score.harm.failing if guard.requirement)
    often = "".join(f", most often on `{name or 'result'}`" for name, _ in missed.most_common(1))
    cause = (
        "More demonstrations would go over the cost budget."
        if search.moves.held_back_by_cost
        else "The model may lack the ability, or the labels may follow a rule that no input shows."
    )
    return (
        f"The best prompt still fails {len(score.trouble)} of the {len(score.pairs)} "
        f"training cases that it ran where the incumbent does not{often}. {cause}"
    )


def _rejections(search: PromptSearch) -> str:
    reasons = Counter(step.rejected for step in search.history.steps() if step.rejected)
    if reasons.total() < 2:
        return ""
    return (
        f"{reasons.total()} rewrites were rejected, most because {reasons.most_common(1)[0][0]}: "
        "name a stronger model in `optimize.reflection`."
    )
