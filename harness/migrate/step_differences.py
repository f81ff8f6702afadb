"""How the steps that an app takes with the candidate differ from those with the incumbent."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from noworse.core.evidence import RepeatedStep
from noworse.harness.migrate.steps import Path, StepTally

_MOST_NAMED = 20
_LEAST_SHARE = 1e-9


def first_steps(old: StepTally, new: StepTally) -> tuple[RepeatedStep, ...]:
    """No model has a say in how a case begins, so only a cache lets one side skip that step."""
    both = old.paths.keys() & new.paths.keys()
    begun: Counter[str] = Counter()
    again: Counter[str] = Counter()
    for id_ in both:
        shorter, longer = sorted((old.paths[id_][0], new.paths[id_][0]), key=len)
        if longer and not longer[0].other:
            step = longer[0].step
            begun[step] += 1
            again[step] += len(shorter) == len(longer) or any(c.step == step for c in shorter)
    names = old.names | new.names
    skipped = sorted(step for step in begun if again[step] < begun[step])
    return tuple(RepeatedStep(names[s], len(both), begun[s], again[s]) for s in skipped)


def untaken(old: StepTally, new: StepTally) -> tuple[str, ...]:
    both = old.paths.keys() & new.paths.keys()
    cases = Counter(step for id_ in both for step in old.own_in(id_))
    # Instructions that begin with a model's own words give a step a new name each time.
    steps = [step for step, times in cases.items() if times > 1 and not new.has_sent(step)]
    names = [old.names[step] for step in steps if not new.has_sent(old.names[step])]
    return tuple(sorted({*names, *new.unsent()}))[:_MOST_NAMED]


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
