"""Which models may be called at the same time, and how many calls each gets at once.

Ollama answers one call at a time by default, and unloads one model to serve another that does not
fit beside it. Calls in its queue all take about as long, so a slow candidate would look no slower.
Other servers of the user's own may do the same, so `concurrency: 1` makes models take turns there
too. Elsewhere the models run side by side, so that a slow hour at the provider hits both.
"""

from collections.abc import Iterable
from itertools import zip_longest

from noworse.core.providers import provider_at
from noworse.harness.spec.migration import MigrationSpec
from noworse.harness.tasks.interface import CallableModel

_OLLAMA_PORT = ":11434"


class Turns:
    def __init__(self, spec: MigrationSpec) -> None:
        self._spec = spec
        self._loaded: dict[str, str] = {}

    def groups(self, models: Iterable[CallableModel]) -> list[list[CallableModel]]:
        """To call one after the other. None holds two models that must take turns."""
        servers: dict[object, list[CallableModel]] = {}
        for model in models:
            server = own_server(model) if self._takes_turns(model) else model
            servers.setdefault(server, []).append(model)
        return [list(filter(None, turn)) for turn in zip_longest(*servers.values())]

    def width(self, model: CallableModel) -> int:
        by_default = _is_ollama(model) and "concurrency" not in self._spec.model_fields_set
        is_local = model.bundle.endpoint.startswith("local:")
        return 1 if by_default or is_local else self._spec.concurrency

    def begin(self, model: CallableModel) -> bool:
        """Whether its server may have to load it again, because another model had the last turn."""
        if not self._takes_turns(model):
            return False
        server, name = own_server(model), model.bundle.model
        last, self._loaded[server] = self._loaded.get(server, name), name
        return last != name

    def _takes_turns(self, model: CallableModel) -> bool:
        return _is_ollama(model) or (self._spec.concurrency == 1 and bool(own_server(model)))


def own_server(model: CallableModel) -> str:
    """Empty at a vendor."""
    url = model.bundle.endpoint
    return "" if provider_at(url) else url


def _is_ollama(model: CallableModel) -> bool:
    return model.vendor == "ollama" or _OLLAMA_PORT in model.bundle.endpoint
