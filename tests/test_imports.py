"""Rules about imports that import-linter cannot state."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
REQUIRED = [*PROJECT["dependencies"], *chain(*PROJECT["optional-dependencies"].values())]
OURS = {"noworse", "testkit", "tests", "benchmarks"}
OURS |= {path.stem for path in (CHECKOUT / "harness/tasks/app/assets/python").glob("*.py")}


def imported_in(*folders):
    """Every dotted name that these folders import, inside functions too."""
    for path in (path for folder in folders for path in (CHECKOUT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names):
                    yield from (each.name for each in names)
                case ast.ImportFrom(module, names, 0):
                    yield from (f"{module}.{each.name}" for each in names)


def package_names(requirements):
    return {re.match(r"[\w.-]+", each)[0].lower().replace("_", "-") for each in requirements}


def packages_used_in(*folders):
    modules = {name.partition(".")[0] for name in imported_in(*folders)}
    # Several packages share the name `google`.
    installed = {**packages_distributions(), "google": ["google-genai"]}
    others = modules - sys.stdlib_module_names - OURS
    return package_names(installed.get(module, [module])[0] for module in others)


def test_the_source_imports_exactly_the_packages_that_are_declared():
    used = packages_used_in(*PYPROJECT["tool"]["setuptools"]["package-dir"].values())
    # Only pytest itself loads the plugin that imports it.
    assert used - {"pytest"} == package_names(REQUIRED)


def test_whatever_tests_and_benchmarks_import_is_declared():
    declared = package_names([*REQUIRED, *PYPROJECT["dependency-groups"]["dev"]])
    # `make bench` installs these into an environment of their own.
    rivals = {"inspect-ai", "pydantic-evals"}
    assert packages_used_in("tests", "testkit", "benchmarks") - declared - rivals == set()


def test_no_test_module_or_conftest_is_imported():
    names = imported_in("tests")
    assert [name for name in names if ".test_" in name or ".conftest" in name] == []
