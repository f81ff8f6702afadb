"""What can be said of one assertion alone."""

from collections.abc import Mapping
from typing import Any

from noworse.core.cases import Expression, SchemaRule
from noworse.core.shapes import Constraint
from noworse.core.verdicts import Severity
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.requirements import Conflict
from noworse.testgen.assertions.syntax import Malformed, walk
from noworse.testgen.assertions.variants import Variant, reachable
from noworse.testgen.audit.brittle import brittle_parts
from noworse.testgen.audit.findings import Defect, FindingList
from noworse.testgen.audit.lints import lints, needless_null_tests, undefined_names
from noworse.testgen.audit.scope import Scope
from noworse.testgen.satisfiability.witness import WitnessSearch

_OPENINGS = {"unsatisfiable": "`{}` can never pass. ", "vacuous": "`{}` can never fail. "}
_NEVER_FAILED = Defect(
    "No answer was found that fails it. It is checked, but does not make a case labelled.",
    "If it is a case's only requirement, add an expected value.",
)
_Remark = tuple[str, Severity, Defect]


class Inspector:
    """Reports on assertions that share a scope. `certain` says that arguments are as given."""

    def __init__(
        self, search: WitnessSearch, scope: Scope, found: FindingList, *, certain: bool
    ) -> None:
        self._search, self._scope, self._findings, self._certain = search, scope, found, certain
        self._known: dict[str, list[_Remark]] = {}

    def is_sound(
        self, rule: Expression | SchemaRule, arguments: Mapping[str, Any], case: str | None
    ) -> bool:
        """False if it has an error, so that a conflict with others would tell nothing new."""
        source = rule.source if isinstance(rule, Expression) else None
        if source is None or (remarks := self._known.get(source)) is None:
            remarks = self._remarks(rule, arguments)
        for code, severity, defect in remarks:
            worded = Defect(_OPENINGS.get(code, "").format(rule.name) + defect.why, defect.fix)
            finding = worded.finding(code, severity, case, rule.where, source)
            self._findings.add(finding, defect.why)
        return all(severity != "error" for _, severity, _ in remarks)

    def _remarks(
        self, rule: Expression | SchemaRule, arguments: Mapping[str, Any]
    ) -> list[_Remark]:
        if isinstance(rule, SchemaRule):
            return self._judged(rule, arguments, [])
        try:
            program = compiled(rule.source)
        except Malformed as error:
            return [("unsatisfiable", "error", Defect(str(error), error.fix))]
        read = (rule.source, list(walk(program.tree)), self._scope)
        undefined = list(dict.fromkeys(undefined_names(*read)))
        doubts = list(lints(*read))
        judged = self._judged(rule, arguments, [*undefined, *doubts, *needless_null_tests(*read)])
        remarks: list[_Remark] = [("undefined_name", "error", defect) for defect in undefined]
        remarks += judged or [("suspicious", "warning", defect) for defect in doubts]
        remarks += [("brittle", "warning", defect) for defect in brittle_parts(*read)]
        if not self._certain or not program.reads.keys() & self._scope.signature.parameters.keys():
            self._known[rule.source] = remarks
        return remarks

    def _judged(
        self, rule: Expression | SchemaRule, arguments: Mapping[str, Any], causes: list[Defect]
    ) -> list[_Remark]:
        cause = causes[0] if causes else None
        if vacuous := self._search.vacuous(rule, arguments, certain=self._certain):
            cause = cause or Defect(
                "The result type already guarantees it.",
                "Assert something that a wrong answer would fail, or remove it.",
            )
            return [("vacuous", "warning", cause)]
        # With no cause in sight, a conflict is left to be found among all of a case's requirements.
        if cause and isinstance(
            self._search.answer([rule], arguments, certain=self._certain), Conflict
        ):
            return [("unsatisfiable", "error", cause)]
        return [("vacuity_unknown", "note", _NEVER_FAILED)] if vacuous is None and not cause else []


def inspect_constraints(scope: Scope, found: FindingList) -> bool:
    """Reports on the result type's own `@assert`s and `@check`s. False if one cannot be read."""
    signature, readable = scope.signature, True
    holders: dict[Constraint, list[Variant]] = {}
    for variant in reachable(signature, signature.result):
        for constraint in variant.constraints:
            holders.setdefault(constraint, []).append(variant)
    for constraint, held in holders.items():
        source = constraint.expression
        try:
            nodes = list(walk(compiled(source).tree))
        except Malformed as error:
            why = f"No value can meet this `@{constraint.kind}`. {error}"
            remarks: list[_Remark] = [("unsatisfiable", "error", Defect(why, error.fix))]
            readable = False
        else:
            # Production runs with these, so they judge both models alike and refuse nothing.
            defects = undefined_names(source, nodes, Scope.of_constraint(signature, held))
            remarks = [("undefined_name", "warning", defect) for defect in defects]
        for code, severity, defect in remarks:
            found.add(defect.finding(code, severity, None, constraint.where, source))
    return readable
