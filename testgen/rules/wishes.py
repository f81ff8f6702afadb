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
from noworse.testgen.rules.expressions import compiled
from noworse.testgen.rules.forms import (
    Variant,
    checks,
    closed_values,
    is_index,
    map_keys,
    unwrapped,
    variants,
)
from noworse.testgen.rules.matching import ABSENT, keys_of, loosened
from noworse.testgen.rules.syntax import EvaluationError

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


class Wish(Struct, frozen=True):
    """What is asked of one part of an answer. Whatever it leaves open may be anything."""

    value: Any = ABSENT
    members: dict[str, "Wish"] = {}
    length: int | None = None
    form: Form | None = None
    present: bool = False
    """That it is not null."""
    holding: tuple[Any, ...] = ()
    """Parts of a text, items of a list or keys of a map, whichever it turns out to be."""

    def over(self, base: "Wish") -> "Wish":
        """Both wishes in one. Where they differ, this one wins."""
        if self.value is not ABSENT or base is ANYTHING:
            return self
        if not (self.members or self.holding or self.form) and self.length is None:
            return self if self.present and base.value is None else base
        members = base.members.copy()
        for key, wish in self.members.items():
            members[key] = wish.over(members[key]) if key in members else wish
        length = self.length
        if length is None and base.length and not self.holding:
            fits = all(int(key) < base.length for key in self.members if is_index(key))
            length = base.length if fits else None
        return Wish(ABSENT, members, length, self.form, self.present, base.holding + self.holding)


ANYTHING = Wish()


def wish_for(expected: Any) -> Wish:
    if isinstance(expected, dict):
        members = {key: wish_for(item) for key, item in expected.items()}
        return Wish(members=members, length=len(members))
    if isinstance(expected, list):
        members = {str(index): wish_for(item) for index, item in enumerate(expected)}
        return Wish(members=members, length=len(members))
    return Wish(expected)


def wish_at(keys: tuple[str, ...], wish: Wish) -> Wish:
    for key in reversed(keys):
        wish = Wish(members={key: wish})
    return wish


def wish_for_expected(pairs: Sequence[tuple[str, Any]]) -> Wish:
    """The wish for these paths and values."""
    fields = {path: wish_for(value) for path, value in pairs if path and "." not in path}
    wish = Wish(members=fields) if fields else ANYTHING
    for path, value in pairs if len(fields) < len(pairs) else ():
        wish = wish_at(keys_of(path), wish_for(value)).over(wish)
    return wish


def together(wishes: Iterable[Wish]) -> Wish:
    """One wish for all these. Where they differ, the later one wins."""
    merged = ANYTHING
    for wish in wishes:
        merged = wish.over(merged)
    return merged


class Builder:
    """Builds results as BAML would return them: `@assert`s met, `@check`ed parts wrapped."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        # Keyed by identity, since hashing a shape walks all of it. The signature keeps them alive.
        self._variants: dict[int, list[Variant]] = {}
        self._plain: dict[int, Any] = {}
        self._classes: dict[int, tuple[dict[str, Shape], dict[str, Any]]] = {}
        self._room = 0
        self._open: set[int] = set()

    def result(self, wish: Wish) -> Any:
        """`ABSENT` if no value was found, which does not show that there is none."""
        self._room = MAX_SIZE
        return self._build(self.signature.result, wish)

    def _build(self, shape: Shape, wish: Wish) -> Any:
        if (
            type(shape) is Scalar
            and _AS_IS.get(shape.kind) is type(wish.value)
            and not shape.constraints
        ):
            return wish.value
        if wish is not ANYTHING:
            self._room -= wish.length or 0
            return self._first(shape, wish) if self._room >= 0 else ABSENT
        if id(shape) not in self._plain and id(shape) not in self._open:
            self._open.add(id(shape))
            value = self._first(shape, wish)
            self._open.remove(id(shape))
            if value is not ABSENT or not self._open:
                self._plain[id(shape)] = value
        return self._plain.get(id(shape), ABSENT)

    def _first(self, shape: Shape, wish: Wish) -> Any:
        if (options := self._variants.get(id(shape))) is None:
            options = variants(self.signature, shape)
            # Null first keeps a recursive type's value small.
            self._variants[id(shape)] = options = sorted(options, key=lambda one: not one.is_null)
        for option in options:
            if wish.form is option.form or not (wish.form or (wish.present and option.is_null)):
                for value in self._values(option.form, _inside_wrapper(option, wish)):
                    if not option.constraints:
                        return value
                    if (value := _constrained(option.constraints, value)) is not ABSENT:
                        return value
        return ABSENT

    def _values(self, form: Form, wish: Wish) -> Iterable[Any]:
        if wish.holding:
            wish = _held(form, wish)
        if isinstance(form, Scalar | Constant | EnumDef):
            return () if wish.members else _scalars(form, wish)
        if wish.value is not ABSENT or (wish.length or 0) > MAX_LENGTH:
            return ()
        if isinstance(form, ClassDef):
            return self._objects(form, wish)
        return self._lists(form, wish) if isinstance(form, ListOf) else self._maps(form, wish)

    def _objects(self, form: ClassDef, wish: Wish) -> Iterable[Any]:
        if (known := self._classes.get(id(form))) is None:
            shapes = {field.name: field.shape for field in form.fields}
            known = self._classes[id(form)] = shapes, dict.fromkeys(shapes, ABSENT)
        shapes, plain = known
        if ABSENT in plain.values():
            plain.update({name: self._build(shape, ANYTHING) for name, shape in shapes.items()})
        value = plain.copy()
        for name, part in wish.members.items():
            shape = shapes.get(name, ANY if form.dynamic else None)
            value[name] = self._build(shape, part) if shape else ABSENT
        return () if ABSENT in value.values() else (value,)

    def _lists(self, form: ListOf, wish: Wish) -> Iterator[Any]:
        if not all(map(is_index, wish.members)):
            return
        needed = min(max(map(int, wish.members), default=-1) + 1, MAX_LENGTH)
        filler = wish.members.get("0", ANYTHING)
        for length in range(needed, needed + 4) if wish.length is None else (wish.length,):
            self._room -= length
            wishes = (wish.members.get(str(index), filler) for index in range(length))
            if ABSENT not in (items := [self._build(form.item, item) for item in wishes]):
                yield items

    def _maps(self, form: MapOf, wish: Wish) -> Iterator[Any]:
        allowed = map_keys(self.signature, form)
        if allowed is not None and not wish.members.keys() <= set(allowed):
            return
        given = len(wish.members)
        for length in (given, given + 1) if wish.length is None else (wish.length,):
            names = (f"key{number}" for number in count()) if allowed is None else allowed
            spare = (name for name in names if name not in wish.members)
            wishes = wish.members | dict.fromkeys(islice(spare, max(length - given, 0)), ANYTHING)
            value = {key: self._build(form.value, item) for key, item in wishes.items()}
            if ABSENT not in value.values():
                yield value


def _inside_wrapper(option: Variant, wish: Wish) -> Wish:
    """Assertions say `.value` where expected values say nothing."""
    if "value" not in wish.members or not checks(option.constraints):
        return wish
    rest = {key: part for key, part in wish.members.items() if key not in ("value", "checks")}
    return Wish(wish.value, rest, wish.length).over(wish.members["value"])


def _held(form: Form, wish: Wish) -> Wish:
    if isinstance(form, ListOf):
        items = wish_for(list(wish.holding)).members
        return Wish(
            members=items | wish.members, length=wish.length and max(wish.length, len(items))
        )
    parts = [str(part) for part in wish.holding]
    if isinstance(form, ClassDef | MapOf):
        return Wish(members=dict.fromkeys(parts, ANYTHING) | wish.members, length=wish.length)
    return Wish(" ".join(parts).ljust(min(wish.length or 0, MAX_LENGTH), "a"))


def _scalars(form: Scalar | Constant | EnumDef, wish: Wish) -> Iterable[Any]:
    value, closed = wish.value, closed_values(form)
    kind = form.kind if isinstance(form, Scalar) else "string"
    if value is ABSENT and wish.length is None:
        return _PLAIN.get(kind, ()) if closed is None else closed
    if value is ABSENT:
        return (
            ("a" * min(wish.length or 0, MAX_LENGTH),) if (kind, closed) == ("string", None) else ()
        )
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
