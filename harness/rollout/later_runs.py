"""What new evidence means for a rollout under way: a FAIL ends it, and so do people's rulings."""

from collections.abc import Callable, Iterator
from functools import partial

from noworse.core.errors import NoworseError
from noworse.core.results import MigrationResult, RunResult
from noworse.core.verdicts import Verdict
from noworse.harness.plan.shadow_calls import objection
from noworse.harness.rollout.deployments import Deployment, ProjectDeployment
from noworse.harness.rollout.flags import BundlePair, Stage
from noworse.harness.rollout.known_stores import known_stores
from noworse.harness.rollout.stages import Rollout, why_no_rollback
from noworse.harness.spec.workspace import Workspace

_Reason = Callable[[Deployment, BundlePair], str | None]
"""Why this pair's rollout must end, if it must."""


def roll_back_failed(workspace: Workspace, run: RunResult) -> list[str]:
    """Gives what the user must be told."""
    return [
        f"{result.name}: {told}"
        for result in run.migrations
        if any(each.decision.verdict is Verdict.FAIL for each in result.candidates)
        for told in _in_each_store(
            ProjectDeployment(workspace, result.name), partial(_failure, result, run.run), run.run
        )
    ]


def roll_back_ruled_worse(workspace: Workspace, name: str) -> list[str]:
    """After a review. Gives what the user must be told."""
    return list(_in_each_store(ProjectDeployment(workspace, name), _objection, None))


def _failure(
    result: MigrationResult, run: str, deployment: Deployment, pairing: BundlePair
) -> str | None:
    live, differences = pairing.candidate, deployment.kind.live_differences
    failed = (each for each in result.candidates if each.decision.verdict is Verdict.FAIL)
    own = next((each for each in failed if not differences(each.side.bundle, live)), None)
    return f"`{live.name}` failed in run {run}. {own.decision.reasons[0]}" if own else None


def _objection(deployment: Deployment, pairing: BundlePair) -> str | None:
    return objection(deployment.workspace, deployment.name, pairing.incumbent, pairing.candidate)


def _in_each_store(deployment: ProjectDeployment, why: _Reason, run: str | None) -> Iterator[str]:
    for store in known_stores(deployment):
        try:
            with Rollout(deployment, store) as rollout:
                yield from _roll_back(rollout, why, run)
        except NoworseError as error:
            yield f"If the model that failed is live, run `noworse rollout rollback` now. {error}"


def _roll_back(rollout: Rollout, why: _Reason, run: str | None) -> Iterator[str]:
    flag = rollout.flags.current()
    if not (flag.pairing and (flag.serves_candidate or flag.drilling)):
        return
    if not (reason := why(rollout.deployment, flag.pairing)):
        return
    live = flag.pairing.candidate
    if flag.stage is Stage.PROMOTED and (gone := why_no_rollback(rollout.with_shutdown_date(flag))):
        yield f"`{live.name}` failed, and still answers everyone. {gone}"
    elif rollout.flags.trip(flag.epoch, reason, run).reason == reason:
        yield f"The rollout of `{live.name}` was rolled back, since it failed."
