"""The one runner: it turns jobs into stored trials, inside the limits of rate and spend."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from operator import length_hint
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.errors import Halt, InputError
from noworse.core.scoring_spend import scoring_spend
from noworse.core.trials import Outcome, Trial, Usage
from noworse.harness.providers.client import ModelClient, RetryPolicy
from noworse.harness.providers.identity import identity_of
from noworse.harness.providers.local.host import LocalHost
from noworse.harness.providers.local.weights import locate
from noworse.harness.providers.throttle import Throttle
from noworse.harness.runner.embeddings import EmbeddingSpend
from noworse.harness.runner.hangs import HangWatch, gave_up_too_soon
from noworse.harness.runner.meter import RequestMeter
from noworse.harness.runner.progress import Progress
from noworse.harness.runner.spend_cap import SpendCap
from noworse.harness.runner.store import Store, TrialKey
from noworse.harness.runner.turns import Turns
from noworse.harness.runner.workers import ClusterLost, WorkerLost, Workers
from noworse.harness.spec.migration import MigrationSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import CallableModel

if TYPE_CHECKING:
    from noworse.harness.providers.http import Http

REUSE_SECONDS = 24 * 3600

_LEARNING_CALLS = 3
"""Calls that follow a bundle's first, before the rest, to learn what one can cost."""
_MOST_WITHOUT_USAGE = 8
_LEAST_CALL = Usage(input=1, output=1)


class Job(NamedTuple):
    model: CallableModel
    case: Case
    repeat: int = 0
    series: str = ""
    """Jobs of different series share no trial unless it is lent. That keeps calls fresh."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.model.key, self.series, self.repeat, self.case.digest)


@dataclass
class Account:
    """What one model has taken in this run."""

    paid: int = 0
    spent: float = 0.0
    highest_cost: float = 0.0
    answered: int = 0
    priced: int = 0
    hangs: HangWatch = field(default_factory=HangWatch)
    client: ModelClient | None = None
    remote: Callable[[Case], Awaitable[Trial]] | None = None
    """Makes a call on a cluster's worker, where the model is not called from here."""
    program: Callable[[Case], Awaitable[Trial]] | None = None
    """Runs a case in the user's own program, whose requests are paid for one by one."""
    void_until: float | None = None
    weights_since: float | None = None


class Runner:
    """For one migration. Use it as `async with Runner(...) as runner`."""

    def __init__(
        self,
        workspace: Workspace,
        spec: MigrationSpec,
        progress: Progress | None = None,
        *,
        fresh: bool = False,
        cluster: Workers | None = None,
    ) -> None:
        self.workspace = workspace
        self.spec = spec
        self.progress = progress or Progress()
        self.started = time.time()
        self.spend_cap = SpendCap(spec.max_spend)
        self.paid = 0
        self.reused = 0
        self.since = self.started - (0 if fresh else REUSE_SECONDS)
        self._accounts: dict[str, Account] = defaultdict(Account)
        self._throttles: dict[tuple[str, ...], Throttle] = {}
        self._lent: set[TrialKey] = set()
        self._turns = Turns(spec)
        self._cluster = cluster
        self._stopped: Halt | None = None
        self._connecting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            self.store = resources.enter_context(Store(self.workspace.state))
            self.store.require_writable()
            self._host = resources.enter_context(LocalHost(self.workspace.root, self.progress.say))
            if self._cluster:
                await resources.enter_async_context(self._cluster)
            resources.callback(scoring_spend.set, scoring_spend.get())
            scoring_spend.set(EmbeddingSpend(self))
            self._resources = resources.pop_all()
        return self

    @cached_property
    def _http(self) -> "Http":
        # A run that the store answers in full never loads the HTTP client.
        from noworse.harness.providers.http import Http

        http = Http()
        self._resources.push_async_callback(http.close)
        return http

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    def account(self, model: CallableModel) -> Account:
        return self._accounts[model.key]

    def halted(self, model: CallableModel) -> Halt | None:
        """Why `model` is no longer called: the spend cap, a dead cluster, or its provider."""
        client = self.account(model).client
        return (client and client.error) or self._stopped

    def stop(self, halt: Halt) -> None:
        self._stopped = halt

    def void(self, model: CallableModel) -> None:
        """From the next run on, what a program has stored until now is not reused."""
        self.store.put_note(f"void {model.key}", time.time())

    def _is_void(self, model: CallableModel, trial: Trial) -> bool:
        account = self.account(model)
        if account.void_until is None:
            noted = self.store.note(f"void {model.key}")
            account.void_until = noted if isinstance(noted, float) else 0.0
        return trial.at <= account.void_until

    async def client_for(self, model: CallableModel) -> ModelClient:
        """For a model that a program calls beside the one that is judged."""
        require_keys([model])
        account = self.account(model)
        async with self._connecting:
            account.client = account.client or await self._client(model)
        return account.client

    def lend(self, model: CallableModel, cases: Sequence[Case], series: str) -> None:
        """Let the first call on each of these cases stand as that of `series` too."""
        self._lent.update(Job(model, case, 0, series).key for case in cases)

    def stored(self, job: Job) -> Trial | None:
        if pinned := job.model.pinned.get((job.case.digest, job.repeat)):
            return pinned
        trial = self._reusable(job)
        if trial is None and self._lent and job.key in self._lent:
            # It was made at another moment, so like a cold call it tells nothing of latency.
            trial = self._reusable(job._replace(series=""))
            return trial and structs.replace(trial, cold=True)
        return trial

    def _reusable(self, job: Job) -> Trial | None:
        trial = self.store.trial(job.key, self.since)
        if trial is None or gave_up_too_soon(trial, self.spec.timeout):
            return None
        return None if trial.at < self.started and self._is_outdated(job, trial) else trial

    def _is_outdated(self, job: Job, trial: Trial) -> bool:
        model, account = job.model, self.account(job.model)
        if account.weights_since is None:
            entry, root = model.entry(self.workspace.catalog), self.workspace.root
            account.weights_since = locate(entry.local, root).since if entry and entry.local else 0
        if trial.at < account.weights_since:
            return True
        if model.program:
            return self._is_void(model, trial) or model.program.outdated(job.case, trial)
        return bool(model.outdated and model.outdated(job.case, trial))

    async def run(
        self, jobs: Sequence[Job], baseline: CallableModel | None = None
    ) -> list[Trial | None]:
        """A trial for each job, from the store where it has one; None where calling had halted.

        With `baseline`, the jobs are a comparison with it: all stop once either side of that has.
        """
        trials = [self.stored(job) for job in jobs]
        wanted: dict[CallableModel, list[tuple[int, Job]]] = {}
        for index, job in enumerate(jobs):
            if trial := trials[index]:
                self.account(job.model).hangs.saw_stored(job.case, trial)
            else:
                wanted.setdefault(job.model, []).append((index, job))
        self.reused += len(jobs) - sum(map(len, wanted.values()))
        self.progress.count(self.paid, self.reused, self.spend_cap.spent)
        await self._open_clients(list(wanted))
        rivals = {job.model for job in jobs} - {baseline}
        queues = {model: iter(queue) for model, queue in wanted.items()}

        def pointless() -> bool:
            if baseline is None:
                return False
            return bool(self.halted(baseline) or (rivals and all(map(self.halted, rivals))))

        async def work(model: CallableModel, until: float, cold: bool = False) -> None:
            account = self.account(model)
            while account.answered < until and not (self.halted(model) or pointless()):
                if (entry := next(queues[model], None)) is None:
                    return
                trials[entry[0]] = await self._call(entry[1], account, cold)

        # One call finds a dead endpoint or a cold model, and a few more find what a call costs.
        stages = ((1, 1), (_LEARNING_CALLS, 2), (self.spec.concurrency, float("inf")))
        try:
            for (width, until), models in product(stages, self._turns.groups(wanted)):
                for model in models:
                    answered = self.account(model).answered
                    if answered < until and length_hint(queues[model]) and self._turns.begin(model):
                        await work(model, answered + 1, cold=True)
                async with asyncio.TaskGroup() as group:
                    for model in models:
                        for _ in range(min(width, len(wanted[model]), self._turns.width(model))):
                            group.create_task(work(model, until))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return trials

    async def _call(self, job: Job, account: Account, cold: bool) -> Trial | None:
        assert account.client
        call = partial(self._run_case if account.program else self._paid_call, job.model, account)
        trial = await account.hangs.trial(job.case, call, account.client)
        if trial:
            trial = structs.replace(trial, cold=True) if cold else trial
            self.store.put_trial(job.key, trial)
        return trial

    async def _run_case(self, model: CallableModel, account: Account, case: Case) -> Trial | None:
        assert account.program
        trial = await account.program(case)
        if self._stopped and trial.outcome is Outcome.GAP:
            return None
        self._count(account, trial, model.cost(trial.turns))
        return trial

    async def _paid_call(self, model: CallableModel, account: Account, case: Case) -> Trial | None:
        reserved = account.highest_cost
        try:
            await self.spend_cap.reserve(reserved)
        except Halt as halt:
            self._stopped = halt
            return None
        cold = not account.answered
        try:
            trial = await self._trial(model, account, case)
        except WorkerLost:
            # The model may have been paid for the answer that was lost.
            self.spend_cap.settle(reserved, reserved)
            account.spent += reserved
            return await self._paid_call(model, account, case)
        except ClusterLost as halt:
            self.spend_cap.settle(reserved, 0.0)
            self._stopped = halt
            return None
        if cold:
            trial = structs.replace(trial, cold=True)
        self._charge(model, account, trial, reserved)
        return trial

    async def _trial(self, model: CallableModel, account: Account, case: Case) -> Trial:
        assert account.client
        if account.remote:
            return await account.remote(case)
        await self._http.pace()
        return await model.caller.call(case, account.client)

    def _charge(
        self, model: CallableModel, account: Account, trial: Trial, reserved: float
    ) -> None:
        cost = model.cost(trial.turns)
        charged = account.highest_cost if cost is None else cost
        self.spend_cap.settle(reserved, charged)
        account.spent += charged
        account.highest_cost = max(account.highest_cost, charged)
        self._count(account, trial, cost)

    def _count(self, account: Account, trial: Trial, cost: float | None) -> None:
        self.paid += 1
        account.paid += 1
        if trial.outcome is not Outcome.GAP:
            account.answered += 1
            account.priced += cost is not None
        if account.client and account.answered >= _MOST_WITHOUT_USAGE and not account.priced:
            account.client.stop(
                f"reported no token usage in {account.answered} calls, so its cost is unknown.",
                "Have its server or gateway include `usage` in each reply.",
            )
        self.progress.count(self.paid, self.reused, self.spend_cap.spent)

    async def _open_clients(self, models: list[CallableModel]) -> None:
        require_keys(models)
        for model in models:
            account = self.account(model)
            if account.client is None:
                price = model.facts.price
                if price is None:
                    remedy = "Add its price under `models:`. `max_spend` needs it."
                    raise InputError(f"No price is known for {model.bundle.model}.", remedy)
                # Not zero, so that a cap of zero allows no paid call.
                account.highest_cost = price.cost(_LEAST_CALL)
                self.store.begin_calls(history_key(model), family(model), self.started)
                await self._connect(model, account)

    async def _connect(self, target: CallableModel, account: Account) -> None:
        account.client = client = await self._client(target)
        if target.program:
            if self._cluster:
                self.progress.say(f"{target.name} is called from here, where the app runs.")
            running = target.program.running(RequestMeter(self, target, client))
            account.program = await self._resources.enter_async_context(running)
        elif self._cluster and not client.local_url and await self._cluster.adopt(target, client):
            entry = target.entry(self.workspace.catalog)
            spaced = bool(entry and entry.rpm)
            account.remote = partial(
                self._cluster.call, target, client, self._throttle(target), spaced
            )

    async def _client(self, target: CallableModel) -> ModelClient:
        bundle = target.bundle
        entry = target.entry(self.workspace.catalog)
        local = entry and entry.local
        url = await asyncio.to_thread(self._host.base_url, local) if local else None
        identity = identity_of(self.workspace.catalog, target.vendor, bundle.model)
        policy = RetryPolicy(self.spec.timeout, self.spec.retries, identity, bundle.params)
        return ModelClient(
            bundle.name, self._http, self._throttle(target), policy, target.secrets, url
        )

    def _throttle(self, target: CallableModel) -> Throttle:
        bundle, entry = target.bundle, target.entry(self.workspace.catalog)
        # Local models share this machine's cores, so they take turns.
        model = () if entry and entry.local else (bundle.provider, bundle.endpoint, bundle.model)
        rpm = entry.rpm if entry else None
        return self._throttles.setdefault(model, Throttle(self._turns.width(target), rpm))


def history_key(model: CallableModel) -> str:
    """The start of its key, which a candidate that is listed twice shares with its copy."""
    return model.key.partition(" ")[0]


def family(model: CallableModel) -> str:
    """Equal for candidates that differ in their prompt alone, as a repair and its origin do."""
    bare = structs.replace(model.bundle, prompt="", demonstrations=())
    return f"{bare.digest}:{model.role.partition(' ')[0]}"


def require_keys(models: Sequence[CallableModel]) -> None:
    needs = [f"{e.name} needs {' and '.join(e.missing_keys)}" for e in models if e.missing_keys]
    if needs:
        raise InputError(
            f"A key is missing: {'; '.join(needs)}.",
            "Set it in the environment, or in `.env` beside the spec.",
        )
