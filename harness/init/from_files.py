"""`init --from`: a project from logs, or from a promptfoo configuration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError, Where
from noworse.harness.init.from_logs import LogSurvey
from noworse.harness.init.from_promptfoo import PromptfooSurvey
from noworse.harness.init.scaffold import Scaffold, refuse_project
from noworse.logs.sources import read_entries


def init_from(root: Path, files: Sequence[Path], model: str | None, sample: int | None) -> Scaffold:
    refuse_project(root)
    for path in files:
        if config := promptfoo_config(path):
            if len(files) > 1:
                problem = "A promptfoo configuration starts a project by itself."
                raise InputError(problem, "Add the rest with `noworse import`.", Where(str(path)))
            return PromptfooSurvey(config, path, root, model).project.write(root, sample)
    return LogSurvey(files, model).project.write(root, sample)


def promptfoo_config(path: Path) -> dict[str, Any] | None:
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return None
    _, first = next(read_entries(path, len), ("", None))
    return first if isinstance(first, dict) and first.keys() & {"tests", "providers"} else None
