"""Changes a module as the app imports it, so that an app pays only for what it uses."""

import importlib.util
import sys


class _Loader:
    def __init__(self, loader, run):
        self._loader, self._run = loader, run

    def __getattr__(self, name):
        return getattr(self._loader, name)

    def exec_module(self, module):
        self._run(self._loader, module)


class _Finder:
    def __init__(self, name, run):
        self._name, self._run, self._busy = name, run, False

    def find_spec(self, name, path=None, target=None):
        if name != self._name or self._busy:
            return None
        self._busy = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._busy = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._run)
        return spec


def instead_of_import(name, run):
    """`run(loader, module)` executes the module."""
    sys.meta_path.insert(0, _Finder(name, run))


def after_import(name, change):
    def run(loader, module):
        loader.exec_module(module)
        change(module)

    if name in sys.modules:
        change(sys.modules[name])
    else:
        instead_of_import(name, run)
