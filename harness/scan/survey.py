"""Every model that a code base names, with what is known of its end."""

from collections.abc import Iterable, Sequence, Set
from datetime import date
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal

from msgspec import Struct

from noworse.core.models import ModelFacts
from noworse.files.walk import Skipped, sources, tracked_sources
from noworse.harness.scan.deadlines import decide_by
from noworse.harness.scan.ids import Finder
from noworse.harness.scan.listings import known_facts, listings, usual_provider
from noworse.harness.scan.mentions import Mention, mentions, signs_in
from noworse.harness.spec.catalog import Catalog

Status = Literal["retired", "deprecated", "unknown", "obsolete", "current"]
"""From the most urgent to the least."""

_SETTINGS = (".env", ".env.*")
"""Git ignores them, and they often hold the model that is really called."""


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
    found, skipped, signs = dict[str, list[Mention]](), list[Skipped](), set[str]()
    for source in chain(sources(root, exclude, _SETTINGS), tracked_sources(root, exclude)):
        if isinstance(source, Skipped):
            skipped.append(source)
        else:
            found[source.file] = list(mentions(source, finder))
            signs |= signs_in(source)
    facts_of = _Facts(catalog, signs)
    uses: dict[tuple[str, int, str, str], Use] = {}
    for file, own in found.items():
        for mention in own:
            use = _use(file, mention, *facts_of.mention(mention), today, notice)
            uses.setdefault((use.file, use.line, use.model, use.provider or ""), use)
    return Survey(today, len(found), [uses[key] for key in sorted(uses)], sorted(skipped))


class _Facts:
    def __init__(self, catalog: Catalog, signs: Set[str]) -> None:
        """`signs` has the providers that any file of the code base points to."""
        self._signs = signs
        self.at = cache(lambda provider, model: known_facts(provider, model, catalog))

    def mention(self, mention: Mention) -> tuple[str | None, ModelFacts | None]:
        provider = mention.provider or self._likeliest(mention)
        return provider, self.at(provider, mention.model)

    def _likeliest(self, mention: Mention) -> str | None:
        """Of the providers that it may have, the one that ends it first."""
        model, usual = mention.model, usual_provider(mention.model)
        possible = self._listing(model, mention.own)
        if not possible:
            # A file that shows no client may hold the settings for one that is built elsewhere.
            possible = self._listing(model, mention.nearby) + ([usual] if usual else [])
            possible += self._ending(model, self._signs) if possible and not mention.nearby else []
        if not possible:
            possible = self._ending(model, listings().get(model, ()))
        return min(possible, key=lambda provider: self._end(provider, model), default=None)

    def _listing(self, model: str, providers: Set[str]) -> list[str]:
        return [each for each in sorted(providers) if self.at(each, model)]

    def _ending(self, model: str, providers: Iterable[str]) -> list[str]:
        facts = ((each, self.at(each, model)) for each in sorted(providers))
        return [each for each, known in facts if known and known.shutdown]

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
