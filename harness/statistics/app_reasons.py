"""The gate's reasons about an app, as sentences. Nothing here decides anything."""

import json

from noworse.core.evidence import (
    AppCalls,
    AppEvidence,
    LapsedStep,
    Measure,
    ProbedStep,
    RepeatedStep,
    ShadowRulings,
)
from noworse.core.formatting import count, some

AFTER_RULINGS = (
    "Add cases like them, and run `noworse migrate` for a repair. "
    "If the rulings mislead, shadow more calls, or run `noworse review --again`."
)
_NOT_ITS_OWN = (
    "Those answers are not the candidate's, and may hide a drop over the limit. "
    "Turn the fallback off, and run again."
)


def never_called(side: AppCalls) -> str:
    problem = f"The app made no call to {side.name} through noworse's proxy."
    if side.others:
        remedy = "Spell `incumbent` as the app does, and check that it reads `model_env`."
        return f"{problem} It called {some(side.others)}. {remedy}"
    if side.error:
        return f"{problem} {side.error}"
    return f"{problem} It must take its vendor's address from a variable such as OPENAI_BASE_URL."


def cached(cases: tuple[str, ...]) -> str:
    return (
        f"The app answered {some(cases)} with no model call, and at another time with one. "
        "If it has a cache, turn that off, and run again with --fresh."
    )


def cached_step(step: RepeatedStep) -> str:
    return (
        f"The app called its model for {_step(step.name)} in {step.first:,} cases, and in only "
        f"{step.second:,} when they ran again. A cache would pass one model's answers off as "
        "another's. Turn it off, and run again with --fresh."
    )


def full_cache(step: ProbedStep) -> str:
    return (
        f"The app seems to answer {_step(step.name)} from a cache, so the candidate was not judged "
        f"on it. For {step.once} of {step.probes} inputs that it had never seen, it called its "
        "model at first, and not again. Turn the cache off, and run again with --fresh."
    )


def lapsed(step: LapsedStep) -> str:
    return (
        f"The app seems to answer {_step(step.name)} from a cache, so the candidate was hardly "
        f"judged on it. Of {count(step.cases, 'case')} that took it and ran again, none took "
        "it twice. Turn the cache off, and run again with --fresh. If no cache is the cause, add "
        f"{json.dumps(step.name, ensure_ascii=False)} to `expect_untaken` under `app`."
    )


def maybe_cached(app: AppEvidence) -> str:
    return (
        f"{app.candidate.name} never took {' or '.join(map(_step, app.unexpected))}, and the app "
        f"may keep answers from earlier runs ({app.cache_at}). Turn its cache off, and run again "
        "with --fresh. If no cache is the cause, add cases that take every step, or write "
        f"`expect_untaken: {json.dumps(app.untaken, ensure_ascii=False)}` under `app`."
    )


def leaned_on(app: AppEvidence, share: Measure) -> str:
    cases = f"the cases tagged `{share.tag}`" if share.tag else "the cases"
    unsure = (share.low or 0) > (share.value or 0)
    return (
        f"{_turned(app)} in {min(share.value or 0, 1):.0%} more of {cases} than with "
        f"{app.incumbent.name}. {_NOT_ITS_OWN}"
    ) + " Only a sample ran, so the share may be larger: `coverage: all` runs every case." * unsure


def harmed_tag(app: AppEvidence, harm: Measure) -> str:
    return (
        f"{_turned(app)}, or failed, in {harm.value:.0%} more of the cases tagged `{harm.tag}` "
        f"than with {app.incumbent.name}. {_NOT_ITS_OWN}"
    )


def critical_taken_over(app: AppEvidence) -> str:
    return (
        f"{_turned(app)} on critical cases where it never did with {app.incumbent.name}: "
        f"{some(app.critical_taken_over)}. {_NOT_ITS_OWN}"
    )


def _turned(app: AppEvidence) -> str:
    return f"With {app.candidate.name}, the app turned to {some(list(app.leaned_on))}"


def ruled_worse(rulings: ShadowRulings, name: str, margin: float) -> str:
    waiting = f", and {rulings.unruled:,} more await a ruling" * bool(rulings.unruled)
    return (
        f"Of {count(rulings.replayed, 'call')} in the shadow, people ruled `{name}` worse on "
        f"{rulings.lost:,} and better on {rulings.won:,}{waiting}. "
        f"That is over `accuracy_drop` ({margin * 100:g}%)."
    )


def fell_back(old: AppCalls, new: AppCalls) -> str:
    return (
        f"The app sends {_step(new.stand_ins[old.model])} to {new.model} and also to {old.model}. "
        "If it falls back, the incumbent's answers would count for the candidate. "
        "Remove `model_env`, and the proxy moves every call."
    )


def _step(name: str) -> str:
    return f"the step `{name}`" if name else "a step with no system prompt"


def unmoved(old: AppCalls, new: AppCalls) -> str:
    return (
        f"The app calls both {old.model} and {new.model} on both sides, so nothing shows that it "
        "moved. Remove `model_env`, and the proxy moves every call."
    )


def queued(ratio: Measure, limit: float) -> str:
    where = f" on the tag `{ratio.tag}`" if ratio.tag else ""
    return (
        f"The candidate's calls are slower{where}, and cases that queued in the app may hide it. "
        f"With no queue, p95 latency could be {ratio.high:.2f}x the incumbent's, over the limit of "
        f"{limit:.2f}x. Set `concurrency: 1`, and run again to time each case alone."
    )
