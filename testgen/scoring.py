"""One answer against one case: the requirements that it misses."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from noworse.core.cases import (
    Assertion,
    Case,
    Expression,
    Miss,
    PythonRule,
    SchemaRule,
    SharedRules,
)
from noworse.core.digest import digest
from noworse.core.shapes import Signature
from noworse.core.thinking import with_thinking_emptied
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.matching import Matching
from noworse.testgen.assertions.requirements import (
    Expectation,
    Requirement,
    outcomes,
    requirement_name,
)
from noworse.testgen.assertions.schema_validation import schema_check
from noworse.testgen.assertions.syntax import EvaluationError, Malformed
from noworse.testgen.assertions.user_code import RuleCheck, python_check
from noworse.testgen.assertions.variants import reachable, unwrapped
from noworse.testgen.satisfiability.witness import WitnessSearch


class Scorer:
    """Raises `InputError` for a `match` that names no field, or a rule that cannot be loaded."""

    def __init__(self, signature: Signature, shared_rules: SharedRules) -> None:
        self.signature = signature
        self.shared_rules = shared_rules
        self.matching = Matching(signature, shared_rules.match)
        self.search = WitnessSearch(self.matching, self.meets)
        self._wrapped = any(
            one.wrapping != "never" for one in reachable(signature, signature.result)
        )
        self._checks: dict[str, RuleCheck] = {}
        self._checks_by_id: dict[int, tuple[Assertion, RuleCheck]] = {}
        self._labelled: dict[int, Case] = {}
        """A corpus's labelled cases, by identity: a run asks about each many times."""
        # Most cases of a corpus require the same things, and every call asks what they are.
        self._requirements = lru_cache(maxsize=256)(self._named_requirements)
        self._load(shared_rules.assertions)

    def prepare(self, cases: Iterable[Case]) -> None:
        """Loads the cases' own rules now, so that a bad one costs no model call."""
        for case in cases:
            self._load(case.assertions)

    def labelled(self, case: Case) -> bool:
        """Whether the case has a requirement of its own that a wrong answer could miss."""
        if id(case) in self._labelled or case.calls is not None or case.forbid:
            return True
        if (accepted := outcomes(case)) and all(map(self.matching.tells_apart, accepted)):
            return True
        return any(self._tells_apart(rule, case) for rule in case.assertions)

    def each_labelled(self, corpus: Sequence[Case]) -> list[bool]:
        """`labelled` for each case, remembered for as long as the scorer lives."""
        self._labelled.update((id(case), case) for case in corpus if self.labelled(case))
        return [id(case) in self._labelled for case in corpus]

    def requirements(self, case: Case) -> tuple[str, ...]:
        outcome = case.expect or next(iter(outcomes(case)), {})
        return self._requirements(tuple(outcome), *[rule.name for rule in case.assertions])

    def _named_requirements(self, paths: tuple[str, ...], *rules: str) -> tuple[str, ...]:
        counted = map(requirement_name, self.matching.counted(dict.fromkeys(paths)))
        shared = (rule.name for rule in self.shared_rules.assertions)
        return tuple(dict.fromkeys((*counted, *rules, *shared)))

    def score(self, case: Case, value: Any, ms: float, usd: float = 0.0) -> tuple[Miss, ...]:
        """What the answer misses; nothing if it passes. Tool calls are judged elsewhere."""
        accepted = outcomes(case) if case.also_accept else (case.expect,)
        misses = self._unexpected(accepted, self.plain(value))
        if rules := case.assertions + self.shared_rules.assertions:
            # The app gets the thinking too, so a rule must hold both with it and without.
            spoken = with_thinking_emptied(value)
            for rule in rules:
                miss = self._miss(rule, case, value, ms, usd)
                if not miss and spoken != value:
                    miss = self._miss(rule, case, spoken, ms, usd)
                if miss:
                    misses.append(miss)
        return tuple(misses)

    def only_limits(self, case: Case, misses: Sequence[Miss]) -> bool:
        """Whether these are all misses of assertions on the call's cost or time."""
        rules = case.assertions + self.shared_rules.assertions
        sources = {(r.name, r.source) for r in rules if isinstance(r, Expression)}
        return all(
            isinstance(miss.expected, str)
            and not miss.error
            and (miss.requirement, miss.expected) in sources
            and compiled(miss.expected).is_limit
            for miss in misses
        )

    def _miss(self, rule: Assertion, case: Case, value: Any, ms: float, usd: float) -> Miss | None:
        if isinstance(rule, Expression):
            return _evaluate(rule, _scope(case.input, value, ms, usd))
        return self._check_of(rule)(self.plain(value), case)

    def meets(
        self, requirements: Sequence[Requirement], arguments: Mapping[str, Any], value: Any
    ) -> bool:
        """Whether a made-up answer, given at once, would pass."""
        plain, names = self.plain(value), _scope(arguments, value, 1, 0)
        for requirement in requirements:
            if isinstance(requirement, Expectation):
                missed: object = self._unexpected(requirement.outcomes, plain)
            elif isinstance(requirement, Expression):
                missed = _evaluate(requirement, names)
            else:
                missed = self._check_of(requirement)(plain, None)
            if missed:
                return False
        return True

    def plain(self, value: Any) -> Any:
        """Without the wrappers of `@check`ed values."""
        return unwrapped(value) if self._wrapped else value

    def _tells_apart(self, rule: Assertion, case: Case) -> bool:
        if isinstance(rule, PythonRule):
            return True
        try:
            if isinstance(rule, Expression) and not compiled(rule.source).reads_answer:
                return False
        except Malformed:
            return False
        return self.search.vacuous(rule, case.input) is False

    def _check_of(self, rule: SchemaRule | PythonRule) -> RuleCheck:
        # Looked up by identity first, since hashing a schema takes longer than scoring does.
        if (entry := self._checks_by_id.get(id(rule))) is None:
            key = digest(rule.name, rule.ref if isinstance(rule, PythonRule) else rule.schema)
            if key not in self._checks and isinstance(rule, PythonRule):
                self._checks[key] = python_check(rule, self.shared_rules.root)
            elif key not in self._checks and isinstance(rule, SchemaRule):
                self._checks[key] = schema_check(rule)
            entry = self._checks_by_id[id(rule)] = (rule, self._checks[key])
        return entry[1]

    def _load(self, rules: Iterable[Assertion]) -> None:
        for rule in rules:
            if not isinstance(rule, Expression):
                self._check_of(rule)

    def _unexpected(self, accepted: Sequence[dict[str, Any]], value: Any) -> list[Miss]:
        if len(accepted) == 1:
            return self.matching.differences(accepted[0], value)
        each = [self.matching.differences(outcome, value) for outcome in accepted]
        return each[0] if each and all(each) else []


def _scope(arguments: Mapping[str, Any], value: Any, ms: float, usd: float) -> dict[str, Any]:
    context = {"result": value, "latency_ms": int(ms), "cost_usd": usd, "checks": {}}
    return {"this": value, "_": context, **arguments}


def _evaluate(rule: Expression, names: dict[str, Any]) -> Miss | None:
    try:
        program = compiled(rule.source)
        if program.holds(names):
            return None
    except EvaluationError as error:
        return Miss(rule.name, rule.source, error=str(error))
    return Miss(rule.name, rule.source, program.seen(names))
