"""What an app does with the strings of its source: which are system prompts, and what else."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import PurePosixPath

from noworse.harness.spec.app_section import AppSpec
from noworse.harness.tasks.app.literals import QUOTED, key_of, pieces_of, step_name, strings_in
from noworse.harness.tasks.app.python_uses import SYSTEM_NAME, PythonUses, Use
from noworse.harness.tasks.app.sources import is_code
from noworse.harness.tasks.hosting import SourcePrompt

_AS_SYSTEM = re.compile(
    rf"""(?i)(\b({SYSTEM_NAME.pattern.removeprefix("(?i)")})["']?\s*[:(]"""
    r"""|["'](system|developer)["'],\s*(["']?content["']?:)?)\s*(`\$\{)?$"""
)
_DECLARED = re.compile(r"(\w+)\s*(?::\s*\w+\s*|:)?=\s*(?:[\w.]+\s*(?:\|\||\?\?)\s*)?$")
_READ_BEFORE = re.compile(r"([=!]=|\w\[|\bswitch\s*\(|\.(includes|startsWith|test|has)\()\s*$")
_READ_AFTER = re.compile(r"\s*([=!]=|\.(?!trim\b)\w)")
_NOT_A_USE = re.compile(r"\s*(import\b|export\s*\{|//|#|\*|console\.)")
_NAMING = re.compile(
    r"""(?m)^.*\b(?:import \([^)]*|(?:import|from|require)\w*\b.*)|["'][\w./-]+\.\w+["']"""
)
_NAMES_FILES = re.compile(r"\.(py|[mc]?[jt]sx?)$")
_NEAR = 80

_Strings = Iterator[tuple[list[str], Callable[[], Iterable[Use]]]]
"""The constant pieces of each string, and the means to find its uses."""


class StringUses:
    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._scripts = {n: t for n, t in files.items() if is_code(n) and not n.endswith(".py")}

    @cached_property
    def _python(self) -> PythonUses:
        return PythonUses(self._files)

    def system_prompts(self) -> Iterator[SourcePrompt]:
        for texts, uses in (*self._python_strings(), *self._script_strings(), *self._prose()):
            pieces = {piece for text in texts for piece in pieces_of(text)}
            is_prose = any(len(piece.split()) > 2 for piece in pieces)
            if is_prose and any(
                (use.kind == "system" or use.opens) and use.leads for use in uses()
            ):
                name = step_name("".join(texts), pieces)
                yield SourcePrompt(name, frozenset(map(key_of, pieces)))

    def of_text(self, holds: Callable[[str], bool]) -> set[Use]:
        """Of each string that `holds`, be it in code, in a file of prose or in a setting."""
        strings = (*self._python_strings(), *self._script_strings(), *self._prose())
        found = {use for texts, uses in strings if any(map(holds, texts)) for use in uses()}
        for name, text in self._files.items():
            if not is_code(name):
                found.update(use for key in _keys(text, holds) for use in self._of_key(key))
        return found

    def _python_strings(self) -> _Strings:
        python = self._python
        for node in dict.fromkeys(map(python.whole, python.literals)):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            texts = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
            yield texts, partial(python.of, node)

    def _script_strings(self) -> _Strings:
        for name, text in self._scripts.items():
            for found in (each for each in QUOTED.finditer(text) if each.lastindex):
                yield strings_in(name, found[0]), partial(self._in_script, name, found)

    def _prose(self) -> _Strings:
        """A file that is one string goes where its name does."""
        for name, text in self._files.items():
            if len(strings := strings_in(name, text)) == 1 and strings[0] == text:
                yield strings, partial(self._of_file, PurePosixPath(name).name)

    def _of_file(self, name: str) -> Iterator[Use]:
        for texts, uses in self._python_strings():
            if texts and PurePosixPath(texts[-1]).name == name:
                yield from uses()

    def _of_key(self, key: str) -> Iterator[Use]:
        yield from self._python.of_key(key)
        for name, text in self._scripts.items():
            for found in re.finditer(rf"[\w.]+\.{re.escape(key)}\b", text):
                yield from self._in_script(name, found)

    def _in_script(self, name: str, found: re.Match[str]) -> Iterator[Use]:
        """Other languages are not parsed, so a string is followed through one variable."""
        declared = _DECLARED.search(_before(found))
        if not declared or _READ_BEFORE.search(_before(found)):
            yield _script_use(name, found)
            return
        for file, text in self._scripts.items():
            for each in re.finditer(rf"(?<![\w'\"]){declared[1]}\b(?!\s*(:|=[^=]))", text):
                if not _NOT_A_USE.match(text, text.rfind("\n", 0, each.start()) + 1):
                    yield _script_use(file, each)


def _before(found: re.Match[str]) -> str:
    return found.string[max(found.start() - _NEAR, 0) : found.start()]


def _script_use(name: str, found: re.Match[str]) -> Use:
    before, line = _before(found), found.string.count("\n", 0, found.start()) + 1
    if _READ_BEFORE.search(before) or _READ_AFTER.match(found.string, found.end()):
        return Use("read", f"{name}:{line}")
    is_system = _AS_SYSTEM.search(before) or SYSTEM_NAME.fullmatch(found[0])
    return Use("system" if is_system else "passed", f"{name}:{line}")


def _keys(settings: str, holds: Callable[[str], bool]) -> Iterator[str]:
    """The names of the settings whose value `holds`, in YAML, JSON, TOML or `.env`."""
    keys = list(re.finditer(r"""(?m)(?:^|[{,])\s*(?:export )?["']?(\w+)["']?\s*[:=]""", settings))
    for key, end in zip(keys, [*(each.start() for each in keys[1:]), len(settings)], strict=False):
        if holds(settings[key.end() : end].strip().strip("|>-\"',}").strip()):
            yield key[1]


def other_uses(uses: set[Use]) -> list[str]:
    """The places, if a system prompt is not all that its string is for."""
    places = {kind: {u.place for u in uses if u.kind == kind} for kind in ("system", "passed")}
    # A string that was sent as a system prompt, and goes to one place only, became one there.
    passed = places["passed"] if places["system"] or len(places["passed"]) > 1 else set()
    return sorted(passed | {use.place for use in uses if use.kind == "read"})


def reachable(files: Mapping[str, str], app: AppSpec) -> dict[str, str]:
    """The files that the entry point names, those that they name, and so on. In languages whose
    imports do not name files, that is all of them."""
    entry = app.command or app.start or [(app.call or "").partition(":")[0]]
    found: dict[str, str] = {}
    words = set(re.findall(r"[\w-]+", " ".join(entry)))
    while new := {n: t for n, t in files.items() if n not in found and _stem(n) in words}:
        found |= new
        lines = (line for text in new.values() for line in _NAMING.findall(text))
        words |= set(re.findall(r"[\w-]+", " ".join(lines)))
    return found if any(_NAMES_FILES.search(name) for name in found) else dict(files)


def _stem(name: str) -> str:
    path = PurePosixPath(name)
    return path.parent.name if path.stem in ("__init__", "index") else path.stem
