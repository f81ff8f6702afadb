"""Which models may be called at the same time.

Ollama makes one model's calls wait while it serves another that does not fit beside it. A slow
candidate then slows the incumbent as much, and their times look alike. Other servers of the user's
own may do the same, so `concurrency: 1` makes models take turns there too. Elsewhere the models run
side by side, so that a slow hour at the provider hits both.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

from noworse.core.providers import provider_at
from noworse.harness.tasks.interface import CallableModel

_OLLAMA_PORT = ":11434"


def turns(models: Iterable[CallableModel], concurrency: int) -> list[list[CallableModel]]:
    """Groups to call one after the other. None holds two models that must take turns."""
    servers = defaultdict[object, list[CallableModel]](list)
    for model in models:
        url = own_server(model)
        in_turn = model.vendor == "ollama" or _OLLAMA_PORT in url or (url and concurrency == 1)
        servers[url if in_turn else model].append(model)
    return [list(filter(None, turn)) for turn in zip_longest(*servers.values())]


def own_server(model: CallableModel) -> str:
    """Empty at a vendor."""
    url = model.bundle.endpoint
    return "" if provider_at(url) else url
