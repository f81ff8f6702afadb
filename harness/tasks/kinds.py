"""The kinds of task, each under the key of a migration that asks for it."""

from collections import defaultdict
from collections.abc import Iterable
from pkgutil import resolve_name

from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import Task

# By name, so that a project pays for loading only the kinds that it has.
KINDS = {
    "function": "noworse.harness.tasks.baml.task:BamlTask",
    "chat": "noworse.harness.tasks.chat.task:ChatTask",
    "app": "noworse.harness.tasks.app.task:AppTask",
}


def task_class(workspace: Workspace, migration: str) -> type[Task]:
    spec = workspace.spec.migrations[migration]
    [key] = (key for key in KINDS if getattr(spec, key) is not None)
    kind: type[Task] = resolve_name(KINDS[key])
    return kind


def load_tasks(workspace: Workspace, migrations: Iterable[str]) -> dict[str, Task]:
    by_kind = defaultdict(list)
    for name in migrations:
        by_kind[task_class(workspace, name)].append(name)
    loaded = (task for kind, names in by_kind.items() for task in kind.load(workspace, names))
    return {task.migration: task for task in loaded}
