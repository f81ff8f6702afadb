"""Each feature through each interface that users call, on a small and a large project.

With --million, instead: 100,000 cases against 10,000, and a million calls.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.model_server import serving
from benchmarks.workload import NOWORSE, Measured, measure, print_table, write_app, write_project

MIGRATE = (NOWORSE, "migrate", "--exhaustive", "--json")
API = "import noworse; noworse.migrate(exhaustive=True, fresh=True)"
PYTEST = (sys.executable, "-m", "pytest", "--noworse", "--disable-plugin-autoload", "-p", "noworse")
"""The plugins that come with our tests' own libraries would take longer than all the rest."""
ANY_VERDICT = (0, 1, 3)


def features(root: Path, cases: int) -> Iterator[tuple[str, Measured]]:
    def run(*command: object, project: str = "plain") -> Measured:
        return measure(*command, cwd=root / project, ok=ANY_VERDICT)

    with serving() as url, serving(padding=2000) as wordy:
        write_project(root / "plain", url, cases, max_repeats=1)
        write_project(root / "prompts", url, cases, words=5000)
        write_project(root / "replies", wordy, cases)
        write_project(root / "many", url, cases // 10, candidates=20)
        write_app(root / "app", url, cases, max_repeats=1)
        yield "`check`", run(NOWORSE, "check")
        yield "`testgen --out`", run(NOWORSE, "testgen", "--out", "shards")
        yield "`migrate`", run(*MIGRATE)
        yield "`migrate`, all from the store", run(*MIGRATE)
        yield "`report`", run(NOWORSE, "report", "--budget", "cost_ratio=2", "--html", "r.html")
        yield "`noworse.migrate()`", run(sys.executable, "-c", API)
        yield "`pytest --noworse`, from the store", run(*PYTEST)
        yield "`migrate`, prompts of 20 KB", run(*MIGRATE, project="prompts")
        yield "`migrate`, replies of 10 KB", run(*MIGRATE, project="replies")
        yield "`migrate`, 20 candidates on a tenth of the cases", run(*MIGRATE, project="many")
        yield "an app: `check`", run(NOWORSE, "check", project="app")
        yield "an app: `migrate`, with the app's own CPU", run(*MIGRATE, project="app")
        yield "an app: `pytest --noworse`, from the store", run(*PYTEST, project="app")


def growth(root: Path) -> Iterator[list[str]]:
    with serving() as url:
        for cases, repeats in ((10_000, 1), (100_000, 1), (100_000, 5)):
            folder = write_project(root / f"{cases}x{repeats}", url, cases, repeats=repeats)
            ran = measure(*MIGRATE, cwd=folder)
            sizes = [f"{cases:,}", f"{2 * cases * repeats:,}"]
            yield [*sizes, f"{ran.cpu:.1f}", f"{ran.wall:.1f}", f"{ran.megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true")
    million = parser.parse_args().million
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        if million:
            print_table(["cases", "calls", "CPU s", "wall s", "MB"], list(growth(root)))
            return
        small, large = (dict(features(root / str(cases), cases)) for cases in (100, 5000))
    rows = [
        [name, f"{ran.cpu:.2f}", f"{large[name].cpu:.2f}", f"{large[name].megabytes:.0f}"]
        for name, ran in small.items()
    ]
    print_table(["", "CPU s, 100 cases", "CPU s, 5,000 cases", "MB"], rows)


if __name__ == "__main__":
    main()
