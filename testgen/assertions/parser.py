"""Reads assertions: Jinja expressions, in whose strings a backslash is only a backslash."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NoReturn

from noworse.testgen.assertions.syntax import COMPARISONS, Call, Literal, Malformed, Name, Node, Op

MAX_CHARACTERS = 100_000
MAX_DEPTH = 60
MAX_CHAINED = 30
"""So many `and`s or `or`s in a row count as one level of depth."""

_TOKEN = re.compile(
    r"""[ \t\r\n]*( "[^"]*" | '[^']*' | [A-Za-z_]\w* | 0[xXoObB]\w+
    | \d[\d_]*(?:\.[\d_]*)?(?:[eE][-+]?\d*)?
    | // | \*\* | [=!]== | [=!<>]= | && | \|\| | [^ \t\r\n] )""",
    re.VERBOSE | re.ASCII,
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORDS = {"true": True, "True": True, "false": False, "False": False, "none": None, "None": None}
_NOT, _COMPARE = 3, 4
_PRECEDENCE = {
    op: level
    for level, ops in {
        1: ("or",),
        2: ("and",),
        _COMPARE: (*COMPARISONS, "in", "not"),
        5: ("+", "-"),
        6: ("~",),
        7: ("*", "/", "//", "%"),
        8: ("**",),
    }.items()
    for op in ops
}
_FOREIGN = {
    "&&": "and",
    "||": "or",
    "!": "not",
    "=": "==",
    "===": "==",
    "!==": "!=",
    "AND": "and",
    "OR": "or",
}


@lru_cache(maxsize=1 << 16)
def parse(source: str) -> Node:
    if len(source) > MAX_CHARACTERS:
        raise Malformed(f"It has over {MAX_CHARACTERS:,} characters.", "Split it.")
    if _SURROGATE.search(source):
        raise Malformed("It holds half of a character.", "Type that character again.")
    parser = _Parser(source)
    tree = parser.expression()
    if parser.token:
        parser.unexpected()
    if len(parser.tokens) > MAX_DEPTH and _depth(tree) > MAX_DEPTH:
        _too_deep()
    return tree


def _depth(tree: Node) -> int:
    level, depth = [tree], 0
    while level:
        level = [arg for node in level if isinstance(node, Op | Call) for arg in node.args]
        depth += 1
    return depth


def _too_deep() -> NoReturn:
    raise Malformed(f"It is nested over {MAX_DEPTH} deep.", "Split it into several assertions.")


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        found = _TOKEN.finditer(source.rstrip(" \t\r\n"))
        self.tokens = [(token[1], *token.span(1)) for token in found]
        self.tokens.append(("", len(source), len(source)))
        self.token, self.start, _ = self.tokens[0]
        self.index = self.end = self.depth = 0

    def take(self) -> str:
        taken, _, self.end = self.tokens[self.index]
        self.index += 1
        self.token, self.start, _ = self.tokens[self.index]
        return taken

    def skip(self, token: str) -> bool:
        return self.token == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.skip(token):
            self.unexpected()

    def word(self) -> str:
        if not (self.token.isascii() and self.token.isidentifier()):
            self.unexpected()
        return self.take()

    def unexpected(self) -> NoReturn:
        token = self.token
        if token in _FOREIGN:
            raise Malformed(f"`{token}` is no operator here.", f"Write `{self.translated()}`.")
        if self.source.lstrip().startswith("{{"):
            raise Malformed("It is wrapped in `{{ }}`.", "Remove the braces.")
        if '\\"' in self.source or token in ('"', "'"):
            raise Malformed(
                "A string does not end where it should.",
                "A backslash escapes nothing: put text that holds \" between ' quotes.",
            )
        if token[:1].isdigit() and self.source[: self.start].endswith("."):
            raise Malformed("An index cannot follow a dot.", "Write `items[0]`, not `items.0`.")
        if not token:
            raise Malformed("It ends too early.", "Complete it, and close its brackets.")
        raise Malformed(f"`{token[:40]}` is out of place at character {self.start + 1}.")

    def translated(self) -> str:
        """The source with the operators of other languages replaced."""
        text = self.source
        for token, start, end in reversed(self.tokens):
            # A lone `=` is right in `map(attribute="name")`.
            if token in _FOREIGN and (token != "=" or start == self.start):
                text = f"{text[:start].rstrip()} {_FOREIGN[token]} {text[end:].lstrip()}"
        return text.strip()

    def expression(self) -> Node:
        start, node = self.start, self.binary(1)
        while self.skip("if"):
            condition = self.binary(1)
            otherwise = (self.nested(),) if self.skip("else") else ()
            node = Op(start, self.end, "if", (condition, node, *otherwise))
        return node

    def nested(self) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            _too_deep()
        node = self.expression()
        self.depth -= 1
        return node

    def binary(self, level: int) -> Node:
        start = self.start
        node = self.negation() if level <= _NOT and self.token == "not" else self.filtered()
        while (found := _PRECEDENCE.get(self.token, 0)) >= level:
            op = self.take()
            if op == "not":
                self.expect("in")
            right = self.binary(found + 1)
            # One flat node keeps a long chain of `and` or `or` within the limit of depth.
            chained = op in ("and", "or") and isinstance(node, Op) and node.op == op
            left = node.args if chained and isinstance(node, Op) else (node,)
            left = left if len(left) < MAX_CHAINED else (node,)
            node = Op(start, self.end, "in" if op == "not" else op, (*left, right))
            if op == "not":
                node = Op(start, self.end, "not", (node,))
        return node

    def prefixes(self, token: str) -> list[int]:
        """Where each of a run of `token` starts, the innermost first."""
        starts = []
        while self.token == token:
            starts.append(self.start)
            self.take()
        return starts[::-1]

    def negation(self) -> Node:
        starts, node = self.prefixes("not"), self.binary(_COMPARE)
        for start in starts:
            node = Op(start, self.end, "not", (node,))
        return node

    def filtered(self) -> Node:
        start, node = self.start, self.postfixed()
        while self.token in ("|", "is"):
            if self.take() == "|":
                node = self.call(start, "filter", self.word(), node)
            else:
                node = self.test(start, node)
        return node

    def test(self, start: int, subject: Node) -> Node:
        negated, name = self.skip("not"), self.word()
        bare = re.match(r"""[\w"'+\-\[{]""", self.token)
        if bare and self.token not in ("and", "or", "else", "is"):
            argument = self.postfixed()
            node: Node = Call(start, self.end, "test", name, (subject, argument))
        else:
            node = self.call(start, "test", name, subject)
        return Op(start, self.end, "not", (node,)) if negated else node

    def call(self, start: int, kind: str, name: str, *subject: Node) -> Call:
        args, keywords = list(subject), []
        for _ in self.listed(")") if self.skip("(") else ():
            arg = self.nested()
            if isinstance(arg, Name) and self.skip("="):
                keywords.append(arg.name)
                arg = self.nested()
            elif keywords:
                raise Malformed("An argument without a name follows one with a name.")
            args.append(arg)
        return Call(start, self.end, kind, name, tuple(args), tuple(keywords))

    def listed(self, closer: str) -> Iterator[None]:
        """Yields before each entry of a list that commas divide."""
        while not self.skip(closer):
            yield
            if self.token != closer:
                self.expect(",")

    def postfixed(self) -> Node:
        start, signs, node = self.start, self.prefixes("-"), self.primary()
        for sign in signs:
            if isinstance(node, Literal) and type(node.value) in (int, float):
                node = Literal(sign, self.end, -node.value)  # type: ignore[operator]
            else:
                node = Op(sign, self.end, "neg", (node,))
        while self.token in (".", "["):
            node = self.member(start, node) if self.take() == "." else self.subscript(start, node)
        return node

    def member(self, start: int, base: Node) -> Node:
        at, name = self.start, self.word()
        if self.token == "(":
            return self.call(start, "method", name, base)
        return Op(start, self.end, ".", (base, Literal(at, self.end, name)))

    def subscript(self, start: int, base: Node) -> Node:
        if self.token == "]":
            self.unexpected()
        bounds = [self.bound()]
        while len(bounds) < 3 and self.skip(":"):
            bounds.append(self.bound())
        self.expect("]")
        return Op(start, self.end, "." if len(bounds) == 1 else "slice", (base, *bounds))

    def bound(self) -> Node:
        return Literal(self.start, self.start, None) if self.token in (":", "]") else self.nested()

    def primary(self) -> Node:
        start, first = self.start, self.token[:1]
        if first in ('"', "'") and len(self.token) > 1:
            return self.string()
        if first.isascii() and first.isdigit():
            return self.number()
        if first in ("(", "[", "{"):
            return self.bracketed()
        name = self.word()
        if name in _WORDS:
            return Literal(start, self.end, _WORDS[name])
        if self.token == "(":
            return self.call(start, "function", name)
        return Name(start, self.end, name)

    def string(self) -> Literal:
        start, parts = self.start, []
        while self.token[:1] in ('"', "'") and len(self.token) > 1:
            parts.append(self.take()[1:-1])
        return Literal(start, self.end, "".join(parts))

    def number(self) -> Literal:
        start, text = self.start, self.token.lower()
        try:
            digits = text.replace("_", "")
            based = text[1:2] in ("x", "o", "b")
            value = int(digits, 0) if based else int(digits) if digits.isdigit() else float(digits)
        except ValueError:
            self.unexpected()
        if text.endswith("_") or value >= (1 << 127 if isinstance(value, int) else float("inf")):
            self.unexpected()
        self.take()
        return Literal(start, self.end, value)

    def bracketed(self) -> Node:
        start, opener = self.start, self.take()
        items = []
        if opener == "(" and self.token != ")":
            items.append(self.nested())
            if self.skip(")"):
                return items[0]
            self.expect(",")
        for _ in self.listed({"(": ")", "[": "]", "{": "}"}[opener]):
            items.append(self.nested())
            if opener == "{":
                self.expect(":")
                items.append(self.nested())
        return Op(start, self.end, "map" if opener == "{" else "list", tuple(items))
