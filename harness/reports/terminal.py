"""A run in the terminal. It ends with the verdict, its reasons and the next step."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, filterfalse

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from noworse.core.formatting import count, one_line, plain
from noworse.core.results import CandidateResult, MigrationResult, RunResult
from noworse.core.verdicts import Verdict
from noworse.harness.reports import advice, facts, pairing, sentences, tables
from noworse.harness.reports.diagnostics import in_brief, print_findings
from noworse.harness.reports.run_history import MigrationChange, comparison_notes, comparison_table
from noworse.harness.statistics.reasons import is_about_tool_calls

COLOURS = {
    Verdict.PASS: "green",
    Verdict.INCONCLUSIVE: "yellow",
    Verdict.FAIL: "red",
    Verdict.REFUSED: "magenta",
}
ROWS, BRIEF_ROWS = 5, 3
"""The terminal gives the worst few of a long list. The page gives them all."""
REASONS_LENGTH = 1000
"""With the verdict and the next step, so many characters fill a screen of 80 by 24."""


def print_run(run: RunResult, console: Console, *, verbose: bool = False) -> None:
    """All the evidence, and then all the verdicts, of which the worst comes last."""
    console.print()
    for migration in run.migrations:
        title = Text.assemble((one_line(migration.name), "bold"), "  ", sentences.scope(migration))
        print_blocks([title], console)
        findings = migration.findings if verbose else in_brief(migration.findings)
        print_findings(findings, console)
        print_blocks(_evidence(migration, run.started) if verbose else _summary(migration), console)
        print_blocks(_rivals(migration, verbose), console)
    if not verbose:
        print_blocks([Text(_where_the_rest_is(run), "dim")], console)
    for migration in sorted(run.migrations, key=lambda each: each.verdict.exit_code):
        name = f"{one_line(migration.name)}: " * (len(run.migrations) > 1)
        print_blocks(_conclusion(migration, name, verbose), console)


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


class _FittedTable(RichTable):
    """Gives up a space between its columns if that keeps every name on one line."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        needed = console.measure(self, options=options.update_width(2 * options.max_width))
        if 0 < needed.maximum - options.max_width < len(self.columns):
            self.padding = 0
        yield from super().__rich_console__(console, options)


def draw(table: tables.Table) -> RenderableType:
    caption = Text(f"and {table.left_out:,} more") if table.left_out else None
    drawn = _FittedTable(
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
    return Group(Text(one_line(table.title), "dim"), drawn) if table.title else drawn


def _cell(cell: str) -> Text:
    if isinstance(cell, Verdict):
        return Text(cell.upper(), f"bold {COLOURS[cell]}")
    return Text(one_line(cell))


def _heading(candidate: CandidateResult) -> Text:
    name = (one_line(candidate.name), "bold")
    basis = f", on {own.basis}" if (own := pairing.paired(candidate)) else ""
    return Text.assemble(_cell(candidate.decision.verdict), " ", name, (basis, "dim"))


def _labelled(entries: Iterable[tuple[str, str]]) -> RichTable:
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(style="dim", overflow="fold", max_width=24)
    grid.add_column(overflow="fold")
    for label, text in entries:
        grid.add_row(Text(one_line(label)), Text(plain(text)))
    return grid


def _where_the_rest_is(run: RunResult) -> str:
    hidden = sum(len(each.findings) - len(in_brief(each.findings)) for each in run.migrations)
    findings = f", and {count(hidden, 'more finding')}" * bool(hidden)
    return f"`noworse report --verbose` has every check, tag and price{findings}."


def _summary(migration: MigrationResult) -> Iterator[RenderableType]:
    """The leading candidate alone, beside the incumbent."""
    leader = sentences.leader(migration)
    if not (leader and leader.estimate):
        return
    yield _facts(leader, facts.overview(leader, migration))
    yield from _unauthorized(tables.unauthorized(leader).first(BRIEF_ROWS))
    yield from _unauthorized(tables.unauthorized_by_incumbent(migration).first(BRIEF_ROWS))
    broken = tables.broken(leader).first(BRIEF_ROWS)
    if broken.rows and migration.verdict is not Verdict.PASS and not leader.estimate.unauthorized:
        yield Padding.indent(draw(broken), 2)
    if len(leader.side.steps) > 1:
        yield draw(tables.steps(leader, migration).first(ROWS))
    for table in tables.models(migration):
        if any(row[0] == leader.name for row in table.rows):
            yield draw(table)
    yield from _footnotes([leader])


def _evidence(migration: MigrationResult, started: float) -> Iterator[RenderableType]:
    """Each candidate in full with the leader last, then all of them beside the incumbent."""
    if not any(side.figures.calls for side in sentences.sides(migration)):
        return
    for each in reversed(sentences.ranked(migration)):
        if each.estimate:
            # What was adapted is among the findings.
            yield _facts(
                each, chain(facts.overview(each, migration), facts.details(each, migration))
            )
            yield from _unauthorized(tables.unauthorized(each))
            for table in tables.highlights(each, migration, ROWS):
                yield Padding.indent(draw(table), 2)
    yield from _unauthorized(tables.unauthorized_by_incumbent(migration))
    yield from map(draw, tables.models(migration))
    yield from _footnotes(migration.candidates)
    yield _labelled(chain(sentences.prices(migration), sentences.notes(migration, started)))


def _unauthorized(table: tables.Table) -> Iterator[RenderableType]:
    """As lines, since a call and its trace are too long for columns."""
    lines = [(case, f"{call}\n{fault}: {trace}") for case, call, fault, trace in table.rows]
    lines += [("", f"and {table.left_out:,} more")] * bool(table.left_out)
    if lines:
        yield Group(Text(one_line(table.title), "bold red"), Padding.indent(_labelled(lines), 2))


def _footnotes(candidates: Sequence[CandidateResult]) -> Iterator[Text]:
    if text := " ".join(tables.footnotes(candidates)):
        yield Text(text, "dim")


def _facts(candidate: CandidateResult, lines: Iterable[tuple[str, str]]) -> Group:
    return Group(Text(one_line(candidate.name), "bold"), Padding.indent(_labelled(lines), 2))


def _rivals(migration: MigrationResult, verbose: bool) -> Iterator[RenderableType]:
    leader = sentences.leader(migration)
    for each in sentences.ranked(migration):
        if each is not leader and (verbose or not _explained(each, migration)):
            reasons = each.decision.reasons
            yield Group(_heading(each), _reasons(reasons if verbose else _few(reasons, 400)))
    if lines := list(advice.trade_off(migration)):
        yield _labelled(lines)


def _explained(candidate: CandidateResult, migration: MigrationResult) -> bool:
    """One that passed too is named where the recommendation is explained."""
    return bool(migration.recommended) and candidate.decision.verdict is Verdict.PASS


def _conclusion(migration: MigrationResult, name: str, verbose: bool) -> Iterator[RenderableType]:
    badge = (f" {migration.verdict.upper()} ", f"bold reverse {COLOURS[migration.verdict]}")
    headline = Text.assemble(badge, " ", (name + sentences.headline(migration), "bold"))
    reasons = leader.decision.reasons if (leader := sentences.leader(migration)) else ()
    if not verbose and migration.verdict is Verdict.PASS and not _calls_tools(migration):
        reasons = tuple(filterfalse(is_about_tool_calls, reasons))
    yield Group(headline, _reasons(reasons if verbose else _few(reasons, REASONS_LENGTH)))
    if migration.rejudged:
        yield Text(sentences.REJUDGED, "yellow")
    line = Text.assemble(("Next: ", "bold"), plain(advice.next_step(migration)))
    line.highlight_regex("`[^`]+`", "cyan")
    yield line


def _calls_tools(migration: MigrationResult) -> bool:
    """An app is checked for them in any case, since its tools are not known beforehand."""
    return any(side.tool_calls or side.bundle.tools for side in sentences.sides(migration))


def _few(reasons: Sequence[str], length: int) -> list[str]:
    """The first, and as many more as fit."""
    shown = max(1, sum(total <= length for total in accumulate(map(len, reasons))))
    more = f"And {count(len(reasons) - shown, 'more reason')}, under `--verbose`."
    return [*reasons[:shown], *[more] * (len(reasons) > shown)]


def _reasons(reasons: Iterable[str]) -> RichTable:
    return _labelled(("-", reason) for reason in reasons)
