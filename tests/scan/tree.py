"""A code base to scan."""

import json

from click.testing import CliRunner

from noworse.harness.cli import cli


class Tree:
    """A code base in the working directory, scanned on a fixed day."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def run(self, *arguments, on="2027-01-02"):
        return CliRunner().invoke(cli, ["scan", "--as-of", on, *arguments])

    def uses(self, *arguments, **options):
        result = self.run("--json", *arguments, **options)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)["models"]

    def column(self, *names, arguments=()):
        rows = [tuple(use[name] for name in names) for use in self.uses(*arguments)]
        return rows if len(names) > 1 else [row[0] for row in rows]
