"""The shadow worker: it replays queued samples on both models, and feeds the harvest."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from noworse.core.cases import Case
from noworse.core.errors import Halt, SpendCapReached, Where
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.review.harvest import halt_of, harvest_cases
from noworse.harness.rollout.flags import BundlePair
from noworse.harness.rollout.release import rebuild_candidate
from noworse.harness.rollout.request_replay import (
    Replayed,
    replay_requests,
    request_case,
)
from noworse.harness.rollout.samples import LEASE_SECONDS, SETTLE_SECONDS, Sample
from noworse.harness.rollout.stages import Rollout
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.runner import Runner
from noworse.harness.spec.catalog import Catalog
from noworse.harness.spec.migration import ModelSpec
from noworse.harness.spec.workspace import Workspace, load_workspace
from noworse.harness.tasks.interface import CallableModel
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.importer import Choices, Importer
from noworse.logs.pool import Pool

_BATCH = 16
_IDLE_SECONDS = 0.5
_HALTED_SECONDS = 60
_QUEUE = Where("the shadow queue")


class ShadowResult(Struct):
    """`--json` prints it as it is."""

    name: str
    replayed: int = 0
    disagreements: int = 0
    not_compared: int = 0
    """Replayed, but answered in prose alone."""
    unusable: int = 0
    """No case could be made of them, or a provider rejected it."""
    spend: float = 0.0
    halted: str | None = None


class ShadowWorker:
    def __init__(self, rollout: Rollout, once: bool, progress: Progress) -> None:
        self.result = ShadowResult(rollout.deployment.name)
        self._rollout, self._once, self._progress = rollout, once, progress

    async def run(self) -> None:
        """Until it is cancelled; or with `once`, until the queue is empty or a halt."""
        while True:
            try:
                if len(self._rollout.samples) and (pairing := self._pairing()):
                    await self._drain(pairing)
                elif self._once:
                    return
                else:
                    await asyncio.sleep(_IDLE_SECONDS)
            except Halt as halt:
                if self._once:
                    self.result.halted = str(halt)
                    return
                self._progress.say(f"{self.result.name}: {halt}")
                await asyncio.sleep(_HALTED_SECONDS)

    def _pairing(self) -> BundlePair | None:
        return self._rollout.flags.current().pairing

    async def _drain(self, pairing: BundlePair) -> None:
        workspace = load_workspace(self._rollout.deployment.workspace.path)
        samples = self._rollout.samples
        [plan] = make_plans(workspace, Selection([self.result.name], [pairing.listed_as]))
        candidate = rebuild_candidate(plan, pairing)
        if plan.task.routes_requests:
            self._progress.say(f"{plan.name}: calls that differ go to `noworse review`.")
        self._progress.say(
            f"{plan.name}: replaying on {candidate.name}, {len(samples):,} queued, at up to "
            f"{plan.spec.rollout.shadow.rpm:g} requests a minute (`rollout.shadow.rpm`)."
        )
        async with Runner(_rate_limited(plan, candidate), plan.spec, self._progress) as runner:
            while self._pairing() == pairing:
                if batch := samples.lease(_BATCH, SETTLE_SECONDS * self._once):
                    await self._replay(plan, runner, candidate, _cases(plan, candidate, batch))
                elif self._once and not len(samples):
                    return
                else:
                    await asyncio.sleep(_IDLE_SECONDS)

    async def _replay(
        self, plan: Plan, runner: Runner, candidate: CallableModel, batch: dict[Sample, Case | None]
    ) -> None:
        """A sample leaves the queue only after the harvest has it, so a kill loses none."""
        queue, spend_cap, cap = (
            self._rollout.samples,
            runner.spend_cap,
            plan.spec.rollout.shadow.max_spend,
        )
        today, before = f"spend:{datetime.now(UTC).date()}", spend_cap.spent
        spend_cap.cap = before + cap - self._rollout.counts.totals().get(today, 0)
        cases = {case.id: case for case in batch.values() if case}
        renewing = asyncio.create_task(self._keep_leased(list(batch)))
        try:
            found = await _compare(plan, runner, candidate, [*cases.values()])
        except BaseException:
            queue.give_back(list(batch))
            raise
        finally:
            renewing.cancel()
            self.result.spend += spend_cap.spent - before
            self._rollout.counts.add({today: spend_cap.spent - before})
        halt = found.halt
        settled = {case.id for case in found.settled}
        replayed = [sample for sample, case in batch.items() if case and case.id in settled]
        done = replayed if halt else list(batch)
        queue.remove(done)
        queue.give_back(list(batch))
        self._count(len(replayed), found.differing, len(done) - len(replayed))
        self.result.not_compared += found.free_text
        if isinstance(halt, SpendCapReached):
            remedy = "Samples stay queued. Raise `rollout.shadow.max_spend`, or wait for tomorrow."
            raise Halt(f"The shadow has reached its ${cap:g} for today.", remedy)
        if halt:
            raise halt

    async def _keep_leased(self, samples: Sequence[Sample]) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 3)
            self._rollout.samples.renew(samples)

    def _count(self, replayed: int, disagreements: int, unusable: int) -> None:
        self.result.replayed += replayed
        self.result.disagreements += disagreements
        self.result.unusable += unusable
        amounts = {"replayed": replayed, "disagreed": disagreements, "dropped:unusable": unusable}
        self._rollout.counts.add({name: amount for name, amount in amounts.items() if amount})


async def run_all(workers: Sequence[ShadowWorker]) -> None:
    """SIGINT and SIGTERM end it in good order: what was leased is given back."""
    everything = asyncio.gather(*(worker.run() for worker in workers))
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(each, everything.cancel)
    with suppress(asyncio.CancelledError):
        await everything


async def _compare(
    plan: Plan, runner: Runner, candidate: CallableModel, cases: Sequence[Case]
) -> Replayed:
    if plan.task.routes_requests:
        return await replay_requests(plan, runner, candidate, cases)
    batch = await harvest_cases(plan, runner, candidate, cases, outside=True)
    return Replayed(
        batch.settled, len(batch.found), batch.free_text, halt_of(plan, runner, candidate)
    )


def _cases(
    plan: Plan, candidate: CallableModel, samples: Sequence[Sample]
) -> dict[Sample, Case | None]:
    """For each sample, the case that importing it from a log would give."""
    if plan.task.routes_requests:
        return {sample: request_case(plan, candidate, sample.input) for sample in samples}
    cases: dict[Sample, Case | None] = dict.fromkeys(samples)
    with Pool() as pool:
        # The router has redacted them, and taken the prompt out. Other instructions must stay.
        target = replace(plan.task.log_target(None), chat=None)
        importer = Importer(target, Choices(), pool)
        for sample in samples:
            given = msgspec.json.decode(sample.input)
            with suppress(Skip):
                importer.take(LoggedCall({}, "shadow", arguments=given), set())
                [(line, _)] = pool.lines()
                cases[sample] = importer.maker.make(msgspec.json.decode(line), _QUEUE)
            pool.sample(0)
    return cases


def _rate_limited(plan: Plan, candidate: CallableModel) -> Workspace:
    """The shadow shares its providers' limits with the users, so it keeps to a lower one."""
    catalog, most = plan.workspace.catalog, plan.spec.rollout.shadow.rpm
    models = dict(catalog.models)
    for side in filter(None, (plan.incumbent, candidate, plan.judge_model)):
        entry = side.entry(catalog) or ModelSpec.model_construct()
        limited = entry.model_copy(update={"rpm": min(most, entry.rpm or most)})
        models[f"{side.vendor}/{side.bundle.model}"] = limited
    return replace(plan.workspace, catalog=Catalog(models, catalog.spec_name))
