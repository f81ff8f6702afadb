"""Hand-written test blocks, which are held to the same standard as the corpus."""

from collections.abc import Iterator

from noworse.baml.declarations import TestBlock
from noworse.core.cases import Expression
from noworse.testgen.audit.assertions import Inspector
from noworse.testgen.audit.conflicts import explained, listed
from noworse.testgen.audit.ledger import Fault, Ledger
from noworse.testgen.audit.scope import Scope
from noworse.testgen.rules.demands import Conflict
from noworse.testgen.rules.scoring import Scorer

_NEVER_RUNS = Fault(
    "With a single `@`, BAML never runs this assertion.",
    "In a test, write `@@assert` or `@@check`.",
)
_ASSERTS_NOTHING = Fault(
    "This test has no assertion, so any answer that parses passes it.",
    "Add `@@assert({{ ... }})`, or move its arguments to the corpus.",
)


def inspect_test(test: TestBlock, scorer: Scorer, ledger: Ledger) -> None:
    for rule in test.misplaced:
        ledger.add(
            _NEVER_RUNS.finding("misplaced_assertion", "error", test.name, rule.where, rule.source)
        )
    if not test.assertions and not test.misplaced:
        ledger.add(_ASSERTS_NOTHING.finding("no_assertions", "warning", test.name, test.where))
    sound = list(_sound_assertions(test, scorer, ledger))
    required = [rule for rule in sound if rule.name not in test.checks]
    # Checks may exclude each other on purpose, with an assertion that asks for one of them.
    for rules in (required, *([rule] for rule in sound if rule.name in test.checks)):
        found = scorer.search.answer(rules, test.args, certain=False) if rules else None
        if isinstance(found, Conflict) and found.demands:
            fault, where = explained(found, scorer.signature), found.demands[0].where
            ledger.add(fault.finding("unsatisfiable", "error", test.name, where, listed(found)))


def _sound_assertions(test: TestBlock, scorer: Scorer, ledger: Ledger) -> Iterator[Expression]:
    earlier: list[str] = []
    for rule in test.assertions:
        scope = Scope.of_test(scorer.signature, earlier)
        if Inspector(scorer.search, scope, ledger, certain=False).is_sound(
            rule, test.args, test.name
        ):
            yield rule
        if rule.name in test.checks:
            earlier.append(rule.name)
