"""Show that a new model is no worse than the one it replaces."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from noworse.core.errors import InputError, NoworseError
    from noworse.core.results import RunResult
    from noworse.core.verdicts import Check, Decision, Verdict
    from noworse.harness.api import Results, judge, migrate
    from noworse.harness.rollout.actions import Action
    from noworse.harness.rollout.answers import Answer, Unanswered
    from noworse.harness.rollout.router import Router

__all__ = [
    "Action",
    "Answer",
    "Check",
    "Decision",
    "InputError",
    "NoworseError",
    "Results",
    "Router",
    "RunResult",
    "Unanswered",
    "Verdict",
    "judge",
    "migrate",
]

# In a checkout, `harness`, `optimizer` and `testgen` stand beside this folder, with links to them
# inside it for mypy and import-linter. A zip download, or git on Windows, has no such links.
if not Path(__file__).with_name("harness").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Each name loads on first use: this file runs inside users' apps, and in every pytest run.
_HOMES = {
    "noworse.core.errors": ("InputError", "NoworseError"),
    "noworse.core.results": ("RunResult",),
    "noworse.core.verdicts": ("Check", "Decision", "Verdict"),
    "noworse.harness.api": ("Results", "judge", "migrate"),
    "noworse.harness.rollout.actions": ("Action",),
    "noworse.harness.rollout.answers": ("Answer", "Unanswered"),
    "noworse.harness.rollout.router": ("Router",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'noworse' has no attribute {name!r}")
