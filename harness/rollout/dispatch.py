"""The one router behind the Python API and `noworse serve`: who answers each request."""

import asyncio
import logging
import re
from collections.abc import Callable
from functools import cached_property, partial
from hashlib import blake2b
from time import perf_counter

import msgspec
from msgspec import structs

from noworse.core.errors import InputError
from noworse.core.formatting import one_line
from noworse.core.trials import Outcome, Trial
from noworse.harness.providers.client import RetryPolicy
from noworse.harness.providers.http import Http
from noworse.harness.providers.throttle import Throttle
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.rollout.actions import Actions
from noworse.harness.rollout.answers import Answer, Unanswered
from noworse.harness.rollout.costs import Costs
from noworse.harness.rollout.database import Database
from noworse.harness.rollout.failures import LiveClient, no_answer
from noworse.harness.rollout.feature_flags import open_feature
from noworse.harness.rollout.flags import BundlePair, Flag, Stage
from noworse.harness.rollout.samples import SampleQueue, Sampler
from noworse.harness.rollout.triggers import SIGNAL, SLOW, TRIED
from noworse.harness.rollout.unsendable import chosen_count, unsendable_count
from noworse.harness.rollout.watcher import Listener, LiveModel, LiveModels, View, Watcher
from noworse.harness.runner.runner import require_keys
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.interface import CallableModel, Task
from noworse.harness.tasks.live_request import (
    ERRORS,
    MALFORMED,
    UNAUTHORIZED,
    LiveRequest,
    Violation,
)

_STORE_WAIT = 0.25
"""Seconds that the one request which caused a rollback waits for it to be stored."""
_UNSENDABLE = "unsendable"
_log = logging.getLogger("noworse")


class Dispatcher:
    """For one migration. All of its answers must be awaited in one event loop."""

    def __init__(
        self,
        workspace: Workspace,
        name: str,
        store: str,
        live_models: LiveModels,
        load: Callable[[BundlePair], LiveModels],
        retries: int = 0,
    ) -> None:
        spec = workspace.spec.migrations[name]
        self.name, self._rollout = name, spec.rollout
        self._policy = RetryPolicy(spec.timeout, retries)
        self._guarded_policy = RetryPolicy(min(spec.timeout, spec.rollout.timeout), 0)
        feature = spec.rollout.openfeature
        self._feature = open_feature(feature, name, workspace.root) if feature else None
        redactor = spec.redact.redactor(workspace.root)
        # Each has a connection of its own, so that none waits behind another.
        self._databases = for_actions, for_samples = Database(store), Database(store)
        self.actions = Actions(for_actions, name)
        self.watcher = Watcher(Database(store), name, live_models, load)
        queue = SampleQueue(for_samples, name)
        self._sampler = Sampler(queue, spec.rollout.shadow.queue, redactor, self.watcher.count)
        self._warned: set[str] = set()

    @property
    def task(self) -> Task:
        return self.watcher.view.live_models.task

    @cached_property
    def _http(self) -> Http:
        return Http()

    async def close(self) -> None:
        await self._http.close()
        self._sampler.close()
        self.watcher.close()
        for database in self._databases:
            database.close()

    async def answer(
        self, request: LiveRequest, user: str | None = None, listener: Listener | None = None
    ) -> Answer:
        """`listener` hears only text that is final. Raises `Unanswered`."""
        view = self.watcher.view
        chosen = await self._gets_candidate(view, user or request.thread())
        return await self.route(view, request, chosen, listener)

    async def route(
        self, view: View, request: LiveRequest, chosen: bool, listener: Listener | None = None
    ) -> Answer:
        """`chosen` says whether the user is one of those who get the candidate."""
        flag, live_models = view
        request.way_back = not flag.no_way_back
        if chosen and live_models.candidate and self.watcher.allows(flag):
            self.watcher.count(chosen_count(flag.epoch))
            if refused := request.unsendable(live_models.candidate.target):
                return await self._pass_over(view, refused, request, listener)
            if self._is_guarded(flag):
                return await self._guarded(view, live_models.candidate, request, listener)
            return await self._unguarded(live_models.candidate, request, listener)
        answer = await self._unguarded(live_models.incumbent, request, listener)
        if flag.stage is Stage.SHADOW:
            given, encode = request.case.input, msgspec.json.encode
            if self._bucket(encode(request.shadow_case(given)[0])) < flag.share:
                self._sample(request, bool(answer.calls))
        return answer

    def _sample(self, request: LiveRequest, unfinished: bool) -> None:
        if request.replayable:
            text = msgspec.json.encode(request.case.input)
            self._sampler.offer(text, request.shadow_case, unfinished)
        else:
            self.watcher.count("dropped:unusable")

    async def pass_on(self, request: LiveRequest, model: CallableModel) -> None:
        """To a model that is no part of the rollout. Raises `Unanswered`."""
        require_keys([model])
        client = self._client(LiveModel("incumbent", model), self._policy)
        trial = await request.send(model, client)
        if not trial.turns[-1].attempts[-1].ok:
            raise no_answer(model, trial, client.fault)

    async def report(self, signal: str, user: str | None = None) -> None:
        """Count what the app noticed. That of a user who gets the incumbent counts for nothing."""
        view = self.watcher.view
        flag = view.flag
        if not (flag.serves_candidate and flag.triggers and self._is_guarded(flag)):
            return
        if signal not in flag.triggers.signals:
            self._warn_once(signal, f"`{signal}` is not under `rollout.triggers.signals`.")
        if not user or await self._gets_candidate(view, user):
            self.watcher.count(SIGNAL + signal, flag.epoch)

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            _log.warning("%s: %s", self.name, one_line(message))

    async def _gets_candidate(self, view: View, user: str | bytes) -> bool:
        # Apps often key their users by number or UUID.
        user = user if isinstance(user, bytes) else str(user)
        if view.live_models.candidate is None or self._bucket(user) >= view.flag.share:
            return False
        if self._feature is None:
            return True
        key = user if isinstance(user, str) else blake2b(user, digest_size=12).hexdigest()
        return await self._feature(key, view.flag.stage is Stage.PROMOTED)

    def _bucket(self, key: str | bytes) -> float:
        """In [0, 1), and the same in every process, so a larger share keeps those who had it."""
        data = key.encode(errors="replace") if isinstance(key, str) else key
        return int.from_bytes(blake2b(self.name.encode() + data, digest_size=6).digest()) / 2**48

    def _is_guarded(self, flag: Flag) -> bool:
        return flag.stage is Stage.CANARY or (self._rollout.guard_promoted and not flag.no_way_back)

    async def _unguarded(
        self, live_model: LiveModel, request: LiveRequest, listener: Listener | None
    ) -> Answer:
        if refused := request.unsendable(live_model.target):
            raise refused
        self.watcher.count(TRIED if live_model.side == "candidate" else "incumbent")
        live_model, trial, client = await self._first_reply(live_model, request, listener)
        usable = request.takes_any_reply or trial.outcome is Outcome.ANSWERED
        if not (usable and trial.turns[-1].attempts[-1].ok):
            raise no_answer(live_model.target, trial, client.fault)
        for name in {call.name for call in trial.turns[-1].calls}.intersection(request.case.forbid):
            error = Unanswered(f"{live_model.target.name} called `{name}`, which is forbidden.")
            error.code, error.param = "forbidden_tool", "forbid"
            raise error
        return _answer(live_model, request, trial)

    async def _first_reply(
        self, first: LiveModel, request: LiveRequest, listener: Listener | None
    ) -> tuple[LiveModel, Trial, LiveClient]:
        """As in BAML, a failed request goes on to the next member, and a bad reply does not."""
        members = (first, *first.fallbacks)
        for member in members:
            # A second attempt would repeat what the listener has heard, or put off the next member.
            once = listener or member is not members[-1]
            policy = self._policy._replace(retries=0) if once else self._policy
            client = self._client(member, policy)
            on_text = listener and partial(listener, member)
            trial = await request.send(member.target, client, on_text)
            # The trigger on cost compares the bundles that were judged.
            if member is first and first.side == "incumbent":
                self._count_cost(self.watcher.view.flag, first, trial)
            if trial.turns[-1].attempts[-1].ok:
                break
        return member, trial, client

    async def _guarded(
        self, view: View, candidate: LiveModel, request: LiveRequest, listener: Listener | None
    ) -> Answer:
        flag, started = view.flag, perf_counter()
        try:
            client = self._client(candidate, self._guarded_policy)
            trial = await request.send_guarded(candidate.target, client)
            violation = request.violation(candidate.target, trial)
        except asyncio.CancelledError:
            self._count_abandoned(flag, (perf_counter() - started) * 1000, request.begun)
            raise
        except Exception as error:
            crash = Violation(ERRORS, type(error).__name__)
            return await self._fall_back(view, crash, request, listener)
        self._count_cost(flag, candidate, trial)
        if _is_slow(flag, trial.ms):
            self.watcher.count(SLOW, flag.epoch)
        if violation and request.begun and _is_only_text(trial):
            self.watcher.count(violation.kind, flag.epoch)
        elif violation:
            return await self._fall_back(view, violation, request, listener)
        self.watcher.count(TRIED, flag.epoch)
        return _answer(candidate, request, trial)

    async def _pass_over(
        self, view: View, refused: RefusedPart, request: LiveRequest, listener: Listener | None
    ) -> Answer:
        """The candidate was not asked, so no trigger counts it."""
        self.watcher.count(_UNSENDABLE)
        self.watcher.count(unsendable_count(view.flag.epoch))
        if view.flag.no_way_back:
            raise refused
        self._warn_once(refused.why, f"the incumbent answers some requests. {refused.problem}")
        answer = await self._unguarded(view.live_models.incumbent, request, listener)
        return structs.replace(answer, withheld=f"{_UNSENDABLE}: {refused.part}")

    async def _fall_back(
        self, view: View, violation: Violation, request: LiveRequest, listener: Listener | None
    ) -> Answer:
        """An app that has a part of the candidate's reply gets an error in place of the rest."""
        epoch, stored = view.flag.epoch, None
        withheld = f"{violation.kind}: {violation.reason}"
        request.withhold()
        self.watcher.count(TRIED, epoch)
        if violation.kind == UNAUTHORIZED:
            reason = f"The candidate proposed an unauthorized call ({violation.reason})."
            stored = self.watcher.trip(epoch, reason)
        # A request on which both models fail alike says nothing against the candidate.
        excused = False
        try:
            if request.begun:
                raise Unanswered(f"The reply was broken off ({withheld}).", "Send it again.")
            answer = await self._unguarded(view.live_models.incumbent, request, listener)
            excused = violation == (MALFORMED, answer.outcome.value)
            return structs.replace(answer, withheld=withheld)
        except Unanswered:
            excused = violation.kind == ERRORS and not request.begun
            raise
        finally:
            if not excused:
                self.watcher.count(violation.kind, epoch)
            if stored and not stored.is_set():
                await asyncio.to_thread(stored.wait, _STORE_WAIT)

    def _count_abandoned(self, flag: Flag, ms: float, begun: bool) -> None:
        """The app hung up. If it had waited past the limit for nothing, the candidate failed it."""
        if _is_slow(flag, ms):
            for name in (TRIED, SLOW) if begun else (TRIED, SLOW, ERRORS):
                self.watcher.count(name, flag.epoch)

    def _count_cost(self, flag: Flag, live_model: LiveModel, trial: Trial) -> None:
        if flag.serves_candidate:
            for name, amount in Costs.of(live_model.target, [trial]).counts(
                flag.epoch, live_model.side
            ):
                self.watcher.count(name, flag.epoch, amount)

    def _client(self, live_model: LiveModel, policy: RetryPolicy) -> LiveClient:
        """One for each request: a shared one would stop for every user after a few faults."""
        model = live_model.target
        return LiveClient(
            model.name, self._http, Throttle(1), policy, model.secrets, live_model.local_url
        )


def _is_slow(flag: Flag, ms: float) -> bool:
    limit = flag.triggers and flag.triggers.p95_ms
    return bool(limit and ms > limit)


def _is_only_text(trial: Trial) -> bool:
    """Such a reply, cut off or refused, may end as it would at its vendor."""
    return trial.turns[-1].attempts[-1].ok and not trial.turns[-1].calls


def _answer(live_model: LiveModel, request: LiveRequest, trial: Trial) -> Answer:
    turn = trial.turns[-1]
    return Answer(
        side=live_model.side,
        model=live_model.model_id,
        text=turn.text,
        calls=turn.calls,
        value=trial.value,
        outcome=trial.outcome,
        usage=turn.attempts[-1].usage,
        refusal=turn.text if request.declined else None,
    )


def signal_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise InputError("This cannot name a signal.", "Use up to 64 letters, digits and . - _")
    return name
