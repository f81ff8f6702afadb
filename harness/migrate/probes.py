"""The few extra calls that look for what could hide a drop, before a candidate may pass."""

from msgspec.structs import replace

from noworse.core.results import CandidateResult
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge, unreached
from noworse.harness.migrate.cache_probe import may_hide_a_step, probed_steps
from noworse.harness.migrate.lapsed_steps import lapsed_steps, never_repeated
from noworse.harness.migrate.queue_probe import times_alone
from noworse.harness.migrate.tally import Tally
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Runner


async def with_probes(
    plan: Plan, runner: Runner, result: CandidateResult, budget: Budget, pair: tuple[Tally, Tally]
) -> CandidateResult:
    """It makes no call unless the candidate may yet pass."""
    if result.halted or result.decision.verdict is Verdict.FAIL:
        return result
    (incumbent, candidate), estimate, halt = pair, result.estimate, None
    assert estimate
    if estimate.app and ((suspects := dict(never_repeated(candidate))) or may_hide_a_step(*pair)):
        probed = await probed_steps(runner, *pair)
        lapsed = await lapsed_steps(runner, candidate, suspects)
        estimate = replace(estimate, app=replace(estimate.app, probed=probed, lapsed=lapsed))
    if alone := await times_alone(plan, runner, pair, estimate, budget):
        estimate, halt = replace(estimate, alone=alone), runner.halted(incumbent.model)
    if estimate is result.estimate:
        return result
    halt = halt or runner.halted(candidate.model)
    stopped = str(halt) if halt else unreached(estimate)
    return replace(
        result,
        side=replace(result.side, spend=runner.account(candidate.model).spent),
        decision=judge(estimate, budget, stopped),
        estimate=estimate,
        halted=stopped,
    )
