"""The type of each part of an assertion, as far as the declarations tell it."""

from collections.abc import Collection

from noworse.core.shapes import ANY, ClassDef, Field, ListOf, Scalar, Signature
from noworse.testgen.assertions.syntax import Call, Key, Literal, Name, Node, Op
from noworse.testgen.assertions.variants import Variant, member, variants

_SAME_ITEMS = frozenset(
    {"list", "sort", "unique", "reverse", "select", "reject", "selectattr", "rejectattr"}
)
_ONE_ITEM = frozenset({"first", "last", "min", "max"})


class Scope:
    """The names that an assertion can use. Where no type is known, the answer is an empty list."""

    def __init__(
        self, signature: Signature, names: dict[str, list[Variant]], wrapped: bool
    ) -> None:
        self.signature, self.names, self._wrapped = signature, names, wrapped
        self._members: dict[tuple[int, Key], list[Variant]] = {}

    @classmethod
    def of_test(cls, signature: Signature, checks: Collection[str] = ()) -> "Scope":
        passed = ClassDef("checks", tuple(Field(name, Scalar("bool")) for name in checks))
        fields = Field("result", signature.result), Field("latency_ms", Scalar("int"))
        context = ClassDef("_", (*fields, Field("cost_usd", Scalar("float")), Field("checks", ANY)))
        names = {"this": variants(signature, signature.result), "_": [Variant(context)]}
        for name, shape in signature.parameters.items():
            names[name] = [Variant(one.form) for one in variants(signature, shape)]
        scope = cls(signature, names, wrapped=True)
        scope._members[id(context), "checks"] = [Variant(passed)]
        return scope

    @classmethod
    def of_constraint(cls, signature: Signature, holders: list[Variant]) -> "Scope":
        return cls(signature, {"this": [Variant(one.form) for one in holders]}, wrapped=False)

    def type_of(self, node: Node) -> list[Variant]:
        match node:
            case Name():
                return self.names.get(node.name, [])
            case Op(op=".", args=(base, Literal(value=str(key) | int(key)))):
                return self.members(self.type_of(base), key)
            case Op(op="slice", args=(base, *_)):
                return self.type_of(base)
            case Call(kind="filter", args=(subject, *_)) if node.name in _SAME_ITEMS:
                return [one for one in self.type_of(subject) if isinstance(one.form, ListOf)]
            case Call(kind="filter", args=(subject,)) if node.name in _ONE_ITEM:
                return self.items(self.type_of(subject))
        return []

    def items(self, holders: list[Variant]) -> list[Variant]:
        return self.members([one for one in holders if isinstance(one.form, ListOf)], 0)

    def members(self, holders: list[Variant], key: Key) -> list[Variant]:
        found = []
        for holder in holders:
            if self._wrapped and holder.wrapping != "never":
                if key in ("value", "checks"):
                    found += [Variant(holder.form)] if key == "value" else self._any()
                if holder.wrapping == "always":
                    continue
            found += self._member(holder, key)
        # Each step below `any` would multiply its forms.
        return list({(id(one.form), one.wrapping): one for one in found}.values())

    def _any(self) -> list[Variant]:
        return variants(self.signature, ANY)

    def _member(self, holder: Variant, key: Key) -> list[Variant]:
        if (found := self._members.get((id(holder.form), key))) is None:
            # In an assertion, unlike in a dotted path, `"0"` is no index.
            quoted = isinstance(holder.form, ListOf) and isinstance(key, str)
            shape = None if quoted else member(holder.form, key)
            found = variants(self.signature, shape) if shape else []
            if not self._wrapped:
                found = [Variant(one.form) for one in found]
            self._members[id(holder.form), key] = found
        return found
