"""Stored calls to a hub model belong to its converted file."""

import os
import shutil
import subprocess
import sys

from testkit.project import Ran
from tests.providers.local import tiny
from tests.providers.local.hub import Hub

MIGRATE = [sys.executable, "-c", "from noworse.harness.cli import main; main()", "migrate"]


def test_calls_are_not_reused_once_the_converted_file_is_replaced(project, cache, tmp_path):
    project.models["new"]["local"] = "acme/tiny"
    project.baml = project.baml.replace('model "new"', 'model "new"\n max_tokens 2')
    project.cases = project.cases[:10]
    project.migration["repeats"] = 1
    project.write()
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}

    def reused():
        own = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hub")}
        command = [*MIGRATE, "--json", "--exhaustive"]
        done = subprocess.run(command, env=env | own, capture_output=True, text=True, check=False)
        return Ran(done.returncode, done.stdout, done.stderr).candidate["reused"]

    with Hub(tiny.files()) as hub:
        assert (reused(), reused()) == (0, 10)
        [converted] = cache.glob("*.gguf")
        shutil.copy2(converted, tmp_path / "other").replace(converted)
        assert reused() == 0
        converted.unlink()
        assert reused() == 0
        hub.shutdown()
