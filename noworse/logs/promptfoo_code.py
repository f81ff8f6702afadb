"""The Python module that holds a promptfoo suite's code, for the user to read and then trust."""

import os
import re
from pathlib import Path
from typing import Any

from noworse.files.yaml_tree import untyped
from noworse.logs.entries import Skip
from noworse.logs.promptfoo_embeddings import Embedder
from noworse.logs.promptfoo_output import Form
from noworse.logs.promptfoo_prompts import FILE

MODULE = "promptfoo_checks"
LANGUAGES = ("javascript", "python", "ruby")

_HEAD = '''"""Assertions from promptfoo. They run only while `trust:` lists this module."""

from pathlib import Path

from noworse.logs import promptfoo_runtime as promptfoo

HERE = Path(__file__).parent
'''
_LINK = re.compile(r"(.+\.(?:py|rb|[cm]?js))(?::(\w+))?")
_PYTHON_FILE = re.compile(r"file://.+\.py(:\w+)?")
_CONTEXT = r"""context(\??\.|(\[|\.(get|dig|fetch)\()['"])"""
_OF_THE_RUN = re.compile(f"{_CONTEXT}(provider|trace|logProbs|metadata|test)")
_PROMPT = re.compile(f"{_CONTEXT}prompt")
_MORE_CONTEXT = "has code that reads a part of promptfoo's `context` that is not kept"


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

    def code(self, check: dict[str, Any], threshold: float, form: Form) -> dict[str, str]:
        language = str(check["type"])
        arguments, source = self._source(language, str(check.get("value")), check)
        arguments += [f"threshold={threshold!r}"] * bool(threshold)
        return self._rule(language, arguments, check, form, source)

    def builtin(self, check: dict[str, Any], value: Any, form: Form) -> dict[str, str]:
        arguments = [repr(str(check["type"])), *[repr(value)] * (value is not None)]
        return self._rule("builtin", arguments, check, form)

    def similar(
        self, check: dict[str, Any], texts: list[str], least: float, model: Embedder, form: Form
    ) -> dict[str, str]:
        arguments = [repr(texts), repr(least), repr(model.name), "HERE"]
        arguments += [f"region={model.region!r}"] * bool(model.region)
        arguments += ["negated=True"] * (check["type"] != "similar")
        return self._rule("similar", arguments, check, form)

    def sql(self, check: dict[str, Any], rules: dict[str, Any], form: Form) -> dict[str, str]:
        return self._rule("sql", [repr(str(check["type"])), repr(rules), "HERE"], check, form)

    def _source(self, language: str, code: str, check: dict[str, Any]) -> tuple[list[str], str]:
        """The arguments that name some code, and its text."""
        if code.startswith(FILE):
            return self._linked(code.removeprefix(FILE), Path(check["folder"]))
        if language == "javascript" and "\n" in code.rstrip() and "return" not in code:
            raise Skip("has JavaScript of several lines with no `return`, which promptfoo fails")
        return [repr(code)], code

    def _transform(self, code: str, check: dict[str, Any]) -> tuple[str, str]:
        language = "python" if _PYTHON_FILE.fullmatch(code) else "javascript"
        arguments, source = self._source(language, code, check)
        if _OF_THE_RUN.search(source) or _PROMPT.search(source):
            raise Skip(_MORE_CONTEXT)
        return f"promptfoo.{language}_function({', '.join(arguments)})", source

    def _linked(self, link: str, folder: Path) -> tuple[list[str], str]:
        if not ((found := _LINK.fullmatch(link)) and (path := folder / found[1]).is_file()):
            raise Skip(
                "has code in a file that is missing, or is no .py, .js or .rb file", link[:80]
            )
        place = Path(os.path.relpath(path, self._root)).as_posix()
        arguments = [f"file=HERE / {place!r}", f"name={str(found[2] or '')!r}"]
        return arguments, path.read_text("utf-8", "replace")

    def _rule(
        self, function: str, arguments: list[str], check: dict[str, Any], form: Form, code: str = ""
    ) -> dict[str, str]:
        steps = [self._transform(str(each), check) for each in check["transforms"]]
        if steps:
            arguments.append(f"transforms=[{', '.join(call for call, _ in steps)}]")
        is_linked = "file=HERE" in "".join(arguments)
        if is_linked or "context" in "".join([code, *(source for _, source in steps)]):
            arguments.append(f"context={_context(check, code)!r}")
        arguments += [f"output={form!r}"] * (form != "text")
        # The parser of SQL comes from the project's own `node_modules`.
        self.has_users_code |= bool(steps) or function in (*LANGUAGES, "sql")
        call = f"{function}({', '.join(arguments)})"
        stem = re.sub(r"\W", "_", str(check["type"]))
        name = self._names.setdefault(call, f"{stem}_{len(self._names) + 1}")
        return {"type": "python", "ref": f"{MODULE}:{name}"}


def _context(check: dict[str, Any], code: str) -> dict[str, Any]:
    reads_prompt = _PROMPT.search(code)
    if _OF_THE_RUN.search(code) or (reads_prompt and "prompt" not in check):
        raise Skip(_MORE_CONTEXT)
    context = {"vars": untyped(check["vars"]), "config": untyped(check.get("config", {}))}
    # Code may also reach it under another name, as in `const { prompt } = context`.
    may_read_prompt = "prompt" in check and "prompt" in code
    return context | ({"prompt": str(check["prompt"])} if may_read_prompt else {})
