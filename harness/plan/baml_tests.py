"""The corpus as BAML test blocks: the file that is kept in baml_src/, or shards of every case."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from noworse.baml.compiler import compile_files
from noworse.baml.project import GENERATED_TESTS, Project
from noworse.core.errors import InputError, Where
from noworse.core.verdicts import Finding
from noworse.files.text import read_bytes, write_atomically
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.kinds import task_class
from noworse.testgen.blocks.write import HEADER, Suite, generated_tests, shards


@dataclass(frozen=True)
class Export:
    place: Path
    files: dict[Path, str | None]
    """What each file should hold. None for one that should be gone."""
    count: int
    findings: tuple[Finding, ...]
    project: Project

    def stale(self) -> list[Path]:
        return [path for path, text in self.files.items() if _content(path) != _bytes(text)]

    def write(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if (text := self.files[path]) is None:
                path.unlink()
                continue
            if path.parent == self.project.folder:
                # A file that did not compile would break the user's own build.
                compile_files(path.parent, self.project.essential_files() | {path.name: text})
            write_atomically(path, text)


def export(workspace: Workspace, names: Sequence[str], out: Path | None) -> Export:
    named = make_plans(workspace, Selection(names)) if names else []
    if out is None:
        return _one_file(workspace, named, workspace.root / "baml_src")
    return _sharded(workspace, _of_baml(named) if names else _every_plan(workspace, []), out)


def refresh_tests(workspace: Workspace, plans: Sequence[Plan]) -> list[Finding]:
    """For `migrate`, which must not add a file to the user's source, nor stop for this one."""
    if not _of_baml(plans):
        return []
    source = _project(workspace, plans).folder
    try:
        folder = source if (source / GENERATED_TESTS).exists() else workspace.state
        tests = _one_file(workspace, plans, folder)
        tests.write(tests.stale())
    except (InputError, OSError) as error:
        message = f"The test blocks were not refreshed. {error}"
        return [Finding(code="tests_stale", severity="warning", message=message)]
    return list(tests.findings) if folder == source else []


def _every_plan(workspace: Workspace, made: Sequence[Plan]) -> list[Plan]:
    """Each BAML migration, in the order of the spec. A corpus that was read is not read again."""
    names = [
        name
        for name in workspace.spec.migrations
        if task_class(workspace, name).has_test_blocks and not _is_blank(workspace, name)
    ]
    plans = {plan.name: plan for plan in made}
    if missing := [name for name in names if name not in plans]:
        plans |= {plan.name: plan for plan in make_plans(workspace, Selection(missing))}
    return [plans[name] for name in names]


def _is_blank(workspace: Workspace, name: str) -> bool:
    """Whether its corpus is still the empty file that `init` left."""
    return all(path.is_file() and not path.stat().st_size for path in workspace.corpus_paths(name))


def _of_baml(plans: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in plans if plan.task.has_test_blocks]


def _project(workspace: Workspace, plans: Sequence[Plan]) -> Project:
    for plan in plans:
        if plan.task.test_project:
            return plan.task.test_project
    raise InputError(
        "None of these migrations has both a BAML function and cases.",
        "Add cases. A chat workflow needs no test blocks.",
        workspace.where("migrations"),
    )


def _suites(plans: Sequence[Plan]) -> list[Suite]:
    detectors = (plan.spec.redact.detector(plan.workspace.root) for plan in plans)
    return [
        Suite(
            plan.name,
            plan.task.signature,
            plan.corpus,
            plan.scorer.shared_rules,
            detector.is_personal,
        )
        for plan, detector in zip(plans, detectors, strict=True)
    ]


def _one_file(workspace: Workspace, made: Sequence[Plan], folder: Path) -> Export:
    plans = _every_plan(workspace, made)
    project = _project(workspace, plans)
    blocks = generated_tests(_suites(plans), folder, [test.name for test in project.tests])
    path = folder / GENERATED_TESTS
    return Export(path, {path: blocks.text}, blocks.count, blocks.findings, project)


def _sharded(workspace: Workspace, plans: Sequence[Plan], out: Path) -> Export:
    project = _project(workspace, plans)
    if out.resolve().is_relative_to(project.folder.resolve()):
        problem = "Shards inside baml_src/ would declare everything twice."
        raise InputError(problem, "Give --out another folder.", Where(str(out)))
    folders = (out / f"shard_{number:03}" / "baml_src" for number in count(1))
    written = list(shards(suites := _suites(plans), folders))
    files: dict[Path, str | None] = dict.fromkeys(_earlier_shards(out))
    sources = project.essential_files()
    private = any(c.imported or s.holds_personal_data(c) for s in suites for c in s.cases)
    for folder, blocks in written:
        # The tests go first: their header marks the folder as ours, even after a crash.
        files[folder / GENERATED_TESTS] = blocks.text
        files |= {folder / name: text for name, text in sources.items()}
        if private:
            files[folder.parent / ".gitignore"] = "*\n"
    findings = tuple(finding for _, blocks in written for finding in blocks.findings)
    return Export(out, files, sum(blocks.count for _, blocks in written), findings, project)


def _earlier_shards(out: Path) -> list[Path]:
    found = []
    for folder in sorted(out.glob("shard_[0-9]*/baml_src")):
        sources = sorted(folder.rglob("*.baml"))
        if sources and not (_content(folder / GENERATED_TESTS) or b"").startswith(HEADER.encode()):
            problem = "This folder was not written by `noworse testgen`."
            raise InputError(problem, "Give --out another folder.", Where(str(folder)))
        found += sources
    return found


def _content(path: Path) -> bytes | None:
    return read_bytes(path).replace(b"\r\n", b"\n") if path.exists() else None


def _bytes(text: str | None) -> bytes | None:
    """Line ends do not count, since git may have changed them."""
    return None if text is None else text.replace("\r\n", "\n").encode()
