"""The changes that a search can make to a prompt, and which to try next."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.optimizer import feedback
from noworse.optimizer.instructions import added, loss, tidy, weakening
from noworse.optimizer.problem import Prompt
from noworse.optimizer.rewrite_filter import RewriteFilter
from noworse.optimizer.score import PromptScore
from noworse.optimizer.scoreboard import Scoreboard

FOR_ACCURACY = ("demonstrate", "rewrite", "bare", "swap")
FOR_COST = ("fewer", "tidy", "shorten", "prune")
"""Each in the order in which they are first tried."""

MERGE = "merge"

_REFLECTED = ("rewrite", "shorten")
_DELETING = ("shorten", "prune")
_EXAMPLES = 8
_MOST_DEMONSTRATIONS = 16

_TEMPLATE = re.compile(r"\{[{%#]|[}%#]\}")

_POOL_PER_CHOICE = 3
"""Bounds what is spent on cases that turn out to have no usable answer."""


class Proposal(NamedTuple):
    move: str
    prompt: Prompt
    rejected: str | None = None


class Moves:
    def __init__(self, board: Scoreboard) -> None:
        self._board = board
        self._problem = board.problem
        self._filter = RewriteFilter(board.original.instructions, board.cases)
        self._random = Random(0)
        self._failures: Counter[str] = Counter()
        self._proposed = {board.original}
        self._too_expensive = _MOST_DEMONSTRATIONS + 1
        self._reflections = 0
        self._last_rewrite: str | None = None
        self.held_back_by_cost = False
        self._makers: dict[str, Callable[[Prompt, PromptScore], Prompt | str | None]] = {
            "demonstrate": self._demonstrate,
            "rewrite": self._rewrite,
            "bare": self._bare,
            "swap": self._swap,
            "fewer": self._fewer,
            "tidy": self._tidy,
            "shorten": self._shorten,
            "prune": self._prune,
        }

    def propose(self, parent: Prompt, moves: Sequence[str]) -> Proposal | None:
        """By the move that has failed least; None when no move has anything new to offer."""
        score = self._board.score(parent)
        allowed = (move for move in moves if self._problem.may_delete or move not in _DELETING)
        for move in sorted(allowed, key=self._failures.__getitem__):
            made = self._makers[move](parent, score)
            if isinstance(made, str):
                return Proposal(move, parent, made)
            if made is not None and (made not in self._proposed or move in _REFLECTED):
                rejected = self._fault(made, parent, move)
                self._proposed.add(made)
                if move == "rewrite" and not rejected:
                    self._last_rewrite = made.instructions
                return Proposal(move, made, rejected)
        return None

    def merged(self, prompt: Prompt) -> Proposal:
        """Two harmless edits may do harm together, so a merge is checked like a rewrite."""
        text, original = prompt.instructions, self._board.original
        made = self._revised(prompt, text)
        rejected = self._filter.fault(text) or self._fault(made, original, MERGE)
        self._proposed.add(made)
        return Proposal(MERGE, made, rejected)

    def failed(self, proposal: Proposal, too_expensive: bool = False) -> None:
        # Another rewrite is a new idea; more demonstrations are more of the same.
        self._failures[proposal.move] += 1 if proposal.move in _REFLECTED else 2
        if too_expensive and proposal.move == "demonstrate":
            self._too_expensive = len(proposal.prompt.demonstrations)

    def _fault(self, child: Prompt, parent: Prompt, move: str) -> str | None:
        if child in self._proposed:
            return "it was tried before"
        if child.instructions == parent.instructions:
            return None
        if move in FOR_COST and len(child.instructions) >= len(parent.instructions):
            return "it is no shorter"
        return self._problem.form.fault(child.instructions) or self._harm(child.instructions)

    def _harm(self, new: str) -> str | None:
        """Against the user's own prompt: a rewrite may well take back what an earlier one added."""
        old = self._board.original.instructions
        if self._problem.is_personal(added(old, new)):
            return "it adds personal data"
        return (None if self._problem.may_delete else loss(old, new)) or weakening(old, new)

    def _demonstrate(self, parent: Prompt, score: PromptScore) -> Prompt | None:
        """Twice as many as before, so that few are paid for where few are enough."""
        have = len(parent.demonstrations)
        wanted = max(2, 2 * have) + self._failures["demonstrate"]
        wanted = min(wanted, len(self._board.cases) // 3, _MOST_DEMONSTRATIONS)
        room = min(self._too_expensive - 1, self._affordable(parent))
        self.held_back_by_cost = room < wanted
        added = _choose_demonstrations(self._board, parent, min(wanted, room) - have, self._random)
        return Prompt(parent.instructions, (*parent.demonstrations, *added)) if added else None

    def _affordable(self, parent: Prompt) -> int:
        """How many demonstrations the cost budget holds, judging by those already paid for."""
        have, load = len(parent.demonstrations), self._board.score(parent).cost_load
        if load >= 1:
            return have
        bare = self._board.score(self._board.original).cost_load
        if not have or load <= bare:
            return _MOST_DEMONSTRATIONS
        return have + int((1 - load) / ((load - bare) / have))

    def _swap(self, parent: Prompt, score: PromptScore) -> Prompt | None:
        have = parent.demonstrations
        added = _choose_demonstrations(self._board, parent, (len(have) + 1) // 2, self._random)
        kept = self._random.sample(have, len(have) - len(added))
        return Prompt(parent.instructions, (*kept, *added)) if added else None

    def _rewrite(self, parent: Prompt, score: PromptScore) -> Prompt | str | None:
        visible = [
            pair
            for pair in score.trouble
            if pair.case.id not in self._problem.private
            and not self._board.is_personal(pair.case, pair.own, pair.incumbent)
        ]
        self._random.shuffle(visible)
        examples = [feedback.example(pair) for pair in feedback.varied(visible)[:_EXAMPLES]]
        return self._reflect(parent, feedback.REPAIR, examples) if examples else None

    def _bare(self, parent: Prompt, score: PromptScore) -> Prompt | None:
        """Demonstrations that fixed a few cases may be what stands in a good rewrite's way."""
        return Prompt(self._last_rewrite) if parent.demonstrations and self._last_rewrite else None

    def _fewer(self, parent: Prompt, score: PromptScore) -> Prompt | None:
        have = parent.demonstrations
        keep = min(len(have) - 1, int(len(have) / max(score.load, 1.0)))
        return Prompt(parent.instructions, tuple(self._random.sample(have, keep))) if have else None

    def _tidy(self, parent: Prompt, score: PromptScore) -> Prompt | None:
        text = tidy(parent.instructions)
        return self._revised(parent, text) if len(text) < 0.95 * len(parent.instructions) else None

    def _shorten(self, parent: Prompt, score: PromptScore) -> Prompt | str:
        return self._reflect(parent, feedback.SHORTEN.format(length=_length(parent, score)), [])

    def _prune(self, parent: Prompt, score: PromptScore) -> Prompt:
        text = prune(parent.instructions, _length(parent, score), self._random)
        return self._revised(parent, text)

    def _reflect(self, parent: Prompt, task: str, examples: list[dict[str, Any]]) -> Prompt | str:
        # DSPy takes over a second to load, and demonstrations alone often suffice.
        from noworse.optimizer.reflection import propose

        self._board.charge(1)
        self._reflections += 1
        # Without the number, the store would answer a second request with the first reply.
        rules = f"{self._problem.form.rules} This is attempt {self._reflections}."
        text = propose(self._problem.reflect, task, rules, parent.instructions, examples)
        if text is None:
            return "the reply held no instruction"
        # Checked as written: the template that is put back around it would hide its opening words.
        if fault := self._filter.fault(text):
            return fault
        return self._revised(parent, self._problem.form.complete(text, parent.instructions))

    def _revised(self, parent: Prompt, instructions: str) -> Prompt:
        """The demonstrations stay, unless the new instructions leave no place for them."""
        shown = [case for case in self._board.cases if case.id in parent.demonstrations]
        usable = not self._problem.form.fault(instructions) and all(
            self._board.turns(instructions, case) for case in shown
        )
        return Prompt(instructions, parent.demonstrations if usable else ())


def _length(parent: Prompt, score: PromptScore) -> int:
    """Inputs and answers do not shrink, so the instructions must lose more than their share."""
    return int(len(parent.instructions) * 0.7 / max(score.load, 1.0))


def prune(instructions: str, length: int, random: Random) -> str:
    """Without lines of plain text, long ones by preference, until it is about this long."""
    lines = instructions.split("\n")
    plain = [n for n, line in enumerate(lines) if line.strip() and not _TEMPLATE.search(line)]
    # The opening line names the task.
    spare = sorted(plain[1:], key=lambda n: len(lines[n]) * random.uniform(0.5, 1.0))
    excess, cut = len(instructions) - length, set()
    while spare and excess > 0:
        cut.add(number := spare.pop())
        excess -= len(lines[number]) + 1
    return tidy("\n".join(line for number, line in enumerate(lines) if number not in cut))


def _choose_demonstrations(
    board: Scoreboard, parent: Prompt, count: int, random: Random
) -> list[str]:
    """Cases unlike those already shown, failures first. Half of those stay to test the effect."""
    lost = [pair.case.id for pair in board.score(parent).trouble]
    kept_back = random.sample(lost, (len(lost) + 1) // 2)
    pool = [
        case
        for case in board.scorable(parent, board.cases)
        if board.may_show(case) and case.id not in kept_back
    ]
    if count <= 0 or not _can_show(board, parent.instructions):
        return []
    random.shuffle(pool)
    pool.sort(key=lambda case: (case.id not in lost, board.right_answer(case) is None))
    shown = [case for case in board.cases if case.id in parent.demonstrations]
    chosen: list[Case] = []
    for _ in range(min(len(pool), _POOL_PER_CHOICE * count)):
        pool.remove(case := _least_like(shown + chosen, pool))
        if board.right_answer(case) is None:
            board.measure_incumbent([case])
        if board.turns(parent.instructions, case):
            chosen.append(case)
        if len(chosen) == count:
            break
    return [case.id for case in chosen]


def _can_show(board: Scoreboard, instructions: str) -> bool:
    """Found from answers that are paid for, before any is bought for the purpose."""
    return any(board.turns(instructions, case) for case in board.cases)


def _least_like(shown: list[Case], pool: list[Case]) -> Case:
    """A model copies what it is shown, so no tag and no answer should outnumber the others."""
    tags, answers = Counter(case.tags for case in shown), Counter(map(_answer, shown))
    return min(pool, key=lambda case: (answers[_answer(case)], tags[case.tags]))


def _answer(case: Case) -> str:
    return digest(case.expect, case.calls)
