"""What the block on an app's connections means for a migration."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from yarl import URL

from noworse.core.errors import Where
from noworse.core.formatting import one_line, some
from noworse.core.providers import PROVIDERS
from noworse.core.verdicts import Finding
from noworse.harness.spec.app_section import AppSpec
from noworse.harness.tasks.app.sandbox.box import unconfined
from noworse.harness.tasks.app.sandbox.hosts import Host, read_host
from noworse.harness.tasks.app.sandbox.keeper import why_no_namespace
from noworse.harness.tasks.hosting import Refusal

_VENDORS = {URL(each.url).host for each in PROVIDERS if each.url and each.keys} | {
    *(host for each in PROVIDERS for host in each.hosts),
}
_LONGEST_HOST = 260


def require_undisturbed(app: AppSpec, blocked: Sequence[Host], where: Where) -> None:
    """An app that was refused a connection is not the app of production.

    It may have caught the error and fallen back, alike on both models, so that neither its answer
    nor its failure is evidence. Raised before the case is stored, this keeps both out.
    """
    expected = [read_host(entry).plain for entry in app.expect_blocked] if blocked else []
    hosts = [host for host in blocked if not any(_covers(each, host) for each in expected)]
    if not hosts:
        return
    names = [one_line(str(host), _LONGEST_HOST) for host in hosts]
    finding = Finding(
        code="blocked_connection",
        severity="error",
        message=f"The app tried to reach {some(names)}, which was blocked. It may then have "
        "acted otherwise than in production, so no model is judged on it.",
        fix=_remedy(hosts, names[0]),
        where=where,
    )
    raise Refusal(finding)


def _covers(entry: Host, host: Host) -> bool:
    same_port = entry.port == host.port or not (entry.port and host.port)
    return same_port and fnmatchcase(host.name, entry.name)


def _remedy(hosts: Sequence[Host], first: str) -> str:
    variable = "let the app take its address from a variable such as OPENAI_BASE_URL."
    if any(f".{host.name}".endswith(f".{vendor}") for host in hosts for vendor in _VENDORS):
        return f"That is a model's vendor, and only calls through the proxy can move: {variable}"
    return (
        f'If it is safe to reach, add `allow: ["{first}"]` under `app`. If a tool acts there, put '
        "its function under `replace`. If no answer depends on it, as with telemetry, list it "
        f"under `expect_blocked`. If it serves a model, {variable}"
    )


def block_findings(app: AppSpec, loads_hooks: bool, where: Where) -> Iterator[Finding]:
    if app.unblocked:
        return
    if app.expect_blocked:
        yield Finding(
            code="expect_blocked",
            severity="note",
            message=f"The app is judged without its connections to {some(app.expect_blocked)}.",
            where=where,
        )
    if not (reason := why_no_namespace()):
        return
    if not loads_hooks:
        error = unconfined(reason, where)
        yield Finding(
            code="no_block", severity="error", message=error.problem, fix=error.remedy, where=where
        )
        return
    yield Finding(
        code="partial_block",
        severity="warning",
        message=f"{reason}, so the app's connections are blocked inside Python and Node. "
        "Native drivers, such as psycopg, and other programs, such as curl, are not blocked.",
        fix="Point those at test systems, or run on Linux with user namespaces.",
        where=where,
    )
