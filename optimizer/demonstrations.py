"""Picks the training cases that a prompt shows."""

from collections import Counter
from random import Random

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.optimizer.problem import Prompt
from noworse.optimizer.scoreboard import Scoreboard

_POOL_PER_CHOICE = 3
"""Bounds what is spent on cases that turn out to have no usable answer."""


def choose(board: Scoreboard, parent: Prompt, count: int, random: Random) -> list[str]:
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
