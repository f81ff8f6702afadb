"""Run both models on the same cases, and keep those on which they disagree."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from noworse.core.cases import Case
from noworse.core.errors import Halt
from noworse.core.results import CandidateResult
from noworse.core.trials import Trial
from noworse.core.uncovered import Subject
from noworse.core.verdicts import Verdict
from noworse.harness.cluster.packing import cluster_for
from noworse.harness.gate import MIN_CASES
from noworse.harness.plan.check import Checked, check
from noworse.harness.plan.plans import Plan
from noworse.harness.review.differences import ModelPair, TrialPair
from noworse.harness.review.disagreements import Disagreement, Disagreements
from noworse.harness.review.graded_rows import graded_rows
from noworse.harness.review.harvest_report import HarvestResult
from noworse.harness.review.label_writer import LabelWriter
from noworse.harness.review.labeller import Labeller
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.runner import Job, Runner, require_keys
from noworse.harness.statistics.bounds import Level
from noworse.harness.statistics.measures import agreement
from noworse.harness.statistics.observations import ATTEMPTS, REDRAW
from noworse.harness.tasks.interface import CallableModel

BATCH = 1024
"""Cases whose trials are held in memory at once."""

SPOT_CHECKS = 3
"""Two models can agree on nonsense, so with nothing else to review a person sees a few answers."""


@dataclass
class Batch:
    settled: list[Case] = field(default_factory=list)
    """The cases that both sides answered."""
    found: list[Disagreement] = field(default_factory=list)
    free_text: int = 0
    """Of the settled cases, those answered with nothing that can be compared."""


def harvest(
    plans: Sequence[Plan],
    progress: Progress,
    *,
    labelled_too: bool = False,
    fresh: bool = False,
    ray: str | None = None,
) -> list[HarvestResult]:
    """Every migration is checked before the first call of any."""
    work = [(check(plan.with_candidates()), _chosen(plan, labelled_too)) for plan in plans]
    for checked, cases in work:
        if cases and checked.admitted:
            judges = filter(None, [checked.plan.judge_model])
            require_keys([*checked.plan.called_with(checked.admitted), *judges])
    return [each for job in work for each in asyncio.run(_harvest(*job, progress, fresh, ray))]


def _chosen(plan: Plan, labelled_too: bool) -> list[Case]:
    return [case for case in plan.cases if labelled_too or not plan.scorer.labelled(case)]


async def _harvest(
    checked: Checked, cases: list[Case], progress: Progress, fresh: bool, ray: str | None
) -> list[HarvestResult]:
    plan, results = checked.plan, []
    cluster = cluster_for(plan, ray if cases else None, progress)
    async with Runner(plan.workspace, plan.spec, progress, fresh=fresh, cluster=cluster) as runner:
        for candidate in plan.candidates:
            result = HarvestResult(
                migration=plan.name,
                incumbent=plan.incumbent.name,
                candidate=candidate.name,
                cases=len(cases),
                findings=checked.refusals(candidate),
            )
            if not result.findings:
                await _run_all(plan, runner, candidate, cases, result)
            results.append(result)
        _add_spot_checks(plan, runner, checked.admitted)
    return results


async def _run_all(
    plan: Plan, runner: Runner, candidate: CallableModel, cases: list[Case], result: HarvestResult
) -> None:
    runner.progress.stage(f"Harvesting {plan.name} with {candidate.name}")
    before = runner.spend_cap.spent
    for start in range(0, len(cases), BATCH):
        part = cases[start : start + BATCH]
        batch = await harvest_cases(plan, runner, candidate, part)
        result.compared += len(batch.settled) - batch.free_text
        result.differing += sum(not row.rejected for row in batch.found)
        result.flaky += sum(row.flaky for row in batch.found)
        result.free_text += batch.free_text
        result.unanswered += len(part) - len(batch.settled)
    halt = halt_of(plan, runner, candidate)
    result.halted, result.spend = str(halt) if halt else None, runner.spend_cap.spent - before
    level = Level((1 - plan.sampling.confidence) / 2, rounds=1)
    result.agreement = agreement(result.compared, result.differing, level)


async def harvest_cases(
    plan: Plan,
    runner: Runner,
    candidate: CallableModel,
    cases: Sequence[Case],
    *,
    outside: bool = False,
) -> Batch:
    """File the disagreements among a few cases. `outside` says that no corpus file holds them."""
    pairing, batch = _pairing(plan, candidate), Batch()
    differing: list[tuple[Case, list[TrialPair]]] = []
    to_grade: list[Disagreement] = []
    with Disagreements(plan.workspace.state) as table:
        for case, run in zip(cases, await _run(pairing, runner, cases, 0), strict=True):
            if run and not run.rejected:
                batch.settled.append(case)
            if run and run.differs:
                differing.append((case, [run]))
            elif run:
                if plan.judge_model and not run.summaries[0].missed:
                    to_grade.append(pairing.row(case, [run], outside))
                else:
                    batch.free_text += _is_only_free_text(plan, case, run)
                _withdraw(table, (plan.name, case.id, candidate.name))
        await _run_again(pairing, runner, differing, max(2, plan.sampling.repeats))
        batch.found = [pairing.row(case, runs, outside) for case, runs in differing]
        if to_grade:
            graded, ungraded = await graded_rows(plan, runner, to_grade)
            batch.found += graded
            if halt_of(plan, runner, candidate):
                # They are not done with: a later run grades them.
                waiting = {case.id for case in ungraded}
                batch.settled = [case for case in batch.settled if case.id not in waiting]
            else:
                batch.free_text += len(ungraded)
        for row in batch.found:
            table.file(row)
    return batch


def halt_of(plan: Plan, runner: Runner, candidate: CallableModel) -> Halt | None:
    models = filter(None, (candidate, plan.incumbent, plan.judge_model))
    return next(filter(None, map(runner.halted, models)), None)


def _is_only_free_text(plan: Plan, case: Case, run: TrialPair) -> bool:
    old = run.summaries[0]
    if plan.judged_text:
        comparable = old.missed or (old.uncovered and old.uncovered.comparable)
        return not (comparable or plan.scorer.labelled(case))
    return not (old.answer or plan.scorer.labelled(case))


def _pairing(plan: Plan, candidate: CallableModel) -> ModelPair:
    return ModelPair(plan.name, plan.trial_scorer, plan.incumbent, candidate)


def _withdraw(table: Disagreements, key: tuple[str, str, str]) -> None:
    if (row := table.get(key)) and row.open:
        table.drop(key)


async def _run(
    pairing: ModelPair, runner: Runner, cases: Sequence[Case], repeat: int
) -> list[TrialPair | None]:
    jobs = [Job(side, case, repeat) for case in cases for side in (pairing.old, pairing.new)]
    trials = await runner.run(jobs, baseline=pairing.old)
    return list(map(pairing.run, cases, trials[::2], trials[1::2]))


async def _run_again(
    pairing: ModelPair, runner: Runner, differing: list[tuple[Case, list[TrialPair]]], repeats: int
) -> None:
    for repeat in range(1, repeats):
        # A case is flaky from its first agreement on, and a rejected request stays rejected.
        unsure = [(c, runs) for c, runs in differing if runs[-1].differs and not runs[0].rejected]
        again = await _run(pairing, runner, [case for case, _ in unsure], repeat)
        for (_, runs), run in zip(unsure, again, strict=True):
            runs += [run] if run and not run.rejected else []


def selected_rows(plan: Plan, table: Disagreements) -> Iterator[Disagreement]:
    """Those of the candidates that were asked for by name, or else all."""
    wanted = {choice.label for choice in plan.choices} if plan.selection.candidates else None
    return (row for row in table.of(plan.name) if not wanted or row.new.name in wanted)


def on_file(plan: Plan) -> list[Disagreement]:
    """The rows that no edit of the corpus has overtaken."""
    writer = LabelWriter(plan)
    with Disagreements(plan.workspace.state) as table:
        return [row for row in selected_rows(plan, table) if not writer.is_stale(row)]


def keep_disagreements(
    plan: Plan,
    runner: Runner,
    judged: Mapping[CallableModel, CandidateResult],
    series: str = "",
) -> None:
    """File the disagreements that a gate found, so that they can be reviewed. Makes no call."""
    with Disagreements(plan.workspace.state) as table:
        for candidate, result in judged.items():
            if (estimate := result.estimate) is None:
                continue
            found: dict[str, list[Subject]] = {case: [] for case in estimate.disagreements}
            for difference in estimate.differences:
                for case in difference.cases:
                    found[case].append(difference.subject)
            cases = [case for case in plan.cases if case.id in found]
            if result.decision.verdict is Verdict.FAIL:
                # It stopped before repeats could tell a difference from the incumbent's variation.
                cases = [case for case in cases if not plan.scorer.labelled(case)]
            for row in stored_rows(plan, runner, candidate, cases, series, found):
                table.file(row)
            # A case outside a sample may still differ, in any subject in which the sample does.
            unsure = {each.subject for each in estimate.differences if estimate.sample}
            for row in () if series or estimate.unrun else table.of(plan.name):
                own = row.uncovered and row.new.name == candidate.name
                if own and row.case.id not in found and unsure.isdisjoint(row.uncovered):
                    _withdraw(table, row.key)
    _add_spot_checks(plan, runner, list(judged))


def stored_rows(
    plan: Plan,
    runner: Runner,
    candidate: CallableModel,
    cases: Iterable[Case],
    series: str = "",
    subjects: Mapping[str, Sequence[Subject]] | None = None,
) -> Iterator[Disagreement]:
    """A row for each case that the store holds both sides' answers to, whether or not alike."""
    pairing = _pairing(plan, candidate)

    def stored(side: CallableModel, case: Case, repeat: int) -> Trial | None:
        # The gate numbers a repeat anew when it draws it again after a gap.
        jobs = (Job(side, case, repeat + gaps * REDRAW, series) for gaps in range(ATTEMPTS))
        return next(filter(None, map(runner.stored, jobs)), None)

    for case in cases:
        runs = (
            pairing.run(case, stored(pairing.old, case, repeat), stored(candidate, case, repeat))
            for repeat in range(max(2, plan.sampling.max_repeats))
        )
        if found := [run for run in runs if run]:
            yield pairing.row(case, found, subjects=subjects[case.id] if subjects else ())


def _add_spot_checks(plan: Plan, runner: Runner, candidates: Sequence[CallableModel]) -> None:
    labelled = [case for case in plan.cases if plan.scorer.labelled(case)]
    harvested = [case.history for case in labelled if case.harvested and case.history]
    vouched = any(history.models_seen_passing for history in harvested)
    # An audit of free text has spot checks of its own.
    if plan.spec.judge or not candidates:
        return
    if len(labelled) - len(harvested) >= MIN_CASES or vouched:
        return
    if any(row.reviewable for row in on_file(plan)):
        return
    with Disagreements(plan.workspace.state) as table:
        # Digests are as good as random, and give the same cases each time.
        unlabelled = (case for case in plan.cases if not plan.scorer.labelled(case))
        cases = sorted(unlabelled, key=lambda case: case.digest)
        # Of a large corpus, the store may hold only a sample.
        ran = (case for case in cases if runner.stored(Job(candidates[0], case, 0)))
        rows = islice(stored_rows(plan, runner, candidates[0], ran), 10 * SPOT_CHECKS)
        telling = (row for row in rows if Labeller(plan.trial_scorer, row.case).outcome(row.old))
        for row in islice(telling, SPOT_CHECKS):
            table.file(row)
