"""The audit of one migration's suite."""

from collections.abc import Sequence
from typing import Any

from noworse.core.cases import Case, Expression, Rubric
from noworse.core.shapes import Signature
from noworse.core.verdicts import Finding
from noworse.testgen.rules.expressions import compiled
from noworse.testgen.rules.scoring import Scorer
from noworse.testgen.rules.syntax import Malformed


def audit(
    signature: Signature, cases: Sequence[Case], rubric: Rubric, tests: Sequence[Any] = ()
) -> list[Finding]:
    Scorer(signature, rubric).prepare(cases)
    findings = []
    owned = [(case.id, rule) for case in cases for rule in case.assertions]
    for case, rule in [*((None, rule) for rule in rubric.assertions), *owned]:
        try:
            if isinstance(rule, Expression):
                compiled(rule.source)
        except Malformed as error:
            findings.append(
                Finding(
                    code="unsatisfiable",
                    severity="error",
                    message=str(error),
                    fix=error.fix,
                    case=case,
                    where=rule.where,
                )
            )
    return findings
