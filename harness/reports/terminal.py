"""A run in the terminal. It ends with the verdict, its reasons and the next step."""

from collections.abc import Iterable, Iterator
from itertools import chain

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from noworse.core.formatting import one_line, plain
from noworse.core.results import CandidateResult, MigrationResult, RunResult
from noworse.core.verdicts import Verdict
from noworse.harness.reports import sentences, tables
from noworse.harness.reports.diagnostics import print_findings
from noworse.harness.reports.run_history import MigrationChange, comparison_notes, comparison_table

COLOURS = {
    Verdict.PASS: "green",
    Verdict.INCONCLUSIVE: "yellow",
    Verdict.FAIL: "red",
    Verdict.REFUSED: "magenta",
}
ROWS = 5
"""The terminal gives the worst few of a long list. The page gives them all."""


def print_run(run: RunResult, console: Console) -> None:
    for migration in run.migrations:
        title = Text.assemble((one_line(migration.name), "bold"), "  ", sentences.scope(migration))
        console.print()
        print_blocks([title], console)
        print_findings(migration.findings, console)
        print_blocks(_evidence(migration, run.started), console)
        print_blocks(_conclusion(migration), console)


def print_comparison(
    before: RunResult, after: RunResult, changes: Iterable[MigrationChange], console: Console
) -> None:
    print_blocks([_labelled([("then", before.run), ("now", after.run)])], console)
    for change in changes:
        name = (one_line(change.name), "bold")
        title = Text.assemble(name, "  ", _cell(change.before), " → ", _cell(change.after))
        print_blocks(
            [title, draw(comparison_table(change)), _labelled(comparison_notes(change))], console
        )
    if any(migration.rejudged for migration in after.migrations):
        print_blocks([Text(sentences.REJUDGED, "yellow")], console)


def print_blocks(blocks: Iterable[RenderableType], console: Console) -> None:
    """Print with a blank line after each block, and no padding at the ends of lines."""
    for block in blocks:
        for line in console.render_lines(block, pad=False):
            text = Text.assemble(*((part.text, part.style or "") for part in line))
            text.rstrip()
            console.print(text, soft_wrap=True)
        console.print()


def draw(table: tables.Table) -> RichTable:
    caption = Text(f"and {table.left_out:,} more") if table.left_out else None
    drawn = RichTable(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
        pad_edge=False,
        caption=caption,
        caption_justify="left",
    )
    for index, title in enumerate(table.header):
        heading = Text(one_line(title).replace(" per ", " per\n"))
        drawn.add_column(
            heading, justify="left" if index < table.words else "right", overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*map(_cell, row))
    return drawn


def _cell(cell: str) -> Text:
    if isinstance(cell, Verdict):
        return Text(cell.upper(), f"bold {COLOURS[cell]}")
    return Text(one_line(cell))


def _heading(candidate: CandidateResult) -> Text:
    name = (one_line(candidate.name), "bold")
    return Text.assemble(_cell(candidate.decision.verdict), " ", name)


def _labelled(entries: Iterable[tuple[str, str]]) -> RichTable:
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(style="dim", overflow="fold", max_width=24)
    grid.add_column(overflow="fold")
    for label, text in entries:
        grid.add_row(Text(one_line(label)), Text(plain(text)))
    return grid


def _evidence(migration: MigrationResult, started: float) -> Iterator[RenderableType]:
    """The leading candidate in full and the others in brief, then all of them side by side."""
    if not any(side.figures.calls for side in sentences.sides(migration)):
        return
    leader = sentences.leader(migration)
    for candidate in migration.candidates:
        if candidate.estimate and candidate is not leader:
            yield _facts(candidate, sentences.gist(candidate, migration))
    if leader and leader.estimate:
        yield _facts(leader, sentences.facts(leader, migration))
        for table in tables.highlights(leader, migration.incumbent, ROWS):
            yield Padding.indent(draw(table), 2)
    yield draw(tables.models(migration))
    notes = (sentences.prices(migration), sentences.notes(migration, started))
    yield _labelled(chain(*notes, sentences.trade_off(migration)))


def _facts(candidate: CandidateResult, facts: Iterable[tuple[str, str]]) -> Group:
    return Group(Text(one_line(candidate.name), "bold"), Padding.indent(_labelled(facts), 2))


def _conclusion(migration: MigrationResult) -> Iterator[RenderableType]:
    badge = (f" {migration.verdict.upper()} ", f"bold reverse {COLOURS[migration.verdict]}")
    headline = Text.assemble(badge, " ", (sentences.headline(migration), "bold"))
    leader = sentences.leader(migration)
    yield Group(headline, _reasons(leader)) if leader else headline
    if migration.rejudged:
        yield Text(sentences.REJUDGED, "yellow")
    for candidate in sentences.ranked(migration):
        if candidate is not leader:
            yield Group(_heading(candidate), _reasons(candidate))
    for step in sentences.next_steps(migration):
        line = Text.assemble(("Next: ", "bold"), step)
        line.highlight_regex("`[^`]+`", "cyan")
        yield line


def _reasons(candidate: CandidateResult) -> RichTable:
    return _labelled(("-", reason) for reason in candidate.decision.reasons)
