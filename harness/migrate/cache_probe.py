"""Looks for a cache that was full before the run, with inputs that no cache can have seen.

A cache shows by a step that such an input takes once, and then no more. A shortcut for known
inputs, which is no cache, takes the step both times.
"""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.evidence import ProbedStep
from noworse.harness.migrate.steps import own_steps
from noworse.harness.migrate.tally import Tally
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.tasks.hosting import ALTERED

PROBES = 8
_SERIES = "cache probe"


async def probed_steps(
    runner: Runner, incumbent: Tally, candidate: Tally
) -> tuple[ProbedStep, ...]:
    model, steps = candidate.model, candidate.steps
    cases = _altered_cases(runner, incumbent, candidate)
    firsts = await runner.run([Job(model, case, 0, _SERIES) for case in cases.values()])
    longer = {}
    for (id_, case), trial in zip(cases.items(), firsts, strict=True):
        if trial and (taken := Counter(own_steps(trial))) - _on_both(incumbent, candidate, id_):
            longer[id_] = case, taken, trial
    seconds = await runner.run([Job(model, case, 1, _SERIES) for case, _, _ in longer.values()])
    once: Counter[str] = Counter()
    names: dict[str, str] = {}
    for (id_, (_, taken, first)), second in zip(longer.items(), seconds, strict=True):
        if second and not second.error:
            known = _on_both(incumbent, candidate, id_) | Counter(own_steps(second))
            once.update((taken - known).keys())
            names |= {turn.constant or turn.step: turn.step for turn in first.turns}
    return tuple(
        ProbedStep(names[key], len(cases), times, key in steps.names) for key, times in once.items()
    )


def _on_both(incumbent: Tally, candidate: Tally, case_id: str) -> Counter[str]:
    """The candidate's answers in a cache would hide a drop too, by spoiling the incumbent's."""
    taken = candidate.steps.own_in(case_id)
    return taken & incumbent.steps.own_in(case_id) if case_id in incumbent.steps.paths else taken


def may_hide_a_step(incumbent: Tally, candidate: Tally) -> bool:
    program, old, new = candidate.model.program, incumbent.steps, candidate.steps
    assert program
    paths = {frozenset(side.own_in(id_)) for side in (old, new) for id_ in side.paths}
    return len(paths) > 1 or bool(program.cache_at or new.unsent(old))


def _altered_cases(runner: Runner, incumbent: Tally, candidate: Tally) -> dict[str, Case]:
    """By the id of each original. Those that most lack a step come first."""
    old, new = incumbent.steps, candidate.steps

    def lack(index: int) -> tuple[int, int, str]:
        case = candidate.cases[index]
        most, least = (
            old.own_in(case.id) | new.own_in(case.id),
            _on_both(incumbent, candidate, case.id),
        )
        return -(most - least).total(), least.total(), case.digest

    found: dict[str, Case] = {}
    for index in sorted((i for i, runs in enumerate(candidate.runs) if runs), key=lack):
        case = candidate.cases[index]
        has_prose = _marked(case.input, "") != case.input
        if has_prose and (seen := runner.stored(candidate.job(index, 0))):
            # The mark is as new as the trial: a rerun reuses both, and `--fresh` neither.
            mark = digest(candidate.model.key, case.digest, seen.at)
            letters = "".join(chr(ord("a") + int(digit, 16)) for digit in mark[:8])
            given = _marked(case.input, letters)
            found[case.id] = replace(case, input=given, digest=ALTERED + mark, critical=False)
        if len(found) == PROBES:
            break
    return found


def _marked(value: Any, mark: str) -> Any:
    """Only prose is changed. An id or a path with a mark would lead nowhere."""
    if isinstance(value, dict):
        return {key: _marked(item, mark) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, mark) for item in value]
    is_prose = isinstance(value, str) and (len(value.split()) > 2 or _is_unspaced_prose(value))
    return f"{value} ({mark})" if is_prose else value


def _is_unspaced_prose(text: str) -> bool:
    """Such as Chinese, Japanese or Thai."""
    return sum(letter >= "\u0e00" for letter in text[:200]) > 5
