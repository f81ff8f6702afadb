"""The models that an app calls: the one that moves, and the others, which pass through."""

from dataclasses import replace
from typing import NamedTuple

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.core.models import ModelFacts, Price, Rates
from noworse.core.providers import BY_NAME, GENERIC, PROVIDERS, canonical
from noworse.harness.providers.addresses import Address, address_of, endpoint_of
from noworse.harness.providers.routes import Route, route_for
from noworse.harness.proxy.environment import with_sdk_addresses
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.spec.workspace import Workspace
from noworse.harness.tasks.chat.agents import Agents
from noworse.harness.tasks.chat.caller import ChatCaller
from noworse.harness.tasks.chat.definition import ChatDefinition
from noworse.harness.tasks.interface import CallableModel

_FREE = ModelFacts(Price(Rates(0, 0), "not charged"))


class RoutedModel(NamedTuple):
    model: CallableModel
    route: Route


class AppModels:
    def __init__(self, workspace: Workspace, migration: str, incumbent: CandidateSpec) -> None:
        self.workspace = replace(workspace, env=with_sdk_addresses(workspace.env))
        self.incumbent = incumbent
        self.migration = migration
        self._where = workspace.where_chosen(migration, None)
        self.own = self.route(incumbent)
        self._others: dict[tuple[str, bool], RoutedModel] = {}
        # One turn, with no prompt, tools or schema.
        self._chat = ChatDefinition(incumbent, "", (), (), {}, 1, (), None, "chat", False)
        self._agents = Agents(workspace, migration, self._chat)

    def route(self, choice: CandidateSpec) -> Route:
        return route_for(self.workspace, self.migration, choice, self.incumbent)

    def plain(self, route: Route, bundle: Bundle) -> CallableModel:
        """It takes `{"messages": ...}`, and sends them as they are."""
        catalog = self.workspace.catalog
        return CallableModel(
            bundle,
            catalog.facts(bundle.provider, bundle.model, bundle.endpoint, bundle.params),
            ChatCaller(bundle, route, self._agents.of, self._chat, self._agents.main.result),
            route.provider,
            missing_keys=route.missing_keys,
            secrets=route.secrets,
        )

    def bundle(self, route: Route, name: str) -> Bundle:
        endpoint = endpoint_of(self.workspace, route.provider, route.model, route.base_url)
        return Bundle(
            name=name, provider=route.provider, model=route.model, endpoint=endpoint, prompt=""
        )

    def other(self, name: str, free: bool = False) -> RoutedModel:
        """`name` is `origin/model`. Raises `InputError` for one that has no address."""
        if (name, free) not in self._others:
            route = Route(self._address(name), self.workspace.env, self._where)
            model = replace(self.plain(route, self.bundle(route, name)), role="other")
            model = replace(model, facts=_FREE, role="free") if free else model
            self._others[name, free] = RoutedModel(model, route)
        return self._others[name, free]

    def price_of(self, name: str) -> Price | None:
        try:
            return self.other(name).model.facts.price
        except InputError:
            return None

    def _address(self, name: str) -> Address:
        address = address_of(self.workspace, name, self._where)
        own = address_of(self.workspace, self.incumbent.model, self._where)
        # An app has one address for OpenAI's SDK, so its other models are where the incumbent is.
        unplaced = address.provider == "openai" and not address.base_url
        beside = (
            unplaced and own.provider == GENERIC and not self.workspace.env.get("OPENAI_API_KEY")
        )
        return own._replace(model=address.model) if beside else address

    def redirects(self) -> dict[str, str]:
        """For each address that an app may have in its code, the path on the proxy."""
        found = {each.url: each.name for each in PROVIDERS if each.url}
        for each in PROVIDERS:
            found |= {self.workspace.env.get(name, ""): each.name for name in each.url_variables}
        found |= {entry.base_url or "": "openai" for entry in self.workspace.spec.models.values()}
        found["https://generativelanguage.googleapis.com"] = "gemini"
        plain = {url.rstrip("/"): name for url, name in found.items() if url and name in BY_NAME}
        # One gateway may serve a vendor at its root, and another below it.
        longest_first = sorted(plain, key=len, reverse=True)
        return {url: plain[url] for url in longest_first if "@" not in url and "?" not in url}


def same_id(asked: str, origin: str, model: str) -> bool:
    """Some SDKs write the vendor, or `models/`, before the id."""
    prefix, _, bare = asked.partition("/")
    return asked == model or (bare == model and canonical(prefix) in (origin, "models"))
