"""Operations on lists, objects and maps that are not known yet. None means not modelled."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import z3

from noworse.testgen.assertions.matching import ABSENT
from noworse.testgen.assertions.syntax import Name, Op
from noworse.testgen.assertions.variants import is_index
from noworse.testgen.satisfiability.operations import summed
from noworse.testgen.satisfiability.slots import Branch
from noworse.testgen.satisfiability.terms import (
    UNDEFINED,
    Cases,
    Formula,
    Items,
    Known,
    Members,
    Number,
    Unknown,
    Value,
    all_of,
    any_of,
    boolean,
    identity,
    negated,
    only,
    under,
)

if TYPE_CHECKING:
    from noworse.testgen.satisfiability.symbolic import Evaluator

MAX_SEARCHED = 20
_SHORT = (0, 1, 2)
_OPERANDS = (Name(0, 0, "left"), Name(0, 0, "right"))


class Containers:
    """Each method covers some of the possibilities. The evaluator leaves the rest unknown."""

    def __init__(self, evaluator: "Evaluator") -> None:
        self._evaluator, self._space = evaluator, evaluator.space

    def apply(self, op: str, values: tuple[Value, ...]) -> Cases | None:
        match op, values:
            case ".", (Members(wrapper=True) as whole, Known(value=key)):
                report = only(Unknown(f"{whole.branch.name} checks"))
                return {"value": whole.branch.bare, "checks": report}.get(str(key), only(UNDEFINED))
            case ".", (Members() as whole, Known(value=str(key))):
                return self._member(whole.branch, key)
            case "length", (Items() as items,):
                return only(Number(items.length, True))
            case "length", (Members(wrapper=False) as whole,):
                return only(Number(whole.branch.length, True))
            case "list", (Items() as items,):
                return only(items)
            case "in", (Known(value=str(key)), Members(wrapper=False) as whole):
                return boolean((whole.branch.child(key) or (False,))[0])
            case "in", (part, Known(value=list(options))):
                return boolean(any_of(*(self._equal(only(part), Known(one)) for one in options)))
            case "in", (part, Items(branch=Branch()) as items):
                return boolean(self._contains(items, part))
            case "==" | "!=", (Items() as items, Known(value=list(wanted))):
                return self._compared(items, wanted, op == "==")
            case _, (Items(branch=Branch()) as items, *rest):
                return self._on_items(op, items, rest)
        return None

    def _on_items(self, op: str, items: Items, rest: list[Value]) -> Cases | None:
        match op, rest:
            case "first", []:
                return self._item(items, 0)
            case ".", [Known(value=int(index))] if is_index(str(index)):
                return self._item(items, index)
            case "map by attribute", [Known(value=str(field))]:
                if not any(map(is_index, via := (*items.via, *field.split(".")))):
                    return only(Items(items.length, f"{items.name}.{field!a}", items.branch, via))
        return None

    def as_expected(self, items: Items) -> tuple[Formula, Known]:
        """The condition that a list holds just its expected values, or none, and those values."""
        length = next(iter(_expected_lengths(items)), 0)
        guards, values = [items.length == length], []
        for index in range(length):
            # A slot's first known case is its expected value.
            known = ((guard, one) for guard, one in self._item(items, index) if type(one) is Known)
            guard, value = next(known, (False, UNDEFINED))
            guards.append(guard if value.value is not ABSENT else False)
            values.append(value.value)
        return all_of(*guards), Known(values)

    def if_short(self, op: str, values: tuple[Value, ...]) -> Cases:
        """Operations that need every item, for the expected length and the shortest ones."""
        of: Callable[[list[Cases]], Cases]
        match op, values:
            case ("last", (Items() as items,)) | (".", (Items() as items, Known(value=-1))):
                of = _last
            case "sum", (Items() as items,):
                of = lambda each: summed(self._space, each)  # noqa: E731
            case _:
                return []
        cases = []
        for length in sorted({*_SHORT, *_expected_lengths(items)}) if items.branch else ():
            each = [self._item(items, index) for index in range(length)]
            cases += under(items.length == length, of(each))
        return cases

    def _member(self, branch: Branch, key: str) -> Cases:
        if (child := branch.child(key)) is None:
            return only(UNDEFINED)
        exists, slot = child
        return [*under(exists, slot.cases(self._evaluator.wrapped)), (negated(exists), UNDEFINED)]

    def _item(self, items: Items, index: int) -> Cases:
        assert items.branch
        cases = self._member(items.branch, str(index))
        for key in items.via:
            inner = self._evaluator.combine(Op(0, 0, ".", _OPERANDS), [cases, only(Known(key))])
            cases = [*under(items.length > index, inner), (items.length <= index, UNDEFINED)]
        return cases

    def _equal(self, cases: Cases, other: Value) -> Formula:
        found = self._evaluator.combine(Op(0, 0, "==", _OPERANDS), [cases, only(other)])
        return any_of(*(guard for guard, value in found if value == Known(True)))

    def _contains(self, items: Items, part: Value) -> Formula:
        """Exact over the first items. A later one could equal `part` only if the first could."""
        count = min(max([2, *_expected_lengths(items)]), MAX_SEARCHED)
        found = [self._equal(self._item(items, index), part) for index in range(count)]
        if found[0] is False:
            return False
        later = z3.Bool(self._space.name(f"later {items.name} {identity(part)}"))
        self._space.preferences.append(z3.Not(later))
        within = [all_of(items.length > index, one) for index, one in enumerate(found)]
        return any_of(*within, all_of(items.length > count, later))

    def _compared(self, items: Items, wanted: list[Any], equal: bool) -> Cases | None:
        if items.branch is None and wanted:
            return None
        each = [self._equal(self._item(items, at), Known(one)) for at, one in enumerate(wanted)]
        same = all_of(items.length == len(wanted), *each)
        return boolean(same if equal else negated(same))


def _expected_lengths(items: Items) -> list[int]:
    offered = items.branch.slot.offered if items.branch else ()
    # Under `overlap`, an expected item may also stand past the end of the expected list.
    modelled = len(items.branch.children) if items.branch else 0
    return [max(len(one), modelled) for one in offered if isinstance(one, list)]


def _last(each: list[Cases]) -> Cases:
    return each[-1] if each else only(UNDEFINED)
