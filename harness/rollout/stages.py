"""The stages of a rollout, and what each step between them requires."""

import secrets
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Self

from msgspec import Struct, structs

from noworse.core.errors import InputError
from noworse.harness.plan.proof import failed_later, time_of
from noworse.harness.rollout.answering import who_answers
from noworse.harness.rollout.costs import COST
from noworse.harness.rollout.counts import Counts
from noworse.harness.rollout.database import Database, StoreError
from noworse.harness.rollout.deployments import Deployment, only_deployment
from noworse.harness.rollout.flags import Flag, Flags, Stage, Triggers
from noworse.harness.rollout.known_stores import remember_store
from noworse.harness.rollout.release import Permit
from noworse.harness.rollout.samples import SampleQueue
from noworse.harness.rollout.unsendable import OF_A_CANARY, passed_over
from noworse.harness.runner.old_secrets import OldSecrets

_HISTORY = 20
_WHOLE_HISTORY = 10_000
_SEND_THEM = (
    "The router's log names the part of the request to change. Then count afresh: "
    "run `noworse rollout rollback`, and start the canary again."
)


class StageChange(Struct, frozen=True):
    at: datetime
    stage: Stage
    share: float
    reason: str | None


class RouterStatus(Struct, frozen=True):
    id: str
    current: bool
    problem: str | None


class Status(Struct, frozen=True, kw_only=True):
    """`--json` prints it as it is."""

    stage: Stage
    share: float
    reason: str | None
    answered_by: list[str]
    """Who really answers, by name."""
    problem: str | None
    """Why a router that starts here would not follow the stage."""
    migration: str
    incumbent: str | None
    candidate: str | None
    run: str | None
    drilled: bool
    shutdown: date | None
    no_plan: str | None
    """Set when a rollback would go to a model that is shut down."""
    triggers: Triggers | None
    queued: int
    dropped: int
    counts: dict[str, int]
    routers: list[RouterStatus]
    history: list[StageChange]


class Rollout:
    def __init__(self, deployment: Deployment, store: str | None) -> None:
        self.deployment = deployment
        self.store = deployment.store(store)
        self.database = Database(self.store)
        self.flags = Flags(self.database, deployment.name)
        self.counts = Counts(self.database, deployment.name)
        self.samples = SampleQueue(self.database, deployment.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def shadow(self, share: float, candidate: str | None) -> None:
        """A share of 0 turns the rollout off, and works whatever state the source is in."""
        pairing = self.deployment.shadowed(candidate) if share else None
        stage = Stage.SHADOW if share else Stage.OFF
        self.flags.change(
            lambda old: Flag(stage=stage, share=share, pairing=pairing or old.pairing)
        )

    def canary(self, share: float, candidate: str | None) -> None:
        # Widening a canary must not swap its model for the one that the run recommends.
        now = self.flags.current()
        running = now.pairing.listed_as if now.pairing and now.serves_candidate else None
        permit = self.deployment.permit(candidate or running, under_way=bool(running))
        self._require_no_later_fail(permit)
        remember_store(self.deployment, self.store)

        def step(old: Flag) -> Flag:
            goes_on = old.serves_candidate and self._is_for(old, permit)
            return Flag(
                stage=Stage.CANARY,
                share=share,
                pairing=permit.pairing,
                run=permit.run,
                triggers=permit.triggers,
                shutdown=permit.shutdown,
                epoch=old.epoch if goes_on else secrets.randbits(31),
                drilled=goes_on and old.drilled,
            )

        self.flags.change(step)

    def rollback(self, reason: str) -> None:
        """It reads neither source nor corpus, so that nothing broken there can stop it."""

        def step(old: Flag) -> Flag:
            done = old.stage in (Stage.OFF, Stage.ROLLED_BACK) and not old.drilling
            return old if done else old.rolled_back(reason)

        self.flags.change(step)

    def promote(self) -> None:
        totals = self.counts.totals()

        def step(old: Flag) -> Flag:
            if old.stage is Stage.PROMOTED:
                return old
            self.require_canary(old, "be promoted")
            assert old.pairing
            if not old.drilled:
                problem = "This canary has passed no drill, so its rollback is untested."
                raise InputError(problem, "Run `noworse rollout drill`.")
            if not self._is_for(old, self.deployment.permit(old.pairing.listed_as, under_way=True)):
                problem = "The canary is for another bundle than the one that passed last."
                raise InputError(problem, "Start a canary of that one, and drill it.")
            if missed := passed_over(totals, old.epoch):
                raise InputError(missed, _SEND_THEM)
            return structs.replace(old, stage=Stage.PROMOTED, share=1.0)

        self.flags.change(step)

    def _is_for(self, flag: Flag, permit: Permit) -> bool:
        return bool(flag.pairing and self.deployment.same_bundles(flag.pairing, permit.pairing))

    def _require_no_later_fail(self, permit: Permit) -> None:
        """A release file keeps its PASS, whatever has happened since."""
        for flag in self.flags.history(_WHOLE_HISTORY):
            if (failed := flag.failed_in) and self._is_for(flag, permit):
                later = time_of(failed) > time_of(permit.run)
                if later or flag.run == permit.run:
                    raise failed_later(failed)

    def require_canary(self, flag: Flag, purpose: str) -> None:
        if flag.stage is not Stage.CANARY:
            problem = (
                f"`{self.deployment.name}` is `{flag.stage}`, and only a canary can {purpose}."
            )
            raise InputError(problem, "Start one with `noworse rollout canary SHARE`.")

    def with_shutdown_date(self, flag: Flag) -> Flag:
        """With the incumbent's shutdown date as it is known today."""
        if flag.pairing is None:
            return flag
        old = flag.pairing.incumbent
        facts = self.deployment.workspace.catalog.facts(old.provider, old.model, old.endpoint)
        return structs.replace(flag, shutdown=facts.shutdown or flag.shutdown)

    def _hide_old_secrets(self) -> None:
        hidden = OldSecrets(set(self.deployment.workspace.env.values()))
        flags = self.flags.history(_WHOLE_HISTORY)
        # A router of release 0.1 may still run, and would take a hidden value for another bundle.
        flags = flags[1:] if self.flags.routers() else flags
        if changed := [new for old in flags if (new := old.showing(hidden.bundle)) != old]:
            self.flags.overwrite(changed)
            self.database.erase_overwritten("noworse_flags")

    def status(self) -> Status:
        # A store that can only be read still has a status.
        with suppress(StoreError):
            self._hide_old_secrets()
        history = self.flags.history(_HISTORY)
        flag = self.with_shutdown_date(history[0] if history else Flag())
        totals = self.counts.totals()
        hidden = ("spend:", COST, OF_A_CANARY)
        counts = {name: int(n) for name, n in totals.items() if not name.startswith(hidden)}
        routers = self.flags.routers()
        answering = who_answers(self.deployment, flag, routers, totals)
        return Status(
            stage=flag.stage,
            share=flag.share,
            reason=flag.reason,
            answered_by=answering.models,
            problem=answering.problem,
            migration=self.deployment.name,
            incumbent=flag.pairing.incumbent.name if flag.pairing else None,
            candidate=flag.pairing.candidate.name if flag.pairing else None,
            run=flag.run,
            drilled=flag.drilled,
            shutdown=flag.shutdown,
            no_plan=why_no_rollback(flag),
            triggers=flag.triggers,
            queued=len(self.samples),
            dropped=sum(n for name, n in counts.items() if name.startswith("dropped:")),
            counts=counts,
            routers=[
                RouterStatus(each.id, each.version == flag.version, each.problem)
                for each in routers
            ],
            history=[
                StageChange(
                    datetime.fromtimestamp(int(each.at), UTC), each.stage, each.share, each.reason
                )
                for each in history
            ],
        )


def why_no_rollback(flag: Flag) -> str | None:
    if not (flag.no_way_back and flag.pairing):
        return None
    return (
        f"{flag.pairing.incumbent.model} was shut down on {flag.shutdown}, so rolling back to it "
        "is no plan. Make a supported model the incumbent, or finish with `noworse apply`."
    )


def choose(deployments: list[Deployment], store: str | None, starting: bool) -> Deployment:
    """Of several, the one that is under way. A step that starts something guesses nothing."""
    if len(deployments) == 1 or starting:
        return only_deployment(deployments)
    with Database(deployments[0].store(store)) as database:
        live = [o for o in deployments if Flags(database, o.name).current().stage is not Stage.OFF]
    if len(live) > 1:
        names = ", ".join(each.name for each in live)
        raise InputError("Several rollouts are under way.", f"Name one of {names}.")
    return only_deployment(live or deployments)
