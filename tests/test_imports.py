"""Rules about imports that import-linter cannot state."""

import ast
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent


def imported_in(*folders):
    """Every dotted name that these folders import, inside functions too."""
    for path in (path for folder in folders for path in (CHECKOUT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names):
                    yield from (each.name for each in names)
                case ast.ImportFrom(module, names, 0):
                    yield from (f"{module}.{each.name}" for each in names)


def test_no_test_module_or_conftest_is_imported():
    names = imported_in("tests")
    assert [name for name in names if ".test_" in name or ".conftest" in name] == []
