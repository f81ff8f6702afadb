"""Run the incumbent on every case while it still answers, and keep its results."""

from datetime import date
from pathlib import Path

from noworse.core.errors import Halt
from noworse.core.trials import Outcome
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.private_files import imported_digests, protect
from noworse.harness.runner.pins import Pin, PinHeader, pin_path, write_pin
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.runner import Job, Runner


async def pin(plan: Plan, repeats: int, progress: Progress) -> Path:
    """Results that are pinned already are kept, so only new cases and repeats cost anything."""
    for finding in protect(plan):
        progress.say(f"{finding.message} {finding.fix}")
    incumbent = plan.incumbent
    jobs = [Job(incumbent, case, repeat) for repeat in range(repeats) for case in plan.cases]
    async with Runner(plan.workspace, plan.spec, progress) as runner:
        progress.stage(f"Pinning {incumbent.name}")
        trials = await runner.run(jobs)
    answered = {
        (job.case.digest, job.repeat): trial
        for job, trial in zip(jobs, trials, strict=True)
        if trial and trial.outcome is not Outcome.GAP
    }
    if missing := len(jobs) - len(answered):
        problem = f"{missing:,} of {len(jobs):,} calls got no answer, so nothing was pinned."
        raise runner.halted(incumbent) or Halt(problem, "Run again; finished calls are kept.")
    path = pin_path(plan.workspace, plan.name)
    made = date.fromtimestamp(min(trial.at for trial in answered.values()))
    header = PinHeader(1, made, incumbent.bundle, incumbent.facts, repeats)
    write_pin(path, Pin(header, answered), imported_digests(plan))
    return path
