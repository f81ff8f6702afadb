"""Looks for a cache that was partly full, by running again the cases that did take a step.

A changed input does not get past a cache that goes by an id or by meaning. But such a cache holds
these cases too by now, so none of them takes the step a second time.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from noworse.core.evidence import LapsedStep
from noworse.core.trials import Trial, Turn
from noworse.harness.migrate.steps import Place, places
from noworse.harness.migrate.tally import Tally
from noworse.harness.runner.runner import Job, Runner

RERUNS_OF_A_STEP = 3
RERUNS = 12
_WORDS_OF_A_CHOICE = 5


async def lapsed_steps(
    runner: Runner, candidate: Tally, suspects: Mapping[Place, list[str]]
) -> tuple[LapsedStep, ...]:
    """`suspects` are those of `never_repeated`."""
    if not suspects:
        return ()
    in_turn = filter(None, chain.from_iterable(zip_longest(*suspects.values())))
    chosen = set(islice(dict.fromkeys(in_turn), RERUNS))
    jobs = (candidate.job(n, 0) for n, case in enumerate(candidate.cases) if case.id in chosen)
    firsts = [(job.case, trial) for job in jobs if (trial := runner.stored(job))]
    # A rerun belongs to its first run: both are reused, or neither.
    reruns = await runner.run([Job(candidate.model, c, 0, f"after {t.at}") for c, t in firsts])
    pairs = [
        (first, again)
        for (_, first), again in zip(firsts, reruns, strict=True)
        if again and not again.error
    ]
    return tuple(filter(None, (_lapse(each, _name(candidate, each), pairs) for each in suspects)))


def never_repeated(candidate: Tally) -> Iterator[tuple[Place, list[str]]]:
    """The places that only some cases reached, and only at first. Each with a few of the cases."""
    program, steps = candidate.model.program, candidate.steps
    assert program
    for place, cases in sorted(steps.reached.items(), key=lambda item: -len(item[1])):
        name = steps.names[place.step]
        # Instructions that are not in the source may begin with the case's own text.
        is_fixed = len(cases) > 1 or place.step != name or place.user_constant or not name
        is_rare = len(cases) < len(steps.paths) and place not in steps.reached_again
        if is_fixed and is_rare and _name(candidate, place) not in program.optional_steps:
            yield place, cases[:RERUNS_OF_A_STEP]


def _name(candidate: Tally, place: Place) -> str:
    assert candidate.model.program
    prompts = candidate.model.program.prompts
    in_message = (each.step for each in prompts if place.user_constant in each.keys)
    return next(in_message, candidate.steps.names[place.step])


def _lapse(place: Place, name: str, pairs: Sequence[tuple[Trial, Trial]]) -> LapsedStep | None:
    cases = same_replies = 0
    for first, again in pairs:
        if place in places(again):
            return None
        if (turns := places(first).get(place)) is not None:
            before, now = first.turns[:turns], again.turns[:turns]
            same = list(map(_reply, before)) == list(map(_reply, now))
            # A second start with the same prompt may be a retry, which any other reply explains.
            if same or (place.nth == 1 and list(map(_choice, before)) == list(map(_choice, now))):
                cases += 1
                same_replies += same
    return LapsedStep(name, cases, same_replies) if cases else None


def _choice(turn: Turn) -> list[str]:
    """By a tool, or by a short reply such as a label, a model may choose another way itself."""
    is_short = len(turn.text.split()) <= _WORDS_OF_A_CHOICE
    return [turn.text * is_short, *(call.name for call in turn.calls)]


def _reply(turn: Turn) -> list[str]:
    return [turn.text, *(call.name + call.arguments for call in turn.calls)]
