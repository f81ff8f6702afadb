"""The drill: a real rollback of a running canary, checked step by step and then undone."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from time import monotonic
from typing import Any

from msgspec import Struct, structs

from noworse.core.errors import InputError, Where
from noworse.core.formatting import count, duration, some
from noworse.files.json_text import read_json
from noworse.harness.rollout.actions import Action, ActionConflict, Actions
from noworse.harness.rollout.answers import Role, Unanswered
from noworse.harness.rollout.database import Database
from noworse.harness.rollout.dispatch import Dispatcher
from noworse.harness.rollout.flags import SILENCE_SECONDS, Flag
from noworse.harness.rollout.stages import Rollout, why_no_rollback

MAX_INPUT_BYTES = 32 << 20

_REASON = "A drill rolled it back. If none is running, it was cut short: set the canary again."
_CALLERS = 4


class DrillStep(Struct, frozen=True):
    name: str
    passed: bool
    detail: str


def read_input(path: Path) -> dict[str, Any]:
    if not isinstance(given := read_json(path, MAX_INPUT_BYTES), dict):
        remedy = 'Write a function\'s arguments by name, or {"messages": [...]}.'
        raise InputError("This is not a case's input.", remedy, Where(str(path)))
    return given


async def drill(rollout: Rollout, given: dict[str, Any] | None) -> list[DrillStep]:
    """It stops at the first step that fails. `given` is the input of the test request."""
    canary = rollout.flags.current()
    rollout.require_canary(canary, "be drilled")
    probe = {"input": given} if given is not None else rollout.deployment.probe()
    dispatcher = rollout.deployment.dispatcher(rollout.store)
    run, steps = _Drill(rollout, dispatcher, canary, probe), list[DrillStep]()
    try:
        async for step in run.steps():
            steps.append(step)
            if not step.passed:
                break
        else:
            run.passed = True
    finally:
        ending = run.restore()
        await dispatcher.close()
    return [*steps, ending] if run.passed else steps


class _Drill:
    def __init__(
        self, rollout: Rollout, dispatcher: Dispatcher, canary: Flag, probe: dict[str, Any]
    ) -> None:
        self.passed = False
        self._rollout, self._dispatcher = rollout, dispatcher
        self._canary, self._probe = canary, probe
        self._action = f"drill-{secrets.token_hex(8)}"

    async def steps(self) -> AsyncIterator[DrillStep]:
        gone = why_no_rollback(self._rollout.with_shutdown_date(self._canary))
        yield DrillStep(
            "way_back", gone is None, gone or "The incumbent is not past a shutdown date."
        )
        yield await self._reaches("candidate")
        held = self._dispatcher.actions.hold(self._action, "drill", {"amount_cents": 1})
        yield await self._flip()
        yield await self._reaches("incumbent")
        yield await self._complete_once(held)

    def restore(self) -> DrillStep:
        """Unless a person or a trigger has changed the flag meanwhile."""
        canary = self._canary

        def step(flag: Flag) -> Flag:
            if flag.epoch != canary.epoch or not (flag.drilling or flag == canary):
                return flag
            return structs.replace(canary, drilled=self.passed)

        flag = self._rollout.flags.change(step)
        self._dispatcher.actions.forget(self._action)
        if flag.drilled and flag.serves_candidate:
            return DrillStep("restore", True, f"The canary is back at {flag.share * 100:g}%.")
        return DrillStep("restore", False, f"The flag became `{flag.stage}` during the drill.")

    async def _reaches(self, side: Role) -> DrillStep:
        """The request is from a user inside the share, so the flag alone decides."""
        watcher, probe = self._dispatcher.watcher, self._probe
        request = self._dispatcher.task.live_request(probe["input"], (), probe.get("tool_results"))
        try:
            answer = await self._dispatcher.route(watcher.view, request, chosen=True)
        except Unanswered as error:
            return DrillStep(side, False, str(error))
        if answer.side == side and not answer.withheld:
            return DrillStep(side, True, f"{answer.model} answered the test request.")
        cause = answer.withheld or watcher.problem or "the flag was not followed"
        return DrillStep(side, False, f"{answer.model} answered the test request: {cause}")

    async def _flip(self) -> DrillStep:
        flags, started = self._rollout.flags, monotonic()
        flipped = flags.change(lambda f: f.rolled_back(_REASON, True) if f == self._canary else f)
        if not flipped.drilling:
            return DrillStep("flip", False, f"The flag became `{flipped.stage}` during the drill.")
        # A router that was killed stops counting once it has been silent for long enough.
        while behind := [each.id for each in flags.routers() if each.version < flipped.version]:
            if monotonic() > started + SILENCE_SECONDS + 1:
                return DrillStep("flip", False, f"These routers did not follow: {some(behind)}.")
            await asyncio.sleep(0.02)
        others = count(max(0, len(flags.routers()) - 1), "other router")
        took = duration((monotonic() - started) * 1000)
        return DrillStep("flip", True, f"This router and {others} followed the rollback in {took}.")

    async def _complete_once(self, held: Action) -> DrillStep:
        actions = self._dispatcher.actions
        if actions.get(held.id) != held:
            return DrillStep("approval", False, "The waiting action changed in the rollback.")
        if await asyncio.to_thread(self._try_to_complete):
            return DrillStep("approval", False, "The action was completed without an approval.")
        actions.approve(held.id)
        rivals = (asyncio.to_thread(self._try_to_complete) for _ in range(_CALLERS))
        wins = sum(await asyncio.gather(*rivals))
        detail = f"The waiting action kept its state; {wins} of {_CALLERS} rivals completed it."
        return DrillStep("approval", wins == 1, detail)

    def _try_to_complete(self) -> bool:
        """Over a connection of its own, as another router would."""
        with Database(self._rollout.store) as database:
            try:
                return bool(Actions(database, self._dispatcher.name).complete(self._action))
            except ActionConflict:
                return False
