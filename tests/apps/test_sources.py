"""Which edits make the app a new bundle."""

import os
import sys

import pytest

from noworse.harness.spec.workspace import load_workspace
from noworse.harness.tasks.app.task import AppTask
from testkit.apps import UserApp

READS = 'open("{}").read()'
ON_PATH = "import sys, pathlib\nsys.path.insert(0, str(pathlib.Path(__file__).parent.parent{}))\n"


@pytest.fixture
def app(tmp_path, server, monkeypatch):
    """In a folder of a larger code base."""
    (root := tmp_path / "repo" / "service").mkdir(parents=True)
    monkeypatch.chdir(root)
    return UserApp(root, server)


def bundle(app):
    return AppTask(load_workspace(), "expense").source


def notices(app, name):
    path = app.root / name
    app.write()
    before = bundle(app)
    path.write_text(path.read_text() + "\n# More.")
    return bundle(app) != before


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (READS.format("examples.csv"), "examples.csv"),
        (READS.format("data/shots.jsonl"), "data/shots.jsonl"),
        ('FAQ = Path("faq").glob("*")', "faq/billing.tsv"),
        (READS.format("../prompts/system.txt"), "../prompts/system.txt"),
        ('Path(__file__).parent.parent / "prompts" / "system.txt"', "../prompts/system.txt"),
        (ON_PATH.format("") + "import json, shared", "../shared.py"),
        (ON_PATH.format("") + "from shared.prompts import A", "../shared/prompts.py"),
        (ON_PATH.format(' / "lib"') + "import shared", "../lib/shared.py"),
        ('import { ask } from "../lib/ask";', "../lib/ask.ts"),
        ('require("../lib")', "../lib/index.js"),
    ],
)
def test_an_edit_to_what_the_code_reads_or_imports_is_noticed(app, code, name):
    app.code(code, "more.py")
    app.file(name, "A = 1")
    assert notices(app, name)


def test_what_outside_code_reads_and_imports_is_followed(app):
    app.code(ON_PATH.format("") + "import shared", "more.py")
    app.code("import deeper", "../shared.py")
    app.code(READS.format("tone.md"), "../deeper.py")
    app.file("../tone.md", "Be brief.")
    assert notices(app, "../deeper.py") and notices(app, "../tone.md")


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
@pytest.mark.parametrize("way", ["PYTHONPATH", "pth", "finder", "link", "node_modules"])
def test_a_package_elsewhere_is_followed_however_the_app_finds_it(app, way):
    package = app.code("A = 1", "../../far/shared/__init__.py").parent.resolve()
    app.code('import shared\nrequire("shared")', "more.py")
    site = ".venv/lib/python3.12/site-packages"
    (app.root / ".venv/bin").mkdir(parents=True)
    (app.root / ".venv/bin/python").symlink_to(sys.executable)
    if way == "PYTHONPATH":
        app.env["PYTHONPATH"] = str(package.parent)
    elif way == "pth":
        app.file(f"{site}/shared.pth", f"{package.parent}\n")
    elif way == "finder":
        app.file(f"{site}/__editable___shared_finder.py", f"MAPPING = {{'shared': '{package}'}}")
    else:
        (app.root / "node_modules").mkdir()
        (app.root / ("shared" if way == "link" else "node_modules/shared")).symlink_to(package)
    assert notices(app, "../../far/shared/__init__.py")


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("", "export.csv"),
        ('open("calls.jsonl", "a")', "calls.jsonl"),
        ('LOG = "calls.jsonl"\nopen(LOG, "a")', "calls.jsonl"),
        ('frame.to_csv("out.csv")', "out.csv"),
        (READS.format("corpus/other.txt"), "corpus/cases.jsonl"),
        (READS.format("../.env"), "../.env"),
        (ON_PATH.format("") + "import json", "../other_service/main.py"),
        (ON_PATH.format("") + "import json", "../json/export.py"),
    ],
)
def test_what_the_app_only_writes_or_never_names_is_no_edit(app, code, name):
    app.code(code, "more.py")
    app.file(name, "A = 1")
    assert not notices(app, name)
