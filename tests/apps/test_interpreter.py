"""`python:` names the app's interpreter."""

import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "named", [sys.executable, sys.prefix, "own/bin/python", "own"], ids=range(4)
)
def test_it_may_be_a_program_or_its_environment(app, named):
    Path(app.root, "own").symlink_to(sys.prefix)
    app.app["python"] = named
    assert (app.run("check").code, app.migrate().code) == (0, 0)


def test_one_that_does_not_exist_is_named(app):
    app.app["python"] = "gone/python"
    ran = app.run("check")
    assert (ran.code, "`gone/python`, which is no program" in ran.text) == (2, True)
