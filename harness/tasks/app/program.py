"""The app on one model: what its processes are given, and how a case is run in them.

A hook in Python and Node books each call to its case, through threads, pools, tasks and servers.
Where a call names no case, each process gets one case at a time from then on, and a call that still
fits none stops the run. Calls made at start-up are paid for, and are the cost of no case. A process
that remembers answers is replaced.
"""

import asyncio
import itertools
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import structs

from noworse.core.cases import Case
from noworse.core.errors import InputError, Where
from noworse.core.models import Price
from noworse.core.providers import BY_NAME
from noworse.core.trials import APP_FAILURES, Outcome, Trial
from noworse.harness.providers.routes import Route
from noworse.harness.proxy.environment import proxy_variables
from noworse.harness.proxy.server import listening
from noworse.harness.proxy.upstream import Fitting
from noworse.harness.spec.app_section import AppSpec
from noworse.harness.tasks.app.caches import cache_places
from noworse.harness.tasks.app.case_run import CaseRun
from noworse.harness.tasks.app.launch import Launch
from noworse.harness.tasks.app.literals import Constants
from noworse.harness.tasks.app.models import AppModels
from noworse.harness.tasks.app.pool import Pool, PooledProcess
from noworse.harness.tasks.app.processes import Answer, AppProcess, process_class
from noworse.harness.tasks.app.request_handler import RequestHandler
from noworse.harness.tasks.app.shared_clock import SharedClock
from noworse.harness.tasks.app.sources import is_secret
from noworse.harness.tasks.app.string_uses import StringUses, reachable
from noworse.harness.tasks.app.tools import AppToolValidator
from noworse.harness.tasks.hosting import ALTERED, Meter, RunCase, SourcePrompt
from noworse.harness.tasks.interface import SHORTEST_SECRET

_MOST_FAILURES = 8
"""Of the incumbent's first cases. If the app fails them all, no model is to blame."""
_MOST_ERROR = 2000
_SHORTEST_KEY = 16
"""In an answer. A shorter secret, such as a test database's password, may be an ordinary word."""
_WAIT_FOR_ROOM = 0.5
"""Seconds for which the worker may hold back each case in its queue, while it is busy."""
_OF_THREADS = re.compile(r"different (event )?loop|no current event loop|(same|main) thread")
_ANY_SDKS_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")


@dataclass(frozen=True)
class AppProgram:
    app: AppSpec
    models: AppModels
    route: Route
    fitting: Fitting | None
    """None for the incumbent, whose requests are what production sends."""
    validator: AppToolValidator
    timeout: float
    where: Where
    calling: set[str]
    """The digests of the cases for which the app has called a model, on any side."""
    constants: Callable[[], Constants]
    replacements: Mapping[str, str]
    """The texts of its system prompts that a repair has rewritten."""

    @property
    def moved(self) -> str:
        """The id in the requests that go to this side's model."""
        return self.route.model if self.app.model_env else self.models.own.model

    @property
    def concurrency(self) -> int:
        return self.models.workspace.spec.migrations[self.models.migration].concurrency

    def new_run(self, case: Case) -> CaseRun:
        return CaseRun(case, self.validator)

    def price_of(self, model: str) -> Price | None:
        return self.models.price_of(model)

    @cached_property
    def prompts(self) -> Sequence[SourcePrompt]:
        return list(StringUses(reachable(self.constants().files, self.app)).system_prompts())

    @cached_property
    def cache_at(self) -> str | None:
        return next(cache_places(self.constants().files), None)

    @property
    def optional_steps(self) -> Sequence[str]:
        return self.app.expect_untaken

    def outdated(self, case: Case, trial: Trial) -> bool:
        if trial.queued_ms and self.concurrency == 1:
            return True
        if trial.outcome is Outcome.WITHHELD:
            return not self.validator.tool_use(case, trial).unauthorized
        # What failed may have been outside its source, such as a database that was down.
        failed = trial.outcome in APP_FAILURES
        uncalled = not any(attempt.ok for turn in trial.turns for attempt in turn.attempts)
        return failed and (uncalled or (trial.cold and self.fitting is None))

    @asynccontextmanager
    async def running(self, meter: Meter) -> AsyncIterator[RunCase]:
        def make(token: str) -> AppProcess:
            env = self._environment(f"http://127.0.0.1:{port}/{token}")
            launch = Launch(self.app, self.models.workspace.root, env, port, self.where)
            return process_class(self.app)(launch)

        pool = Pool(make, shared=not (self.app.command or self.app.isolate))
        handler = RequestHandler(self, meter, pool)
        async with listening(handler) as port:
            try:
                yield _Side(self, meter, pool, handler).run
            finally:
                await pool.close()

    def secrets(self) -> list[str]:
        """An app can read its own `.env`, and print it, return it or tell its model."""
        env, named = self.models.workspace.env, self._key_names()
        found = (value for name, value in env.items() if is_secret(name) or name in named)
        return sorted((each for each in found if len(each) >= SHORTEST_SECRET), key=len)[::-1]

    def without_secrets(self, text: str) -> str:
        for value in self.secrets():
            text = text.replace(value, "[key]")
        return text[:_MOST_ERROR]

    def _key_names(self) -> list[str]:
        entries = self.models.workspace.spec.models.values()
        return [entry.api_key_env for entry in entries if entry.api_key_env]

    def _environment(self, url: str) -> dict[str, str]:
        env, own = self.models.workspace.env, self.models.own
        # The incumbent's SDK must start, even where its answers are pinned and it has no key.
        keys = BY_NAME[own.provider].keys[:1]
        fixed = proxy_variables(url, env, (*self._key_names(), *(keys or _ANY_SDKS_KEYS)))
        if name := self.app.model_env:
            # It may have a prefix for the app's framework, as in `openai:gpt-4o`.
            written = env.get(name, "")
            prefixed = written.endswith((f":{own.model}", f"/{own.model}"))
            fixed[name] = written.removesuffix(own.model) * prefixed + self.route.model
        settings = {
            "proxy": url,
            "fixed": sorted(fixed),
            "redirects": self.models.redirects(),
            "replace": list(self.app.replace),
        }
        return env | fixed | {"NOWORSE_APP": json.dumps(settings)}


class _Side:
    def __init__(
        self, program: AppProgram, meter: Meter, pool: Pool, handler: RequestHandler
    ) -> None:
        self._program, self._client, self._pool = program, meter.client, pool
        self._handler, self._void = handler, meter.void
        self._tags = map(str, itertools.count(1))
        self._on_main_thread = program.app.isolate
        self._clock = SharedClock()
        self._keys = [key for key in program.secrets() if len(key) >= _SHORTEST_KEY]
        self._works = False
        self._failures = 0

    async def run(self, case: Case) -> Trial:
        """Raises `InputError` for an app that no model could make work."""
        try:
            while (trial := await self._tried(case)) is None:
                pass
        except InputError as error:
            error.problem = self._program.without_secrets(error.problem)
            raise
        if trial.error:
            trial = structs.replace(trial, error=self._program.without_secrets(trial.error))
        trial = _without_keys(trial, self._keys)
        self._watch_failures(trial)
        return trial if self._works else structs.replace(trial, cold=True)

    async def _tried(self, case: Case) -> Trial | None:
        """None if the case must run again."""
        async with self._pool.place() as member:
            run, cold, alone = self._program.new_run(case), not member.seen, self._on_main_thread
            if not self._client.error:
                with run.in_app(self._clock):
                    answer = await self._answer(member, run, alone)
                member.process.check_connections()
                if self._handler.error:
                    raise self._handler.error
                if answer and answer.wrong_input and not case.digest.startswith(ALTERED):
                    problem = f"Case `{case.id}`: `{self._program.app.call}` {answer.error}."
                    raise InputError(problem, "`input` gives its keyword arguments.", case.where)
                self._handler.repaired.check(answer and answer.value, run, "its result")
                if not alone and answer and self._is_tied_to_a_thread(member, answer):
                    return None
                if not self._client.error and self._must_repeat(member, run, answer):
                    return None
            else:
                answer = None
            if self._client.error:
                run.end(Outcome.GAP, self._client.error.problem)
            elif answer is None:
                run.end(Outcome.UNFINISHED, self._hang(member))
            member.seen.add(case.digest)
            member.last_answer = time.monotonic()
            return structs.replace(run.trial(answer, self._program.timeout), cold=cold)

    async def _answer(self, member: PooledProcess, run: CaseRun, alone: bool) -> Answer | None:
        """None if the app hangs."""
        tag, program = next(self._tags), self._program
        member.runs[tag] = run
        if len(member.runs) > 1:
            for each in member.runs.values():
                each.crowded = True
        asking = asyncio.create_task(member.process.run(tag, run.case.input, alone))
        allowed = program.timeout + (0 if member.awake else program.app.start_timeout)
        allowed += _WAIT_FOR_ROOM * len(member.runs) if run.crowded else 0
        try:
            while not asking.done() and (left := allowed - run.own_seconds()) > 0:
                await asyncio.wait([asking], timeout=min(max(left, 0.05), program.timeout))
                if member.awake and allowed > program.timeout and run.requests:
                    allowed = min(allowed, run.own_seconds() + program.timeout)
            await run.settled.wait()
        finally:
            del member.runs[tag]
            if hung := asking.cancel():
                self._handler.abandoned.add(tag)
                member.retired = True
        if run.requests:
            program.calling.add(run.case.digest)
        if objection := member.process.objection:
            problem = f"cannot be judged: the app {program.without_secrets(objection)}"
            self._void(problem, "Send its logs to stderr.")
        return None if hung else asking.result()

    def _is_tied_to_a_thread(self, member: PooledProcess, answer: Answer) -> bool:
        """Such an error comes from how noworse runs a function, so it changes to the plain way."""
        if not (self._program.app.call and _OF_THREADS.search(answer.error or "")):
            return False
        self._on_main_thread = member.retired = True
        self._pool.stop_sharing()
        return True

    def _must_repeat(self, member: PooledProcess, run: CaseRun, answer: Answer | None) -> bool:
        """Whether what happened may be another case's doing, or the app's memory of this one."""
        if run.must_rerun:
            return True
        others_answer = time.monotonic() - member.last_answer < self._program.timeout / 2
        if run.crowded and not run.ended and (answer.died if answer else not others_answer):
            # From now on a crash has one suspect, so no failure gets a second chance.
            self._pool.stop_sharing()
            return True
        if answer is None or run.requests:
            return False
        if answer.died:
            # A command may end after each answer.
            return bool(member.seen)
        if answer.error or run.case.digest not in self._program.calling:
            return False
        if member.seen:
            member.retired = True
            return True
        self._void(
            f"was not called for case `{run.case.id}`, though a model was before. The app seems "
            "to answer from a cache that its processes share",
            "Turn that cache off: it would pass one model's answers off as another's.",
        )
        return False

    def _hang(self, member: PooledProcess) -> str:
        what = "no line of JSON" if self._program.app.command else "no answer"
        problem = f"The app gave {what} in {self._program.timeout:g} s of its own (`timeout`)."
        return f"{problem} {member.process.last_output()}".strip()

    def _watch_failures(self, trial: Trial) -> None:
        failed = trial.outcome in APP_FAILURES
        self._works |= not failed and trial.outcome is not Outcome.GAP
        if failed and not self._works and self._program.fitting is None:
            # Each hang takes a whole `timeout`.
            self._failures += 2 if trial.outcome is Outcome.UNFINISHED else 1
            if self._failures >= _MOST_FAILURES:
                problem = (
                    f"cannot be judged: the app failed on each of its first cases. {trial.error}"
                )
                self._client.stop(problem, "Run the app by itself to see that it works.")


def _without_keys(trial: Trial, keys: list[str]) -> Trial:
    whole = cleaned = msgspec.json.encode(trial)
    for key in keys:
        cleaned = cleaned.replace(msgspec.json.encode(key)[1:-1], b"[key]")
    return trial if cleaned == whole else msgspec.json.decode(cleaned, type=Trial)
