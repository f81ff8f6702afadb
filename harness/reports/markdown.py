"""A run as GitHub Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator

from noworse.core.formatting import count, moment, one_line
from noworse.core.results import CandidateResult, MigrationResult, RunResult
from noworse.core.verdicts import Verdict
from noworse.harness.reports import advice, facts, sentences, tables

MAX_BYTES = 60_000
"""A comment holds 65,536 characters, and a job summary 1 MiB."""
ROWS = 15
MARKS = {
    Verdict.PASS: "✅",
    Verdict.INCONCLUSIVE: "⚠️",
    Verdict.FAIL: "❌",
    Verdict.REFUSED: "⛔",
}

_TOKEN = re.compile(r"(?P<code>`[^`]+`[.,:;]?(?!\S))|\S+")
# GitHub finds mentions, issue numbers, links and emoji even in escaped text, but not in code.
_LIVE = re.compile(r"@|#\d|gh-\d|://|www\.|:[\w+-]+:", re.IGNORECASE)
_SYNTAX = re.compile(r"[\\`*\[\]<>&~$#]|(?<![^\W_])_|_(?![^\W_])")


def render_markdown(run: RunResult) -> str:
    """The worst verdict first. What would not fit is left out whole, details before verdicts."""
    migrations = sorted(run.migrations, key=lambda each: -each.verdict.exit_code)
    parts = {(index, 0): _join(_summary(each)) for index, each in enumerate(migrations)}
    for index, migration in enumerate(migrations):
        for order, detail in enumerate(_details(migration, run.started), 1):
            parts[index, order] = detail
    kept, size = [], 0
    for place, part in parts.items():
        if (size := size + len(part.encode()) + 2) <= MAX_BYTES:
            kept.append(place)
    footer = f"noworse {run.version}, run {run.run}, {moment(run.started)}."
    if left_out := len(parts) - len(kept):
        footer += f" {count(left_out, 'section')} did not fit; the HTML report has them all."
    return "\n\n".join([*(parts[place] for place in sorted(kept)), f"<sub>{footer}</sub>\n"])


def escape(text: str) -> str:
    """One line that renders as `text` itself. A phrase between backticks is set as code."""
    return _TOKEN.sub(_escape_token, one_line(text))


def _escape_token(token: re.Match[str]) -> str:
    if token["code"]:
        return token[0]
    word = token[0]
    if not _LIVE.search(word):
        return _SYNTAX.sub(r"\\\g<0>", word)
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"


def _join(blocks: Iterator[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def _summary(migration: MigrationResult) -> Iterator[str]:
    yield f"## {_cell(migration.verdict)}: {escape(migration.name)}"
    yield f"**{escape(sentences.headline(migration))}** {escape(sentences.scope(migration))}."
    if migration.rejudged:
        yield f"> [!WARNING]\n> {sentences.REJUDGED}"
    yield _bullets(
        (f"{each.name} ({each.decision.verdict})", " ".join(each.decision.reasons))
        for each in sentences.ranked(migration)
    )
    # Not only among the details, which are folded and may not fit.
    yield _bullets(
        (f"Removed in {each.name}", sentence)
        for each in migration.candidates
        for sentence in (each.edits.removed if each.edits else ())
    )
    yield from (_table(tables.unauthorized(each).first(ROWS)) for each in migration.candidates)
    yield _table(tables.unauthorized_by_incumbent(migration).first(ROWS))
    yield from map(_table, tables.models(migration))
    yield escape(" ".join(tables.footnotes(migration.candidates)))
    yield _bullets(advice.trade_off(migration))
    if first := sentences.leader(migration):
        covered = (*facts.coverage(first, migration), *facts.adaptations(first, migration))
        yield f"About {escape(first.name)}:" * bool(covered)
        yield _bullets(covered)
    yield f"**Next:** {escape(advice.next_step(migration))}"


def _details(migration: MigrationResult, started: float) -> Iterator[str]:
    if migration.findings:
        title = count(len(migration.findings), "finding")
        yield _folded(title, _table(tables.findings(migration).first(ROWS)))
    for candidate in migration.candidates:
        if candidate.estimate:
            yield _folded(candidate.name, _join(_evidence(candidate, migration)))
    notes = _bullets(sentences.notes(migration, started))
    yield _folded("Prices and calls", f"{_table(tables.prices(migration))}\n\n{notes}")


def _evidence(candidate: CandidateResult, migration: MigrationResult) -> Iterator[str]:
    yield _bullets(facts.in_full(candidate, migration))
    yield from map(_table, tables.highlights(candidate, migration, ROWS))


def _folded(title: str, body: str) -> str:
    # The blank lines make GitHub read the title as Markdown, like the rest.
    return f"<details><summary>\n\n**{escape(title)}**\n\n</summary>\n\n{body}\n\n</details>"


def _bullets(entries: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{escape(label)}**: {escape(text)}" for label, text in entries)


def _table(table: tables.Table) -> str:
    if not table.rows:
        return ""
    rule = ["---" if index < table.words else "--:" for index in range(len(table.header))]
    rows = [map(_cell, table.header), rule, *(map(_cell, row) for row in table.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if table.title:
        lines = f"{escape(table.title)}:\n\n{lines}"
    return f"{lines}\n\nAnd {table.left_out:,} more." if table.left_out else lines


def _cell(cell: str) -> str:
    if isinstance(cell, Verdict):
        return f"{MARKS[cell]} {cell.upper()}"
    return escape(cell).replace("|", r"\|")
