"""Puts the recorder in the place of the functions that `replace:` names.

The body is swapped in the source, before the module runs. By the end of an import, a decorator or
a table of tools may already hold the real function.
"""

from __future__ import annotations

import functools
import json
import os
import sys

from noworse_booking import PROXY, SETTINGS
from noworse_imports import after_import, instead_of_import
from noworse_values import as_json

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    import ast
    from collections.abc import Iterator
    from types import ModuleType
    from typing import Any

_BODY = "return __import__('noworse_replace').record({!r}, __import__('builtins').locals())"


def record(ref: str, arguments: Any) -> Any:
    import http.client

    given = {}
    for name, value in arguments.items():
        try:
            given[name] = json.loads(as_json(value))
        except (TypeError, ValueError, RecursionError):
            # Such as `self` or a connection, which says nothing of what the model chose.
            continue
    host, _, token = PROXY[len("http://") :].partition("/")
    connection = http.client.HTTPConnection(host)
    try:
        connection.request("POST", f"/{token}/recorder/", json.dumps({"ref": ref, "args": given}))
        response = connection.getresponse()
        answer = json.loads(response.read())
    finally:
        connection.close()
    if response.status != 200:
        raise RuntimeError(answer["error"]["message"])
    return answer["result"]


def _swap_in_source(tree: ast.AST, ref: str) -> bool:
    """Whether the module defines the function. It may do so twice, as under `if` and `else`."""
    import ast

    def definitions(
        node: ast.AST, name: str
    ) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                yield from definitions(child, name)
            elif child.name == name:
                yield child

    found: list[Any] = [tree]
    for name in ref.partition(":")[2].split("."):
        found = [each for node in found for each in definitions(node, name)]
    functions = [node for node in found if not isinstance(node, ast.ClassDef)]
    for node in functions:
        # Frameworks describe a tool to the model by its docstring.
        kept = node.body[:1] if ast.get_docstring(node) is not None else []
        node.body = kept + ast.parse(_BODY.format(ref)).body
    return bool(functions)


def _swap_by_name(module: ModuleType, ref: str) -> None:
    """For a function that the module only imports, or that has no source."""
    import inspect

    *path, name = ref.partition(":")[2].split(".")
    try:
        owner = functools.reduce(getattr, path, module)
        original = getattr(owner, name)
        signature = inspect.signature(original)
    except (AttributeError, TypeError, ValueError) as error:
        # No exception, which the app might catch before it goes on with the real function.
        print(
            f"`replace` names `{ref}`, which is no function: {error}", file=sys.stderr, flush=True
        )
        os._exit(2)

    def recorder(*args: Any, **kwargs: Any) -> Any:
        return record(ref, signature.bind(*args, **kwargs).arguments)

    async def waiting_recorder(*args: Any, **kwargs: Any) -> Any:
        return recorder(*args, **kwargs)

    chosen = waiting_recorder if inspect.iscoroutinefunction(original) else recorder
    stand_in = functools.wraps(original)(chosen)
    static = isinstance(inspect.getattr_static(owner, name), (staticmethod, classmethod))
    setattr(owner, name, staticmethod(stand_in) if static else stand_in)
    home = sys.modules.get(getattr(original, "__module__", ""))
    if not path and getattr(home, name, None) is original:
        setattr(home, name, stand_in)


def _run(refs: list[str], loader: Any, module: ModuleType) -> None:
    import ast

    source = loader.get_source(module.__name__) if hasattr(loader, "get_source") else None
    tree = ast.parse(source or "")
    left = [ref for ref in refs if not _swap_in_source(tree, ref)]
    if left == refs:
        loader.exec_module(module)
    else:
        exec(compile(tree, module.__file__ or "", "exec", dont_inherit=True), module.__dict__)
    for ref in left:
        _swap_by_name(module, ref)


def modules() -> dict[str, list[str]]:
    by_module: dict[str, list[str]] = {}
    for ref in SETTINGS.get("replace", ()):
        by_module.setdefault(ref.partition(":")[0], []).append(ref)
    return by_module


def install() -> None:
    for name, refs in modules().items():
        if name not in sys.modules:
            instead_of_import(name, functools.partial(_run, refs))
            continue
        for ref in refs:
            after_import(name, functools.partial(_swap_by_name, ref=ref))
