"""Parts of an assertion that do not mean what they seem to. They explain what z3 only proves."""

from collections.abc import Iterator
from typing import Any

from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.matching import Style
from noworse.testgen.assertions.syntax import COMPARISONS, Call, Literal, Node, Op
from noworse.testgen.audit.expected_values import can_be
from noworse.testgen.audit.explanations import described, nearest_value, respelled, shown
from noworse.testgen.audit.findings import Defect
from noworse.testgen.audit.scope import Scope

_ORDERINGS = COMPARISONS[2:]


def lints(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
    for node in nodes:
        match node:
            case Call(name="regex_match", args=(_, Literal(value=str(pattern)))):
                yield from _pattern(pattern)
            case Op(args=(Op(args=(_, middle)) as left, _)) if {node.op, left.op} <= {*_ORDERINGS}:
                both = f"{source[left.start : left.end]} and {source[middle.start : middle.end]}"
                why = "Comparisons do not chain: the second one is given true or false."
                yield Defect(why, respelled(source, left, both))
            case Op(op="in", args=(subject, Op(op="list", args=options))):
                for option in options:
                    yield from _compared(source, subject, "==", option, scope)
            case Op(args=(left, right)) if node.op in COMPARISONS:
                pair = (right, left) if isinstance(left, Literal) else (left, right)
                yield from _compared(source, pair[0], node.op, pair[1], scope)


def needless_null_tests(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
    """Harmless as a guard, so only worth telling where the whole assertion hangs on one."""
    for node in nodes:
        if isinstance(node, Call) and (node.kind, node.name) == ("test", "none"):
            held = scope.type_of(subject := node.args[0])
            if held and not any(one.is_null for one in held):
                text, forms = source[subject.start : subject.end], (one.form for one in held)
                why = f"`{text}` is {described(forms)}, and is never null."
                yield Defect(why, "Make the type optional, or test the value itself.")


def _pattern(pattern: str) -> Iterator[Defect]:
    if searcher(pattern) is None:
        why = f"BAML cannot read the pattern `{pattern}`, and then `regex_match` is just false."
        yield Defect(why, "Close its brackets, and use no lookaround or backreference.")
    elif any(f"\\\\{letter}" in pattern for letter in "dwsb."):
        why = "A backslash needs no escape here, so `\\\\` in a pattern matches a real backslash."
        single = pattern.replace("\\\\", "\\")
        yield Defect(why, f"Write `{single}`.")


def _compared(source: str, subject: Node, op: str, other: Node, scope: Scope) -> Iterator[Defect]:
    if not isinstance(other, Literal):
        return
    if isinstance(subject, Call) and subject.kind != "test" and isinstance(other.value, str):
        yield from _cased(source, subject.name, other, other.value)
    if not (held := scope.type_of(subject)):
        return
    text, forms = source[subject.start : subject.end], [one.form for one in held]
    if any(one.wrapping == "always" for one in held) and other.value is not None:
        why = f"`{text}` has a `@check`, so it is an object that holds `value` and `checks`."
        yield Defect(why, respelled(source, subject, f"{text}.value"))
    elif not any(can_be(form, _like(other.value, op), Style()) for form in forms):
        if op in _ORDERINGS and isinstance(other.value, str) and nearest_value("", forms):
            return
        never = "is not ordered with" if op in _ORDERINGS else "is never"
        why = f"`{text}` is {described(forms)}, and {never} {shown(other.value)}."
        hint = nearest_value(other.value, forms) if isinstance(other.value, str) else ""
        yield Defect(why, hint or "Compare it with a value of its own type.")


def _like(value: Any, op: str) -> Any:
    """An int is never 2.5, but can be more or less than that."""
    return round(value) if op in _ORDERINGS and isinstance(value, float) else value


def _cased(source: str, name: str, other: Node, text: str) -> Iterator[Defect]:
    cased = {"lower": text.lower(), "upper": text.upper()}.get(name, text)
    if cased != text:
        why = f"After `{name}`, text is never {shown(text)}."
        yield Defect(why, respelled(source, other, f'"{cased}"'))
