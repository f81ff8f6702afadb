"""One answer against one case: the requirements that it misses."""

from collections.abc import Iterable
from typing import Any

from noworse.core.cases import (
    WHOLE,
    Assertion,
    Case,
    Expression,
    Miss,
    PythonRule,
    Rubric,
    SchemaRule,
)
from noworse.core.digest import digest
from noworse.core.shapes import Signature
from noworse.testgen.rules.expressions import compiled
from noworse.testgen.rules.forms import checks, reachable, unwrapped
from noworse.testgen.rules.matching import ABSENT, Matching, lookup
from noworse.testgen.rules.outside import Judge, python_judge, schema_judge
from noworse.testgen.rules.syntax import EvaluationError
from noworse.testgen.rules.wording import gist


def requirement_name(path: str) -> str:
    return "result" if path == WHOLE else path


def outcomes(case: Case) -> list[dict[str, Any]]:
    """The expected outcomes, any one of which is right."""
    return [outcome for outcome in (case.expect, *case.also_accept) if outcome]


def scope(case_input: dict[str, Any], value: Any, ms: float) -> dict[str, Any]:
    """The names that an assertion can use."""
    context = {"result": value, "latency_ms": int(ms), "checks": {}}
    return {"this": value, "_": context, **case_input}


class Scorer:
    """Raises `InputError` for a `match` that names no field, or a rule that cannot be loaded."""

    def __init__(self, signature: Signature, rubric: Rubric) -> None:
        self.signature = signature
        self.rubric = rubric
        self.matching = Matching(signature, rubric.match)
        self._wrapped = any(checks(constraints) for _, constraints in reachable(signature))
        self._judges: dict[str, Judge] = {}
        self._load(rubric.assertions)

    def prepare(self, cases: Iterable[Case]) -> None:
        """Loads the cases' own rules now, so that a bad one costs no model call."""
        for case in cases:
            self._load(case.assertions)

    def labelled(self, case: Case) -> bool:
        """Whether the case has a requirement of its own that a wrong answer could miss."""
        return bool(outcomes(case) or case.calls is not None or case.forbid or case.assertions)

    def requirements(self, case: Case) -> tuple[str, ...]:
        paths = map(requirement_name, next(iter(outcomes(case)), ()))
        rules = (rule.name for rule in (*case.assertions, *self.rubric.assertions))
        return tuple(dict.fromkeys((*paths, *rules)))

    def score(self, case: Case, value: Any, ms: float) -> tuple[Miss, ...]:
        """What the answer misses; nothing if it passes. Tool calls are judged elsewhere."""
        plain = unwrapped(value) if self._wrapped else value
        misses = self._unexpected(case, plain)
        if rules := case.assertions + self.rubric.assertions:
            names = scope(case.input, value, ms)
            for rule in rules:
                if isinstance(rule, Expression):
                    miss = _evaluate(rule, names)
                else:
                    miss = self.judge(rule)(plain, case)
                if miss:
                    misses.append(miss)
        return tuple(misses)

    def fingerprint(self, value: Any) -> str:
        """Equal for answers that differ only in the wording of free text."""
        return digest(gist(self.matching.root, unwrapped(value) if self._wrapped else value))

    def judge(self, rule: SchemaRule | PythonRule) -> Judge:
        key = digest(rule.name, rule.ref if isinstance(rule, PythonRule) else rule.schema)
        if (judge := self._judges.get(key)) is None:
            root = self.rubric.root
            judge = python_judge(rule, root) if isinstance(rule, PythonRule) else schema_judge(rule)
            self._judges[key] = judge
        return judge

    def _load(self, rules: Iterable[Assertion]) -> None:
        for rule in rules:
            if not isinstance(rule, Expression):
                self.judge(rule)

    def _unexpected(self, case: Case, value: Any) -> list[Miss]:
        if not case.also_accept:
            return self.differences(case.expect, value)
        each = [self.differences(outcome, value) for outcome in outcomes(case)]
        return each[0] if each and all(each) else []

    def differences(self, outcome: dict[str, Any], value: Any) -> list[Miss]:
        misses = []
        for path, expected in outcome.items():
            keys, place = self.matching.locate(path)
            if not place.accepts(expected, actual := lookup(value, keys)):
                shown = None if actual is ABSENT else actual
                misses.append(Miss(requirement_name(path), expected, shown))
        return misses


def _evaluate(rule: Expression, names: dict[str, Any]) -> Miss | None:
    try:
        program = compiled(rule.source)
        if program.holds(names):
            return None
    except EvaluationError as error:
        return Miss(rule.name, rule.source, error=str(error))
    return Miss(rule.name, rule.source, program.seen(names))
