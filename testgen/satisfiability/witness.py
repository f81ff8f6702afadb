"""The search for an answer that meets requirements, or fails one: by guess first, then by z3."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from noworse.core.cases import Expression, SchemaRule
from noworse.core.digest import digest
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.matching import ABSENT, Matching
from noworse.testgen.assertions.requirements import Conflict, Expectation, Requirement, Witness
from noworse.testgen.assertions.syntax import Malformed
from noworse.testgen.satisfiability.guessing import Guesser
from noworse.testgen.satisfiability.partial_answers import (
    ANYTHING,
    AnswerBuilder,
    PartialAnswer,
    partial_of_paths,
    together,
)

if TYPE_CHECKING:
    from noworse.testgen.satisfiability.solver import SolverQuery

LEAST_SECONDS, MOST_SECONDS = 0.25, 2.0
"""The time for one question."""
_POSING_SECONDS = 0.01

Meets = Callable[[Sequence[Requirement], Mapping[str, Any], Any], bool]
"""The real evaluator: whether, with these arguments, a result meets all these requirements."""

# z3's terms live in one context for the whole process.
_z3_lock = threading.Lock()


class WitnessSearch:
    """`seconds` bounds the time given to z3 in all."""

    def __init__(self, matching: Matching, meets: Meets) -> None:
        self.seconds = math.inf
        self._matching, self._meets = matching, meets
        self._builder = AnswerBuilder(matching.signature)
        self._solved: dict[tuple[str, ...], PartialAnswer] = {}
        """What z3 found for these assertions and, under `()`, most recently. With another case's
        values laid over it, it often fits again."""
        self._answers: dict[str, Witness | Conflict | None] = {}
        self._vacuous: dict[tuple[str, bool, str], bool | None] = {}

    def answer(
        self,
        requirements: Sequence[Requirement],
        arguments: Mapping[str, Any],
        *,
        certain: bool = True,
    ) -> Witness | Conflict | None:
        """None if neither is found in time. No proof relies on arguments that are not `certain`."""
        return self._find(requirements, arguments, certain, broken=False)

    def vacuous(
        self, rule: Expression | SchemaRule, arguments: Mapping[str, Any], *, certain: bool = True
    ) -> bool | None:
        """Whether every value of the result type meets the rule. None if neither is shown."""
        try:
            used = _used([rule], arguments)
        except Malformed:
            return False
        key = (
            rule.source if isinstance(rule, Expression) else digest(rule.schema),
            certain,
            digest(used) if used else "",
        )
        if key not in self._vacuous:
            found = self._find([rule], arguments, certain, broken=True)
            # A conflict without the rule in it only shows that the type has no value at all.
            proved = isinstance(found, Conflict) and bool(found.requirements)
            self._vacuous[key] = None if found is None else proved
        return self._vacuous[key]

    def _find(
        self,
        requirements: Sequence[Requirement],
        arguments: Mapping[str, Any],
        certain: bool,
        broken: bool,
    ) -> Witness | Conflict | None:
        def witness(partial: PartialAnswer) -> Witness | None:
            value = self._builder.result(partial)
            fits = value is not ABSENT and self._meets(requirements, arguments, value) != broken
            return Witness(value) if fits else None

        for partial in self._guesses(requirements, arguments, broken):
            if found := witness(partial):
                return found
        used = _used(requirements, arguments)
        key = digest([_content(requirement) for requirement in requirements], used, certain, broken)
        if key not in self._answers:
            given = arguments if certain else None
            self._answers[key] = self._solve(requirements, given, broken, witness)
        return _restated(self._answers[key], requirements)

    def _guesses(
        self, requirements: Sequence[Requirement], arguments: Mapping[str, Any], broken: bool
    ) -> Iterator[PartialAnswer]:
        outcomes = [
            self._matching.counted(one.outcomes[0])
            for one in requirements
            if isinstance(one, Expectation)
        ]
        expected = partial_of_paths([pair for outcome in outcomes for pair in outcome.items()])
        sources = _sources(requirements)

        def guessed(step: float, fixed: PartialAnswer) -> PartialAnswer:
            guesser = Guesser(arguments, fixed, step)
            partials = (guesser.guess(compiled(source).tree, not broken) for source in sources)
            return expected.over(together(partials))

        yield expected.over(_guess_alone(sources, not broken))
        first = guessed(1, expected)
        if sources:
            yield first
            yield guessed(2**-16, expected)
            # What one assertion settles may be the other side of another's equation.
            yield guessed(1, first).over(first)
            yield expected
        for base in filter(None, map(self._solved.get, (sources, ()))):
            yield expected.over(base)
            yield guessed(1, expected.over(base)).over(base)

    def _solve(
        self,
        requirements: Sequence[Requirement],
        arguments: Mapping[str, Any] | None,
        broken: bool,
        witness: Callable[[PartialAnswer], Witness | None],
    ) -> Witness | Conflict | None:
        if self.seconds <= 0:
            return None
        from noworse.testgen.satisfiability.terms import Unmodelled

        posed = self._posed(requirements, arguments, broken)
        with _z3_lock, suppress(Unmodelled, RecursionError), posed as problem:
            if isinstance(solution := problem.solve(), Conflict):
                return solution
            # A guess may know what z3 does not, such as how to satisfy `selectattr`.
            guessed = next(self._guesses(requirements, arguments or {}, broken))
            for partial in (each for one in solution for each in (one, guessed.over(one))):
                if found := witness(partial):
                    self._solved |= {} if broken else {_sources(requirements): partial, (): partial}
                    return found
        return None

    @contextmanager
    def _posed(
        self, requirements: Sequence[Requirement], arguments: Mapping[str, Any] | None, broken: bool
    ) -> Iterator["SolverQuery"]:
        from noworse.testgen.satisfiability.solver import SolverQuery

        # A few hard questions must leave time for the easy ones that follow.
        seconds = min(max(self.seconds / 8, LEAST_SECONDS), MOST_SECONDS)
        # One that cannot be posed has still taken time.
        self.seconds -= _POSING_SECONDS
        problem = SolverQuery(
            self._matching, requirements, arguments, broken=broken, seconds=seconds
        )
        yield problem
        self.seconds -= seconds - problem.seconds


@lru_cache(maxsize=1024)
def _guess_alone(sources: tuple[str, ...], truth: bool) -> PartialAnswer:
    if len(sources) == 1:
        return Guesser({}, ANYTHING, 1).guess(compiled(sources[0]).tree, truth)
    return together(_guess_alone((source,), truth) for source in sources)


def _sources(requirements: Sequence[Requirement]) -> tuple[str, ...]:
    return tuple([one.source for one in requirements if isinstance(one, Expression)])


def _used(requirements: Sequence[Requirement], arguments: Mapping[str, Any]) -> dict[str, Any]:
    programs = [compiled(source) for source in _sources(requirements)]
    return {
        name: value
        for name, value in arguments.items()
        if any(name in one.reads for one in programs)
    }


def _content(requirement: Requirement) -> Any:
    if isinstance(requirement, Expectation):
        return requirement.outcomes
    return requirement.source if isinstance(requirement, Expression) else requirement.schema


def _restated(
    found: Witness | Conflict | None, requirements: Sequence[Requirement]
) -> Witness | Conflict | None:
    """A remembered conflict, in terms of these requirements, which have other names and places."""
    if not isinstance(found, Conflict):
        return found
    own = {digest(_content(requirement)): requirement for requirement in reversed(requirements)}
    return Conflict(
        tuple(own[digest(_content(one))] for one in found.requirements), found.constraints
    )
