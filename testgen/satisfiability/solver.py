"""One question for z3: is there a value of the result type that meets these requirements?

What is not modelled is left free, which can hide a conflict but cannot invent one. Floats are
taken to be finite. A solution counts only once the real scorer has accepted it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import z3

from noworse.core.cases import Expression
from noworse.core.overlap import pairs_needed
from noworse.core.shapes import ClassDef, Constraint, ListOf, MapOf
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.matching import (
    ABSENT,
    EPSILON,
    Matching,
    Partial,
    Place,
    as_tree,
)
from noworse.testgen.assertions.parser import parse
from noworse.testgen.assertions.requirements import Conflict, Expectation, Requirement
from noworse.testgen.assertions.same_text import loosened, spellings, trimmed
from noworse.testgen.assertions.syntax import Literal, Malformed, Op, walk
from noworse.testgen.assertions.variants import asserts, reachable
from noworse.testgen.satisfiability.partial_answers import PartialAnswer
from noworse.testgen.satisfiability.schemas import UNMODELLED, as_assertion
from noworse.testgen.satisfiability.slots import Branch, Slot, Space
from noworse.testgen.satisfiability.symbolic import Evaluator
from noworse.testgen.satisfiability.terms import (
    Cases,
    Formula,
    Known,
    Number,
    Text,
    Unknown,
    Value,
    all_of,
    any_of,
    at_least,
    implies,
    negated,
    only,
    real,
    string,
)

MAX_LITERALS = 6
MAX_UNREAD_DEPTH = 4
"""How far the type's `@assert`s are followed into parts that no requirement reads."""
STEPS_PER_SECOND = 2_000_000
"""Time is counted in z3's own steps, so that the machine's load changes no finding."""
_BACKSTOP = 10
"""Some of z3's theories count too few steps. The clock stops those, so many times later."""

MAX_SHUFFLED = 6
"""Of a longer unordered list, only the length is modelled."""


class SolverQuery:
    """With `broken`, it asks instead for a value that fails the requirements.

    `arguments` is None where their values are not certain. Raises `Unmodelled`.
    """

    def __init__(
        self,
        matching: Matching,
        requirements: Sequence[Requirement],
        arguments: Mapping[str, Any] | None,
        *,
        broken: bool,
        seconds: float,
    ) -> None:
        self._matching, self._arguments = matching, arguments
        self._space = Space(matching.signature, _literals(requirements))
        self.seconds = seconds
        """What is left."""
        self._solver = z3.SimpleSolver()
        # Otherwise z3 takes Ctrl-C for itself, and the command goes on.
        self._solver.set(ctrl_c=False)
        self._tracked: dict[str, Requirement | Constraint] = {}
        for requirement in requirements:
            for outcome in requirement.outcomes if isinstance(requirement, Expectation) else ():
                for path, expected in outcome.items():
                    offer(self._space.root, matching.root, as_tree(path, expected))
        for requirement in requirements:
            formula = self._formula(requirement)
            self._track(requirement, negated(formula) if broken else formula)
        self._add_constraints()
        self._solver.add(all_of(*self._space.facts))

    def solve(self) -> Conflict | Iterator[PartialAnswer]:
        """The smallest conflict, or else what may be answers. There are none if time runs out."""
        switches = [z3.Bool(name) for name in self._tracked]
        status = self._check(switches)
        if status == z3.unsat:
            return self._smallest(switches)
        return self._partial_answers(switches) if status == z3.sat else iter(())

    def _check(self, switches: list[Any]) -> Any:
        if self.seconds <= 0:
            return z3.unknown
        steps, ms = self.seconds * STEPS_PER_SECOND, self.seconds * 1000 * _BACKSTOP
        self._solver.set(rlimit=int(steps) + 1, timeout=int(ms) + 1000)
        before = self._steps()
        status = self._solver.check(switches)
        self.seconds -= (self._steps() - before) / STEPS_PER_SECOND
        if status == z3.unknown and self._solver.reason_unknown() in ("timeout", "canceled"):
            self.seconds = 0
        return status

    def _steps(self) -> int:
        return int(getattr(self._solver.statistics(), "rlimit_count", 0))

    def _needed(self, switches: list[Any]) -> list[Any]:
        core = {switch.get_id() for switch in self._solver.unsat_core()}
        return [switch for switch in switches if switch.get_id() in core]

    def _smallest(self, switches: list[Any]) -> Conflict:
        core = self._needed(switches)
        for switch in list(core):
            rest = [other for other in core if other is not switch]
            if len(rest) < len(core) and self._check(rest) == z3.unsat:
                core = self._needed(rest)
        found = [self._tracked[str(switch)] for switch in core]
        return Conflict(
            tuple(one for one in found if not isinstance(one, Constraint)),
            tuple(one for one in found if isinstance(one, Constraint)),
        )

    def _partial_answers(self, switches: list[Any]) -> Iterator[PartialAnswer]:
        yield self._space.root.partial(self._solver.model())
        preferred = []
        for preference in self._space.preferences:
            preferred.append(z3.Bool(self._space.name()))
            self._solver.add(implies(preferred[-1], preference))
        while preferred and (status := self._check(switches + preferred)) != z3.unknown:
            if status == z3.sat:
                yield self._space.root.partial(self._solver.model())
                return
            blamed = self._needed(preferred)[0]
            preferred = [switch for switch in preferred if switch is not blamed]

    def _track(self, source: Requirement | Constraint, formula: Formula) -> None:
        name = self._space.name(f"requirement {id(source)}")
        self._tracked[name] = source
        self._solver.add(implies(z3.Bool(name), formula))

    def _formula(self, requirement: Requirement) -> Formula:
        root, place = self._space.root, self._matching.root
        if isinstance(requirement, Expectation):
            return any_of(
                *(
                    all_of(*(matches(root, place, as_tree(*pair)) for pair in outcome.items()))
                    for outcome in requirement.outcomes
                )
            )
        if isinstance(requirement, Expression):
            return Evaluator(self._space, self._scope(), True).holds(parse(requirement.source))
        names = {"this": root.cases(False), UNMODELLED: only(Unknown(self._space.name()))}
        return Evaluator(self._space, names, False).holds(as_assertion(requirement.schema))

    def _scope(self) -> dict[str, Cases]:
        result, latency = self._space.root.cases(True), z3.Int("latency")
        self._space.facts.append(latency >= 0)
        names = {
            "this": result,
            "_": only(Unknown("context")),
            "_.result": result,
            "_.latency_ms": only(Number(latency, True)),
        }
        if self._arguments is None:
            parameters = self._space.signature.parameters
            return names | {name: only(Unknown(f"argument {name}")) for name in parameters}
        return names | {name: only(Known(value)) for name, value in self._arguments.items()}

    def _add_constraints(self) -> None:
        # The list grows while it is read, as constraints reach further parts.
        for branch in self._space.branches:
            present = all_of(branch.slot.present, branch.guard)
            for constraint in asserts(branch.variant.constraints):
                if branch.slot.depth <= MAX_UNREAD_DEPTH * 2:
                    self._track(constraint, implies(present, self._met(constraint, branch)))
            if branch.slot.depth < MAX_UNREAD_DEPTH:
                self._open_constrained(branch)

    def _met(self, constraint: Constraint, branch: Branch) -> Formula:
        try:
            tree = compiled(constraint.expression).tree
        except Malformed:
            # The fault is reported on its own, and BAML may know a word that is unknown here.
            return True
        return Evaluator(self._space, {"this": branch.bare}, False).holds(tree)

    def _open_constrained(self, branch: Branch) -> None:
        form = branch.form
        parts = (
            {field.name: field.shape for field in form.fields} if isinstance(form, ClassDef) else {}
        )
        for key, shape in ({"0": form.item} if isinstance(form, ListOf) else parts).items():
            if any(asserts(one.constraints) for one in reachable(self._space.signature, shape)):
                branch.child(key)


def _literals(requirements: Sequence[Requirement]) -> list[str]:
    compared = [
        arg.value
        for requirement in requirements
        if isinstance(requirement, Expression)
        for node in walk(parse(requirement.source))
        if isinstance(node, Op) and node.op in ("==", "list")
        for arg in node.args
        if isinstance(arg, Literal) and isinstance(arg.value, str)
    ]
    return list(dict.fromkeys(compared))[:MAX_LITERALS]


def offer(slot: Slot, place: Place, expected: Any) -> None:
    """Tells each slot its expected values. This must come before any slot is read."""
    others = spellings(trimmed(expected)) if isinstance(expected, str) else []
    slot.offered += [expected, *others]
    for branch in slot.branches:
        for keys, item in _members(branch, place, expected) or ():
            for key in keys:
                if child := branch.child(key):
                    offer(child[1], place.child(key), item)


def matches(slot: Slot, place: Place, expected: Any) -> Formula:
    """An expected value as a formula.

    Padding and the last 1e-9 are no way out of a conflict: an answer that is compared exactly is
    taken to be the expected value itself, so expecting 0 conflicts with `this.total > 0`.
    """
    if _ignored(place, expected):
        return True
    return any_of(*(all_of(one.guard, _branch(one, place, expected)) for one in slot.branches))


def _ignored(place: Place, expected: Any) -> bool:
    """A path to an ignored field demands nothing of the objects on the way."""
    if isinstance(expected, Partial):
        return all(_ignored(place.child(key), item) for key, item in expected.items())
    return place.ignored


def _members(branch: Branch, place: Place, expected: Any) -> list[tuple[list[str], Any]] | None:
    """Each expected member with the keys under which it may be. None if the kinds differ."""
    is_list = isinstance(branch.form, ListOf)
    if isinstance(expected, list) and is_list:
        keys = [str(index) for index in range(len(expected))]
        if place.style.overlap < 1:
            keys = [str(index) for index in range(place.style.lengths(len(keys))[-1])]
        if not place.style.unordered:
            return [([key], item) for key, item in zip(keys, expected, strict=True)]
        return [(keys, item) for item in expected] if len(keys) <= MAX_SHUFFLED else []
    keyed = isinstance(branch.form, ClassDef | MapOf) or (is_list and isinstance(expected, Partial))
    if isinstance(expected, dict) and keyed:
        return [([key], item) for key, item in expected.items()]
    return None


def _branch(branch: Branch, place: Place, expected: Any) -> Formula:
    if not isinstance(expected, dict | list):
        return any_of(*(all_of(guard, _scalar(one, place, expected)) for guard, one in branch.bare))
    if (members := _members(branch, place, expected)) is None:
        return False
    fits = [[_member(branch, place, key, item) for key in keys] for keys, item in members]
    if isinstance(expected, list) and place.style.overlap < 1:
        return _overlapping(branch, place, len(expected), fits)
    parts = [any_of(*row) for row in fits]
    if isinstance(expected, list) and place.style.unordered:
        parts += [any_of(*column) for column in zip(*fits, strict=True)]
    if isinstance(expected, list) or (place.is_map and not isinstance(expected, Partial)):
        parts.append(branch.length == len(expected))
    return all_of(*parts)


def _overlapping(branch: Branch, place: Place, size: int, fits: list[list[Formula]]) -> Formula:
    """`fits` says of each expected item which slots hold it. It is empty for a long list."""
    lengths = place.style.lengths(size)
    if not fits:
        return all_of(branch.length >= lengths[0], branch.length <= lengths[-1])
    rows = [any_of(*row) for row in fits]
    columns = [any_of(*column) for column in zip(*fits, strict=True)]
    needs = ((n, pairs_needed(place.style.overlap, size, n)) for n in lengths)
    return any_of(
        *(all_of(branch.length == n, at_least(k, rows), at_least(k, columns)) for n, k in needs)
    )


def _member(branch: Branch, place: Place, key: str, expected: Any) -> Formula:
    place = place.child(key)
    if (child := branch.child(key)) is None:
        return _may_be_absent(place, expected)
    exists, slot = child
    absent = all_of(negated(exists), _may_be_absent(place, expected))
    return any_of(all_of(exists, matches(slot, place, expected)), absent)


def _may_be_absent(place: Place, expected: Any) -> bool:
    if _ignored(place, expected):
        return True
    while isinstance(expected, Partial):
        (expected,) = expected.values()
    return place.accepts(expected, ABSENT)


def _scalar(value: Value, place: Place, expected: Any) -> Formula:
    if isinstance(value, Known):
        return place.accepts(expected, value.value)
    tolerance = place.style.tolerance
    if isinstance(value, Number) and type(expected) in (int, float) and tolerance > EPSILON:
        # The scorer's own subtraction rounds.
        reach = real(tolerance) * real(1 + 2.0**-50)
        return z3.And(value.term >= real(expected) - reach, value.term <= real(expected) + reach)
    if isinstance(value, Text) and isinstance(expected, str) and place.style.loose:
        plain = z3.String(f"{value.term} loosened")
        return plain == string(loosened(expected))
    return isinstance(value, Unknown)
