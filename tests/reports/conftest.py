import pytest
from click.testing import CliRunner

from noworse.files.text import private_folder
from noworse.harness.cli import cli
from noworse.harness.runner.store import Store

SPEC = """\
migrations:
  expense: {function: Extract, corpus: cases.jsonl, budget: {accuracy_drop: 0.05}}
"""


class Archive:
    """A project with stored runs, and the report command inside it."""

    def __init__(self, root):
        self.root = root
        (root / "migrations.yaml").write_text(SPEC)

    def keep(self, *runs):
        with Store(private_folder(self.root / ".noworse")) as store:
            for run in runs:
                store.put_run(run)

    def report(self, *arguments):
        return CliRunner().invoke(cli, ["report", *map(str, arguments)], env={"COLUMNS": "80"})

    def export(self, run, option):
        self.keep(run)
        result = self.report("--run", run.run, option, "out/report")
        assert result.exit_code == run.exit_code, result.output
        return (self.root / "out/report").read_text(encoding="utf-8")


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Archive(tmp_path)
