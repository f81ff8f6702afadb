"""How the steps that an app takes with the candidate differ from those with the incumbent."""

from collections import Counter

from noworse.core.evidence import RepeatedStep
from noworse.harness.migrate.steps import StepTally

_MOST_NAMED = 20


def skipped_steps(old: StepTally, new: StepTally) -> tuple[RepeatedStep, ...]:
    """Those that one side takes and the other skips, where no model's reply can explain it.

    No model has a say in how a case begins. Nor would two models share out all cases between them.
    """
    both = old.paths.keys() & new.paths.keys()
    taken: Counter[str] = Counter()
    skips: tuple[Counter[str], ...] = Counter(), Counter()
    opening = set()
    for id_ in both:
        paths = old.paths[id_][0], new.paths[id_][0]
        opening |= {call.step for call in max(paths, key=len)[:1]}
        taken.update(steps := {call.step for path in paths for call in path if not call.other})
        for skipped, path in zip(skips, paths, strict=True):
            if len(path) < max(map(len, paths)):
                skipped.update(steps - {call.step for call in path})
    shared_out = {step for step in skips[0] & skips[1] if taken[step] == len(both)}
    names = old.names | new.names
    return tuple(
        RepeatedStep(names[step], len(both), taken[step], taken[step] - times)
        for step, times in sorted((skips[0] + skips[1]).items())
        if step in opening or step in shared_out
    )


def untaken(old: StepTally, new: StepTally) -> tuple[str, ...]:
    both = old.paths.keys() & new.paths.keys()
    cases = Counter(step for id_ in both for step in old.own_in(id_))
    # Instructions that begin with a model's own words give a step a new name each time.
    steps = [step for step, times in cases.items() if times > 1 and not new.has_sent(step)]
    names = [old.names[step] for step in steps if not new.has_sent(old.names[step])]
    return tuple(sorted({*names, *new.unsent(old)}))[:_MOST_NAMED]
