"""Which models may be called at the same time, and how many calls each gets at once.

Ollama answers one call at a time by default, and unloads one model to serve another that does not
fit beside it. Calls in its queue all take about as long, so a slow candidate would look no slower.
Other servers of the user's own may do the same, so `concurrency: 1` makes models take turns there
too. Elsewhere the models run side by side, so that a slow hour at the provider hits both.
"""

from collections.abc import Collection

from noworse.core.providers import provider_at
from noworse.harness.spec.migration import MigrationSpec
from noworse.harness.tasks.interface import CallableModel

_OLLAMA_PORT = ":11434"


class Turns:
    def __init__(self, spec: MigrationSpec) -> None:
        self._spec = spec
        self._loaded: str | None = None

    def groups(self, models: Collection[CallableModel]) -> list[list[CallableModel]]:
        """To call one after the other. Two addresses may lead to one server, so none is trusted."""
        first, *later = [[model] for model in models if self._takes_turns(model)] or [[]]
        return [first + [model for model in models if not self._takes_turns(model)], *later]

    def width(self, model: CallableModel) -> int:
        by_default = _is_ollama(model) and "concurrency" not in self._spec.model_fields_set
        is_local = model.bundle.endpoint.startswith("local:")
        return 1 if by_default or is_local else self._spec.concurrency

    def begin(self, model: CallableModel) -> bool:
        """Whether its server may have to load it again, because another model had the last turn."""
        if not self._takes_turns(model):
            return False
        last, self._loaded = self._loaded, model.bundle.model
        return last not in (None, self._loaded)

    def _takes_turns(self, model: CallableModel) -> bool:
        return _is_ollama(model) or (self._spec.concurrency == 1 and at_own_server(model))


def at_own_server(model: CallableModel) -> bool:
    url = model.bundle.endpoint
    return url.startswith("http") and not provider_at(url)


def _is_ollama(model: CallableModel) -> bool:
    return model.vendor == "ollama" or _OLLAMA_PORT in model.bundle.endpoint
