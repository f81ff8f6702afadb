"""A PASS, written out with all that a router needs and no secret."""

from pathlib import Path
from typing import Any

from noworse.core.cases import Assertion, Expression, PythonRule
from noworse.core.errors import InputError, Where
from noworse.files.text import write_atomically
from noworse.harness.plan.proof import Proof
from noworse.harness.providers.addresses import SECRET_IN_URL
from noworse.harness.rollout.permits import permit_of, standing_proof
from noworse.harness.rollout.release import FORMAT, Release
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import SHORTEST_SECRET, CallableModel
from noworse.testgen.corpus.assert_field import read_assertions


def export(workspace: Workspace, name: str, candidate: str | None, path: Path | None) -> Path:
    proof = standing_proof(workspace, name, candidate)
    plan, models = proof.plan, (proof.plan.incumbent, proof.model())
    own, sources = plan.task.release_parts(proof.choice, proof.winner.side.bundle)
    release = Release(
        format=FORMAT,
        migration=name,
        permit=permit_of(proof),
        spec={"models": _models(proof, models), "migrations": {name: _migration(proof) | own}},
        baml=sources,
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
    used = [workspace.catalog.entry_of(each.bundle) for each in targets]
    models = {
        key: entry.model_dump(mode="json", exclude_none=True)
        for key, entry in workspace.spec.models.items()
        if any(entry is each for each in used)
    }
    for key, entry in models.items():
        if SECRET_IN_URL.search(entry.get("base_url", "")):
            problem = f"The `base_url` of `{key}` holds a secret, so nothing was exported."
            raise InputError(problem, "Use `api_key_env`.", workspace.where("models", key))
    return models


def _migration(proof: Proof) -> dict[str, Any]:
    spec = proof.plan.spec
    kept = {"budget", "timeout", "redact", "rollout"}
    common = spec.model_dump(mode="json", include=kept, exclude_none=True)
    return common | {"corpus": [], "tools": {name: _tool(proof, name) for name in spec.tools}}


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
