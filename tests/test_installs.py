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


@pytest.fixture(params=["links as text", "links left out"])
def download(request, clone, tmp_path):
    """The repository as it comes out of a zip file, which depends on what unpacks it."""
    archive, folder = tmp_path / "main.zip", tmp_path / "download"
    run("git", "archive", "--output", archive, "HEAD", cwd=clone)
    with zipfile.ZipFile(archive) as files:
        keep_links = request.param == "links as text"
        names = [name for name in files.namelist() if keep_links or not (clone / name).is_symlink()]
        files.extractall(folder, names)
    return folder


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
    assert "expense: READY" in run(venv / "bin/noworse", "check", cwd=demo)


@pytest.mark.parametrize("how", [["."], ["--editable", "."]], ids=["plain", "editable"])
def test_an_install_from_a_zip_download_works_in_its_folder_and_elsewhere(
    project, clone, download, how
):
    programs = project.root / "venv/bin"
    run("uv", "venv", programs.parent)
    run("uv", "pip", "install", "-p", programs.parent, *how, cwd=download)
    python, spec = programs / "python", project.write()
    run(python, "-m", "harness.testgen", "--check", cwd=download)
    for output in (
        run(python, "-m", "harness.cli", "--spec", spec, "--json", cwd=download),
        run(programs / "noworse", "migrate", "--json"),
    ):
        assert json.loads(output)["migrations"][0]["verdict"] == "pass"

    (demo := project.root / "demo").mkdir()
    run(programs / "noworse", "init", "--demo", cwd=demo)
    for name in ("baml_src/expense.baml", "corpus/expense.jsonl"):
        assert (demo / name).read_bytes() == (clone / name).read_bytes()
    assert "expense: READY" in run(programs / "noworse", "check", cwd=demo)
