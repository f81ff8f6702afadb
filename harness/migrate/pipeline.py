"""A whole migration: check, write test blocks, gate, repair what failed, and keep the result."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from importlib.metadata import version
from pathlib import Path

from msgspec import structs

from noworse.core.errors import InputError
from noworse.core.formatting import count, some
from noworse.core.results import CandidateResult, MigrationResult, RunResult, Side
from noworse.core.verdicts import Finding, Verdict
from noworse.files.text import write_atomically
from noworse.harness.cluster.packing import cluster_for
from noworse.harness.gate import best, recommend, refused
from noworse.harness.migrate.compare import compare, sample_seed
from noworse.harness.migrate.reach import change_findings
from noworse.harness.migrate.reruns import Rerun
from noworse.harness.migrate.suspect_cases import case_findings
from noworse.harness.plan.baml_tests import refresh_tests
from noworse.harness.plan.check import Checked, check, reflection_findings
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.plan.private_files import protect
from noworse.harness.plan.scoring_code import scoring_files, tool_rules
from noworse.harness.reports.page import render_page
from noworse.harness.review.harvest import keep_disagreements
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.runner import Runner, require_keys
from noworse.harness.runner.store import Store, page_in
from noworse.harness.scan.alternatives import last_resort_findings
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.hosting import Refusal
from noworse.testgen.assertions.code_inputs import watching


@dataclass(frozen=True)
class Options:
    optimize: bool = True
    fresh: bool = False
    ray: str | None = None
    """The address of a Ray cluster whose workers make the calls."""


@watching()
def migrate(
    workspace: Workspace, selection: Selection, options: Options, progress: Progress
) -> RunResult:
    """Every migration is checked before the first call of any. The result is stored."""
    started = time.time()
    plans = make_plans(workspace, selection)
    protected = [finding for plan in plans for finding in protect(plan)]
    checks = [check(plan.with_candidates()) for plan in plans]
    _require_keys(checks, options)
    stale = refresh_tests(workspace, [each.plan for each in checks if each.admitted])
    checks[0].findings.extend([*protected, *stale])
    results = tuple(asyncio.run(_migrate(each, options, progress)) for each in checks)
    stamp = datetime.fromtimestamp(started, UTC).strftime("%Y%m%d-%H%M%S")
    run = RunResult(
        run=f"{stamp}-{secrets.token_hex(2)}",
        started=started,
        seconds=time.time() - started,
        version=version("noworse"),
        migrations=results,
    )
    # The page comes first: a run that ends in an error must leave no verdict to unlock `apply`.
    write_atomically(page_path(workspace, run), render_page(run))
    with Store(workspace.state) as store:
        store.put_run(run)
    return run


def page_path(workspace: Workspace, run: RunResult) -> Path:
    return page_in(workspace.state, run.run)


def _require_keys(checks: list[Checked], options: Options) -> None:
    ready = [each for each in checks if each.admitted]
    require_keys([side for each in ready for side in each.plan.called_with(each.admitted)])
    require_keys([each.plan.judge_model for each in ready if each.plan.judge_model])
    for each in ready if options.optimize else ():
        for keyless in reflection_findings(each.plan):
            raise InputError(keyless.message, keyless.fix or "", keyless.where)


async def _migrate(checked: Checked, options: Options, progress: Progress) -> MigrationResult:
    plan = checked.plan
    if checked.forecast is None:
        return _conclude(checked, plan.incumbent.uncalled(), [], [], 0.0)
    names = some([candidate.name for candidate in checked.admitted])
    progress.say(
        f"{plan.name}: {plan.incumbent.name} to {names}, on {count(len(plan.cases), 'case')}."
    )
    for finding in checked.findings:
        if finding.code in ("in_use", "underpowered"):
            progress.say(f"{finding.message} {finding.fix}")
    progress.say(checked.forecast.sentence(plan.spec.max_spend))
    cluster = cluster_for(plan, options.ray, progress)
    runner = Runner(plan.workspace, plan.spec, progress, fresh=options.fresh, cluster=cluster)
    async with runner:
        progress.stage("Gating")
        sample = sample_seed(plan, checked.admitted)
        reruns = [Rerun(plan, runner, candidate, sample) for candidate in checked.admitted]
        try:
            first = await compare(plan, runner, checked.admitted, shares=[r.share for r in reruns])
        except Refusal as refusal:
            checked.findings.append(refusal.finding)
            return _conclude(checked, plan.incumbent.uncalled(), [], [], runner.spend_cap.spent)
        for rerun, result in zip(reruns, first.candidates, strict=True):
            rerun.end(result)
            checked.findings.extend(rerun.findings())
        for tally in first.tallies:
            runner.store.put_scores(plan.name, tally.scores())
            checked.findings.extend(change_findings(tally))
        keep_disagreements(plan, runner, first.judged)
        incumbent, results = first.incumbent, first.candidates
        failed = all(each.decision.verdict is not Verdict.PASS for each in results)
        # A candidate that may yet pass on people's labels makes a repair of another needless.
        failed &= not any(each.awaits_review for each in results)
        if failed and options.optimize and plan.spec.optimize.enabled:
            from noworse.harness.migrate.repair import repair

            incumbent, results = await repair(plan, runner, first)
        noticed = case_findings(first, results, plan.budget.limits["accuracy_drop"])
        return _conclude(checked, incumbent, results, noticed, runner.spend_cap.spent)


def _awaiting_review(plan: Plan) -> int:
    if not plan.spec.judge:
        return 0
    from noworse.harness.migrate.free_text import awaiting_review

    return awaiting_review(plan)


def _conclude(
    checked: Checked,
    incumbent: Side,
    judged: list[CandidateResult],
    noticed: list[Finding],
    spend: float,
) -> MigrationResult:
    plan = checked.plan
    uncalled = [
        CandidateResult(side=each.uncalled(), decision=refused(errors))
        for each in plan.candidates
        if (errors := checked.refusals(each))
    ]
    result = MigrationResult(
        name=plan.name,
        verdict=best(each.decision.verdict for each in (*judged, *uncalled)),
        recommended=recommend(judged, date.today()),
        budget=plan.budget,
        sampling=plan.sampling,
        cases=len(plan.cases),
        findings=(*checked.findings, *noticed),
        incumbent=incumbent,
        candidates=(*judged, *uncalled),
        spend=spend,
        suite=plan.suite_digest,
        incidents=plan.incidents,
        harvested=plan.harvested_digest,
        source=plan.task.source,
        scoring_files=scoring_files(plan),
        tool_rules=tool_rules(plan),
        cost_down=plan.selection.cost_down,
        standard=plan.spec.judge.standard if plan.spec.judge else "people",
        awaiting_review=_awaiting_review(plan) if judged else 0,
        uncovered_call_sites=plan.workspace.spec.uncovered_call_sites,
    )
    last_resorts = (
        last_resort_findings(result, plan.workspace.catalog, date.today()) if judged else []
    )
    return structs.replace(result, findings=(*result.findings, *last_resorts))
