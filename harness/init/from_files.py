"""`init --from`: a project from logs."""

from collections.abc import Sequence
from pathlib import Path

from noworse.harness.init.from_logs import LogSurvey
from noworse.harness.init.scaffold import Scaffold, refuse_project


def init_from(root: Path, files: Sequence[Path], model: str | None, sample: int | None) -> Scaffold:
    refuse_project(root)
    return LogSurvey(files, model).project.write(root, sample)
