"""A BAML function as a task."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec import structs

from noworse.baml.clients import Client, resolve
from noworse.baml.project import MAX_SOURCE_BYTES, Project
from noworse.baml.prompt_variables import prompt_findings
from noworse.baml.runtime import Runtime
from noworse.baml.value_types import with_files
from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.errors import InputError
from noworse.core.models import ModelFacts
from noworse.core.trials import Trial
from noworse.core.verdicts import Finding
from noworse.files.text import read_bytes, read_text
from noworse.harness.providers.addresses import endpoint_of
from noworse.harness.providers.model_rules import Adapted
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.baml.adapting import RESPONSES, as_written
from noworse.harness.tasks.baml.caller import BamlCaller, Member
from noworse.harness.tasks.baml.candidates import client_for
from noworse.harness.tasks.baml.live import FunctionRequest
from noworse.harness.tasks.baml.options import vendor_of, with_key_at_hand, with_params
from noworse.harness.tasks.baml.secret_options import secrets_of, shown
from noworse.harness.tasks.baml.source import released_source, switch_client
from noworse.harness.tasks.baml.tool_calls import BamlTools
from noworse.harness.tasks.interface import CallableModel, ReleasedSide, ReleaseParts, Task, ToolUse
from noworse.harness.tasks.live_request import LiveRequest
from noworse.harness.tasks.source_edits import SourceEdits
from noworse.harness.tasks.tools.rules import rules_digest
from noworse.harness.tasks.tools.tool_findings import tool_findings

if TYPE_CHECKING:
    from noworse.logs.importer import Target
    from noworse.optimizer.problem import PromptForm
    from noworse.redaction.redactor import Redactor

_FREEFORM = "NoworseFreeform"
_FREEFORM_SOURCE = """
function NoworseFreeform(messages: map<string, string>[]) -> string {
  client "openai/unused"
  prompt #"{% for m in messages %}{{ _.role(m["role"]) }}{{ m["content"] }}{% endfor %}"#
}
"""
_TASK_BOUND = (
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "response_format",
    "tools",
    "tool_choice",
)
_CREDENTIALS = ("api_key", "access_key_id", "secret_access_key", "session_token", "credentials")
_MAY_HOLD_SECRETS = (*_CREDENTIALS, "credentials_content", "headers", "query_params")


class BamlTask(Task):
    description = "a BAML function"
    router_method = "call"
    has_test_blocks = True

    def __init__(self, workspace: Workspace, migration: str, project: Project) -> None:
        super().__init__(workspace, migration)
        self.project = self.test_project = project
        try:
            self.function = project.function(self.spec.function or "")
        except InputError as error:
            error.where = workspace.where("migrations", migration, "function")
            raise
        self.signature = structs.replace(self.function.signature, tools=bool(self.spec.tools))
        self._tools = BamlTools(workspace, migration, self.function)
        rules = rules_digest(self._tools.validator.tools)
        self.source = digest(project.files, rules) if self.spec.tools else digest(project.files)

    @classmethod
    def load(cls, workspace: Workspace, migrations: Sequence[str]) -> list[Self]:
        project = Project.load(workspace.root / "baml_src")
        return [cls(workspace, name, project) for name in migrations]

    @classmethod
    def from_release(
        cls, workspace: Workspace, migration: str, release: ReleasedSide
    ) -> tuple[Task, CallableModel]:
        task = cls(workspace, migration, Project(workspace.root / "baml_src", release.sources))
        model = task.incumbent()
        return task, replace(model, bundle=structs.replace(model.bundle, name=release.bundle.name))

    def client(self, choice: CandidateSpec | None) -> Client:
        """The client that `choice` stands for; for None, the incumbent's."""
        return self._adapted(choice)[0]

    def _adapted(self, choice: CandidateSpec | None) -> tuple[Client, Adapted]:
        own = self.project.client(self.function.client)
        choice = choice or self.spec.incumbent
        if choice is None:
            return as_written(own, None, self.workspace.env, None)
        first = choice is self.spec.incumbent
        base = own if first else self.client(None)
        base = self.project.leaves(base.name)[0] if base.members else base
        where = self.workspace.where_chosen(self.migration, choice)
        return client_for(self.workspace, self.project, choice, base, where, first)

    def prompt(self, choice: CandidateSpec | None) -> str:
        if choice and choice.prompt:
            text = read_text(self.workspace.root / choice.prompt, MAX_SOURCE_BYTES)
            return text.replace("\r\n", "\n").strip()
        return self.function.prompt

    def incumbent(self) -> CallableModel:
        choice = self.spec.incumbent
        name = choice.label if choice else self.function.client
        return self._chosen(name, self.prompt(choice), None)

    def candidate(self, choice: CandidateSpec) -> CallableModel:
        return self._chosen(choice.label, self.prompt(choice), choice)

    def revised(self, choice: CandidateSpec, bundle: Bundle) -> CallableModel:
        assert not bundle.demonstrations, "a BAML prompt holds its demonstrations itself"
        return self._chosen(bundle.name, bundle.prompt, choice)

    def freeform(self, choice: CandidateSpec | None) -> CallableModel:
        client = self._answering(self.client(choice))[0]
        params = dict.fromkeys(_TASK_BOUND) | (choice.params if choice else {})
        files = self.project.files | {"noworse_freeform.baml": _FREEFORM_SOURCE}
        name = choice.label if choice else client.name
        project = Project(self.project.folder, files)
        return self._callable(name, project, with_params(client, params), _FREEFORM)

    def tool_use(self, case: Case, trial: Trial) -> ToolUse:
        if not self.signature.tools:
            return ToolUse()
        return self._tools.tool_use(case, trial)

    def findings(self, cases: Sequence[Case], models: Sequence[CallableModel]) -> list[Finding]:
        found = tool_findings(self._tools.validator, cases, self._tools.history, answered=False)
        for prompt, model in {e.bundle.prompt: e for e in reversed(models)}.items():
            owner = None if prompt == self.function.prompt else model.name
            found += prompt_findings(self.project, self.function.name, prompt, owner)
        names = {self.function.client, *(model.name for model in models)}
        return found + [
            Finding(
                code="fallback",
                severity="note",
                message=f"`{client.name}` is a fallback client. Only its first member is judged, "
                "so that no other model's answer counts for it.",
                where=client.where,
            )
            for client in self.project.clients.values()
            if client.name in names and client.provider == "fallback"
        ]

    def prompt_form(self, candidate: Bundle) -> "PromptForm":
        from noworse.harness.tasks.baml.prompt_form import BamlPromptForm

        return BamlPromptForm(self.project, self.function.name, candidate)

    def log_target(self, redactor: "Redactor | None") -> "Target":
        from noworse.harness.tasks.baml.unrender import Unrenderer
        from noworse.logs.importer import Target

        return Target(
            self.signature, redactor, Unrenderer(self.project, self.function.name).arguments
        )

    def files(self) -> dict[Path, bytes]:
        # Test blocks hold cases.
        source = self.project.essential_files()
        return {self.project.folder / name: text.encode() for name, text in source.items()}

    def portable(self, given: dict[str, Any]) -> dict[str, Any]:
        return with_files(self.signature, given, _inlined)

    def require_incumbent_in_source(self) -> None:
        if not (named := self.spec.incumbent):
            return
        name = self.function.client
        own = self._callable(name, self.project, self.project.client(name))
        if parts := own.bundle.differences(self.incumbent().bundle):
            raise InputError(
                f"`{self.function.name}` uses `{name}`, but the candidate was compared with "
                f"`{named.label}`, which has another {' and '.join(parts)}.",
                "Remove `incumbent` from the spec, and run `noworse migrate` again.",
                self.workspace.where("migrations", self.migration, "incumbent"),
            )

    def edit_source(self, edits: SourceEdits, choice: CandidateSpec, winner: Bundle) -> None:
        edits.claim(f"`{self.function.name}`", self.migration)
        edits.notes += switch_client(
            edits, self.project, self.function, self.client(choice), winner
        )
        if incumbent := self.spec.incumbent:
            note = f"Before the next move, remove `incumbent: {incumbent.label}` from the spec."
            edits.notes.append(note)

    def unapplied(self, choice: CandidateSpec, winner: Bundle) -> list[str]:
        own, wanted = self.project.client(self.function.client), self.client(choice)
        same = {
            "client": (own.provider, own.options) == (wanted.provider, wanted.options),
            "prompt": self.function.prompt == winner.prompt,
        }
        return [part for part, is_same in same.items() if not is_same]

    def live_request(
        self, given: Any, forbid: Sequence[str] = (), tool_results: Any = None
    ) -> LiveRequest:
        return FunctionRequest(self, given, forbid, tool_results)

    def release_parts(self, choice: CandidateSpec, winner: Bundle) -> ReleaseParts:
        sides = {"incumbent": (None, self.incumbent().bundle), "candidate": (choice, winner)}
        sources = {
            side: released_source(self._prompted(own.prompt), self.function.name, self.client(of))
            for side, (of, own) in sides.items()
        }
        return ReleaseParts({"function": self.function.name}, sources)

    def _chosen(self, name: str, prompt: str, choice: CandidateSpec | None) -> CallableModel:
        client, adapted = self._adapted(choice)
        project = self._prompted(prompt)
        later = [partial(self._callable, each.name, project, each) for each in self._later(client)]
        return replace(self._callable(name, project, client), adapted=adapted, fallbacks=later)

    def _prompted(self, prompt: str) -> Project:
        return self.project.with_prompt(self.function.name, prompt)

    def _answering(self, client: Client) -> list[Client]:
        members = client.members[:1] if client.provider == "fallback" else client.members
        found = [each for name in members for each in self._answering(self.project.client(name))]
        return found or [with_key_at_hand(client, self.workspace.env)]

    def _later(self, client: Client) -> list[Client]:
        """The members that `_answering` leaves out, in the order in which BAML turns to them."""
        later = []
        for place, member in enumerate(map(self.project.client, client.members)):
            later += [member] if place and client.provider == "fallback" else []
            later += self._later(member)
        return later

    def _callable(
        self, name: str, project: Project, client: Client, function: str = ""
    ) -> CallableModel:
        function, env = function or self.function.name, self.workspace.env
        clients = self._answering(client)
        models = [each.model(env) or each.name for each in clients]
        endpoints = [
            endpoint_of(self.workspace, each.provider, model, each.base_url(env))
            for each, model in zip(clients, models, strict=True)
        ]
        facts = [
            self.workspace.catalog.facts(vendor_of(each, env), model, at, each.params)
            for each, model, at in zip(clients, models, endpoints, strict=True)
        ]
        labels = [each.name if len(clients) > 1 else None for each in clients]
        bundle = Bundle(
            name=name,
            provider=clients[0].provider,
            model=" + ".join(dict.fromkeys(models)),
            endpoint=" + ".join(dict.fromkeys(endpoints)),
            params=resolve(clients[0].params, env),
            prompt=project.function(function).prompt,
            parser=digest(
                project.parser_digest(function),
                [self._settings(each) for each in clients],
                [resolve(each.params, env) for each in clients[1:]],
            ),
        ).showing(shown(clients[0].params, env))
        members = [
            Member(self._runtime(project, function, each), each.provider, label)
            for each, label in zip(clients, labels, strict=True)
        ]
        variables = dict.fromkeys(variable for each in clients for variable in each.variables)
        return CallableModel(
            bundle,
            facts[0] if all(each.price for each in facts) else ModelFacts(),
            BamlCaller(members),
            vendor_of(clients[0], env),
            missing_keys=tuple(variable for variable in variables if not env.get(variable)),
            secrets=tuple(secret for each in clients for secret in secrets_of(each, env)),
            member_prices={
                label: each.price
                for label, each in zip(labels, facts, strict=True)
                if label and each.price
            },
        )

    def _runtime(self, project: Project, function: str, client: Client) -> Runtime:
        # The runner does the retrying, so that every attempt is counted and none is timed.
        own = structs.replace(client, name="NoworseClient", retry_policy=None)
        # OpenAI would keep each case. A declared client is sent as the user wrote it.
        if client.provider == RESPONSES and client.where is None:
            own = structs.replace(own, options={"store": False} | own.options)
        return Runtime(project.with_client(own), function, own.name, self.workspace.env)

    def _settings(self, client: Client) -> dict[str, Any]:
        """What else shapes an answer. Headers count as written, so a new key is no new bundle."""
        skipped = (*_MAY_HOLD_SECRETS, "base_url", "http")
        rest = {key: value for key, value in client.connection.items() if key not in skipped}
        rest["deployment_id"] = client.options.get("deployment_id")
        resolved = resolve(rest | client.handling, self.workspace.env)
        return {**resolved, "headers": client.options.get("headers")}


def _inlined(media: dict[str, str]) -> dict[str, str]:
    content = b64encode(read_bytes(Path(media["file"]))).decode()
    return {"base64": content, "media_type": media["media_type"]}
