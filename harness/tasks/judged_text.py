"""The part of a result that a judge or a person reads."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import structs

from noworse.core.cases import WHOLE
from noworse.core.errors import InputError, suggest
from noworse.core.shapes import ClassDef, ListOf, MapOf, is_scalar
from noworse.core.uncovered import Uncovered
from noworse.testgen.assertions.matching import Place, keys_of
from noworse.testgen.assertions.variants import field_names, is_index
from noworse.testgen.scoring import Scorer

_CALLS = "calls"
_DEEPEST = 6


class JudgedText:
    """`fields` are dotted paths. With none, it is all text whose words the model chooses."""

    def __init__(self, scorer: Scorer, fields: Sequence[str]) -> None:
        self._scorer, self._root, self.fields = scorer, scorer.matching.root, tuple(fields)
        self._tools = scorer.signature.tools
        for field in fields:
            if not scorer.matching.locate(field)[1].forms:
                known = field_names(self._root.forms)
                remedy = suggest(field, known) if known else "Leave out `fields`."
                raise InputError(f"The result has no field `{field}` to judge.", remedy)

    def of(self, value: Any) -> Any:
        """None if there is no such text. Tool calls stand beside it: it may speak of them."""
        value = self._scorer.plain(value)
        calls = None
        if self._tools and isinstance(value, dict) and isinstance(value.get(_CALLS), list):
            calls, value = value[_CALLS], {k: v for k, v in value.items() if k != _CALLS}
        if self.fields:
            whole = value | {_CALLS: calls} if calls else value
            named = {field: _at(whole, keys_of(field)) for field in self.fields}
            text = _filled(named) if calls or len(named) > 1 else named[self.fields[0]]
        else:
            text = _free_text(self._root, value)
            if isinstance(text, dict) and len(text) == 1 and not calls:
                [text] = text.values()
        return (text or {}) | {_CALLS: calls} if calls else text

    def beside(self, uncovered: Uncovered) -> Uncovered:
        """Without what is judged. A short value is still compared, unless it is sure to be that."""
        named = self.fields or self._only_text
        judged = {s for s in uncovered.parts if _under(s.field, named) and (s.field or not s.tool)}
        parts = {s: part for s, part in uncovered.parts.items() if s not in judged}
        return structs.replace(
            uncovered,
            parts=parts,
            free_text=tuple(f for f in uncovered.free_text if self.fields and not _under(f, named)),
            comparable=uncovered.comparable and bool(parts),
        )

    @cached_property
    def _only_text(self) -> tuple[str, ...]:
        """The one place that holds text, if the type has no other."""
        if _is_text(self._root):
            return (WHOLE,)
        names = field_names(self._root.forms)
        texts = tuple(name for name in names if _is_text(self._root.child(name)))
        return texts if len(texts) == 1 else ()

    @property
    def possible(self) -> bool:
        """Whether the result's type has room for any."""
        return bool(self.fields) or self._tools or _may_hold_text(self._root, _DEEPEST)


def _under(path: str, fields: Sequence[str]) -> bool:
    """The whole result stands for a bare text, and not for the fields of an object."""
    bare = (".".join(key for key in keys_of(field) if not is_index(key)) for field in fields)
    return any(path == field or (field and path.startswith(f"{field}.")) for field in bare)


def _at(value: Any, keys: tuple[str, ...]) -> Any:
    if not keys:
        return value
    if isinstance(value, list) and is_index(keys[0]):
        index = int(keys[0])
        return _at(value[index], keys[1:]) if index < len(value) else None
    if isinstance(value, list):
        return [_at(item, keys) for item in value]
    return _at(value.get(keys[0]), keys[1:]) if isinstance(value, dict) else None


def _free_text(place: Place, value: Any) -> Any:
    if place.ignored:
        return None
    if isinstance(value, dict):
        return _filled({key: _free_text(place.child(key), item) for key, item in value.items()})
    if isinstance(value, list):
        items = (_free_text(place.child("0"), item) for item in value)
        return [item for item in items if item is not None] or None
    return value if isinstance(value, str) and _is_text(place) else None


def _filled(members: dict[str, Any]) -> dict[str, Any] | None:
    return {key: item for key, item in members.items() if item is not None} or None


def _is_text(place: Place) -> bool:
    """A place of no declared type may hold any."""
    open_kinds = (is_scalar(f, "string", "any") for f in place.forms)
    return not place.forms or any(open_kinds)


def _may_hold_text(place: Place, depth: int) -> bool:
    if place.ignored or _is_text(place) or not depth:
        return not place.ignored
    if any(isinstance(form, ClassDef) and form.dynamic for form in place.forms):
        return True
    items = ["0"] * any(isinstance(form, ListOf | MapOf) for form in place.forms)
    return any(
        _may_hold_text(place.child(k), depth - 1) for k in (*field_names(place.forms), *items)
    )
