"""The Python functions that no case can have run, since nothing that runs names them."""

import ast
import re
from collections.abc import Iterable, Mapping

from noworse.harness.tasks.app.python_uses import parsed

_WORD = re.compile(r"\w+")


def unused_lines(files: Mapping[str, str], entry: Iterable[str]) -> set[str]:
    """Each as `file:line`. A decorator may hand a function to a framework, so it counts as used."""
    named = set(_WORD.findall(" ".join(entry)))
    functions: list[tuple[str, set[str], list[str]]] = []
    for name, text in files.items():
        lines = dict(enumerate(text.split("\n"), 1))
        tree = parsed(text) if name.endswith(".py") else None
        for node in tree.body if tree else ():
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.decorator_list:
                own = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                words = _WORD.findall(" ".join(lines.pop(number, "") for number in own))
                functions.append((node.name, set(words), [f"{name}:{number}" for number in own]))
        named.update(_WORD.findall(" ".join(lines.values())))
    while used := [words for function, words, _ in functions if function in named]:
        functions = [each for each in functions if each[0] not in named]
        named.update(*used)
    return {place for _, _, places in functions for place in places}
