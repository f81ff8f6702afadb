"""The audit of one migration's suite."""

from collections.abc import Sequence

from noworse.baml.declarations import TestBlock
from noworse.core.cases import Case, Rubric
from noworse.core.shapes import Signature
from noworse.core.verdicts import Finding
from noworse.testgen.audit.assertions import Inspector, inspect_constraints
from noworse.testgen.audit.blocks import inspect_test
from noworse.testgen.audit.brittle import brittle_expectations
from noworse.testgen.audit.conflicts import explained, listed
from noworse.testgen.audit.labels import misfits
from noworse.testgen.audit.ledger import Fault, Ledger
from noworse.testgen.audit.scope import Scope
from noworse.testgen.audit.twins import Twins
from noworse.testgen.rules.demands import (
    Conflict,
    Demand,
    expectations,
    outcomes,
    provable,
)
from noworse.testgen.rules.scoring import Scorer

SOLVER_SECONDS = 15.0
SOLVER_SECONDS_ONCE_REFUSED = 5.0

_UNDECIDED = Fault(
    "It is unknown whether any answer can pass: none was found, and no proof that there is none.",
    "Nothing is refused for this. Make sure that the answer you expect meets the assertions.",
)


def audit(
    signature: Signature,
    cases: Sequence[Case],
    rubric: Rubric,
    tests: Sequence[TestBlock] = (),
    *,
    seconds: float = SOLVER_SECONDS,
) -> list[Finding]:
    """`seconds` is for z3. Raises `InputError` for a rule that cannot be loaded."""
    scorer = Scorer(signature, rubric)
    scorer.prepare(cases)
    scorer.search.seconds = seconds
    ledger, scope = Ledger(), Scope.of_test(signature)
    if inspect_constraints(scope, ledger):
        for test in tests:
            if signature.name in test.functions:
                inspect_test(test, scorer, ledger)
        _Corpus(scorer, scope, ledger).inspect(cases)
    return ledger.findings()


class _Corpus:
    def __init__(self, scorer: Scorer, scope: Scope, ledger: Ledger) -> None:
        self.scorer, self.scope, self.ledger = scorer, scope, ledger
        self.search = scorer.search
        self.inspector = Inspector(self.search, scope, ledger, certain=True)

    def inspect(self, cases: Sequence[Case]) -> None:
        shared = self._shared_demands(cases[0] if cases else None)
        twins = Twins(self.search, self.ledger)
        for case in cases if shared is not None else ():
            own = self._own_demands(case)
            if self._satisfiable(case, [*own, *(shared or ())]):
                twins.add(case, own)
            if self.ledger.refuses:
                self.search.seconds = min(self.search.seconds, SOLVER_SECONDS_ONCE_REFUSED)
        self._count_unlabelled(cases)

    def _shared_demands(self, example: Case | None) -> list[Demand] | None:
        """The migration's assertions that can hold. None if the type itself has no value."""
        arguments = example.input if example else {}
        inspector = Inspector(self.search, self.scope, self.ledger, certain=False)
        rules = provable(self.scorer.rubric.assertions)
        shared: list[Demand] = [rule for rule in rules if inspector.is_sound(rule, arguments, None)]
        while isinstance(found := self.search.answer(shared, arguments, certain=False), Conflict):
            self._report(found, None)
            if not found.demands:
                return None
            shared = [rule for rule in shared if rule not in found.demands]
        return shared

    def _own_demands(self, case: Case) -> list[Demand]:
        rules = provable(case.assertions)
        sound = [rule for rule in rules if self.inspector.is_sound(rule, case.input, case.id)]
        return [*expectations(case), *sound] if self._labels_fit(case) else list(sound)

    def _labels_fit(self, case: Case) -> bool:
        matching, accepted = self.scorer.matching, outcomes(case)
        faults = [list(misfits(matching, outcome)) for outcome in accepted]
        fit = not faults or not all(faults)
        for fault in (fault for each in faults for fault in each):
            if fit:
                self.ledger.add(fault.finding("suspicious", "warning", case.id, case.where))
            else:
                never = Fault(f"This case can never pass. {fault.why}", fault.fix)
                self.ledger.add(never.finding("unsatisfiable", "error", case.id, case.where))
        for path, expected in case.expect.items():
            for spot, fault in brittle_expectations(matching.locate(path)[1], path, expected):
                self.ledger.add(fault.finding("brittle", "warning", case.id, case.where), spot)
        for tool in sorted({call.name for call in case.calls or ()} & {*case.forbid}):
            fault = Fault(f"A call of `{tool}` is both expected and forbidden.", "Keep one.")
            self.ledger.add(fault.finding("unsatisfiable", "error", case.id, case.where))
        return fit

    def _satisfiable(self, case: Case, demands: list[Demand]) -> bool:
        """False only if it is proved not to be."""
        if not demands:
            return True
        found = self.search.answer(demands, case.input)
        if isinstance(found, Conflict):
            self._report(found, case)
        elif found is None:
            self.ledger.add(
                _UNDECIDED.finding("satisfiability_unknown", "note", case.id, case.where)
            )
        return not isinstance(found, Conflict)

    def _report(self, conflict: Conflict, case: Case | None) -> None:
        fault = explained(conflict, self.scorer.signature)
        places = [part.where for part in (*conflict.demands, *conflict.constraints) if part.where]
        where = case.where if case and len(places) != 1 else next(iter(places), None)
        finding = fault.finding(
            "unsatisfiable", "error", case.id if case else None, where, listed(conflict)
        )
        self.ledger.add(finding, fault.why)

    def _count_unlabelled(self, cases: Sequence[Case]) -> None:
        if count := sum(not self.scorer.labelled(case) for case in cases):
            fault = Fault(
                f"{count:,} of {len(cases):,} cases have no label. They never count as passes; "
                "they only show where the models disagree.",
                "Give them `expect` or `assert`, or settle disagreements in `noworse review`.",
            )
            self.ledger.add(fault.finding("unlabelled", "note", None, None))
