"""Values as they were written, turned into their declared types."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from unicodedata import normalize

from noworse.baml.value_types import is_optional
from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import (
    ClassDef,
    Constant,
    EnumDef,
    Form,
    ListOf,
    MapOf,
    Scalar,
    Shape,
    Signature,
    is_scalar,
)
from noworse.files.json_text import parse_json
from noworse.files.yaml_tree import Unquoted, untyped
from noworse.testgen.corpus import scalars
from noworse.testgen.corpus.references import MEDIA_TYPES, References
from noworse.testgen.corpus.scalars import Cell, Marks, Mismatch, is_null, is_unwritten, wrong

Convert = Callable[[Any], Any]

_INNER_SEPARATOR = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=\w)")
_LIST_SEPARATOR = re.compile(r"[,;|\n]")
_JSON_OPENING = re.compile(r'\s*(\[\s*[{"]|\{\s*")')
_NATIVE = {"string": (str,), "int": (int,), "float": (float, int), "bool": (bool,)}


def fold(name: str) -> str:
    """A name without its letter case and the separators between its words."""
    return _INNER_SEPARATOR.sub("", normalize("NFKC", name).strip()).casefold()


def structured(value: Any) -> Any:
    """The JSON in a cell that holds a list or an object. Any other value as it is."""
    if isinstance(value, Cell) and value.lstrip().startswith(("[", "{")):
        try:
            return parse_json(value.encode(), Where(""))
        except InputError as error:
            raise Mismatch(error.problem[len("This ") : -1], error.remedy) from None
    return value


def structured_if_json(value: Any) -> Any:
    """For a cell that may hold free text too, which may well start with a bracket."""
    is_json = isinstance(value, Cell) and _JSON_OPENING.match(value)
    return structured(value) if is_json else value


def split_words(text: str) -> list[str]:
    return [word for part in _LIST_SEPARATOR.split(text) if (word := part.strip())]


class Converter:
    """Compiles each shape to a function, once.

    A `lenient` one is for expected values. These list only some fields, and what no answer could
    hold (an unknown field or enum value, a null) is kept for the audit to report.
    """

    def __init__(
        self, signature: Signature, references: References, marks: Marks, lenient: bool = False
    ) -> None:
        self.signature = signature
        self.references = references
        self.marks = marks
        self.lenient = lenient
        self._compiled: dict[Shape, Convert] = {}

    def compile(self, shape: Shape) -> Convert:
        if shape not in self._compiled:
            # Stands in while a recursive type is compiled.
            self._compiled[shape] = lambda value: self._compiled[shape](value)
            self._compiled[shape] = self._nullable(self.signature.options(shape))
        return self._compiled[shape]

    def object_of(self, definition: ClassDef) -> Convert:
        fields = {field.name: self.compile(field.shape) for field in definition.fields}
        names = {field.alias: field.name for field in definition.fields if field.alias}
        names |= {name: name for name in fields}
        required = set() if self.lenient else self._required(definition)

        def to_object(value: Any) -> dict[str, Any]:
            converted = {}
            for key, item in to_mapping(value).items():
                name = names.get(key, key)
                try:
                    if name in converted:
                        raise Mismatch("is set twice, by name and by alias", "Keep one.")
                    if name not in fields and not (self.lenient or definition.dynamic):
                        raise Mismatch(f"is not in `{definition.name}`", suggest(key, fields))
                    converted[name] = fields.get(name, untyped)(item)
                except Mismatch as mismatch:
                    raise mismatch.under(key) from None
            if not required <= converted.keys():
                missing = Mismatch("is missing", f"`{definition.name}` requires it.")
                raise missing.under(min(required - converted.keys()))
            return converted

        return to_object

    def _required(self, definition: ClassDef) -> set[str]:
        return {f.name for f in definition.fields if not is_optional(self.signature, f.shape)}

    def _nullable(self, options: list[Form]) -> Convert:
        others = [option for option in options if not is_scalar(option, "null")]
        present = self._one(others[0]) if len(others) == 1 else self._union(others)
        if len(others) == len(options):
            if not self.lenient:
                return present
            if any(is_scalar(option, "string") or labels_of(option) for option in others):
                return lambda value: None if is_unwritten(value) else present(value)
        return lambda value: None if is_null(value) else present(value)

    def _one(self, option: Form) -> Convert:
        match option:
            case Scalar(kind="string"):
                return scalars.to_text
            case Scalar(kind="int"):
                return partial(scalars.to_int, marks=self.marks)
            case Scalar(kind="float"):
                return partial(scalars.to_float, marks=self.marks)
            case Scalar(kind="bool"):
                return scalars.to_bool
            case Scalar(kind=kind) if kind in MEDIA_TYPES:
                return partial(self.references.media, kind)
            case Scalar():
                return untyped
            case ListOf():
                return self._list(option)
            case MapOf():
                return self._map(option)
            case ClassDef():
                return self.object_of(option)
        return self._choice([option])

    def _list(self, shape: ListOf) -> Convert:
        convert_item = self.compile(shape.item)
        # Labels hold no separators, so a cell can list them bare. Free text might.
        of_labels = all(map(labels_of, self.signature.options(shape.item)))

        def to_list(value: Any) -> list[Any]:
            value = structured(value)
            if of_labels and isinstance(value, Cell):
                value = split_words(value)
            if not isinstance(value, list):
                raise wrong(value, "a list", 'Write it as ["a", "b"].')
            return [convert_under(index, convert_item, item) for index, item in enumerate(value)]

        return to_list

    def _map(self, shape: MapOf) -> Convert:
        convert_key, convert_item = self.compile(shape.key), self.compile(shape.value)
        return lambda value: {
            str(convert_under(key, convert_key, key)): convert_under(key, convert_item, item)
            for key, item in to_mapping(value).items()
        }

    def _choice(self, options: list[Form]) -> Convert:
        """Enum values and literals: by name, by alias, or in another spelling of just one."""
        exact = {text: label for option in options for text, label in labels_of(option).items()}
        folded: dict[str, set[Any]] = {}
        for text, label in exact.items():
            folded.setdefault(fold(text), set()).add(label)
        open_ended = self.lenient or any(isinstance(o, EnumDef) and o.dynamic for o in options)

        def to_label(value: Any) -> Any:
            if not isinstance(value, str | int):
                raise wrong(value, "one label", suggest("", exact))
            if (text := scalars.to_text(value)) in exact:
                return exact[text]
            if len(near := folded.get(fold(text), ())) == 1:
                return next(iter(near))
            if open_ended:
                return untyped(value)
            raise wrong(value, "one of the declared values", suggest(text, exact))

        return to_label

    def _union(self, options: list[Form]) -> Convert:
        labels = [option for option in options if labels_of(option)]
        if len(labels) == len(options):
            return self._choice(labels)
        members = [(o, self._choice(labels) if labels_of(o) else self._one(o)) for o in options]
        takes_text = any(is_scalar(option, "string") for option in options)

        def to_member(value: Any) -> Any:
            try:
                value = structured(value)
            except Mismatch:
                if not takes_text:
                    raise
            # One member is chosen and kept to: backtracking is exponential in a recursive union.
            _, convert_member = max(members, key=lambda member: self._fit(member[0], value))
            return convert_member(value)

        return to_member

    def _fit(self, option: Form, value: Any) -> float:
        """How well `value` suits one member of a union, judged near its surface."""
        if isinstance(option, ListOf):
            return 1 + self._best_fit(option.item, value[:1]) if isinstance(value, list) else 0
        if isinstance(option, MapOf):
            return 1.5 if isinstance(value, dict) else 0
        if isinstance(option, ClassDef):
            return self._class_fit(option, value) if isinstance(value, dict) else 0
        if isinstance(value, dict | list):
            return 0.5 if is_scalar(option, "any", *MEDIA_TYPES) else 0
        if isinstance(option, Scalar):
            written = untyped(value) if isinstance(value, Unquoted) else value
            return 2 if type(written) in _NATIVE.get(option.kind, ()) else 1
        return 3 if _names_a_label(option, value) else 0.5

    def _best_fit(self, shape: Shape, values: Iterable[Any]) -> float:
        options = self.signature.options(shape)
        return max((self._fit(option, value) for option in options for value in values), default=0)

    def _class_fit(self, definition: ClassDef, value: dict[str, Any]) -> float:
        fields = {key: f for f in definition.fields for key in (f.alias, f.name) if key in value}
        for key, field in fields.items():
            options = self.signature.options(field.shape)
            if all(map(labels_of, options)) and not any(
                _names_a_label(option, value[key or ""]) for option in options
            ):
                return 0.75
        complete = self._required(definition) <= {field.name for field in fields.values()}
        known = len(fields) / max(len(value), 1)
        return 2 + complete if known == 1 else 1 + known / 2


def labels_of(option: Form) -> dict[str, Any]:
    """The values of an enum or a literal, by each text that stands for one."""
    if isinstance(option, Constant):
        return {scalars.to_text(option.value): option.value}
    if isinstance(option, EnumDef):
        aliases = {value.alias: value.name for value in option.values if value.alias}
        return aliases | {value.name: value.name for value in option.values}
    return {}


def _names_a_label(option: Form, value: Any) -> bool:
    return isinstance(value, str | int) and fold(str(value)) in map(fold, labels_of(option))


def to_mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) and not isinstance(value := structured(value), dict):
        raise wrong(value, "an object", 'Write it as {"name": "value"}.')
    return value


def convert_under(key: object, convert_value: Convert, value: Any) -> Any:
    try:
        return convert_value(value)
    except Mismatch as mismatch:
        raise mismatch.under(key) from None
