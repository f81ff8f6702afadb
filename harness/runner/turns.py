"""Which models may be called at the same time.

Ollama makes one model's calls wait while it serves another that does not fit beside it. A slow
candidate then slows the incumbent as much, and their times look alike. Elsewhere the models run
side by side, so that a slow hour at the provider hits both.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

from noworse.harness.tasks.interface import CallableModel

_OLLAMA_PORT = ":11434"


def turns(models: Iterable[CallableModel]) -> list[list[CallableModel]]:
    """Groups to call one after the other. None holds two models of one Ollama server."""
    servers = defaultdict[object, list[CallableModel]](list)
    for model in models:
        url = model.bundle.endpoint
        servers[url if model.vendor == "ollama" or _OLLAMA_PORT in url else model].append(model)
    return [list(filter(None, turn)) for turn in zip_longest(*servers.values())]
