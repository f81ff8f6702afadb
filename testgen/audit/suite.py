"""The audit of one migration's suite."""

from collections.abc import Sequence

from noworse.baml.declarations import TestBlock
from noworse.core.cases import Case, Rubric
from noworse.core.shapes import Signature
from noworse.core.verdicts import Finding
from noworse.testgen.assertions.requirements import (
    Conflict,
    Requirement,
    expectations,
    outcomes,
    provable,
)
from noworse.testgen.audit.brittle import brittle_expectations
from noworse.testgen.audit.expected_values import misfits
from noworse.testgen.audit.explanations import explained, listed
from noworse.testgen.audit.findings import Defect, FindingList
from noworse.testgen.audit.handwritten import inspect_test
from noworse.testgen.audit.inspector import Inspector, inspect_constraints
from noworse.testgen.audit.scope import Scope
from noworse.testgen.audit.shared_inputs import SharedInputs
from noworse.testgen.scoring import Scorer

SOLVER_SECONDS = 15.0
SOLVER_SECONDS_ONCE_REFUSED = 5.0

_UNDECIDED = Defect(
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
    found, scope = FindingList(), Scope.of_test(signature)
    if inspect_constraints(scope, found):
        for test in tests:
            if signature.name in test.functions:
                inspect_test(test, scorer, found)
        _Corpus(scorer, scope, found).inspect(cases)
    return found.findings()


class _Corpus:
    def __init__(self, scorer: Scorer, scope: Scope, found: FindingList) -> None:
        self.scorer, self.scope, self.found = scorer, scope, found
        self.search = scorer.search
        self.inspector = Inspector(self.search, scope, found, certain=True)

    def inspect(self, cases: Sequence[Case]) -> None:
        shared = self._shared_demands(cases[0] if cases else None)
        twins = SharedInputs(self.search, self.found)
        for case in cases if shared is not None else ():
            own = self._own_demands(case)
            if self._satisfiable(case, [*own, *(shared or ())]):
                twins.add(case, own)
            if self.found.refuses:
                self.search.seconds = min(self.search.seconds, SOLVER_SECONDS_ONCE_REFUSED)
        self._count_unlabelled(cases)

    def _shared_demands(self, example: Case | None) -> list[Requirement] | None:
        """The migration's assertions that can hold. None if the type itself has no value."""
        arguments = example.input if example else {}
        inspector = Inspector(self.search, self.scope, self.found, certain=False)
        rules = provable(self.scorer.rubric.assertions)
        shared: list[Requirement] = [
            rule for rule in rules if inspector.is_sound(rule, arguments, None)
        ]
        while isinstance(found := self.search.answer(shared, arguments, certain=False), Conflict):
            self._report(found, None)
            if not found.requirements:
                return None
            shared = [rule for rule in shared if rule not in found.requirements]
        return shared

    def _own_demands(self, case: Case) -> list[Requirement]:
        rules = provable(case.assertions)
        sound = [rule for rule in rules if self.inspector.is_sound(rule, case.input, case.id)]
        return [*expectations(case), *sound] if self._labels_fit(case) else list(sound)

    def _labels_fit(self, case: Case) -> bool:
        matching, accepted = self.scorer.matching, outcomes(case)
        defects = [list(misfits(matching, outcome)) for outcome in accepted]
        fit = not defects or not all(defects)
        for defect in (defect for each in defects for defect in each):
            if fit:
                self.found.add(defect.finding("suspicious", "warning", case.id, case.where))
            else:
                never = Defect(f"This case can never pass. {defect.why}", defect.fix)
                self.found.add(never.finding("unsatisfiable", "error", case.id, case.where))
        for path, expected in case.expect.items():
            for spot, defect in brittle_expectations(matching.locate(path)[1], path, expected):
                self.found.add(defect.finding("brittle", "warning", case.id, case.where), spot)
        for tool in sorted({call.name for call in case.calls or ()} & {*case.forbid}):
            defect = Defect(f"A call of `{tool}` is both expected and forbidden.", "Keep one.")
            self.found.add(defect.finding("unsatisfiable", "error", case.id, case.where))
        return fit

    def _satisfiable(self, case: Case, requirements: list[Requirement]) -> bool:
        """False only if it is proved not to be."""
        if not requirements:
            return True
        found = self.search.answer(requirements, case.input)
        if isinstance(found, Conflict):
            self._report(found, case)
        elif found is None:
            self.found.add(
                _UNDECIDED.finding("satisfiability_unknown", "note", case.id, case.where)
            )
        return not isinstance(found, Conflict)

    def _report(self, conflict: Conflict, case: Case | None) -> None:
        defect = explained(conflict, self.scorer.signature)
        places = [
            part.where for part in (*conflict.requirements, *conflict.constraints) if part.where
        ]
        where = case.where if case and len(places) != 1 else next(iter(places), None)
        finding = defect.finding(
            "unsatisfiable", "error", case.id if case else None, where, listed(conflict)
        )
        self.found.add(finding, defect.why)

    def _count_unlabelled(self, cases: Sequence[Case]) -> None:
        if count := sum(not self.scorer.labelled(case) for case in cases):
            defect = Defect(
                f"{count:,} of {len(cases):,} cases have no label. They never count as passes; "
                "they only show where the models disagree.",
                "Give them `expect` or `assert`, or settle disagreements in `noworse review`.",
            )
            self.found.add(defect.finding("unlabelled", "note", None, None))
