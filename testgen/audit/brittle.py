"""Requirements that pin one model's manner of speaking rather than the task."""

from collections.abc import Iterator
from typing import Any

from noworse.testgen.assertions.free_text import is_prose, is_sentence
from noworse.testgen.assertions.matching import Place
from noworse.testgen.assertions.syntax import COMPARISONS, Call, Literal, Node, Op, subject_under
from noworse.testgen.assertions.variants import is_text
from noworse.testgen.audit.findings import Defect
from noworse.testgen.audit.scope import Scope

MAX_CODE_LENGTH = 40
"""Up to here, a length is likelier a rule about a code, such as an IBAN, than about prose."""

_PHRASE_WORDS = 5
_TIDYING = frozenset({"lower", "upper", "trim", "strip", "string", "default"})
_SEARCHES = frozenset({"startswith", "endswith", "startingwith", "endingwith", "regex_match"})


def brittle_expectations(place: Place, path: str, expected: Any) -> Iterator[tuple[str, Defect]]:
    """Each with the path of the text, list indexes left out."""
    if place.ignored:
        return
    if isinstance(expected, str) and is_prose(place, expected):
        why = f"`{path or 'expect'}` demands a sentence word for word. Each model has its own."
        yield path, Defect(why, _fact(f"this.{path}".rstrip("."), expected))
    elif isinstance(expected, list):
        for item in expected:
            yield from brittle_expectations(place.child("0"), f"{path}[0]", item)
    elif isinstance(expected, dict):
        for key, item in expected.items():
            yield from brittle_expectations(place.child(key), f"{path}.{key}".lstrip("."), item)


def brittle_parts(source: str, nodes: list[Node], scope: Scope) -> Iterator[Defect]:
    for node in nodes:
        match node:
            case Op(op="in", args=(Literal(value=str(text)), subject)):
                yield from _searched(_free_text(source, subject, scope), text)
            case Call(args=(subject, Literal(value=str(text)))) if node.name in _SEARCHES:
                asks = node.name != "regex_match" or "\\?" in text or "[?]" in text
                text = text.replace("\\", "").strip("^$[]") if asks else text.replace("?", "")
                yield from _searched(_free_text(source, subject, scope), text)
            case Op(args=(left, right)) if node.op in COMPARISONS:
                left, right = (right, left) if isinstance(left, Literal) else (left, right)
                yield from _compared(source, node.op, left, right, scope)


def _free_text(source: str, node: Node, scope: Scope) -> str | None:
    """How the assertion names this part of the answer, if the model chooses its words."""
    node = subject_under(node, _TIDYING)
    text = source[node.start : node.end]
    is_free = text.startswith(("this", "_.")) and any(
        is_text(one.form) for one in scope.type_of(node)
    )
    return text if is_free else None


def _searched(subject: str | None, text: str) -> Iterator[Defect]:
    if subject and text.strip() == "?":
        why = "It tests whether a question was asked. Another model may rightly act without one."
        yield Defect(why, "Test the outcome, such as a field like `this.needs_clarification`.")
    elif subject and (is_sentence(text) or len(text.split()) >= _PHRASE_WORDS):
        yield _exact_wording(subject, text)


def _compared(source: str, op: str, subject: Node, other: Node, scope: Scope) -> Iterator[Defect]:
    match subject, other:
        case _, Literal(value=str(text)) if op == "==" and is_sentence(text):
            if named := _free_text(source, subject, scope):
                yield _exact_wording(named, text)
        case Call(name="length" | "count", args=(counted,)), Literal(value=int(size)):
            least = MAX_CODE_LENGTH
            if isinstance(counted, Call) and counted.name == "list" and counted.args:
                counted = counted.args[0]
            if isinstance(counted, Call) and counted.name in ("split", "lines") and counted.args:
                counted, least = counted.args[0], _PHRASE_WORDS
            if size >= least and (named := _free_text(source, counted, scope)):
                why = f"It tests the length of `{named}`, and models differ in how much they write."
                fix = f'Unless that is a real limit, test content: `"word" in {named}|lower`.'
                yield Defect(why, fix)


def _exact_wording(subject: str, text: str) -> Defect:
    why = f"It demands the exact wording of `{subject}`, which another model will phrase otherwise."
    return Defect(why, _fact(subject, text))


def _fact(subject: str, text: str) -> str:
    words = ["".join(filter(str.isalnum, word)) for word in text.lower().split()[:40]]
    keyword = max(words, key=len, default="")[:30]
    return f'Assert the fact, as in `"{keyword}" in {subject}|lower`, or return it in a field.'
