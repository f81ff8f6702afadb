"""Changes a module as the app imports it, so that an app pays only for what it uses."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _Loader:
    def __init__(self, loader: Any, run: Callable[[Any, ModuleType], None]) -> None:
        self._loader, self._run = loader, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._run(self._loader, module)


class _Finder:
    def __init__(self, name: str, run: Callable[[Any, ModuleType], None]) -> None:
        self._name, self._run, self._busy = name, run, False
        self._last = name.rpartition(".")[2]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self._busy or name.rpartition(".")[2] != self._last:
            return None
        self._busy = True
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._busy = False
        if not (spec and spec.loader and (name == self._name or self._is_its_file(spec.origin))):
            return None
        spec.loader = _Loader(spec.loader, self._run)  # type: ignore[assignment]
        return spec

    def _is_its_file(self, origin: str | None) -> bool:
        """With two folders on the path, one file is both `pay` and `src.pay`."""
        stem = os.path.join(*self._name.split("."))  # noqa: PTH118 (pathlib is slow to import)
        places = (f"{each or '.'}{os.sep}{stem}" for each in sys.path)
        files = (place + end for place in places for end in (".py", f"{os.sep}__init__.py"))
        return os.path.realpath(origin or "") in map(os.path.realpath, files)


def instead_of_import(name: str, run: Callable[[Any, ModuleType], None]) -> None:
    """`run(loader, module)` executes the module."""
    sys.meta_path.insert(0, _Finder(name, run))


def after_import(name: str, change: Callable[[ModuleType], None]) -> None:
    def run(loader: Any, module: ModuleType) -> None:
        loader.exec_module(module)
        change(module)

    if name in sys.modules:
        change(sys.modules[name])
    else:
        instead_of_import(name, run)
