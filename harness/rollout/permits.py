"""What a project's PASS allows in production, and whether its bundles are still those."""

from contextlib import suppress

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.plan.proof import Proof, find_proof
from noworse.harness.rollout.flags import BundlePair, Triggers
from noworse.harness.rollout.release import Permit
from noworse.harness.runner.store import Store
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import CallableModel

_AGAIN = "Run `noworse migrate`, and set the stage again."


def standing_proof(workspace: Workspace, name: str, candidate: str | None) -> Proof:
    with Store(workspace.state) as store:
        proof = find_proof(workspace, store, name, candidate)
    proof.verify()
    return proof


def permit_of(proof: Proof) -> Permit:
    plan = proof.plan
    limits = plan.spec.rollout.triggers.model_dump()
    limits["p95_ms"] = limits["p95_ms"] or _allowed_p95(proof)
    return Permit(
        run=proof.run,
        decision=proof.winner.decision,
        pairing=_pairing(plan, proof.model()),
        triggers=Triggers(**limits),
        shutdown=plan.incumbent.facts.shutdown,
    )


def shadow_pairing(workspace: Workspace, name: str, candidate: str | None) -> BundlePair:
    """The bundle that passed, if there is one, since its prompt may be a repaired one."""
    with suppress(InputError):
        return permit_of(standing_proof(workspace, name, candidate)).pairing
    [plan] = make_plans(workspace, Selection([name], [candidate] if candidate else []))
    if len(plan.choices) != 1:
        raise InputError(f"`{name}` has no one candidate to shadow.", "Name it with --candidate.")
    return _pairing(plan, plan.candidates[0])


def revived(plan: Plan, pairing: BundlePair) -> CallableModel:
    """The candidate of `pairing`, from a plan for it. Raises `InputError` if anything differs."""
    if plan.task.source != pairing.source:
        raise InputError("The source has changed since the stage was set.", _AGAIN)
    wanted, choice = pairing.candidate, plan.choices[0]
    model = plan.task.candidate(choice)
    if wanted.name != pairing.listed_as:
        model = plan.task.revised(choice, wanted)
    require_same(plan.task.incumbent().bundle, pairing.incumbent)
    require_same(model.bundle, wanted)
    return model


def require_same(now: Bundle, then: Bundle) -> None:
    if parts := now.differences(then):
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
