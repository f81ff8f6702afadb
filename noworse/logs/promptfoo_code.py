"""The Python module that holds a promptfoo suite's code, for the user to read and then trust."""

import os
import re
from pathlib import Path
from typing import Any

from noworse.files.yaml_tree import untyped
from noworse.logs.entries import Skip
from noworse.logs.promptfoo_prompts import FILE

MODULE = "promptfoo_checks"
LANGUAGES = ("javascript", "python")

_HEAD = '''"""Assertions from promptfoo. They run only while `trust:` lists this module."""

from pathlib import Path

from noworse.logs import promptfoo_runtime as promptfoo

HERE = Path(__file__).parent
'''
_LINK = re.compile(r"(.+\.(?:py|[cm]?js))(?::(\w+))?")
_OF_THE_RUN = re.compile(
    r"""context(\??\.|\[['"]|\.get\(['"])(provider|trace|logProbs|metadata|prompt|test)"""
)


class CheckModule:
    """`root` is the folder that it will be in. Whatever it quotes is written as a literal."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[str, str] = {}
        self.has_users_code = False

    def __bool__(self) -> bool:
        return bool(self._names)

    @property
    def text(self) -> str:
        return _HEAD + "".join(f"\n{name} = promptfoo.{c}\n" for c, name in self._names.items())

    def code(self, check: dict[str, Any], threshold: float, output: str) -> dict[str, str]:
        language, source = str(check["type"]), str(check.get("value"))
        arguments = [repr(source)]
        if source.startswith(FILE):
            arguments, source = self._linked(source.removeprefix(FILE), Path(check["folder"]))
        elif language == "javascript" and "\n" in source.rstrip() and "return" not in source:
            raise Skip("has JavaScript of several lines with no `return`, which promptfoo fails")
        if _OF_THE_RUN.search(source):
            raise Skip("has code that reads more of promptfoo's `context` than `vars` and `config`")
        if "context" in source or len(arguments) > 1:
            context = {"vars": untyped(check["vars"]), "config": untyped(check.get("config", {}))}
            arguments.append(f"context={context!r}")
        arguments += [f"threshold={threshold!r}"] * bool(threshold)
        arguments += [f"output={output!r}"] * (output != "text")
        self.has_users_code = True
        return self._rule(language, arguments)

    def is_json(self, schema: Any, negated: bool) -> dict[str, str]:
        return self._rule("is_json", [repr(schema)] * bool(schema) + ["negated=True"] * negated)

    def _linked(self, link: str, folder: Path) -> tuple[list[str], str]:
        if not ((found := _LINK.fullmatch(link)) and (path := folder / found[1]).is_file()):
            raise Skip("has code in a file that is missing, or is no .py or .js file", link[:80])
        place = Path(os.path.relpath(path, self._root)).as_posix()
        arguments = [f"file=HERE / {place!r}", f"name={str(found[2] or '')!r}"]
        return arguments, path.read_text("utf-8", "replace")

    def _rule(self, function: str, arguments: list[str]) -> dict[str, str]:
        call = f"{function}({', '.join(arguments)})"
        name = self._names.setdefault(call, f"{function}_{len(self._names) + 1}")
        return {"type": "python", "ref": f"{MODULE}:{name}"}
