"""The files and settings that shape an app's answers. An edit to one of them is a new bundle.

They are the code in the spec's folder, without tests and what git ignores; the text files that it
names, or whose folder it names, up to 10 MB each, but not the corpus, logs or what it only writes;
what it imports or names outside the folder, by a relative path, a link, `sys.path`, PYTHONPATH, an
editable install or a Node workspace; and the variables that it reads or `.env` sets, without keys,
paths and URLs. `sources` is for where that misses a file, or takes in one too many.
"""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from dotenv import dotenv_values

from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.secret_settings import is_credential
from noworse.files.text import read_bytes, read_text
from noworse.files.walk import Source, is_record, sources
from noworse.harness.proxy.environment import VENDOR_VARIABLES
from noworse.harness.spec.app_section import AppSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.app.launch import python_of
from noworse.harness.tasks.app.outside_sources import OutsideSources

_CODE = re.compile(
    r"(?i)\.(py|[mc]?[jt]sx?|go|rb|java|kt|scala|[cfr]s|php|exs?|swift|dart|lua|pl|r|cc?|cpp|h|sh"
    r"|baml|jinja2?|j2|prompty?)$"
)
_DEPENDENCIES = re.compile(r"requirements[\w.-]*\.txt|pyproject\.toml|package\.json|go\.mod")
_NOT_THE_APP = (
    *(".*/", "/pins/", "/tests/", "/test/", "__tests__/", "test_*.py", "*_test.py", "conftest.py"),
    *("*.test.*", "*.spec.*", "CHANGELOG*", "README*", ".env*"),
    *("*.log", "*.lock", "*.map"),
)
_WORD = re.compile(r"[\w.-]+")
_QUOTED_PATH = re.compile(r"""["'`]([\w./*{}$-]+)["'`]""")
_WRITES = re.compile(
    r"""open\(.*["'][wax]b?\+?["']|\.write_(text|bytes)\(|(write|append)File"""
    r"|FileHandler\(|\.to_(csv|json)\(|createWriteStream"
)
_VARIABLE = re.compile(r"""(?i:env)\w*(?:\.get)?(?:[(\[]\s*["']|\.)([A-Z][A-Z0-9_]*)""")
_OF_THE_MACHINE = re.compile(r"HOME|PATH|PORT|HOST\w*|USER|PWD|TMPDIR|CI|TERM|LANG|NOWORSE_\w+")


class AppSource(NamedTuple):
    digest: str
    text: str
    """All of it, in which to look for a name."""
    files: dict[str, str]
    """By path from the spec's folder."""


def read_source(workspace: Workspace, migration: str, app: AppSpec) -> AppSource:
    if app.sources:
        files = dict(_matched(workspace, migration, app.sources))
        others = []
    else:
        found = _found(workspace, app)
        files = {name: text for name, text in found.items() if not is_record(name)}
        others = [each for each in found.items() if each[0] not in files]
        others += _outside(workspace, migration, app, files)
    hashes = sorted(
        (name, blake2b(text.encode(errors="replace")).hexdigest())
        for name, text in (*files.items(), *others)
    )
    text = "\n".join([*files.values(), *(text for name, text in others if is_code(name))])
    return AppSource(digest(hashes, _settings(workspace, app, text)), text, files)


def _outside(
    workspace: Workspace, migration: str, app: AppSpec, files: dict[str, str]
) -> Iterator[tuple[str, str]]:
    root, ours = workspace.root.resolve(), {path.resolve() for path in _spec_and_corpora(workspace)}
    try:
        python = Path(python_of(app, root, workspace.where("migrations", migration, "app")))
    except InputError:
        # `check` reports it. A report or a review of stored calls needs no Python.
        python = root / ".venv" / "bin" / "python"
    python_path = workspace.env.get("PYTHONPATH", "")
    outside = OutsideSources(root, python_path, python.parent.parent, _NOT_THE_APP)
    code = {root / name: _without_writes(text) for name, text in files.items() if is_code(name)}
    while code:
        found = [each for each in outside.named_by(code) if each[1] not in ours]
        yield from ((name, text) for name, _, text in found)
        code = {path: _without_writes(text) for name, path, text in found if is_code(name)}


def _spec_and_corpora(workspace: Workspace) -> list[Path]:
    corpora = (path for name in workspace.spec.migrations for path in workspace.corpus_paths(name))
    return [workspace.path, *corpora]


def _without_writes(code: str) -> str:
    """Without the lines that name a file only to write it, which each run would change."""
    lines = code.splitlines()
    kept = [line for line in lines if not _WRITES.search(line)]
    if len(kept) == len(lines):
        return code
    uses, reads = (Counter(re.findall(r"\w+", "\n".join(each))) for each in (lines, kept))
    written = {name for name in reads if reads[name] == 1 < uses[name]}
    return "\n".join(line for line in kept if line.partition("=")[0].strip() not in written)


def _matched(
    workspace: Workspace, migration: str, patterns: Iterable[str]
) -> Iterator[tuple[str, str]]:
    for pattern in patterns:
        relative = pattern and not Path(pattern).is_absolute()
        matches = list(workspace.root.glob(pattern)) if relative else []
        paths = [p for m in matches for p in (m, *m.rglob("*")) if p.is_file()]
        if not paths:
            where = workspace.where("migrations", migration, "app", "sources")
            remedy = "Write a file, a folder or a pattern, starting from the spec's folder."
            raise InputError(f"`sources` has `{pattern}`, which matches no file.", remedy, where)
        for path in (path for path in paths if "__pycache__" not in path.parts):
            text = read_bytes(path).replace(b"\r\n", b"\n").decode(errors="backslashreplace")
            yield Path(os.path.relpath(path, workspace.root)).as_posix(), text


def _found(workspace: Workspace, app: AppSpec) -> dict[str, str]:
    """All code, and the other files that it names, by their own name or by their folder's."""
    root = workspace.root
    ours = (Path(os.path.relpath(path, root)).as_posix() for path in _spec_and_corpora(workspace))
    walked = sources(root, [*_NOT_THE_APP, *(f"/{name}" for name in ours)], records=True)
    files = {each.file: each.text for each in walked if isinstance(each, Source)}
    found = {name: text for name, text in files.items() if _CODE.search(name)}
    # Git may ignore a build product that is the very program.
    for path in _entry_files(root, app):
        name = Path(os.path.relpath(path, root)).as_posix()
        found.setdefault(name, blake2b(read_bytes(path)).hexdigest())
    read = "\n".join(map(_without_writes, found.values()))
    words = set(_WORD.findall(read))
    folders = {part for path in _QUOTED_PATH.findall(read) for part in path.split("/")}
    for name, text in files.items():
        *parents, own = name.split("/")
        named = own in words or not folders.isdisjoint(parents)
        if named or _DEPENDENCIES.fullmatch(name):
            found[name] = text
    return found


def _entry_files(root: Path, app: AppSpec) -> Iterator[Path]:
    if app.call and (path := module_file(root, app.call)):
        yield path
    for word in app.command or app.start or ():
        if not Path(word).is_absolute() and os.path.isfile(root / word):  # noqa: PTH113 (no raise)
            yield from [] if ".venv" in word or ".env" in word else [root / word]


def module_file(root: Path, ref: str) -> Path | None:
    """The file of `module:function`, if it is one of the project's own."""
    path = ref.partition(":")[0].replace(".", "/")
    names = (f"{folder}{path}{end}" for folder in ("", "src/") for end in (".py", "/__init__.py"))
    return next((root / name for name in names if (root / name).is_file()), None)


def _settings(workspace: Workspace, app: AppSpec, code: str) -> dict[str, str]:
    """Variables that may hold a prompt or a limit. Keys and addresses differ by machine."""
    file = workspace.root / ".env"
    saved = dotenv_values(stream=io.StringIO(read_text(file))) if file.is_file() else {}
    keys = {entry.api_key_env for entry in workspace.spec.models.values()}
    names = {*saved, *_VARIABLE.findall(code)} - VENDOR_VARIABLES - keys - {app.model_env}
    return {
        name: value
        for name in names
        if (value := workspace.env.get(name))
        and not (is_secret(name) or _OF_THE_MACHINE.fullmatch(name))
        and not re.match(r"/|[\w+]+://", value)
    }


def is_code(name: str) -> bool:
    return bool(_CODE.search(name))


def is_secret(name: str) -> bool:
    return is_credential(name) or name.upper().endswith(("_KEY", "_TOKEN"))
