"""Every model that a code base names, with what is known of its end."""

from collections.abc import Sequence, Set
from datetime import date
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from noworse.core.models import ModelFacts
from noworse.files.walk import Skipped, sources
from noworse.harness.scan.deadlines import decide_by
from noworse.harness.scan.ids import Finder
from noworse.harness.scan.listings import known_facts, listings, usual_provider
from noworse.harness.scan.mentions import Mention, mentions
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
        """Of the providers that it may have, the one that ends it first."""
        model, usual = mention.model, usual_provider(mention.model)
        possible = self._listing(model, mention.own)
        if not possible:
            possible = self._listing(model, mention.nearby) + ([usual] if usual else [])
        if not possible:
            facts = ((each, self.at(each, model)) for each in sorted(listings().get(model, ())))
            possible = [each for each, known in facts if known and known.shutdown]
        return min(possible, key=lambda provider: self._end(provider, model), default=None)

    def _listing(self, model: str, providers: Set[str]) -> list[str]:
        return [each for each in sorted(providers) if self.at(each, model)]

    def _end(self, provider: str, model: str) -> tuple[date, bool]:
        """A provider that no longer lists a model may have ended it, which beats no date at all."""
        facts = self.at(provider, model)
        return (facts and facts.shutdown) or date.max, facts is not None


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
