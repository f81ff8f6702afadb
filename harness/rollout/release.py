"""What a PASS allows in production, and the release: that PASS as one file, with no secret."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Assertion, Expression, PythonRule
from noworse.core.digest import digest
from noworse.core.errors import InputError, Where
from noworse.core.results import Side
from noworse.core.secret_settings import has_secret
from noworse.core.verdicts import Decision, Verdict
from noworse.files.json_text import read_json
from noworse.files.text import write_atomically
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.plan.proof import Proof, find_proof
from noworse.harness.plan.repair_preview import preview
from noworse.harness.plan.shadow_calls import objections
from noworse.harness.rollout.costs import Costs
from noworse.harness.rollout.flags import BundlePair, Triggers
from noworse.harness.runner.runner import Job
from noworse.harness.runner.store import Store
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import SHORTEST_SECRET, CallableModel, Task
from noworse.testgen.corpus.assert_field import read_assertions

FORMAT = 1
MAX_RELEASE_BYTES = 64 << 20

_EXPORT = "Write it with `noworse rollout export`."

_AGAIN = "Run `noworse migrate`, and set the stage again."


class Permit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a PASS allows."""

    run: str
    decision: Decision
    pairing: BundlePair
    triggers: Triggers
    shutdown: date | None
    """The incumbent's."""
    repair_checked: bool = False
    """Release 0.1 did not check that a repair keeps the rules and holds no personal data."""


class Release(Struct, frozen=True, kw_only=True):
    format: int
    migration: str
    permit: Permit
    spec: dict[str, Any]
    """The part of the spec that a router needs."""
    baml: dict[str, dict[str, str]]
    """For each side, the source of the function with that side's client and prompt."""
    checksum: str = ""
    """Tells an edited or badly merged file from the exported one. It is no signature."""

    def sealed(self) -> "Release":
        return structs.replace(self, checksum=digest(structs.replace(self, checksum="")))

    def text(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self.sealed())) + b"\n"


def read_release(path: Path) -> Release:
    found, where = read_json(path, MAX_RELEASE_BYTES), Where(str(path))
    number = found.get("format") if isinstance(found, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise InputError("A newer noworse wrote this release.", "Upgrade noworse.", where)
    try:
        release = msgspec.convert(found, Release)
    except msgspec.ValidationError as error:
        raise InputError(f"This is not a release: {error}.", _EXPORT, where) from None
    if release != release.sealed() or release.permit.decision.verdict is not Verdict.PASS:
        raise InputError("This release was changed after it passed.", _EXPORT, where)
    return release


def verified_proof(
    workspace: Workspace, name: str, candidate: str | None, under_way: bool = False
) -> Proof:
    with Store(workspace.state) as store:
        proof = find_proof(workspace, store, name, candidate)
    proof.verify(under_way)
    return proof


def permit_of(proof: Proof) -> Permit:
    plan = proof.plan
    limits = plan.spec.rollout.triggers.model_dump()
    limits["p95_ms"] = limits["p95_ms"] or _allowed_p95(proof)
    limits["cost_ratio"] = limits["cost_ratio"] or _allowed_cost(proof)
    return Permit(
        run=proof.run,
        decision=proof.winner.decision,
        pairing=_pairing(plan, proof.model()),
        triggers=Triggers(**limits, incumbent_costs=tuple(_incumbent_costs(plan))),
        shutdown=plan.incumbent.facts.shutdown,
        repair_checked=proof.winner.edits is not None,
    )


def shadow_pairing(workspace: Workspace, name: str, candidate: str | None) -> BundlePair:
    """The bundle that passed, if there is one, since its prompt may be a repaired one."""
    with suppress(InputError), Store(workspace.state) as store:
        proof = find_proof(workspace, store, name, candidate)
        proof.require_current()
        return _pairing(proof.plan, proof.model())
    [plan] = make_plans(workspace, Selection([name], [candidate] if candidate else []))
    if len(plan.choices) != 1:
        raise InputError(f"`{name}` has no one candidate to shadow.", "Name it with --candidate.")
    # Rulings may have cost a repair its PASS, and more calls in the shadow can overturn them.
    for barred, _ in objections(workspace, name):
        model = plan.task.revised(plan.choices[0], barred)
        if not plan.task.live_differences(model.bundle, barred):
            return _pairing(plan, model)
    return _pairing(plan, plan.candidates[0])


def rebuild_candidate(plan: Plan, pairing: BundlePair) -> CallableModel:
    """The candidate of `pairing`, from a plan for it. Raises `InputError` if anything differs."""
    wanted, choice = pairing.candidate, plan.choices[0]
    model = plan.task.candidate(choice)
    if wanted.name != pairing.listed_as:
        model = plan.task.revised(choice, wanted)
    require_same(plan.task, plan.task.incumbent().bundle, pairing.incumbent)
    require_same(plan.task, model.bundle, wanted)
    return model


def require_same(task: Task, now: Bundle, then: Bundle) -> None:
    if parts := task.live_differences(now, then):
        problem = (
            f"Here, `{then.name}` has another {' and '.join(parts)} than the stage was set for."
        )
        raise InputError(problem, _AGAIN)


def _pairing(plan: Plan, candidate: CallableModel) -> BundlePair:
    return BundlePair(
        incumbent=plan.incumbent.bundle,
        candidate=candidate.bundle,
        listed_as=plan.choices[0].label,
        source=plan.task.source,
    )


def _allowed_p95(proof: Proof) -> float | None:
    limits, measured = proof.result.budget.limits, proof.result.incumbent.figures.p95_ms
    return limits.get("p95_ms") or (measured and measured * limits["p95_ratio"])


def _allowed_cost(proof: Proof) -> float:
    """The budget is for a completed case, and a router sees only requests. A candidate that needs
    fewer of them for a case may pay more for each."""
    limit, sides = (
        proof.result.budget.limits["cost_ratio"],
        (proof.result.incumbent, proof.winner.side),
    )
    old, new = map(_requests_per_case, sides)
    return limit * max(1.0, old / new) if old and new else limit


def _requests_per_case(side: Side) -> float | None:
    """For a completed one."""
    per_call, per_case = side.figures.cost_per_call, side.figures.cost_per_completed
    trips = side.timing[""].round_trips if "" in side.timing else 1.0
    return trips * per_case / per_call if per_call and per_case else None


def _incumbent_costs(plan: Plan) -> Costs:
    model = plan.incumbent
    with Store(plan.workspace.state) as store:
        trials = (
            model.pinned.get((c.digest, 0)) or store.trial(Job(model, c).key) for c in plan.cases
        )
        return Costs.of(model, filter(None, trials))


def export(
    workspace: Workspace,
    name: str,
    candidate: str | None,
    path: Path | None,
    show: Callable[[str], None],
) -> Path:
    """`show` gets all that a repair did to the prompt, before it is written."""
    proof = verified_proof(workspace, name, candidate)
    plan, models = proof.plan, (proof.plan.incumbent, proof.model())
    own, sources = plan.task.release_parts(proof.choice, models[1].bundle)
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
    for line in preview(name, plan.spec, proof.winner):
        show(line)
    path = path or workspace.root / f"{name}.release.json"
    write_atomically(path, text)
    return path


def _models(proof: Proof, targets: tuple[CallableModel, CallableModel]) -> dict[str, Any]:
    workspace = proof.plan.workspace
    used = [each.entry(workspace.catalog) for each in targets]
    models = {
        key: entry.model_dump(mode="json", exclude_none=True)
        for key, entry in workspace.spec.models.items()
        if any(entry is each for each in used)
    }
    for key, entry in models.items():
        if has_secret(entry.get("base_url", "")):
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
