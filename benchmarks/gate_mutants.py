"""Mutation testing: tests/test_gate.py must notice every small change to harness/gate.py.

    python -m benchmarks.gate_mutants

Each mutant is loaded in place of the gate in a forked process, so no file is touched.
"""

import ast
import copy
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from noworse.harness import gate

SPEC = Path(__file__).parents[1] / "tests" / "test_gate.py"

_OPERATORS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Div,),
    ast.Div: (ast.Mult,),
    ast.USub: (ast.UAdd,),
}
_SWAPS = [
    ("min", "max"),
    ("any", "all"),
    ("low", "high"),
    ("incumbent", "candidate"),
    ("PASS", "FAIL"),
    ("INCONCLUSIVE", "PASS"),
    ("REFUSED", "FAIL"),
]
_NAMES = {a: b for pair in reversed(_SWAPS) for a, b in (pair[::-1], pair)}


def variations(node: ast.AST) -> Iterator[ast.AST]:
    """Wrong versions of one node."""
    yield from (operator() for operator in _OPERATORS.get(type(node), ()))
    match node:
        case ast.Constant(bool()) | ast.Expr(ast.Constant(str())):
            return
        case ast.Constant(int() | float() as number):
            yield from (ast.Constant(number + 1), ast.Constant(number - 1))
            yield from [ast.Constant(number * 1.1), ast.Constant(number * 0.9)] if number else []
        case ast.Constant(str(text)) if text.isidentifier():
            yield ast.Constant("other")
        case ast.Name(name, ast.Load()) if name in _NAMES:
            yield ast.Name(_NAMES[name], ast.Load())
        case ast.Name("inf", ast.Load()):
            yield ast.Constant(0)
        case ast.Attribute(value, name, context) if name in _NAMES:
            yield ast.Attribute(value, _NAMES[name], context)
        case ast.If(_, body, otherwise):
            yield from (ast.If(ast.Constant(fixed), body, otherwise) for fixed in (True, False))
        case ast.IfExp(_, body, otherwise):
            yield from (body, otherwise)
        case ast.BoolOp(_, operands):
            yield from operands
        case ast.comprehension(target, source, [_], is_async):
            yield ast.comprehension(target, source, [], is_async)
        case ast.Expr() | ast.AugAssign() | ast.Return():
            yield ast.Pass()


def mutants(tree: ast.Module) -> Iterator[str]:
    """The module's source, once for each variation of each node."""
    for parent in list(ast.walk(tree)):
        for field, value in list(ast.iter_fields(parent)):
            children = value if isinstance(value, list) else [value]
            for place, child in enumerate(children):
                for wrong in variations(child):
                    changed = copy.copy(children)
                    changed[place] = wrong
                    setattr(parent, field, changed if isinstance(value, list) else wrong)
                    yield ast.unparse(tree)
                    setattr(parent, field, value)


def spec_accepts(source: str) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    code = 1
    try:
        exec(source, vars(gate))
        code = run_spec("-x")
    finally:
        os._exit(code)


def run_spec(*options: str) -> int:
    quiet = ["--noconftest", "-p", "no:terminal", "-p", "no:cacheprovider"]
    return pytest.main([str(SPEC), *quiet, *options])


def main() -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    tree = ast.parse(Path(gate.__file__).read_text())
    original = ast.unparse(tree)
    if run_spec() or not spec_accepts(original):
        sys.exit("The spec fails on the gate as it is.")
    sources = list(mutants(tree))
    survivors = [source for source in sources if spec_accepts(source)]
    for source in survivors:
        changed = set(source.splitlines()) ^ set(original.splitlines())
        print("Survived:", *changed, sep="\n")
    print(f"The spec caught {len(sources) - len(survivors)} of {len(sources)} mutants.")
    sys.exit(bool(survivors))


if __name__ == "__main__":
    main()
