"""The constant texts in an app's source. None of them can hold anything of a case."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from inspect import cleandoc

import yaml

from noworse.core.digest import digest
from noworse.core.formatting import one_line
from noworse.harness.tasks.app.sources import is_code

_SHORTEST = 12
QUOTED = re.compile(
    r'(?<!\S)(?://|# ).*|"""(?s:(.*?))"""|"((?:[^"\\\n]|\\.)*)"'
    r"|'((?:[^'\\\n]|\\.)*)'|`((?:[^`\\]|\\.)*)`"
)
_ESCAPE = re.compile(r"""\\([nt"'`\\])""")
_PLACEHOLDER = re.compile(r"\$?\{\{?[^{}\n\"]*\}\}?|%(?:\(\w+\))?[sd]")
_TEMPLATES = (".jinja", ".jinja2", ".j2", ".prompt", ".prompty")


def strings_in(name: str, text: str) -> list[str]:
    """The values of a file's strings. A file of prose is one string."""
    text, name = text.replace("\r\n", "\n"), name.lower()
    try:
        if name.endswith(".py"):
            with warnings.catch_warnings(action="ignore"):
                nodes = ast.walk(ast.parse(text))
            values = (node.value for node in nodes if isinstance(node, ast.Constant))
            return [value for value in values if isinstance(value, str)]
        if name.endswith((".yaml", ".yml")):
            return [each.value for each in yaml.parse(text) if isinstance(each, yaml.ScalarEvent)]
    except (SyntaxError, ValueError, RecursionError, yaml.YAMLError):
        return []
    quoted = is_code(name) or name.endswith((".json", ".toml"))
    if not quoted or name.endswith(_TEMPLATES):
        return [text]
    found = (each[each.lastindex] for each in QUOTED.finditer(text) if each.lastindex)
    return [_ESCAPE.sub(lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), each) for each in found]


def constants_in(name: str, text: str) -> set[str]:
    return {piece for value in strings_in(name, text) for piece in pieces_of(value)}


def pieces_of(value: str) -> set[str]:
    """A string as it may be sent: whole, without its indent, or between its placeholders."""
    forms = value, cleandoc(value)
    pieces = (piece.strip() for form in forms for piece in (form, *_PLACEHOLDER.split(form)))
    return {piece for piece in pieces if len(piece) >= _SHORTEST}


class Constants:
    """Tells which constant a system prompt was made from. A turn stores only its key."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        self.texts = {text for name in files for text in constants_in(name, files[name])}
        # Each request is looked up, and an app may have thousands of strings.
        self._by_word: dict[str, list[str]] = defaultdict(list)
        for text in self.texts:
            inner = text.split()[1:-1]
            self._by_word[max(inner, key=len, default="")].append(text)

    def step_of(self, system: str) -> str:
        return step_name(system, self._within(system))

    def key_in(self, system: str) -> str:
        """That of the longest one, or nothing."""
        longest = max(self._within(system), key=lambda text: (len(text), text), default="")
        return longest and key_of(longest)

    def _within(self, system: str) -> Iterator[str]:
        for word in self._by_word.keys() & {"", *system.split()}:
            yield from (text for text in self._by_word[word] if text in system)


def step_name(system: str, constants: Iterable[str]) -> str:
    """A call site is known by how its instructions begin, after a date or a library's preamble."""
    system = system.strip()
    own = min((at for text in constants if (at := system.find(text)) >= 0), default=0)
    start = own if own >= len(_opening(system)) else 0
    opening = _opening(system[start:].lstrip(".,:; \n"))
    return one_line(re.sub(r"\d+", "#", opening), 60).removesuffix(".")


def _opening(text: str) -> str:
    return text[:200].partition("\n")[0].partition(". ")[0]


def key_of(text: str) -> str:
    return digest(text.encode(errors="replace").decode())[:16]
