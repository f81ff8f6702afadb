"""The audit of one migration's suite: its corpus and its hand-written test blocks."""

from collections.abc import Iterator, Sequence

from noworse.baml.declarations import TestBlock
from noworse.core.cases import Case, Expression, SharedRules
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
from noworse.testgen.audit.inspector import Inspector, inspect_constraints
from noworse.testgen.audit.scope import Scope
from noworse.testgen.satisfiability.witness import WitnessSearch
from noworse.testgen.scoring import Scorer

SOLVER_SECONDS = 15.0
SOLVER_SECONDS_ONCE_REFUSED = 5.0

_UNDECIDED = Defect(
    "It is unknown whether any answer can pass: none was found, and no proof that there is none.",
    "Nothing is refused for this. Make sure that the answer you expect meets the assertions.",
)

_NEVER_RUNS = Defect(
    "With a single `@`, BAML never runs this assertion.",
    "In a test, write `@@assert` or `@@check`.",
)
_ASSERTS_NOTHING = Defect(
    "This test has no assertion, so any answer that parses passes it.",
    "Add `@@assert({{ ... }})`, or move its arguments to the corpus.",
)

MAX_DUPLICATES = 8
"""How many earlier cases with its input a case is compared with."""


def audit(
    signature: Signature,
    cases: Sequence[Case],
    shared_rules: SharedRules,
    tests: Sequence[TestBlock] = (),
    *,
    seconds: float = SOLVER_SECONDS,
) -> list[Finding]:
    """`seconds` is for z3. Raises `InputError` for a rule that cannot be loaded."""
    scorer = Scorer(signature, shared_rules)
    scorer.prepare(cases)
    scorer.search.seconds = seconds
    found, scope = FindingList(), Scope.of_test(signature)
    if inspect_constraints(scope, found):
        for test in tests:
            if signature.name in test.functions:
                inspect_test(test, scorer, found)
        _CorpusAudit(scorer, scope, found).inspect(cases)
    return found.findings()


class _CorpusAudit:
    def __init__(self, scorer: Scorer, scope: Scope, found: FindingList) -> None:
        self.scorer, self.scope, self.found = scorer, scope, found
        self.search = scorer.search
        self.inspector = Inspector(self.search, scope, found, certain=True)

    def inspect(self, cases: Sequence[Case]) -> None:
        shared = self._shared_requirements(cases[0] if cases else None)
        same_input = SharedInputs(self.search, self.found)
        for case in cases if shared is not None else ():
            own = self._own_requirements(case)
            if self._satisfiable(case, [*own, *(shared or ())]):
                same_input.add(case, own)
            if self.found.refuses:
                self.search.seconds = min(self.search.seconds, SOLVER_SECONDS_ONCE_REFUSED)
        self._count_unlabelled(cases)

    def _shared_requirements(self, example: Case | None) -> list[Requirement] | None:
        """The migration's assertions that can hold. None if the type itself has no value."""
        arguments = example.input if example else {}
        inspector = Inspector(self.search, self.scope, self.found, certain=False)
        rules = provable(self.scorer.shared_rules.assertions)
        shared: list[Requirement] = [
            rule for rule in rules if inspector.is_sound(rule, arguments, None)
        ]
        while isinstance(found := self.search.answer(shared, arguments, certain=False), Conflict):
            self._report(found, None)
            if not found.requirements:
                return None
            shared = [rule for rule in shared if rule not in found.requirements]
        return shared

    def _own_requirements(self, case: Case) -> list[Requirement]:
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
                self.found.add(defect.never_passes(case))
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


def inspect_test(test: TestBlock, scorer: Scorer, findings: FindingList) -> None:
    """A hand-written test block is held to the same standard as the corpus."""
    for rule in test.misplaced:
        findings.add(
            _NEVER_RUNS.finding("misplaced_assertion", "error", test.name, rule.where, rule.source)
        )
    if not test.assertions and not test.misplaced:
        findings.add(_ASSERTS_NOTHING.finding("no_assertions", "warning", test.name, test.where))
    sound = list(_sound_assertions(test, scorer, findings))
    required = [rule for rule in sound if rule.name not in test.checks]
    # Checks may exclude each other on purpose, with an assertion that asks for one of them.
    for rules in (required, *([rule] for rule in sound if rule.name in test.checks)):
        found = scorer.search.answer(rules, test.args, certain=False) if rules else None
        if isinstance(found, Conflict) and found.requirements:
            defect, where = explained(found, scorer.signature), found.requirements[0].where
            findings.add(defect.finding("unsatisfiable", "error", test.name, where, listed(found)))


def _sound_assertions(test: TestBlock, scorer: Scorer, found: FindingList) -> Iterator[Expression]:
    earlier: list[str] = []
    for rule in test.assertions:
        scope = Scope.of_test(scorer.signature, earlier)
        if Inspector(scorer.search, scope, found, certain=False).is_sound(
            rule, test.args, test.name
        ):
            yield rule
        if rule.name in test.checks:
            earlier.append(rule.name)


class SharedInputs:
    """Cases that share an input. One answer has to pass all of them."""

    def __init__(self, search: WitnessSearch, found: FindingList) -> None:
        self._search, self._findings = search, found
        self._seen: dict[str, list[tuple[Case, list[Requirement]]]] = {}

    def add(self, case: Case, requirements: list[Requirement]) -> None:
        """`requirements` are the case's own, and do not conflict with each other."""
        earlier = self._seen.setdefault(case.digest, [])
        conflicts = (
            self._contradiction(case, other, [*theirs, *requirements]) for other, theirs in earlier
        )
        if conflict := next(filter(None, conflicts), None):
            self._findings.add(conflict)
        elif earlier:
            first = earlier[0][0]
            why = f"`{first.id}` ({first.where}) has the same input, so the two count as one case."
            finding = Defect(why, "Merge the two cases.").finding(
                "duplicate", "warning", case.id, case.where
            )
            self._findings.add(finding, "input")
        if len(earlier) < MAX_DUPLICATES:
            earlier.append((case, requirements))

    def _contradiction(
        self, case: Case, other: Case, requirements: list[Requirement]
    ) -> Finding | None:
        found = self._search.answer(requirements, case.input) if requirements else None
        evidence = listed(found) if isinstance(found, Conflict) else None
        if not (evidence or _calls_conflict(case, other) or _calls_conflict(other, case)):
            return None
        why = f"`{other.id}` ({other.where}) has the same input, and no answer can pass both."
        defect = Defect(
            why, "Keep the right label. If both are right, list one under `also_accept`."
        )
        return defect.finding("contradictory_labels", "error", case.id, case.where, evidence)


def _calls_conflict(case: Case, other: Case) -> bool:
    return any(other.calls == () or call.name in other.forbid for call in case.calls or ())
