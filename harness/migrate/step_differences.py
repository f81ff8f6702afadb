"""How the steps that an app takes with the candidate differ from those with the incumbent."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from noworse.core.evidence import RepeatedStep
from noworse.harness.migrate.steps import Path, StepTally

_MOST_NAMED = 20
_LEAST_SHARE = 1e-9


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


def leaned_on(old: StepTally, new: StepTally, incumbent: str) -> dict[str, float]:
    both = old.paths.keys() & new.paths.keys()
    # With `model_env`, a step may stay on the incumbent, and is its own on the incumbent's side.
    stay = {c.step for id_ in both for p in new.paths[id_] for c in p if c.other == incumbent}
    more: defaultdict[str, float] = defaultdict(float)
    for id_ in sorted(both) if new.others else ():
        for model in new.others:
            before = _steps_of(model, old.paths[id_], stay if model == incumbent else ())
            more[model] += max(-1, min(_steps_of(model, new.paths[id_], ()) - before, 1))
    shares = {model: more[model] / len(both) for model in sorted(more)}
    return {model: share for model, share in shares.items() if share > _LEAST_SHARE}


def _steps_of(model: str, paths: Sequence[Path], own: Collection[str]) -> float:
    """How many steps the model takes in a trial, on average."""
    calls = (
        (number, call.step)
        for number, path in enumerate(paths)
        for call in path
        if (call.other == model and not call.in_tool) or (not call.other and call.step in own)
    )
    return len(set(calls)) / len(paths)
