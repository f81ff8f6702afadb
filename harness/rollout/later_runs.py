"""What a new run means for the rollouts that are under way: a FAIL ends that of its bundle."""

from collections.abc import Iterator

from noworse.core.errors import NoworseError
from noworse.core.results import MigrationResult, RunResult
from noworse.core.verdicts import Verdict
from noworse.harness.rollout.deployments import ProjectDeployment
from noworse.harness.rollout.flags import Stage
from noworse.harness.rollout.known_stores import known_stores
from noworse.harness.rollout.stages import Rollout, no_plan
from noworse.harness.spec.workspace import Workspace


def roll_back_failed(workspace: Workspace, run: RunResult) -> list[str]:
    """Gives what the user must be told."""
    return [
        f"{result.name}: {told}"
        for result in run.migrations
        if any(each.decision.verdict is Verdict.FAIL for each in result.candidates)
        for told in _in_each_store(ProjectDeployment(workspace, result.name), result, run.run)
    ]


def _in_each_store(
    deployment: ProjectDeployment, result: MigrationResult, run: str
) -> Iterator[str]:
    for store in known_stores(deployment):
        try:
            with Rollout(deployment, store) as rollout:
                yield from _roll_back(rollout, result, run)
        except NoworseError as error:
            yield f"If the model that failed is live, run `noworse rollout rollback` now. {error}"


def _roll_back(rollout: Rollout, result: MigrationResult, run: str) -> Iterator[str]:
    flag, differences = rollout.flags.current(), rollout.deployment.kind.live_differences
    if not (flag.pairing and (flag.serves_candidate or flag.drilling)):
        return
    live = flag.pairing.candidate
    failed = (each for each in result.candidates if each.decision.verdict is Verdict.FAIL)
    if not (own := next((e for e in failed if not differences(e.side.bundle, live)), None)):
        return
    if flag.stage is Stage.PROMOTED and (gone := no_plan(rollout.dated(flag))):
        yield f"`{live.name}` failed, and still answers everyone. {gone}"
        return
    reason = f"`{live.name}` failed in run {run}. {own.decision.reasons[0]}"
    if rollout.flags.trip(flag.epoch, reason, run).failed_in == run:
        yield f"The rollout of `{live.name}` was rolled back, since it failed."
