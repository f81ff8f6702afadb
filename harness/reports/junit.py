"""A run as JUnit XML: a suite for each migration, and a test for each candidate."""

from collections.abc import Iterator
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec.structs import replace

from noworse.core.formatting import one_line, plain
from noworse.core.results import CandidateResult, MigrationResult, RunResult
from noworse.core.verdicts import Verdict
from noworse.harness.reports import advice, facts, sentences, tables

ROWS = 50
TALLIES = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(run: RunResult) -> str:
    root = Element("testsuites", name="noworse", time=f"{run.seconds:.3f}")
    root.extend([_suite(migration, run) for migration in run.migrations])
    for parent in (root, *root):
        for tally, tag in TALLIES.items():
            parent.set(tally, str(len(parent.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(migration: MigrationResult, run: RunResult) -> Element:
    started = f"{datetime.fromtimestamp(run.started, UTC):%Y-%m-%dT%H:%M:%S}"
    suite = Element("testsuite", name=one_line(migration.name), timestamp=started)
    properties = SubElement(suite, "properties")
    facts = {"run": run.run, "verdict": migration.verdict, "rejudged": migration.rejudged}
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=str(value).lower())
    for candidate in migration.candidates:
        lines = list(_evidence(candidate, migration))
        suite.append(_test(migration, candidate.name, candidate.decision.verdict, lines))
    if not sentences.leader(migration):
        lines = [sentences.headline(migration), *_rows(tables.findings(migration).first(ROWS))]
        suite.append(_test(migration, migration.name, migration.verdict, lines))
    return suite


def _test(migration: MigrationResult, name: str, verdict: Verdict, lines: list[str]) -> Element:
    test = Element("testcase", classname=one_line(migration.name), name=one_line(name))
    message = one_line(f"{verdict.upper()}: {lines[0]}")
    if verdict is Verdict.PASS:
        outcome = SubElement(test, "system-out")
    elif migration.verdict is Verdict.PASS:
        # Another candidate passed, so the command exits with 0, and the file must not read red.
        outcome = SubElement(test, "skipped", message=message)
    else:
        tag = "error" if verdict is Verdict.REFUSED else "failure"
        outcome = SubElement(test, tag, message=message, type=verdict.value)
    outcome.text = plain("\n".join([*lines, sentences.REJUDGED] if migration.rejudged else lines))
    return test


def _evidence(candidate: CandidateResult, migration: MigrationResult) -> Iterator[str]:
    yield from candidate.decision.reasons
    lines = list(facts.in_full(candidate, migration))
    if candidate is sentences.leader(migration):
        yield sentences.headline(migration)
        lines[:0] = [("Next", advice.next_step(migration)), *advice.trade_off(migration)]
    yield from (f"{label}: {text}" for label, text in lines)
    yield from _rows(tables.unauthorized(candidate).first(ROWS))
    if candidate is sentences.leader(migration):
        yield from _rows(tables.unauthorized_by_incumbent(migration).first(ROWS))
    if candidate.estimate:
        for table in tables.models(replace(migration, candidates=(candidate,))):
            yield from _rows(table)
    yield from tables.footnotes([candidate])
    for table in tables.highlights(candidate, migration, ROWS):
        yield from _rows(table)
    if not candidate.estimate:
        yield from _rows(tables.findings(migration).first(ROWS))


def _rows(table: tables.Table) -> Iterator[str]:
    if table.rows:
        yield from ("", table.title) if table.title else ("",)
        yield from map(" | ".join, (table.header, *table.rows))
    if table.left_out:
        yield f"and {table.left_out:,} more"
