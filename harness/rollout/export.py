"""A PASS, written out with all that a router needs and no secret."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from noworse.baml.project import Project
from noworse.core.cases import Assertion, Expression, PythonRule
from noworse.core.errors import InputError, Where
from noworse.files.text import write_atomically
from noworse.harness.plan.proof import Proof
from noworse.harness.rollout.permits import permit_of, standing_proof
from noworse.harness.rollout.release import FORMAT, Release
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.baml.task import BamlTask
from noworse.harness.tasks.interface import SHORTEST_SECRET, CallableModel
from noworse.testgen.corpus.assert_field import read_assertions

_SECRET_NAME = re.compile(r"(?i)key|auth|token$|secret|password|credentials_content|cookie")
_SECRET_IN_URL = re.compile(r"(?i)^\w+://([^/]*@|.*[?&][\w-]*(key|token|secret|sig|code)=)")


def export(workspace: Workspace, name: str, candidate: str | None, path: Path | None) -> Path:
    proof = standing_proof(workspace, name, candidate)
    plan, models = proof.plan, (proof.plan.incumbent, proof.model())
    sides = zip(("incumbent", "candidate"), (None, proof.choice), models, strict=True)
    task = plan.task
    release = Release(
        format=FORMAT,
        migration=name,
        permit=permit_of(proof),
        spec={"models": _models(proof, models), "migrations": {name: _migration(proof)}},
        baml={side: _source(task, choice, model) for side, choice, model in sides}
        if isinstance(task, BamlTask)
        else {},
    )
    text = release.text()
    keys = {secret for model in models for secret in model.secrets}
    for variable, value in workspace.env.items():
        if value in keys and len(value) >= SHORTEST_SECRET and value.encode() in text:
            raise InputError(f"The value of {variable} is in a prompt or the spec.", "Take it out.")
    path = path or workspace.root / f"{name}.release.json"
    write_atomically(path, text)
    return path


def _models(proof: Proof, targets: tuple[CallableModel, CallableModel]) -> dict[str, Any]:
    workspace = proof.plan.workspace
    used = [workspace.catalog.entry(each.bundle.provider, each.bundle.model) for each in targets]
    models = {
        key: entry.model_dump(mode="json", exclude_none=True)
        for key, entry in workspace.spec.models.items()
        if any(entry is each for each in used)
    }
    for key, entry in models.items():
        if _SECRET_IN_URL.search(entry.get("base_url", "")):
            problem = f"The `base_url` of `{key}` holds a secret, so nothing was exported."
            raise InputError(problem, "Use `api_key_env`.", workspace.where("models", key))
    return models


def _migration(proof: Proof) -> dict[str, Any]:
    spec = proof.plan.spec
    kept = {"function", "budget", "timeout", "redact", "rollout"}
    common = spec.model_dump(mode="json", include=kept, exclude_none=True)
    common |= {"corpus": [], "tools": {name: _tool(proof, name) for name in spec.tools}}
    if not (spec.chat and spec.incumbent):
        return common
    old, new = proof.plan.incumbent.bundle.params, proof.winner.side.bundle.params
    result = {key: value for key, value in old.items() if key == "response_format"}
    return common | {
        "chat": {"params": result, "max_turns": spec.chat.max_turns},
        "incumbent": {"model": spec.incumbent.model, "params": old},
        "candidates": [{"model": proof.choice.model, "params": dict.fromkeys(old) | new}],
    }


def _tool(proof: Proof, name: str) -> dict[str, Any]:
    """With the schemas that its rules refer to written in place."""
    tool, root = proof.plan.spec.tools[name], proof.plan.workspace.root
    rules = read_assertions(tool.assertions, Where(name), root)
    settings = tool.model_dump(mode="json", exclude={"assertions"}, exclude_none=True)
    return settings | {"assert": list(map(_rule, rules))}


def _rule(rule: Assertion) -> dict[str, Any]:
    if isinstance(rule, Expression):
        return {rule.name: rule.source}
    if isinstance(rule, PythonRule):
        return {"type": "python", "name": rule.name, "ref": rule.ref}
    return {"type": "schema", "name": rule.name, "schema": rule.schema}


def _source(task: BamlTask, choice: CandidateSpec | None, model: CallableModel) -> dict[str, str]:
    function, client = task.function.name, task.client(choice)
    project = task.project.with_prompt(function, model.bundle.prompt)
    if "/" not in client.name:
        project = project.with_client(client)
    files = project.with_function_client(function, client.name).files_for(function)
    for each in Project(project.folder, files).clients.values():
        for option in _written_secrets(each.connection):
            problem = f"The `{option}` of `{each.name}` holds a secret, so nothing was exported."
            raise InputError(problem, "Write it as env.NAME.", each.where)
    return {name: text for name, text in files.items() if text.strip()}


def _written_secrets(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _written_secrets(value)
        elif isinstance(value, str) and len(value) >= SHORTEST_SECRET:
            inline_key = name == "credentials" and value.lstrip().startswith("{")
            if inline_key or _SECRET_NAME.search(name) or _SECRET_IN_URL.search(value):
                yield name
