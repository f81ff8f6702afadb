"""Where a router's bundles come from: the project as it stands, or an exported release."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from msgspec import structs
from pydantic import ValidationError

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError, NoworseError, Where, suggest
from noworse.files.environment import environment
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.plan.proof import require_no_later_fail
from noworse.harness.plan.repair_preview import require_safe_repair, unchecked_repair
from noworse.harness.plan.shadow_calls import require_no_objection
from noworse.harness.providers.local.host import LocalHost
from noworse.harness.rollout.answers import Role
from noworse.harness.rollout.database import STORE_VARIABLE, is_postgres
from noworse.harness.rollout.dispatch import Dispatcher
from noworse.harness.rollout.flags import BundlePair
from noworse.harness.rollout.release import (
    Permit,
    permit_of,
    read_release,
    rebuild_candidate,
    require_same,
    shadow_pairing,
    verified_proof,
)
from noworse.harness.rollout.watcher import LiveModel, LiveModels
from noworse.harness.runner.runner import require_keys
from noworse.harness.runner.store import Store
from noworse.harness.scan.deadlines import require_alive
from noworse.harness.spec.catalog import Catalog
from noworse.harness.spec.migration import Spec
from noworse.harness.spec.workspace import Workspace, load_workspace
from noworse.harness.tasks.interface import CallableModel, ReleasedSide, Task
from noworse.harness.tasks.kinds import task_class
from noworse.testgen.corpus.media import with_media

_log = logging.getLogger("noworse")


class Deployment(ABC):
    """Leaving a `with` block stops the local models that it served."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        workspace.require_migration(name)
        self.workspace, self.name = workspace, name
        self.spec = workspace.spec.migrations[name]
        self.kind = task_class(workspace, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_host" in vars(self):
            self._host.__exit__()

    @abstractmethod
    def permit(self, candidate: str | None, under_way: bool = False) -> Permit:
        """Raises `InputError` unless there is a PASS that still holds."""

    @abstractmethod
    def shadowed(self, candidate: str | None) -> BundlePair:
        """Shadowing needs no PASS."""

    @abstractmethod
    def probe(self) -> dict[str, Any]:
        """The `input` and `tool_results` of a test request."""

    @abstractmethod
    def _callables(
        self, pairing: BundlePair | None
    ) -> tuple[Task, CallableModel, CallableModel | None]: ...

    def store(self, given: str | None) -> str:
        location = given or self.workspace.env.get(STORE_VARIABLE)
        if location and "://" in location and not is_postgres(location):
            remedy = "Give a postgresql:// URL, or the path of a SQLite file."
            raise InputError(f"`{location.partition(':')[0][:20]}` is no kind of store.", remedy)
        if location and is_postgres(location):
            return location
        if location:
            # A variable may come from `.env`, whose paths start beside it.
            return str(((Path() if given else self.workspace.root) / location).resolve())
        # A router must start in a read-only folder too. It then says that its store fails.
        with suppress(OSError):
            return str(self.workspace.state.resolve() / "live.sqlite")
        return str(self.workspace.root.resolve() / ".noworse" / "live.sqlite")

    def dispatcher(self, store: str | None, retries: int = 0) -> Dispatcher:
        location = self.store(store)
        return Dispatcher(
            self.workspace, self.name, location, self.live_models(), self.live_models, retries
        )

    def live_models(self, pairing: BundlePair | None = None) -> LiveModels:
        """Raises `InputError` unless it can call exactly the bundles of `pairing`."""
        task, incumbent, candidate = self._callables(pairing)
        require_keys([incumbent, candidate] if candidate else [incumbent])
        first = self._live_model("incumbent", incumbent)
        second = self._live_model("candidate", candidate) if candidate else None
        return LiveModels(task, first, second)

    def _live_model(self, side: Role, model: CallableModel) -> LiveModel:
        fallbacks = []
        for make in model.fallbacks:
            try:
                require_keys([member := make()])
                fallbacks.append(LiveModel(side, member, self._warm_up(member)))
            except NoworseError as error:
                # A spare that cannot be called must not take down the members that can.
                _log.warning("%s: a fallback of %s is left out. %s", self.name, model.name, error)
        return LiveModel(side, model, self._warm_up(model), tuple(fallbacks))

    def same_bundles(self, one: BundlePair, other: BundlePair) -> bool:
        differ = self.kind.live_differences
        return not (
            differ(one.incumbent, other.incumbent) or differ(one.candidate, other.candidate)
        )

    def incumbent_name(self) -> str:
        """As the source has it now. Raises `InputError` if that cannot be read."""
        return self._callables(None)[1].name

    def problem_with(self, pairing: BundlePair) -> str | None:
        """Why it could not serve these bundles, if it had their keys."""
        try:
            self._callables(pairing)
        except NoworseError as error:
            return str(error)
        return None

    def _is_applied(self, own: Bundle, pairing: BundlePair) -> bool:
        """Whether `apply` has since made the candidate the incumbent."""
        differ = self.kind.live_differences
        return not differ(own, pairing.candidate) and bool(differ(own, pairing.incumbent))

    @cached_property
    def _host(self) -> LocalHost:
        return LocalHost(self.workspace.root, _log.info)

    def _warm_up(self, model: CallableModel) -> str | None:
        """Does now what would hold up the first request. Gives a local model's address."""
        # In a thread of its own, since the app's may already run an event loop.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, model.caller.warm_up()).result()
        entry = model.entry(self.workspace.catalog)
        return self._host.base_url(entry.local) if entry and entry.local else None


class ProjectDeployment(Deployment):
    def permit(self, candidate: str | None, under_way: bool = False) -> Permit:
        proof = verified_proof(self.workspace, self.name, candidate, under_way)
        require_safe_repair(self.name, proof.plan.spec, proof.winner)
        return permit_of(proof)

    def shadowed(self, candidate: str | None) -> BundlePair:
        return shadow_pairing(self.workspace, self.name, candidate)

    def probe(self) -> dict[str, Any]:
        if self.kind.routes_requests:
            return {"input": self.kind.probe_input}
        case = make_plans(self.workspace, Selection([self.name]))[0].corpus[0]
        return {"input": with_media(case.input), "tool_results": case.tool_results}

    def _callables(
        self, pairing: BundlePair | None
    ) -> tuple[Task, CallableModel, CallableModel | None]:
        # The canary may be for a spec that was written after this router had started.
        workspace = load_workspace(self.workspace.path) if pairing else self.workspace
        listed = [pairing.listed_as] if pairing else []
        [plan] = make_plans(workspace, Selection([self.name], listed))
        incumbent = plan.task.incumbent()
        if pairing is None or self._is_applied(incumbent.bundle, pairing):
            return plan.task, incumbent, None
        return plan.task, incumbent, rebuild_candidate(plan, pairing)


class ReleaseDeployment(Deployment):
    """Python that it names, and `.env`, are looked for beside the file."""

    def __init__(self, path: Path) -> None:
        self.release = release = read_release(path)
        try:
            spec = Spec.model_validate(release.spec)
        except ValidationError:
            problem, remedy = "This noworse cannot read the release's spec.", "Export it again."
            raise InputError(problem, remedy, Where(str(path))) from None
        env = environment(path.parent)
        workspace = Workspace(path, spec, None, env, Catalog(spec.models, path.name))
        super().__init__(workspace, release.migration)

    def permit(self, candidate: str | None, under_way: bool = False) -> Permit:
        pairing, permit = self.shadowed(candidate), self.release.permit
        if pairing.candidate.name != pairing.listed_as and not permit.repair_checked:
            raise unchecked_repair(self.name)
        # A release that lies in its project can know what later runs found.
        state = self.workspace.root / ".noworse"
        if (state / "store.sqlite").is_file():
            with Store(state) as store:
                differences = self.kind.live_differences
                require_no_later_fail(store, self.name, permit.run, pairing.candidate, differences)
        require_no_objection(self.workspace, self.name, pairing.incumbent, pairing.candidate)
        # Release 0.1 wrote no limit on cost.
        limit = permit.triggers.cost_ratio or self.spec.budget.cost_ratio
        return structs.replace(permit, triggers=structs.replace(permit.triggers, cost_ratio=limit))

    def shadowed(self, candidate: str | None) -> BundlePair:
        pairing = self.release.permit.pairing
        if candidate not in (None, pairing.listed_as, pairing.candidate.name):
            raise InputError(f"This release is for `{pairing.candidate.name}`.", "Export another.")
        new = pairing.candidate
        facts = self.workspace.catalog.facts(new.provider, new.model, new.endpoint)
        require_alive(new.model, facts, date.today())
        return pairing

    def probe(self) -> dict[str, Any]:
        if self.kind.probe_input is None:
            raise InputError("A release holds no case.", "Give the arguments with --input.")
        return {"input": self.kind.probe_input}

    def _callables(
        self, pairing: BundlePair | None
    ) -> tuple[Task, CallableModel, CallableModel | None]:
        own = self.release.permit.pairing
        task, incumbent = self._side("incumbent", own.incumbent)
        if pairing is None or self._is_applied(own.incumbent, pairing):
            return task, incumbent, None
        if not self.same_bundles(pairing, own):
            remedy = "Export the bundle that passed, and start the router from that file."
            raise InputError("The flag is for other bundles than this release holds.", remedy)
        task, candidate = self._side("candidate", own.candidate)
        for model, passed in ((incumbent, own.incumbent), (candidate, own.candidate)):
            # The parser's hash moves with the app's validators and with noworse's own version.
            require_same(task, structs.replace(model.bundle, parser=passed.parser), passed)
        return task, incumbent, candidate

    def _side(self, side: str, bundle: Bundle) -> tuple[Task, CallableModel]:
        incumbent, sources = self.release.permit.pairing.incumbent, self.release.baml.get(side, {})
        released = ReleasedSide(side == "candidate", bundle, incumbent, sources)
        return self.kind.from_release(self.workspace, self.name, released)


def find_deployments(
    spec: Path | None, releases: Collection[Path], names: Collection[str] = ()
) -> list[Deployment]:
    """Those that `names` select; with no name, all."""
    if not releases:
        workspace = load_workspace(spec)
        # The app may change its working directory later.
        workspace = replace(workspace, path=workspace.path.absolute())
        return [ProjectDeployment(workspace, name) for name in names or workspace.spec.migrations]
    by_name = {
        each.name: each for each in (ReleaseDeployment(path.absolute()) for path in releases)
    }
    if len(by_name) < len(releases):
        raise InputError("Two releases are for one migration.", "Give only one of them.")
    for name in set(names) - by_name.keys():
        raise InputError(f"No release is for `{name}`.", suggest(name, by_name))
    return [by_name[name] for name in names or by_name]


def default_deployments(deployments: list[Deployment]) -> list[Deployment]:
    """Those that a command takes when it is given no name."""
    return [each for each in deployments if not each.spec.manual] or deployments


def only_deployment(deployments: list[Deployment]) -> Deployment:
    deployments = default_deployments(deployments)
    if len(deployments) > 1:
        names = ", ".join(each.name for each in deployments)
        raise InputError("The spec has several migrations.", f"Name one of {names}.")
    return deployments[0]
