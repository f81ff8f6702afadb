"""The stores in which a project has started canaries, so that a later run can reach them."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode

from noworse.core.errors import NoworseError
from noworse.files.text import write_atomically
from noworse.harness.rollout.database import STORE_VARIABLE, is_postgres
from noworse.harness.rollout.deployments import Deployment

_FILE = "rollout-stores.txt"


def remember_store(deployment: Deployment, store: str) -> None:
    """With no password: PostgreSQL's client then takes it from PGPASSWORD or `~/.pgpass`."""
    # A production folder may be read-only, and no run is made there.
    with suppress(OSError, ValueError, NoworseError):
        if store != deployment.store(None):
            listed = sorted({*_remembered(deployment), _without_password(store)})
            write_atomically(deployment.workspace.state / _FILE, "\n".join(listed) + "\n")


def known_stores(deployment: Deployment) -> list[str]:
    """The project's own, the one that the environment names, and those given with --store."""
    named, root = deployment.workspace.env.get(STORE_VARIABLE, ""), deployment.workspace.root
    found = [str(deployment.workspace.state / "live.sqlite")]
    found += [named if "://" in named else str(root / named)] if named else []
    found += [each for each in _remembered(deployment) if each != _without_password(named)]
    return [each for each in found if "://" in each or Path(each).is_file()]


def _remembered(deployment: Deployment) -> list[str]:
    path = deployment.workspace.state / _FILE
    return path.read_text("utf-8", "replace").splitlines() if path.is_file() else []


def _without_password(store: str) -> str:
    if not is_postgres(store):
        return store
    scheme, _, rest = store.partition("://")
    user, at, address = rest.rpartition("@")
    address, _, query = address.partition("?")
    kept = [pair for pair in parse_qsl(query) if "password" not in pair[0]]
    user = user.partition(":")[0].partition("?")[0]
    return f"{scheme}://{user}{at}{address}?{urlencode(kept, quote_via=quote)}".removesuffix("?")
