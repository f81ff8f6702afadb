"""Hand-written test blocks, which are held to the same standard as the corpus."""

from collections.abc import Iterator

from noworse.baml.declarations import TestBlock
from noworse.core.cases import Expression
from noworse.testgen.assertions.requirements import Conflict
from noworse.testgen.audit.explanations import explained, listed
from noworse.testgen.audit.findings import Defect, FindingList
from noworse.testgen.audit.inspector import Inspector
from noworse.testgen.audit.scope import Scope
from noworse.testgen.scoring import Scorer

_NEVER_RUNS = Defect(
    "With a single `@`, BAML never runs this assertion.",
    "In a test, write `@@assert` or `@@check`.",
)
_ASSERTS_NOTHING = Defect(
    "This test has no assertion, so any answer that parses passes it.",
    "Add `@@assert({{ ... }})`, or move its arguments to the corpus.",
)


def inspect_test(test: TestBlock, scorer: Scorer, findings: FindingList) -> None:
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
