"""The user's own Python: finding a function by its name, and judging an answer with one."""

import importlib
import sys
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from noworse.core.cases import Case, Miss, PythonRule
from noworse.core.errors import InputError, Where
from noworse.testgen.assertions.outages import is_outage, with_retries

RuleCheck = Callable[[Any, Case | None], Miss | None]


def import_function(ref: str, root: str, where: Where | None = None) -> Callable[..., Any]:
    """The function that `module:function` names, looked for in `root` first."""
    module, _, name = ref.partition(":")
    remedy = f"Write `module:function`, with the module in {root} or installed."
    if root not in sys.path:
        # It stays, since the user's code may import its neighbours only when it is called.
        sys.path.insert(0, root)
    try:
        function = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        if not isinstance(error, ImportError | AttributeError):
            remedy = f"`{module}` was found. Fix what stops it from loading."
        problem = f"`{ref}` cannot be imported: {error_text(error)}."
        raise InputError(problem, remedy, where) from None
    if not callable(function):
        raise InputError(f"`{ref}` is not a function.", remedy, where)
    return function  # type: ignore[no-any-return]


def python_check(rule: PythonRule, root: str) -> RuleCheck:
    function = import_function(rule.ref, root, rule.where)

    def check(value: Any, case: Case | None) -> Miss | None:
        try:
            # A copy, so that a rule that sorts or pops changes no other rule's verdict.
            verdict = function(deepcopy(value), case)
        except AssertionError as error:
            return Miss(rule.name, rule.ref, str(error) or None)
        except (Exception, SystemExit) as error:
            return Miss(rule.name, rule.ref, error=error_text(error), outage=is_outage(error))
        # Text, a tuple or a coroutine is truthy whatever it says. NumPy's booleans equal Python's.
        if hasattr(verdict, "__len__") or verdict not in (True, False):
            told = f"it returned {type(verdict).__name__}, not True or False"
            return Miss(rule.name, rule.ref, error=told)
        return None if verdict else Miss(rule.name, rule.ref, value)

    return with_retries(check)


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
