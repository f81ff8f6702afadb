"""What a Ray worker is sent, so that it can make a plan's calls without the project's folder."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.errors import InputError, Where
from noworse.files.text import read_bytes
from noworse.harness.cluster.driver import Cluster
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.progress import Progress
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace, load_workspace
from noworse.harness.tasks.interface import CallableModel, Task
from noworse.harness.tasks.kinds import load_tasks

_NOWHERE = Where("")


def cluster_for(plan: Plan, address: str | None, progress: Progress) -> Cluster | None:
    return None if address is None else Cluster(address, PlanPacker(plan), progress)


@dataclass(frozen=True)
class _Recipe:
    spec: Path
    migration: str
    choice: CandidateSpec | None
    """None for the incumbent."""
    bundle: Bundle
    files: dict[Path, bytes]
    variables: dict[str, str | None] = field(repr=False)
    """Those that were read to build the model, keys included. None for one that is not set."""

    def model(self) -> CallableModel:
        node = f"The Ray node {socket.gethostname()}"
        with TemporaryDirectory() as folder:
            try:
                model = _built(self._task(Path(folder)), self.choice, self.bundle)
            except InputError as error:
                problem = f"{node} cannot build {self.bundle.name}: {error}"
                raise InputError(problem.replace(folder, "")) from None
            finally:
                # Anyone could make the folder again once it is gone, and put modules in it.
                sys.path[:] = [each for each in sys.path if not each.startswith(folder)]
        if model.bundle.digest != self.bundle.digest:
            parts = " and ".join(self.bundle.differences(model.bundle))
            raise InputError(
                f"{node} would call {self.bundle.name} with another {parts}.",
                "Give every node the same noworse, and the same source for each `validator`.",
            )
        return model

    def _task(self, folder: Path) -> Task:
        for path, content in self.files.items():
            _under(folder, path).parent.mkdir(parents=True, exist_ok=True)
            _under(folder, path).write_bytes(content)
        # A tool's validator is the user's code, which is not sent. The node may share the folder.
        if str(self.spec.parent) not in sys.path:
            sys.path.append(str(self.spec.parent))
        workspace = load_workspace(_under(folder, self.spec))
        merged = workspace.env | self.variables
        env = {name: value for name, value in merged.items() if value is not None}
        return _task_of(replace(workspace, env=env), self.migration)


class _Watched(dict[str, str]):
    """An environment that notes what is asked of it, so that no other secret is sent."""

    def __init__(self, env: dict[str, str]) -> None:
        super().__init__(env)
        self.asked: dict[str, str | None] = {}

    def get(self, name: str, default: Any = None) -> Any:
        self.asked[name] = super().get(name)
        return super().get(name, default)


class PlanPacker:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._env = _Watched(plan.workspace.env)

    def recipe(self, model: CallableModel) -> _Recipe | None:
        """None for a model that is not doing the task, as in reflection."""
        plan, bundle = self._plan, model.bundle
        task, spec = self._task, _absolute(plan.workspace.path)
        choices = sorted(plan.choices, key=lambda choice: not bundle.name.startswith(choice.label))
        for choice in [None] if model.role == "incumbent" else choices:
            self._env.asked = {}
            with suppress(InputError):
                if _built(task, choice, bundle).bundle.digest == bundle.digest:
                    return _Recipe(spec, plan.name, choice, bundle, self._files, self._env.asked)
        return None

    def case(self, case: Case) -> Case:
        given = self._plan.task.portable(case.input)
        return Case(id="", input=given, digest="", where=_NOWHERE, tool_results=case.tool_results)

    @cached_property
    def _task(self) -> Task:
        return _task_of(replace(self._plan.workspace, env=self._env), self._plan.name)

    @cached_property
    def _files(self) -> dict[Path, bytes]:
        workspace, spec = self._plan.workspace, self._plan.spec
        names = [workspace.path.name, spec.incumbent and spec.incumbent.prompt]
        names += [ref for tool in spec.tools.values() for ref in _schema_refs(tool.assertions)]
        paths = [workspace.root / name for name in names if name]
        files = {path: read_bytes(path) for path in paths if path.is_file()}
        return {_absolute(path): text for path, text in (files | self._plan.task.files()).items()}


def _task_of(workspace: Workspace, migration: str) -> Task:
    return load_tasks(workspace, [migration])[migration]


def _built(task: Task, choice: CandidateSpec | None, bundle: Bundle) -> CallableModel:
    if choice is None:
        return task.incumbent()
    return task.revised(choice, bundle)


def _absolute(path: Path) -> Path:
    """Links are not followed, since the spec's own paths have to lead to the copies."""
    return Path(os.path.normpath(path.absolute()))


def _under(folder: Path, path: Path) -> Path:
    return folder.joinpath(*path.parts[1:])


def _schema_refs(assertions: Any) -> Iterator[str]:
    if isinstance(assertions, dict):
        for key, value in assertions.items():
            yield from [str(value)] if key == "schema_ref" else _schema_refs(value)
    elif isinstance(assertions, list):
        for each in assertions:
            yield from _schema_refs(each)
