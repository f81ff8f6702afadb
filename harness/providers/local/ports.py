"""Which weights `noworse host` serves, and where the project expects to find them."""

from urllib.parse import urlsplit

from noworse.baml.project import Project
from noworse.core.errors import InputError, suggest
from noworse.harness.spec.workspace import Workspace


def local_source(workspace: Workspace, model: str) -> str:
    sources = {name: entry.local for name, entry in workspace.spec.models.items() if entry.local}
    if model not in sources:
        raise InputError(
            f"`{model}` is not a key under `models:` that has `local:`.",
            suggest(model, sources) or "Add one, with a hub id or a .gguf file.",
            workspace.where("models"),
        )
    return sources[model]


def expected_port(workspace: Workspace, model: str) -> int:
    """The port of the first loopback address that the project gives the model, or else 0."""
    for url in (workspace.spec.models[model].base_url, *_client_urls(workspace, model)):
        try:
            address = urlsplit(url or "")
            if address.hostname in ("127.0.0.1", "localhost") and address.port:
                return address.port
        except ValueError as error:
            raise InputError(f"`{model}` has a bad `base_url`: {error}.", "Fix it.") from None
    return 0


def _client_urls(workspace: Workspace, model: str) -> list[str | None]:
    folder, env = workspace.root / "baml_src", workspace.env
    clients = Project.load(folder).clients.values() if folder.is_dir() else ()
    return [client.base_url(env) for client in clients if client.model(env) == model]
