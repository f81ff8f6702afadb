"""Looks for a cache that was partly full, by running again the cases that did take a step.

A changed input does not get past a cache that goes by an id or by meaning. But such a cache holds
these cases too by now, so none of them takes the step a second time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

from noworse.core.evidence import LapsedStep
from noworse.core.trials import Trial, Turn
from noworse.harness.migrate.steps import own_steps
from noworse.harness.migrate.tally import Tally
from noworse.harness.runner.runner import Job, Runner

RERUNS_OF_A_STEP = 3
RERUNS = 12


async def lapsed_steps(runner: Runner, candidate: Tally) -> tuple[LapsedStep, ...]:
    suspects = dict(_never_repeated(candidate))
    in_turn = chain.from_iterable(zip_longest(*suspects.values()))
    chosen = islice(dict.fromkeys(index for index in in_turn if index is not None), RERUNS)
    firsts = {index: trial for index in chosen if (trial := runner.stored(candidate.job(index, 0)))}
    # A rerun belongs to its first run: both are reused, or neither.
    jobs = [Job(candidate.model, candidate.cases[i], 0, f"after {t.at}") for i, t in firsts.items()]
    pairs = [
        (first, again)
        for first, again in zip(firsts.values(), await runner.run(jobs), strict=True)
        if again and not again.error
    ]
    found = (_lapse(step, candidate.steps.names[step], pairs) for step in suspects)
    return tuple(filter(None, found))


def _never_repeated(candidate: Tally) -> Iterator[tuple[str, list[int]]]:
    """The steps that only some cases took, and only at first. Each with a few of those cases."""
    program, steps = candidate.model.program, candidate.steps
    assert program
    takers = defaultdict[str, list[int]](list)
    repeated = set[str]()
    for index, case in enumerate(candidate.cases):
        first, *later = steps.paths.get(case.id) or [()]
        repeated.update(call.step for path in later for call in path if not call.other)
        for step in dict.fromkeys(call.step for call in first if not call.other):
            takers[step].append(index)
    for step, cases in sorted(takers.items(), key=lambda item: -len(item[1])):
        # Instructions that are not in the source may begin with the case's own text.
        is_step = len(cases) > 1 or step != steps.names[step]
        is_open = step not in repeated and steps.names[step] not in program.optional_steps
        if is_step and is_open and len(cases) < len(steps.paths):
            yield step, cases[:RERUNS_OF_A_STEP]


def _lapse(step: str, name: str, pairs: Sequence[tuple[Trial, Trial]]) -> LapsedStep | None:
    cases = same_replies = 0
    for first, again in pairs:
        if step in own_steps(again):
            return None
        if step in own_steps(first):
            place = next(n for n, t in enumerate(first.turns) if (t.constant or t.step) == step)
            before, now = first.turns[:place], again.turns[:place]
            # A model that calls other tools has chosen another way itself.
            if _tools(before) == _tools(now):
                cases += 1
                same_replies += _replies(before) == _replies(now)
    return LapsedStep(name, cases, same_replies) if cases else None


def _tools(turns: Sequence[Turn]) -> list[list[str]]:
    return [[call.name for call in turn.calls] for turn in turns]


def _replies(turns: Sequence[Turn]) -> list[list[str]]:
    return [[turn.text, *(call.arguments for call in turn.calls)] for turn in turns]
