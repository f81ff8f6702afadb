"""Python imports this at its start, in every process of an app that noworse runs.

The files in this folder run in the app's own Python, which may be as old as 3.9 and has no noworse.
"""

import importlib.machinery
import importlib.util
import os
import sys

import noworse_booking
import noworse_replace


def _run_the_next() -> None:
    """This module hides any other of its name. Those before it on the path have had their turn."""
    here = os.path.dirname(__file__)  # noqa: PTH120 (pathlib is slow to import)
    later = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


noworse_booking.install()
noworse_replace.install()
_run_the_next()
