"""The user's own app as a task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.providers import BY_NAME, GENERIC
from noworse.core.trials import Trial
from noworse.core.verdicts import Finding
from noworse.harness.providers.model_rules import adapt
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.upstream import Fitting, Upstream
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.app.applying import AppEditor, has_texts
from noworse.harness.tasks.app.connections import block_findings
from noworse.harness.tasks.app.findings import require_runnable, tool_name_findings
from noworse.harness.tasks.app.launch import is_hooked
from noworse.harness.tasks.app.literals import Constants
from noworse.harness.tasks.app.live import AppLiveRequest, RequestCaller, read_request
from noworse.harness.tasks.app.models import AppModels, same_id
from noworse.harness.tasks.app.program import AppProgram
from noworse.harness.tasks.app.prompt_form import AppPromptForm, replacements, with_prompts
from noworse.harness.tasks.app.signature import app_signature, declared_parameters
from noworse.harness.tasks.app.sources import AppSource, read_source
from noworse.harness.tasks.app.tools import AppToolValidator
from noworse.harness.tasks.interface import CallableModel, ReleasedSide, ReleaseParts, Task, ToolUse
from noworse.harness.tasks.live_request import LiveRequest, WholeRequest
from noworse.harness.tasks.tools.rules import rules_digest

if TYPE_CHECKING:
    from noworse.harness.tasks.source_edits import SourceEdits
    from noworse.logs.importer import Target
    from noworse.optimizer.problem import PromptForm
    from noworse.redaction.redactor import Redactor

_PROXY_VERSION = 2
"""Raise it when the same app would send other requests, so that no stored trial is reused."""
_SHAPE_NO_ANSWER = {"python", "isolate", "start_timeout", "sources", "expect_untaken"}
_NOT_PARAMETERS = {"model", "messages", "input", "tools", "stream", "api_key", "base_url"}


class AppTask(Task):
    """Loading it runs none of the app, whose import may call a model or a tool."""

    description = "an app"
    router_method = "serve"
    served = routes_requests = True
    probe_input: ClassVar[dict[str, Any]] = {
        "path": "chat/completions",
        "body": {"messages": [{"role": "user", "content": "Reply with the word OK."}]},
    }

    def __init__(
        self, workspace: Workspace, migration: str, source: AppSource | None = None
    ) -> None:
        super().__init__(workspace, migration)
        assert self.spec.app
        assert self.spec.incumbent
        self.app = app = self.spec.app
        self.where = workspace.where("migrations", migration, "app")
        self.signature = app_signature(workspace, migration, app)
        self.validator = AppToolValidator(workspace, migration, self.signature)
        self.models = AppModels(workspace, migration, self.spec.incumbent)
        self._source = source or read_source(workspace, migration, app)
        section = app.model_dump(exclude=_SHAPE_NO_ANSWER, exclude_defaults=True)
        self._parser = digest(_PROXY_VERSION, self._source.digest, section, self.models.own.model)
        self.source = digest(self._parser, rules_digest(self.validator.tools))
        self._calling: set[str] = set()
        self._constants = cache(partial(Constants, self._source.files))

    def incumbent(self) -> CallableModel:
        choice = self.models.incumbent
        if choice.params or choice.api:
            where = self.workspace.where_chosen(self.migration, None)
            remedy = "Remove `params` and `api`: the app sends its own."
            raise InputError("An app's incumbent is called as the app calls it.", remedy, where)
        return self._callable(choice, choice.label, is_incumbent=True)

    def candidate(self, choice: CandidateSpec) -> CallableModel:
        return self._callable(choice, choice.label)

    def revised(self, choice: CandidateSpec, bundle: Bundle) -> CallableModel:
        changed = any(old != new for old, new in replacements(bundle).items())
        return self._callable(choice, bundle.name, repair=bundle if changed else None)

    def freeform(self, choice: CandidateSpec | None) -> CallableModel:
        choice = choice or self.models.incumbent
        route = self.models.route(choice)
        api, keep = choice.api or "chat", bool(choice.api)
        adapted = adapt(route.vendor, route.model, {}, own=choice.params, api=api, keep_api=keep)
        bundle = self.models.bundle(route, choice.label)
        bundle = structs.replace(bundle, params=adapted.params, api=adapted.api)
        return self.models.plain(route, bundle)

    def findings(self, cases: Sequence[Case], models: Sequence[CallableModel]) -> list[Finding]:
        require_runnable(self.workspace, self.migration, self.app)
        hooked = is_hooked(self.app, self.workspace.root, self.workspace.env, self.where)
        return [
            *tool_name_findings(self.workspace, self.migration, cases, self._source.text),
            *block_findings(self.app, hooked, self.where),
        ]

    def tool_use(self, case: Case, trial: Trial) -> ToolUse:
        return self.validator.tool_use(case, trial)

    def round_trips(self, case: Case) -> int:
        return 1 + len(case.calls or ())

    def with_prompt(self, candidate: Bundle, trials: Sequence[Trial]) -> Bundle | None:
        return with_prompts(candidate, self._constants(), trials)

    def prompt_form(self, candidate: Bundle) -> "PromptForm":
        return AppPromptForm(candidate)

    def log_target(self, redactor: "Redactor | None") -> "Target":
        from noworse.logs.app_inputs import AppLogReader
        from noworse.logs.importer import Target

        function = (self.app.call or "").rpartition(":")[2].rpartition(".")[2]
        is_open = declared_parameters(self.workspace.root, self.app.call) is None
        reader = partial(AppLogReader, function=function, is_open=is_open)
        return Target(self.signature, redactor, reader=reader)

    def edit_source(self, edits: "SourceEdits", choice: CandidateSpec, winner: Bundle) -> None:
        editor = AppEditor(edits, self.migration, self._source)
        editor.make_incumbent(self.incumbent().bundle, choice, winner)

    def unapplied(self, choice: CandidateSpec, winner: Bundle) -> list[str]:
        # The app sends its own parameters, so after an edit nothing here tells what they are.
        unedited = self.candidate(choice).bundle.parser == winner.parser
        known = ("provider", "model", "endpoint", *("params", "api") * unedited)
        parts = [part for part in self.incumbent().bundle.differences(winner) if part in known]
        lacks_prompt = winner.prompt and (unedited or not has_texts(self._source.files, winner))
        return [*parts, "prompt"] if lacks_prompt else parts

    def live_request(
        self, given: Any, forbid: Sequence[str] = (), tool_results: Any = None
    ) -> "LiveRequest":
        return AppLiveRequest(read_request(given), self.validator)

    def whole_request(self, asked: AppRequest) -> WholeRequest:
        own = self.models.own
        beside = own.provider != GENERIC and BY_NAME[own.provider].wire == asked.dialect
        origin = own.provider if beside else {"google": "gemini"}.get(asked.dialect, asked.dialect)
        asked = structs.replace(asked, origin=origin)
        if asked.is_chat and same_id(asked.model, origin, own.model):
            return AppLiveRequest(asked, self.validator)
        model, route = self.models.other(f"{origin}/{asked.model or asked.endpoint}")
        other = replace(model, caller=RequestCaller(Upstream(route), {}))
        return AppLiveRequest(asked, self.validator, other)

    @classmethod
    def live_differences(cls, now: Bundle, then: Bundle) -> list[str]:
        # The parser stands for the app's source, which a gateway does not run.
        return [part for part in now.differences(then) if part != "parser"]

    def release_parts(self, choice: CandidateSpec, winner: Bundle) -> ReleaseParts:
        spec = {
            # A gateway starts no app, and the real command may hold a secret.
            "app": {"command": "unused"},
            "incumbent": self.models.incumbent.model,
            "candidates": [choice.model_dump(mode="json", exclude_defaults=True)],
        }
        return ReleaseParts(spec, {})

    @classmethod
    def from_release(
        cls, workspace: Workspace, migration: str, release: ReleasedSide
    ) -> tuple[Task, CallableModel]:
        task = cls(workspace, migration, AppSource("", "", {}))
        if release.is_candidate:
            return task, task.revised(task.spec.candidates[0], release.bundle)
        return task, task.incumbent()

    def _callable(
        self,
        choice: CandidateSpec,
        name: str,
        is_incumbent: bool = False,
        repair: Bundle | None = None,
    ) -> CallableModel:
        route, own = self.models.route(choice), self.models.own
        self._require_sendable(choice, BY_NAME[route.provider].wire == "openai")
        beside = (own.provider, own.base_url) == (route.provider, route.base_url)
        fitting = None if is_incumbent else Fitting(choice.params, choice.api, beside)
        bundle = structs.replace(
            self.models.bundle(route, name),
            params=choice.params,
            # Left open, the endpoint follows the app's, which is not the same as `api: chat`.
            parser=digest(self._parser, choice.api) if choice.api else self._parser,
            api=choice.api or "chat",
            prompt=repair.prompt if repair else "",
            replaces=repair.replaces if repair else (),
        )
        texts, shares_storage = replacements(bundle), beside and choice.api != "chat"
        parts = self.app, self.models, route, fitting, self.validator, self.spec.timeout
        return replace(
            self.models.plain(route, bundle),
            caller=RequestCaller(Upstream(route, fitting), texts, not is_incumbent, shares_storage),
            program=AppProgram(*parts, self.where, self._calling, self._constants, texts),
            adapted=adapt(route.vendor, route.model, {}, own=choice.params, api=bundle.api),
        )

    def _require_sendable(self, choice: CandidateSpec, has_responses: bool) -> None:
        where = self.workspace.where_chosen(self.migration, choice)
        if choice.prompt:
            raise InputError("An app writes its own prompts.", "Remove `prompt`.", where)
        if choice.api == "responses" and not has_responses:
            raise InputError(f"`{choice.model}` has no Responses API.", "Remove `api`.", where)
        for key in sorted(choice.params.keys() & _NOT_PARAMETERS):
            raise InputError(f"`params` cannot hold `{key}`.", "Remove it.", where)
