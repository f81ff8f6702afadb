"""`pytest --noworse`: a test for each candidate of each migration.

pytest loads this file on every run in the user's environment, so at the top it imports nothing
that pytest has not loaded already.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from noworse.core.results import MigrationResult
    from noworse.harness.spec.workspace import Workspace

_SPEC = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("noworse")
    group.addoption(
        "--noworse", action="store_true", help="Run each candidate as a test. Calls models."
    )
    group.addoption(
        "--noworse-spec",
        metavar="FILE",
        help="The spec for --noworse. Default: migrations.yaml in this folder or above it.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("noworse"):
        return
    from noworse.harness.spec.workspace import find_spec

    if not (spec := config.getoption("noworse_spec") or find_spec()):
        raise pytest.UsageError("--noworse found no migrations.yaml. Name it with --noworse-spec.")
    config.stash[_SPEC] = Path(spec).resolve()
    config.addinivalue_line("markers", "noworse: gates a candidate, and so calls models")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    spec = parent.config.stash.get(_SPEC, None)
    if spec and spec == file_path.resolve() and parent.session.isinitpath(file_path):
        return SpecFile.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    """The spec seldom lies under `testpaths`, so it is added unless it was named as an argument."""
    spec = session.config.stash.get(_SPEC, None)
    if spec and not any(Path(arg.split("::")[0]).resolve() == spec for arg in session.config.args):
        items.extend(session.genitems(SpecFile.from_parent(session, path=spec)))


class SpecFile(pytest.File):
    def collect(self) -> Iterator["Migration"]:
        from noworse.core.errors import NoworseError
        from noworse.core.formatting import plain
        from noworse.harness.spec.workspace import load_workspace

        try:
            workspace = load_workspace(self.path)
        except NoworseError as error:
            raise self.CollectError(plain(str(error))) from None
        named = {part for arg in self.config.args for part in arg.split("::")[1:2]}
        for name, spec in workspace.spec.migrations.items():
            if name in named or not spec.manual:
                migration = Migration.from_parent(self, name=name)
                migration.workspace = workspace
                yield migration


class Migration(pytest.Collector):
    workspace: "Workspace"

    def collect(self) -> Iterator["Candidate"]:
        choices = self.workspace.spec.migrations[self.name].candidates
        if not choices:
            raise self.CollectError(f"`{self.name}` has no candidate. List one, or set `manual`.")
        for choice in choices:
            candidate = Candidate.from_parent(self, name=choice.label)
            candidate.add_marker("noworse")
            yield candidate

    @cached_property
    def outcome(self) -> "MigrationResult | str":
        """One run for all the selected candidates, or why there could be none."""
        from filelock import FileLock

        from noworse import NoworseError, migrate

        selected = [item.name for item in self.session.items if item.parent is self]
        try:
            # Under pytest-xdist, a second worker waits and then reuses the first one's calls.
            with FileLock(self.workspace.state / "pytest.lock"):
                run = migrate(self.name, spec=self.path, candidates=selected, optimize=False)
        except NoworseError as error:
            return str(error)
        return run.migrations[0]


class Candidate(pytest.Item):
    def runtest(self) -> None:
        from noworse.core.formatting import plain

        assert isinstance(self.parent, Migration)
        outcome = self.parent.outcome
        if isinstance(outcome, str):
            pytest.fail(plain(outcome), pytrace=False)
        decision = next(each.decision for each in outcome.candidates if each.name == self.name)
        if decision.verdict != "pass":
            reasons = "\n".join(decision.reasons)
            pytest.fail(plain(f"{decision.verdict.upper()}: {reasons}"), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, " to ".join(node.name for node in self.listchain()[-2:])
