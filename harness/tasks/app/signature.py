"""What an app takes, read from its function's source or else from its cases. None of it runs."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from noworse.core.errors import InputError
from noworse.core.shapes import (
    ANY,
    ANY_OR_NULL,
    ClassDef,
    Definition,
    Field,
    OneOf,
    Scalar,
    Shape,
    Signature,
)
from noworse.files.text import read_bytes
from noworse.harness.spec.app_section import AppSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.app.sources import module_file
from noworse.testgen.corpus.columns import Header
from noworse.testgen.corpus.formats import (
    JSON,
    JSON_LINES,
    SUFFIXES,
    YAML,
    open_table,
    read_records,
)
from noworse.testgen.corpus.references import References

ARGUMENTS = "ToolArguments"
"""The class that stands for the arguments of any tool. Only a running app declares its tools."""

_NULL = Scalar("null")
_TYPES = {"str": Scalar("string"), **{kind: Scalar(kind) for kind in ("int", "float", "bool")}}
_UNTYPED = Signature("", {}, ANY)


def app_signature(workspace: Workspace, migration: str, app: AppSpec) -> Signature:
    parameters = declared_parameters(workspace.root, app.call)
    if parameters is None:
        parameters = dict.fromkeys(_in_corpus(workspace, migration), ANY_OR_NULL)
    tools = workspace.spec.migrations[migration].tools.values()
    names = (n for t in tools for n in (*(t.ids or ()), *((t.after and t.after.same) or ())))
    fields = tuple(Field(name, ANY_OR_NULL) for name in dict.fromkeys(("id", *names)))
    definitions: dict[str, Definition] = {ARGUMENTS: ClassDef(ARGUMENTS, fields, dynamic=True)}
    return Signature(migration, parameters, ANY, definitions, tools=True)


def declared_parameters(root: Path, ref: str | None) -> dict[str, Shape] | None:
    """None where a decorator or `**kwargs` leaves them open."""
    if not (ref and (path := module_file(root, ref))):
        return None
    try:
        tree = ast.parse(read_bytes(path))
    except (SyntaxError, ValueError, RecursionError):
        # The app's Python may be newer than ours. If it is not, it will say what is wrong.
        return None
    functions = (n for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    found = [node for node in functions if node.name == ref.partition(":")[2]]
    if len(found) != 1 or found[0].decorator_list or found[0].args.kwarg:
        return None
    given = found[0].args
    defaults = [*[None] * len(given.args), *given.defaults][len(given.defaults) :]
    pairs = zip((*given.args, *given.kwonlyargs), (*defaults, *given.kw_defaults), strict=True)
    return {parameter.arg: _shape(parameter, default) for parameter, default in pairs}


def _shape(parameter: ast.arg, default: ast.expr | None) -> Shape:
    written = ast.unparse(parameter.annotation) if parameter.annotation else ""
    shape = _TYPES.get(written.removesuffix(" | None"), ANY)
    return OneOf((shape, _NULL)) if default or written.endswith(" | None") else shape


def _in_corpus(workspace: Workspace, migration: str) -> Iterator[str]:
    # A release has none.
    has_corpus = workspace.spec.migrations[migration].corpus
    for path in workspace.corpus_paths(migration) if has_corpus else ():
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            # The corpus is read in earnest later, which says what is wrong with it.
            with suppress(InputError):
                if file.suffix.lower() in (*JSON_LINES, *JSON, *YAML):
                    yield from _in_records(file, workspace.root)
                elif file.suffix.lower() in SUFFIXES:
                    with open_table(file, _InputColumns(_UNTYPED)) as table:
                        yield from _inputs(table.header.cells)


def _in_records(file: Path, root: Path) -> Iterator[str]:
    references = References(file.parent, root)
    for record, _ in read_records(file, _UNTYPED).entries:
        match record:
            case {"input": dict(given)}:
                yield from given
            case {"input_ref": str(ref)} if isinstance(given := references.load(ref), dict):
                yield from given


def _inputs(columns: list[str]) -> list[str]:
    named = (name.strip().split(".") for name in columns)
    return [parts[1] for parts in named if parts[0].lower() == "input" and parts[1:]]


class _InputColumns(Header):
    def recognise(self, names: list[str]) -> int:
        return len(_inputs(names))
