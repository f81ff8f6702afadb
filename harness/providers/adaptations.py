"""What `adapt` changed, and what it could not change, in words for the user."""

from collections.abc import Iterator, Mapping
from typing import Any

from noworse.core.errors import Where
from noworse.core.verdicts import Finding
from noworse.files.yaml_editor import inline
from noworse.harness.providers.model_rules import Adapted, Change
from noworse.harness.providers.token_limits import TIGHT, more_room


def changes_made(adapted: Adapted) -> list[str]:
    """A sentence for each."""
    moved = adapted.needs_responses and adapted.api == "responses"
    endpoint = [f"It is called through the Responses API: {adapted.needs_responses}."]
    return (endpoint if moved else []) + list(map(_sentence, adapted.changes))


def adaptation_findings(
    adapted: Adapted, name: str, is_candidate: bool, where: Where
) -> Iterator[Finding]:
    candidate = name if is_candidate else None
    if is_candidate and (made := changes_made(adapted)):
        message = "\n".join([f"{name} gets a different request than the incumbent.", *made])
        yield Finding(
            code="adapted", severity="note", message=message, candidate=candidate, where=where
        )
    if is_candidate and (limit := adapted.reasons_within) and limit < TIGHT:
        yield Finding(
            code="tight_limit",
            severity="warning",
            message=f"{name} reasons, and that counts against the {limit:,} tokens that it "
            "inherits as its limit. It may be cut off before it answers.",
            fix=f"Give it {as_params(more_room(adapted.params))}.",
            candidate=candidate,
            where=where,
        )
    problems, fixes = [], []
    if adapted.needs_responses and adapted.api != "responses":
        problems.append(f"It needs the Responses API: {adapted.needs_responses}.")
        fixes.append("`api: responses`")
    if adapted.rejected:
        problems += [f"{_setting(each)}: {each.why}." for each in adapted.rejected]
        fixes.append(as_params({k: v for c in adapted.rejected for k, v in override(c).items()}))
    if problems:
        yield Finding(
            code="will_be_rejected",
            severity="warning",
            message="\n".join([f"{name} is expected to reject its request as written.", *problems]),
            fix=f"Give it {' and '.join(fixes)}.",
            candidate=candidate,
            where=where,
        )


def override(change: Change) -> dict[str, Any]:
    """The `params` that make this change."""
    return {change.name: None, **change.instead}


def as_params(params: Mapping[str, Any]) -> str:
    return f"`params: {inline(dict(params))}`"


def _sentence(change: Change) -> str:
    instead = " and ".join(f"`{name}: {inline(value)}`" for name, value in change.instead.items())
    return f"{_setting(change)} {f'becomes {instead}' if instead else 'is dropped'}: {change.why}."


def _setting(change: Change) -> str:
    plain = isinstance(change.value, int | float)
    return f"`{change.name}: {inline(change.value)}`" if plain else f"`{change.name}`"
