"""The package as users get it. These build and install it, so they run with `-m installs`."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.installs

CHECKOUT = Path(__file__).parent.parent
SHIPPED = ("harness", "optimizer", "testgen")


def run(*command, cwd=None):
    env = {key: value for key, value in os.environ.items() if key != "VIRTUAL_ENV"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", CHECKOUT, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(shutil.which("uv"), "build", "--out-dir", folder, clone)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_tracked_source_file_under_one_name(clone, wheel):
    tracked = run("git", "ls-files", "noworse", *SHIPPED, cwd=clone).splitlines()
    files = [name for name in tracked if (clone / name).is_file()]
    expected = {f"noworse/{name.removeprefix('noworse/')}" for name in files}
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in n} == expected


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_a_migration_beside_a_users_own_modules(project, clone, wheel, source):
    venv = project.root / "venv"
    run("uv", "venv", venv)
    run("uv", "pip", "install", "-p", venv, wheel if source == "wheel" else f"git+file://{clone}")
    for name in SHIPPED:
        project.file(f"{name}.py", "raise SystemExit('the wrong module was loaded')\n")
    project.file("rules.py", "def sane(result, case):\n    return result['total'] > 0\n")
    project.migration["assert"] = {"sane": {"type": "python", "ref": "rules:sane"}}
    project.write()
    document = json.loads(run(venv / "bin/noworse", "migrate", "--json"))
    assert document["migrations"][0]["verdict"] == "pass"
    run(
        venv / "bin/python",
        "-c",
        "import noworse.optimizer.gepa_adapter, noworse.testgen.audit.suite",
    )

    (demo := project.root / "demo").mkdir()
    run(venv / "bin/noworse", "init", "--demo", cwd=demo)
    assert "expense: PASS" in run(venv / "bin/noworse", "check", cwd=demo)
