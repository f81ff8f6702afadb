"""Made-up answers: what one should hold, and a value of the result type that holds it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any

from msgspec import Struct

from noworse.core.shapes import (
    ANY,
    ClassDef,
    Constant,
    Constraint,
    EnumDef,
    Form,
    ListOf,
    MapOf,
    Scalar,
    Shape,
    Signature,
)
from noworse.testgen.assertions.expressions import compiled
from noworse.testgen.assertions.matching import ABSENT, keys_of
from noworse.testgen.assertions.same_text import loosened
from noworse.testgen.assertions.syntax import EvaluationError
from noworse.testgen.assertions.variants import (
    Variant,
    checks,
    closed_values,
    is_index,
    map_keys,
    unwrapped,
    variants,
)

MAX_LENGTH = 20_000
MAX_SIZE = 200_000
"""Items and characters in all, since the lengths of nested lists multiply."""
_AS_IS = {"string": str, "float": float, "bool": bool}
_PLAIN: dict[str, tuple[Any, ...]] = {
    "string": ("a", "", "a" * 20),
    "int": (1, 0, -1, 100),
    "float": (1.0, 0.5, 0.0, -1.0, 100.0),
    "bool": (True, False),
    "null": (None,),
}


class PartialAnswer(Struct, frozen=True):
    """What is asked of one part of an answer. Whatever it leaves open may be anything."""

    value: Any = ABSENT
    members: dict[str, "PartialAnswer"] = {}
    length: int | None = None
    form: Form | None = None
    present: bool = False
    """That it is not null."""
    holding: tuple[Any, ...] = ()
    """Parts of a text, items of a list or keys of a map, whichever it turns out to be."""

    def over(self, base: "PartialAnswer") -> "PartialAnswer":
        """Both partial answers in one. Where they differ, this one wins."""
        if self.value is not ABSENT or base is ANYTHING:
            return self
        if not (self.members or self.holding or self.form) and self.length is None:
            return self if self.present and base.value is None else base
        members = base.members.copy()
        for key, partial in self.members.items():
            members[key] = partial.over(members[key]) if key in members else partial
        length = self.length
        if length is None and base.length and not self.holding:
            fits = all(int(key) < base.length for key in self.members if is_index(key))
            length = base.length if fits else None
        return PartialAnswer(
            ABSENT, members, length, self.form, self.present, base.holding + self.holding
        )


ANYTHING = PartialAnswer()


def partial_of(expected: Any) -> PartialAnswer:
    if isinstance(expected, dict):
        members = {key: partial_of(item) for key, item in expected.items()}
        return PartialAnswer(members=members, length=len(members))
    if isinstance(expected, list):
        members = {str(index): partial_of(item) for index, item in enumerate(expected)}
        return PartialAnswer(members=members, length=len(members))
    return PartialAnswer(expected)


def partial_at(keys: tuple[str, ...], partial: PartialAnswer) -> PartialAnswer:
    for key in reversed(keys):
        partial = PartialAnswer(members={key: partial})
    return partial


def partial_of_paths(pairs: Sequence[tuple[str, Any]]) -> PartialAnswer:
    """The partial answer for these paths and values."""
    fields = {path: partial_of(value) for path, value in pairs if path and "." not in path}
    partial = PartialAnswer(members=fields) if fields else ANYTHING
    for path, value in pairs if len(fields) < len(pairs) else ():
        partial = partial_at(keys_of(path), partial_of(value)).over(partial)
    return partial


def together(partials: Iterable[PartialAnswer]) -> PartialAnswer:
    """One partial answer for all these. Where they differ, the later one wins."""
    merged = ANYTHING
    for partial in partials:
        merged = partial.over(merged)
    return merged


class AnswerBuilder:
    """Builds results as BAML would return them: `@assert`s met, `@check`ed parts wrapped."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        # Keyed by identity, since hashing a shape walks all of it. The signature keeps them alive.
        self._variants: dict[int, list[Variant]] = {}
        self._plain: dict[int, Any] = {}
        self._classes: dict[int, tuple[dict[str, Shape], dict[str, Any]]] = {}
        self._room = 0
        self._open: set[int] = set()

    def result(self, partial: PartialAnswer) -> Any:
        """`ABSENT` if no value was found, which does not show that there is none."""
        self._room = MAX_SIZE
        return self._build(self.signature.result, partial)

    def _build(self, shape: Shape, partial: PartialAnswer) -> Any:
        if (
            type(shape) is Scalar
            and _AS_IS.get(shape.kind) is type(partial.value)
            and not shape.constraints
        ):
            return partial.value
        if partial is not ANYTHING:
            self._room -= partial.length or 0
            return self._first(shape, partial) if self._room >= 0 else ABSENT
        if id(shape) not in self._plain and id(shape) not in self._open:
            self._open.add(id(shape))
            value = self._first(shape, partial)
            self._open.remove(id(shape))
            if value is not ABSENT or not self._open:
                self._plain[id(shape)] = value
        return self._plain.get(id(shape), ABSENT)

    def _first(self, shape: Shape, partial: PartialAnswer) -> Any:
        if (options := self._variants.get(id(shape))) is None:
            options = variants(self.signature, shape)
            # Null first keeps a recursive type's value small.
            self._variants[id(shape)] = options = sorted(options, key=lambda one: not one.is_null)
        for option in options:
            if partial.form is option.form or not (
                partial.form or (partial.present and option.is_null)
            ):
                for value in self._values(option.form, _inside_wrapper(option, partial)):
                    if not option.constraints:
                        return value
                    if (value := _constrained(option.constraints, value)) is not ABSENT:
                        return value
        return ABSENT

    def _values(self, form: Form, partial: PartialAnswer) -> Iterable[Any]:
        if partial.holding:
            partial = _held(form, partial)
        if isinstance(form, Scalar | Constant | EnumDef):
            return () if partial.members else _scalars(form, partial)
        if partial.value is not ABSENT or (partial.length or 0) > MAX_LENGTH:
            return ()
        if isinstance(form, ClassDef):
            return self._objects(form, partial)
        return self._lists(form, partial) if isinstance(form, ListOf) else self._maps(form, partial)

    def _objects(self, form: ClassDef, partial: PartialAnswer) -> Iterable[Any]:
        if (known := self._classes.get(id(form))) is None:
            shapes = {field.name: field.shape for field in form.fields}
            known = self._classes[id(form)] = shapes, dict.fromkeys(shapes, ABSENT)
        shapes, plain = known
        if ABSENT in plain.values():
            plain.update({name: self._build(shape, ANYTHING) for name, shape in shapes.items()})
        value = plain.copy()
        for name, part in partial.members.items():
            shape = shapes.get(name, ANY if form.dynamic else None)
            value[name] = self._build(shape, part) if shape else ABSENT
        return () if ABSENT in value.values() else (value,)

    def _lists(self, form: ListOf, partial: PartialAnswer) -> Iterator[Any]:
        if not all(map(is_index, partial.members)):
            return
        needed = min(max(map(int, partial.members), default=-1) + 1, MAX_LENGTH)
        filler = partial.members.get("0", ANYTHING)
        for length in range(needed, needed + 4) if partial.length is None else (partial.length,):
            self._room -= length
            partials = (partial.members.get(str(index), filler) for index in range(length))
            if ABSENT not in (items := [self._build(form.item, item) for item in partials]):
                yield items

    def _maps(self, form: MapOf, partial: PartialAnswer) -> Iterator[Any]:
        allowed = map_keys(self.signature, form)
        if allowed is not None and not partial.members.keys() <= set(allowed):
            return
        given = len(partial.members)
        for length in (given, given + 1) if partial.length is None else (partial.length,):
            names = (f"key{number}" for number in count()) if allowed is None else allowed
            spare = (name for name in names if name not in partial.members)
            partials = partial.members | dict.fromkeys(
                islice(spare, max(length - given, 0)), ANYTHING
            )
            value = {key: self._build(form.value, item) for key, item in partials.items()}
            if ABSENT not in value.values():
                yield value


def _inside_wrapper(option: Variant, partial: PartialAnswer) -> PartialAnswer:
    """Assertions say `.value` where expected values say nothing."""
    if "value" not in partial.members or not checks(option.constraints):
        return partial
    rest = {key: part for key, part in partial.members.items() if key not in ("value", "checks")}
    return PartialAnswer(partial.value, rest, partial.length).over(partial.members["value"])


def _held(form: Form, partial: PartialAnswer) -> PartialAnswer:
    if isinstance(form, ListOf):
        items = partial_of(list(partial.holding)).members
        return PartialAnswer(
            members=items | partial.members,
            length=partial.length and max(partial.length, len(items)),
        )
    parts = [str(part) for part in partial.holding]
    if isinstance(form, ClassDef | MapOf):
        return PartialAnswer(
            members=dict.fromkeys(parts, ANYTHING) | partial.members, length=partial.length
        )
    return PartialAnswer(" ".join(parts).ljust(min(partial.length or 0, MAX_LENGTH), "a"))


def _scalars(form: Scalar | Constant | EnumDef, partial: PartialAnswer) -> Iterable[Any]:
    value, closed = partial.value, closed_values(form)
    kind = form.kind if isinstance(form, Scalar) else "string"
    if value is ABSENT and partial.length is None:
        return _PLAIN.get(kind, ()) if closed is None else closed
    if value is ABSENT:
        is_text = kind == "string" and closed is None
        return ("a" * min(partial.length or 0, MAX_LENGTH),) if is_text else ()
    if closed is not None:
        if value in closed and type(closed[closed.index(value)]) is type(value):
            return (value,)
        plain = loosened(value) if isinstance(value, str) else None
        return [
            option for option in closed if isinstance(option, str) and loosened(option) == plain
        ]
    if type(value) not in (int, float):
        return (value,) if kind == "string" and isinstance(value, str) else ()
    if kind == "int":
        return (int(value),) if value % 1 == 0 and -(2**63) <= value < 2**63 else ()
    return (float(value),) if kind == "float" and abs(value) < 1e308 else ()


def _constrained(constraints: tuple[Constraint, ...], value: Any) -> Any:
    names, reports = {"this": unwrapped(value)}, {}
    for constraint in constraints:
        try:
            met = compiled(constraint.expression).holds(names)
        except EvaluationError:
            return ABSENT
        if constraint.kind == "check":
            report = {"name": constraint.name, "expression": constraint.expression}
            reports[constraint.name] = report | {"status": "succeeded" if met else "failed"}
        elif not met:
            return ABSENT
    return {"value": value, "checks": reports} if reports else value
