"""What is wrong with an app's section of the spec, as far as that shows without running it."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from noworse.core.cases import Case
from noworse.core.errors import InputError, Where, suggest
from noworse.core.verdicts import Finding
from noworse.files.text import read_bytes
from noworse.harness.spec.app_section import AppSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.app.launch import command_of, python_of, search_path
from noworse.harness.tasks.app.sources import module_file


def require_runnable(workspace: Workspace, migration: str, app: AppSpec) -> None:
    def where(key: str) -> Where:
        return workspace.where("migrations", migration, "app", key)

    root = workspace.root.absolute()
    python = python_of(app, root, where("python"))
    words = command_of(app, python)
    program = str(root / words[0]) if "/" in words[0] else words[0]
    if not shutil.which(program, path=search_path(workspace.env, python)):
        remedy = "It runs in the spec's folder, with no shell."
        place = where("command" if app.command else "start")
        raise InputError(f"There is no program `{words[0]}`.", remedy, place)
    if app.call:
        _require_defined(root, app.call, where("call"))
    for ref in () if app.call else app.replace:
        _require_imported(root, ref, words, where("replace"))


def _require_defined(root: Path, ref: str, where: Where) -> None:
    """An installed module, or one that makes its names as it runs, is left to say so itself."""
    path, name = module_file(root, ref), ref.partition(":")[2].partition(".")[0]
    text = read_bytes(path).decode(errors="replace") if path else ""
    if path and not re.search(rf"\b{name}\b|import\s+\*|__getattr__|globals\(|setattr\(", text):
        hint = suggest(name, re.findall(r"(?m)^(?:async )?def (\w+)", text))
        remedy = hint or "Name a function that it defines."
        raise InputError(f"There is no `{name}` in {path.relative_to(root)}.", remedy, where)


def _require_imported(root: Path, ref: str, words: Sequence[str], where: Where) -> None:
    """Only a module that is imported can be changed. Otherwise the real function would run."""
    module, path = ref.partition(":")[0], module_file(root, ref)
    if path is None:
        remedy = "With `command` or `start`, name a function in the spec's folder."
        raise InputError(f"`replace` names `{ref}`, but there is no such module.", remedy, where)
    if any(word == module or root / word == path for word in words):
        remedy = "Move the function to a module that the script imports, or use `call`."
        raise InputError(f"`replace` names `{ref}` in the script that is run.", remedy, where)


def tool_name_findings(
    workspace: Workspace, migration: str, cases: Sequence[Case], source: str
) -> Iterator[Finding]:
    """A rule on a misspelt name would never apply, and the call would reach the app."""
    places = {name: case.where for case in reversed(cases) for name in case.forbid}
    for name in workspace.spec.migrations[migration].tools:
        places[name] = workspace.where("migrations", migration, "tools", name)
    for name, where in places.items():
        # The Agents SDK names a hand-off after its agent.
        if name not in source and not name.startswith("transfer_to_"):
            yield Finding(
                code="unknown_tool",
                severity="warning",
                message=f"`{name}` has a rule, and stands nowhere in the app's source. "
                "If it is misspelt, the rule protects nothing.",
                fix="Spell it as the app offers it to the model.",
                where=where,
            )
