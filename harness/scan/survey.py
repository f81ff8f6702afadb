"""Every model that a code base names, with what is known of its end."""

from collections.abc import Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from noworse.core.models import ModelFacts
from noworse.harness.scan.deadlines import decide_by
from noworse.harness.scan.ids import Finder
from noworse.harness.scan.listings import known_facts, usual_provider
from noworse.harness.scan.mentions import Mention, mentions
from noworse.harness.scan.walk import Skipped, sources
from noworse.harness.spec.catalog import Catalog

Status = Literal["retired", "deprecated", "unknown", "obsolete", "current"]
"""From the most urgent to the least."""


class Use(Struct, frozen=True, kw_only=True):
    """One id on one line. Nothing else of the line is kept, since it may hold a secret."""

    model: str
    provider: str | None
    file: str
    line: int
    column: int
    status: Status
    shutdown: date | None
    decide_by: date | None
    successor: str | None

    def ends_within(self, days: int, today: date) -> bool:
        return self.shutdown is not None and (self.shutdown - today).days <= days


class Survey(Struct, frozen=True):
    today: date
    files: int
    uses: list[Use]
    skipped: list[Skipped]


def survey(
    root: Path, catalog: Catalog, today: date, notice: int, exclude: Sequence[str] = ()
) -> Survey:
    finder = Finder(catalog.models.keys())
    facts_of = _Facts(catalog)
    uses: dict[tuple[str, int, str, str], Use] = {}
    files, skipped = 0, []
    for source in sources(root, exclude):
        if isinstance(source, Skipped):
            skipped.append(source)
            continue
        files += 1
        for mention in mentions(source, finder):
            use = _use(source.file, mention, *facts_of.mention(mention), today, notice)
            uses.setdefault((use.file, use.line, use.model, use.provider or ""), use)
    return Survey(today, files, [uses[key] for key in sorted(uses)], sorted(skipped))


class _Facts:
    def __init__(self, catalog: Catalog) -> None:
        self.at = cache(lambda provider, model: known_facts(provider, model, catalog))

    def mention(self, mention: Mention) -> tuple[str | None, ModelFacts | None]:
        provider = mention.provider or self._likeliest(mention)
        return provider, self.at(provider, mention.model)

    def _likeliest(self, mention: Mention) -> str | None:
        """Where the nearest signs point to several providers, the one that ends it first."""
        for signs in mention.signs:
            ends = [
                (facts.shutdown or date.max, provider)
                for provider in signs
                if (facts := self.at(provider, mention.model))
            ]
            if ends:
                return min(ends)[1]
        return usual_provider(mention.model)


def _use(
    file: str,
    mention: Mention,
    provider: str | None,
    facts: ModelFacts | None,
    today: date,
    notice: int,
) -> Use:
    shutdown, successor = (facts.shutdown, facts.successor) if facts else (None, None)
    return Use(
        model=mention.model,
        provider=provider,
        file=file,
        line=mention.line,
        column=mention.column,
        status=_status(facts, today),
        shutdown=shutdown,
        decide_by=shutdown and decide_by(shutdown, notice),
        successor=successor and successor.removeprefix(f"{provider}/"),
    )


def _status(facts: ModelFacts | None, today: date) -> Status:
    if facts is None:
        return "unknown"
    if facts.shutdown:
        return "retired" if facts.shutdown <= today else "deprecated"
    return "obsolete" if facts.successor else "current"
