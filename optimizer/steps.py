"""The prompts that a search tried, and which of them no other beats on every axis."""

from collections.abc import Callable, Sequence
from math import inf

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.messages import spoken
from noworse.core.pareto import pareto_front
from noworse.core.results import Step
from noworse.optimizer.moves import Proposal
from noworse.optimizer.problem import Prompt, ScoredTrial
from noworse.optimizer.scoreboard import Scoreboard

_ENOUGH_CASES = 8


class StepLog:
    def __init__(self, board: Scoreboard, on_step: Callable[[Step], None]) -> None:
        self._board = board
        self._on_step = on_step
        self._entries: list[tuple[Proposal, int | None]] = [
            (Proposal("original", board.original), None)
        ]
        self.numbers = {board.original: 0}
        """The step of each prompt that was not rejected."""

    def add(self, proposal: Proposal, parent: Prompt) -> None:
        if not proposal.rejected:
            self.numbers[proposal.prompt] = len(self._entries)
        self._entries.append((proposal, self.numbers[parent]))

    def announce(self) -> None:
        self._on_step(self._step(len(self._entries) - 1))

    def steps(self) -> tuple[Step, ...]:
        steps = [self._step(number) for number in range(len(self._entries))]
        front = frontier(steps)
        return tuple(structs.replace(step, frontier=step.id in front) for step in steps)

    def trials(self) -> dict[int, list[ScoredTrial]]:
        """By step, the answers that it is scored on."""
        return {
            number: [pair.own for pair in self._board.score(prompt).pairs]
            for prompt, number in self.numbers.items()
        }

    def _step(self, number: int) -> Step:
        (move, prompt, rejected), parent = self._entries[number]
        text = _prompt_text(self._board.bundle(prompt))
        if rejected:
            return Step(id=number, parent=parent, move=move, prompt=text, rejected=rejected)
        score = self._board.score(prompt)
        return Step(
            id=number,
            parent=parent,
            move=move,
            prompt=text,
            passed=score.passed,
            tried=len(score.pairs),
            cost_per_call=score.cost_per_call,
            p95_ms=score.p95_ms,
        )


def frontier(steps: Sequence[Step]) -> set[int]:
    """A prompt that was dropped after a few cases has shown too little to stand on it."""
    enough = min(_ENOUGH_CASES, steps[0].tried)
    points = {
        step.id: (-step.passed / step.tried, step.cost_per_call or inf, step.p95_ms or inf)
        for step in steps
        if step.tried and step.tried >= enough
    }
    return set(pareto_front(points))


def _prompt_text(bundle: Bundle) -> str:
    return "\n\n".join([bundle.prompt, *map(spoken, bundle.demonstrations)])
