"""After a failed gate: search for a better prompt, and gate it on cases that it never saw."""

from collections.abc import Sequence
from math import inf

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.errors import NoworseError
from noworse.core.evidence import UnauthorizedCall
from noworse.core.formatting import count, one_line
from noworse.core.guards import Guard
from noworse.core.results import CandidateResult, PromptEdits, Search, Side, Step
from noworse.core.verdicts import Verdict
from noworse.harness.migrate import repairability, reuse
from noworse.harness.migrate.audited_repair import KeptRepair
from noworse.harness.migrate.compare import Comparison
from noworse.harness.migrate.search_calls import SearchCalls, score_trial, with_grades
from noworse.harness.migrate.second_gate import (
    AttemptLog,
    CaseSet,
    RepairAttempt,
    at_attempt,
    gate_again,
)
from noworse.harness.migrate.tally import Tally
from noworse.harness.migrate.traces import each_once
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Runner
from noworse.harness.tasks.interface import CallableModel
from noworse.optimizer.instructions import added, removed
from noworse.optimizer.problem import Prompt, ScoredTrial, SearchProblem
from noworse.optimizer.run_folder import new_folder, write_run
from noworse.optimizer.search import PromptSearch
from noworse.optimizer.split import Split, split
from noworse.optimizer.summary import summarize

_MOST_TRIALS = 2_000
"""Of a side's answers in the first gate, so many are read back from the store."""


async def repair(
    plan: Plan, runner: Runner, first: Comparison
) -> tuple[Side, list[CandidateResult]]:
    """The first gate's results, each followed by its repairs. Cheap models go first."""
    broken = [
        side
        for side, result in enumerate(first.candidates, 1)
        if result.decision.verdict is Verdict.FAIL or result.halted
    ]
    if not broken:
        return first.incumbent, first.candidates
    parts = _divide(plan)
    broken.sort(key=lambda side: first.candidates[side - 1].side.figures.cost_per_call or inf)
    rivals = sum(not first.candidates[side - 1].halted for side in broken)
    results = [[result] for result in first.candidates]
    # A repair is shown beside the incumbent on the same cases, not on the first gate's few.
    incumbent, offences = first.incumbent, list(first.incumbent.unauthorized)
    for side in broken:
        repairing = _Repair(plan, runner, first, side, parts, rivals)
        results[side - 1] = await repairing.run()
        incumbent = repairing.incumbent or incumbent
        offences += repairing.offences
        last = results[side - 1][-1]
        if last.decision.verdict is Verdict.PASS or last.awaits_review:
            break
    spend = runner.account(plan.incumbent).spent
    incumbent = structs.replace(incumbent, spend=spend, unauthorized=each_once(offences))
    return incumbent, [result for own in results for result in own]


def _divide(plan: Plan) -> Split:
    parts = split([case for case in plan.cases if plan.trial_scorer.counts(case)])
    parts.held_out.extend(_unlabelled(plan, parts)[1])
    return parts


def _unlabelled(plan: Plan, parts: Split) -> tuple[list[Case], list[Case]]:
    """Those that are gated with the training cases, and those that are held out.

    They teach nothing. But their agreement stands behind the reviewed cases, so they go in the
    same shares, or a drop on the held-out ones would be diluted.
    """
    cases = sorted(
        (c for c in plan.cases if not plan.trial_scorer.counts(c)), key=lambda c: c.digest
    )
    trained, reviewed = (sum(c.harvested for c in part) for part in (parts.training, plan.cases))
    cut = len(cases) * trained // max(reviewed, 1)
    return cases[:cut], cases[cut:]


def _watched(result: CandidateResult) -> frozenset[Guard]:
    """Where accuracy fails as a whole, most guards fail with it and point at nothing."""
    failed = [check for check in result.decision.checks if check.verdict is Verdict.FAIL]
    if any(check.name == "accuracy_drop" and check.tag is None for check in failed):
        return frozenset()
    return frozenset(Guard(c.name, c.tag, c.requirement or None) for c in failed if c.guard)


class _Repair:
    def __init__(
        self, plan: Plan, runner: Runner, first: Comparison, side: int, parts: Split, rivals: int
    ) -> None:
        self._plan, self._runner, self._parts, self._rivals = plan, runner, parts, rivals
        self._failed = first.candidates[side - 1]
        self._suspects = first.suspects()
        self._candidate = first.tallies[side].model
        self._old, self._new = (self._trials(first.tallies[each]) for each in (0, side))
        trained = [self._new[case.id].trial for case in parts.training if case.id in self._new]
        self._start = plan.task.with_prompt(
            self._candidate.bundle, trained or [each.trial for each in self._new.values()]
        )
        self._attempts = AttemptLog(
            runner, [plan.incumbent.bundle, self._candidate.bundle], parts.held_out
        )
        self._calls = SearchCalls(plan, runner, self._candidate, self._start)
        self._repaired: list[CandidateResult] = []
        self._summaries: list[str] = []
        self._best: Prompt | None = None
        self._kept = KeptRepair(plan, runner, self._candidate)
        self._last_gate: tuple[str, list[str], tuple[list[str], ...]] | None = None
        self.incumbent: Side | None = None
        """On the held-out cases, once a repair has been gated."""
        self.offences: list[UnauthorizedCall] = []
        """The incumbent's, in those gates."""

    async def run(self) -> list[CandidateResult]:
        if resumed := await self._resume():
            search = resumed
        elif reason := self._reason_not_to():
            search = Search(summary=f"The optimizer did not start: {reason}.")
            self._runner.progress.say(f"{self._failed.name}: {search.summary}")
        else:
            search = await self._search_and_gate()
        return [structs.replace(self._failed, search=search), *self._repaired]

    async def _resume(self) -> Search | None:
        """Gate again the repair that people were given to audit. Its search, unless it fails."""
        kept = self._kept.get()
        if not kept or not (attempt := self._attempts.of(kept.series)):
            return None
        model, ids = self._calls.revised(kept.bundle, kept.bundle.name), set(kept.training)
        training = [case for case in self._parts.training if case.id in ids]
        result = await self._gate(model, training, kept.searched, attempt)
        if result.decision.verdict is Verdict.FAIL:
            self._runner.progress.say(f"{model.name} failed. {result.decision.reasons[0]}")
            self._kept.drop()
            self.incumbent = None
            return None
        name = self._failed.name
        self._repaired.append(structs.replace(result, repaired_from=name, edits=kept.edits))
        return kept.search

    def _reason_not_to(self) -> str | None:
        plan, spend_cap, again = self._plan, self._runner.spend_cap, self._attempts.reusable()
        old, new = list(self._old.values()), list(self._new.values())
        if reason := repairability.beyond_a_prompt(plan, self._failed, old, new):
            return reason
        if self._start is None:
            return "no system prompt that only this model is sent stands as text in the source"
        if again:
            return None
        sampling = at_attempt(plan.sampling, self._attempts.next_attempt(), self._rivals)
        return repairability.too_small(plan, self._parts, sampling) or repairability.too_expensive(
            plan, self._failed, self._parts, sampling, spend_cap.cap - spend_cap.spent
        )

    async def _search_and_gate(self) -> Search:
        await self._grade(self._plan.incumbent, self._old)
        await self._grade(self._candidate, self._new)
        parts, search = self._parts, PromptSearch(self._problem(), self._tell)
        self._runner.progress.say(
            f"{self._failed.name} failed. {self._failed.decision.reasons[0]} The optimizer gets "
            f"{count(len(parts.training), 'training case')} and at most "
            f"{count(self._plan.spec.optimize.max_calls, 'call')}; "
            f"{len(parts.held_out):,} cases are held out."
        )
        try:
            for _ in range(self._plan.spec.optimize.attempts):
                if not await self._try(search):
                    break
                search.raise_aim()
        except NoworseError as error:
            self._summaries.append(f"The search ended in an error. {error}")
            self._runner.progress.say(self._summaries[-1])
        record = self._record(search)
        if self._last_gate:
            self._kept.put(self._repaired[-1], record, *self._last_gate)
        return record

    async def _grade(self, model: CallableModel, known: dict[str, ScoredTrial]) -> None:
        cases = [case for case in self._parts.training if case.id in known]
        scored = [known[case.id] for case in cases]
        graded = await with_grades(self._plan, self._runner, model, cases, scored)
        known.update(zip((case.id for case in cases), graded, strict=True))

    async def _try(self, prompt_search: PromptSearch) -> bool:
        """One search and its gate. Whether a further one could do better."""
        self._runner.progress.stage(f"Repairing {self._failed.name}")
        ending = await self._calls.during(prompt_search.run)
        self._summaries.append(summarize(prompt_search, ending))
        self._runner.progress.say(self._summaries[-1])
        if (best := prompt_search.best()) is None:
            return False
        self._best = best
        name = f"{self._failed.name}+repair{len(self._repaired) + 1 if self._repaired else ''}"
        model = self._calls.revised(prompt_search.board.bundle(best), name)
        training = prompt_search.board.scorable(best, self._parts.training)
        attempt = self._attempts.begin(model.bundle)
        searched = tuple(map(sorted, prompt_search.reusable(best)))
        result = await self._gate(model, training, searched, attempt)
        self._last_gate = attempt.series, [case.id for case in training], searched
        original = prompt_search.board.original.instructions
        edits = PromptEdits(
            removed=tuple(removed(original, best.instructions)),
            added=tuple(added(original, best.instructions)),
            demonstrations=prompt_search.board.demonstrations(best),
        )
        self._repaired.append(structs.replace(result, repaired_from=self._failed.name, edits=edits))
        return repairability.short_of_accuracy(result)

    async def _gate(
        self,
        model: CallableModel,
        training: Sequence[Case],
        searched: Sequence[list[str]],
        attempt: RepairAttempt,
    ) -> CandidateResult:
        plan = self._plan
        sampling = at_attempt(plan.sampling, attempt.attempt, self._rivals)
        held_out = CaseSet(self._parts.held_out, sampling, plan.budget)
        usual = reuse.usual({id_: each.trial for id_, each in self._old.items()})
        kept = reuse.of_incumbent(self._failed.decision, usual, *held_out)
        self._runner.lend(plan.incumbent, kept, attempt.series)
        for side, ran in zip((plan.incumbent, model), searched, strict=False):
            self._runner.lend(side, reuse.of_training(set(ran), training), attempt.series)
        training = [*training, *_unlabelled(plan, self._parts)[0]]
        self.incumbent, result = await gate_again(
            plan, self._runner, model, held_out, training, attempt.series
        )
        self.offences += self.incumbent.unauthorized
        if result.decision.verdict is Verdict.PASS:
            self._attempts.mark_passed(attempt)
        return result

    def _problem(self) -> SearchProblem:
        plan, training = self._plan, self._parts.training
        settings, family = plan.spec.optimize, self._parts.family
        imported = [case.id for case in training if case.imported and not settings.use_imported]
        detector = plan.spec.redact.detector(plan.workspace.root)
        sides = (
            (plan.incumbent.bundle.digest, self._old),
            (self._candidate.bundle.digest, self._new),
        )
        assert self._start
        return SearchProblem(
            incumbent=plan.incumbent.bundle,
            candidate=self._start,
            form=plan.task.prompt_form(self._start),
            evaluate=self._calls.evaluate,
            reflect=self._calls.reflect,
            cases=training,
            budget=plan.budget,
            max_calls=settings.max_calls,
            watched=_watched(self._failed),
            family=family,
            private=frozenset((*imported, *(family.keys() & self._suspects.keys()))),
            is_personal=lambda data: not settings.use_personal_data and detector.is_personal(data),
            may_delete=settings.delete_instructions,
            known={(side, id_): own[id_] for side, own in sides for id_ in own if id_ in family},
        )

    def _trials(self, tally: Tally) -> dict[str, ScoredTrial]:
        """The first answer to each case that the first gate ran."""
        ran = [index for index, runs in enumerate(tally.runs) if runs][:_MOST_TRIALS]
        return {
            job.case.id: score_trial(self._plan, job.model, job.case, trial)
            for job in (tally.job(index, 0) for index in ran)
            if (trial := self._runner.stored(job))
        }

    def _tell(self, step: Step) -> None:
        passed = f"passed {step.passed} of {count(step.tried, 'training case')}"
        outcome = f"rejected, because {one_line(step.rejected, 200)}" if step.rejected else passed
        self._runner.progress.say(f"  Prompt {step.id} ({step.move}): {outcome}.")

    def _record(self, prompt_search: PromptSearch) -> Search:
        root, history = self._plan.workspace.root, prompt_search.history
        folder = new_folder(root)
        search = Search(
            summary=" Then: ".join(self._summaries),
            steps=history.steps(),
            best=history.numbers[self._best] if self._best else None,
            calls=prompt_search.board.calls,
            spend=self._calls.spent,
            training=len(self._parts.training),
            held_out=len(self._parts.held_out),
            folder=folder.relative_to(root).as_posix(),
        )
        write_run(folder, self._plan.task.signature.name, search, history.trials())
        return search
