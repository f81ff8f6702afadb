"""Run the incumbent on every case while it still answers, and keep its results."""

from collections import defaultdict
from datetime import date
from pathlib import Path
from statistics import fmean, variance

from noworse.core.errors import Halt
from noworse.core.trials import Outcome, Trial
from noworse.core.uncovered import Uncovered, unlike
from noworse.harness.migrate.queue_probe import times_to_pin
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.private_files import imported_digests, protect
from noworse.harness.runner.pins import FORMAT, Pin, PinHeader, pin_path, write_pin
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.statistics.power import repeats_to_pass
from noworse.harness.statistics.variation import RUNS_TO_KNOW

Trials = dict[tuple[str, int], Trial]


async def pin(plan: Plan, repeats: int | None, progress: Progress) -> Path:
    """Results that are pinned already are kept, so only new cases and repeats cost anything."""
    for finding in protect(plan):
        progress.say(f"{finding.message} {finding.fix}")
    incumbent = plan.incumbent
    count = repeats or _repeats_needed(plan, {})
    async with Runner(plan.workspace, plan.spec, progress) as runner:
        progress.stage(f"Pinning {incumbent.name}")
        answered = await _answers(plan, runner, count)
        if not repeats and (more := _repeats_needed(plan, answered)) > count:
            answered = await _answers(plan, runner, count := more)
        alone_ms = await times_to_pin(plan, runner, answered.values())
    path = pin_path(plan.workspace, plan.name)
    made = date.fromtimestamp(min(trial.at for trial in answered.values()))
    header = PinHeader(FORMAT, made, incumbent.bundle, incumbent.facts, count, alone_ms)
    write_pin(path, Pin(header, answered), imported_digests(plan))
    return path


async def _answers(plan: Plan, runner: Runner, repeats: int) -> Trials:
    incumbent = plan.incumbent
    jobs = [Job(incumbent, case, repeat) for repeat in range(repeats) for case in plan.cases]
    trials = await runner.run(jobs)
    answered = {
        (job.case.digest, job.repeat): trial
        for job, trial in zip(jobs, trials, strict=True)
        if trial and trial.outcome is not Outcome.GAP
    }
    if missing := len(jobs) - len(answered):
        problem = f"{missing:,} of {len(jobs):,} calls got no answer, so nothing was pinned."
        raise runner.halted(incumbent) or Halt(problem, "Run again; finished calls are kept.")
    return answered


def _repeats_needed(plan: Plan, seen: Trials) -> int:
    """More for an incumbent whose results vary. Once it is gone, none can be added."""
    labelled = [plan.trial_scorer.counts(case) for case in plan.cases]
    cases = {case.digest: case for case, own in zip(plan.cases, labelled, strict=True) if own}
    results = defaultdict(list)
    answers: defaultdict[str, list[Uncovered]] = defaultdict(list)
    for (digest, _), trial in seen.items():
        if digest in cases:
            observed = plan.trial_scorer.observe(plan.incumbent, cases[digest], trial)
            results[digest].append(float(observed.passed is not False))
            answers[digest] += filter(None, [observed.uncovered])
    noise = fmean([variance(own) for own in results.values() if len(own) > 1] or [0])
    sampling, rivals = plan.sampling_up_to(None), len(plan.choices)
    needed = repeats_to_pass(plan.cases, labelled, sampling, plan.budget, rivals, noise)
    if any(any(unlike(own[0], other)) for own in answers.values() for other in own[1:]):
        needed = max(needed, min(RUNS_TO_KNOW, sampling.max_repeats))
    pinned = plan.pin.header.repeats if plan.pin and plan.incumbent.pinned else 0
    return max(needed, pinned)
