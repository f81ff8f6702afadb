"""The files of a migration that hold text from logs, or that once held a secret."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from noworse.core.bundles import Bundle
from noworse.core.errors import Where
from noworse.core.verdicts import Finding
from noworse.files.git import how_to_commit, is_ignored, is_tracked, keep_out_of_git
from noworse.files.text import is_writable, read_bytes, write_atomically
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.old_secrets import OldSecrets
from noworse.harness.runner.pins import imported_pin_path, pin_path, read_pin, write_pin


def private_files(plan: Plan) -> list[Path]:
    workspace = plan.workspace
    paths = (
        workspace.imported_path(plan.name),
        workspace.changelog_path(plan.name, imported=True),
        imported_pin_path(pin_path(workspace, plan.name)),
    )
    return [path for path in paths if path.exists()]


def imported_digests(plan: Plan) -> set[str]:
    return {case.digest for case in plan.cases if case.imported}


def uncommitted_findings(plan: Plan) -> Iterator[Finding]:
    if ignored := [path for path in private_files(plan) if is_ignored(path)]:
        message = "CI and your colleagues do not have the cases from logs, or their labels."
        yield Finding(
            code="not_in_git", severity="note", message=message, fix=how_to_commit(ignored)
        )


def protect(plan: Plan) -> list[Finding]:
    """Brings the files that release 0.1 wrote into line. What git tracks, the user has chosen."""
    path = pin_path(plan.workspace, plan.name)
    for file in filter(is_writable, private_files(plan)):
        keep_out_of_git(file)
    for file in filter(is_writable, plan.workspace.reproductions.glob("*.json")):
        # The user may have edited it, or put other files beside it.
        with suppress(msgspec.DecodeError, KeyError):
            _protect_reproduction(plan, file)
    if plan.pin is None or not is_writable(path):
        return []
    findings = list(_hide_secrets(plan, path))
    imported = imported_digests(plan)
    if not imported_pin_path(path).exists() and any(c in imported for c, _ in plan.pin.trials):
        pin = read_pin(path)
        if pin and not is_tracked(path):
            write_pin(path, pin, imported)
    return findings


def _protect_reproduction(plan: Plan, path: Path) -> None:
    found = msgspec.json.decode(read_bytes(path), type=dict[str, Any])
    if found["migration"] != plan.name:
        return
    # A case from the shadow is in no corpus.
    if all(case.imported for case in plan.corpus if case.id == found["case"]):
        keep_out_of_git(path)
    old, secrets = msgspec.convert(found["bundle"], Bundle), _old_secrets(plan)
    if (new := secrets.bundle(old, plan.incumbent.bundle)).params != old.params:
        text = msgspec.json.format(msgspec.json.encode(found | {"bundle": new}))
        write_atomically(path, secrets.removed_from(text) + b"\n")


def _old_secrets(plan: Plan) -> OldSecrets:
    return OldSecrets(set(plan.workspace.env.values()))


def _hide_secrets(plan: Plan, path: Path) -> Iterator[Finding]:
    assert plan.pin
    header, secrets = plan.pin.header, _old_secrets(plan)
    bundle = secrets.bundle(header.bundle, plan.incumbent.bundle)
    if bundle.params == header.bundle.params:
        return
    rows = secrets.removed_from(read_bytes(path).partition(b"\n")[2])
    write_atomically(path, header.line(bundle) + rows)
    yield Finding(
        code="pin_secret",
        severity="warning",
        message="The pin held a secret as plain text. It is now hidden. The pin is still valid.",
        fix="Commit the file. If git's history holds the secret, replace that secret.",
        where=Where(str(path)),
    )
