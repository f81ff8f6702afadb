"""The stored PASS that unlocks a change to production, and whether it still holds."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import NoReturn

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.core.models import ModelFacts
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.plan.scoring_code import changed_file, tool_rules
from noworse.harness.plan.shadow_calls import require_no_objection
from noworse.harness.plan.text_labels import relabelled
from noworse.harness.runner.store import Store
from noworse.harness.scan.deadlines import require_alive
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import CallableModel

_FIRST_DEFAULT = 0.02


@dataclass(frozen=True)
class Proof:
    plan: Plan
    """As the project stands now, with the winner as its one candidate."""
    run: str
    result: MigrationResult
    winner: CandidateResult

    @property
    def choice(self) -> CandidateSpec:
        return self.plan.choices[0]

    def model(self) -> CallableModel:
        """The winner as the project would now call it, with its repaired prompt if it has one."""
        bundle, task = self.winner.side.bundle, self.plan.task
        if self.winner.repaired_from is None:
            return task.candidate(self.choice)
        return task.revised(self.choice, bundle)

    def verify(self, under_way: bool = False) -> None:
        """Raises InputError unless the PASS is current, and no ruling since stands against it."""
        self.require_current(under_way)
        plan = self.plan
        require_no_objection(plan.workspace, plan.name, plan.incumbent.bundle, self.model().bundle)

    def require_current(self, under_way: bool = False) -> None:
        """Raises InputError if anything that the PASS rests on has changed since.

        A rollout that is `under_way` rests on the two bundles, and not on the rest of the source.
        """
        model = self.model()
        require_alive(model.bundle.model, model.facts, date.today())
        self.plan.task.require_incumbent_in_source()
        if changed := self._change(under_way):
            self._refuse(f"{changed} changed since run {self.run}, so its PASS no longer holds.")
        if file := changed_file(self.plan, self.result):
            if self.result.scoring_files is None:
                self._refuse(f"Run {self.run} did not record `{file}`, which scored it.")
            self._refuse(f"`{file}` scored run {self.run}, and changed: its PASS no longer holds.")

    def _refuse(self, problem: str) -> NoReturn:
        command = f"noworse migrate {self.plan.name}{' --cost-down' * self.result.cost_down}"
        raise InputError(problem, f"Run `{command}` again: stored calls are free.")

    def _change(self, under_way: bool) -> str | None:
        plan, result = self.plan, self.result
        only_bundles = under_way and tool_rules(plan) == result.tool_rules
        if plan.task.source != result.source and not only_bundles:
            return "The source"
        if plan.suite_digest != result.suite:
            return "The cases or their requirements"
        if (audit := self.winner.audit) and relabelled(plan.workspace.state, audit.labels):
            return "The labels of free text"
        now, then = ((s.confidence, s.claim, s.repeats) for s in (plan.sampling, result.sampling))
        if plan.budget != self._budget_then() or now != then:
            return "The budget, confidence, claim or repeats"
        if changed := self._change_of_sample():
            return changed
        if result.harvested not in (None, plan.harvested_digest):
            return "The hand-picked cases"
        sides = ((plan.incumbent, result.incumbent), (self.model(), self.winner.side))
        for model, side in sides:
            if parts := model.bundle.differences(side.bundle):
                return f"The {' and '.join(parts)} of `{side.bundle.name}`"
            if self._is_repriced(model.facts, side.facts):
                return f"The price of `{side.bundle.name}`"
        return None

    def _change_of_sample(self) -> str | None:
        """What must now run, although the PASS may have left it out."""
        estimate = self.winner.estimate
        if not (estimate and (estimate.sample or estimate.skipped)):
            return None
        if self.plan.spec.coverage == "all":
            return "The coverage"
        is_new = set(self.plan.incidents).difference(self.result.incidents)
        return "The incident cases" if is_new else None

    def _is_repriced(self, *facts: ModelFacts) -> bool:
        """By the spec. A price table moves with each install, which is no change of the user's."""
        written = any(
            f.price and f.price.source == self.plan.workspace.catalog.spec_name for f in facts
        )
        return written and len({each.price and each.price.rates for each in facts}) > 1

    def _budget_then(self) -> Budget:
        """Release 0.1 had another default for `malformed_rise`. That is no change of the user's."""
        then, now = self.result.budget, self.plan.budget.limits.get("malformed_rise")
        by_default = "malformed_rise" not in self.plan.written_limits
        if by_default and now is not None and then.limits.get("malformed_rise") == _FIRST_DEFAULT:
            return Budget(then.limits | {"malformed_rise": now}, then.tags)
        return then


def find_proof(
    workspace: Workspace, store: Store, migration: str, candidate: str | None = None
) -> Proof:
    """From the migration's last run, or the last that held `candidate`. No older PASS counts."""
    workspace.require_migration(migration)
    listed = workspace.spec.migrations[migration].candidates
    if all(each.label != candidate for each in listed):
        candidate = next((each.label for each in listed if each.model == candidate), candidate)
    for run in store.runs():
        for result in (each for each in run.migrations if each.name == migration):
            if candidate is None or any(_goes_by(candidate, each) for each in result.candidates):
                winner = _winner(run.run, result, candidate)
                selection = Selection([migration], [_listed_as(winner)], result.cost_down)
                [plan] = make_plans(workspace, selection)
                differences = plan.task.live_differences
                require_no_later_fail(store, migration, run.run, winner.side.bundle, differences)
                return Proof(plan, run.run, result, winner)
    subject = f"`{candidate}` in `{migration}`" if candidate else f"`{migration}`"
    raise InputError(f"No run has judged {subject}.", f"Run `noworse migrate {migration}`.")


def require_no_later_fail(
    store: Store,
    migration: str,
    passed_in: str,
    bundle: Bundle,
    differences: Callable[[Bundle, Bundle], list[str]],
) -> None:
    """Under whichever name the bundle ran. A PASS that came after the FAIL clears it."""
    for run in store.runs():
        if run.run == passed_in or time_of(run.run) < time_of(passed_in):
            return
        results = (
            each for own in run.migrations if own.name == migration for each in own.candidates
        )
        verdicts = {e.decision.verdict for e in results if not differences(e.side.bundle, bundle)}
        if Verdict.FAIL in verdicts:
            raise failed_later(run.run)
        if Verdict.PASS in verdicts:
            return


def time_of(run: str) -> str:
    """A run's id starts with its time, to the second."""
    return run.rpartition("-")[0]


def failed_later(run: str) -> InputError:
    problem = f"The same model and prompt failed in run {run}, after they had passed."
    return InputError(problem, "This needs a new PASS from `noworse migrate`.")


def _winner(run: str, result: MigrationResult, candidate: str | None) -> CandidateResult:
    passed = [
        each
        for each in result.candidates
        if each.decision.verdict is Verdict.PASS and not result.rejudged
    ]
    wanted = candidate or result.recommended
    if winner := next((each for each in passed if wanted and _goes_by(wanted, each)), None):
        return winner
    if passed and not candidate:
        remedy = f"To move to it anyway, add `--candidate {passed[0].name}`."
        raise InputError(f"`{passed[0].name}` passed, but run {run} recommends no model.", remedy)
    raise InputError(
        f"Run {run} of `{result.name}` holds no PASS{f' for `{candidate}`' if candidate else ''}.",
        "This needs a PASS from `noworse migrate`, under the budget in the spec.",
    )


def _goes_by(name: str, candidate: CandidateResult) -> bool:
    return name in (candidate.name, candidate.repaired_from)


def _listed_as(candidate: CandidateResult) -> str:
    return candidate.repaired_from or candidate.name
