"""A survey as a table for people, and as SARIF for code scanning."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date
from importlib.metadata import version
from typing import Any, get_args
from urllib.parse import quote

from noworse.harness.scan.deadlines import days_left, ending
from noworse.harness.scan.survey import Status, Survey, Use
from noworse.harness.spec.catalog import table_version

_URGENCY: tuple[Status, ...] = get_args(Status)
_HEADER = ("Status", "Model", "Provider", "Shutdown", "Decide by", "Successor")
_PLACES_SHOWN = 10
_RULES: dict[Status, tuple[str, str]] = {
    "retired": ("error", "The model's shutdown date has come."),
    "deprecated": ("warning", "The model has a shutdown date."),
    "unknown": ("warning", "The model is not listed. Retired models drop out of the table."),
    "obsolete": ("note", "The model has a successor, and no shutdown date yet."),
}


def table_lines(survey: Survey) -> Iterator[str]:
    """One row for each model at each provider, the most urgent first, over its places."""
    places = defaultdict(list)
    for use in sorted(survey.uses, key=_urgency):
        places[_row(use, survey.today)].append(f"    {use.file}:{use.line}")
    widths = [max(map(len, column)) for column in zip(_HEADER, *places, strict=True)]
    for row, lines in {_HEADER: [], **places}.items() if places else ():
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
        yield from lines[:_PLACES_SHOWN]
        if len(lines) > _PLACES_SHOWN:
            yield f"    and {len(lines) - _PLACES_SHOWN:,} more (--json lists all)"
    yield from _summary(survey, Counter(row[0] for row in places))


def _urgency(use: Use) -> tuple[int, date, str]:
    return _URGENCY.index(use.status), use.shutdown or date.max, use.model


def _row(use: Use, today: date) -> tuple[str, ...]:
    shutdown = use.shutdown and f"{use.shutdown} ({days_left(use.shutdown, today)})"
    cells = (use.status, use.model, use.provider, shutdown, use.decide_by, use.successor)
    return tuple(str(cell or "-") for cell in cells)


def _summary(survey: Survey, statuses: Counter[str]) -> Iterator[str]:
    found = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    if found:
        yield ""
    yield f"Files read: {survey.files:,}. Models: {found or 'none found'}."
    yield f"Dates are from {table_version()}, as of {survey.today}."
    if statuses["unknown"]:
        yield "An unknown model may be retired. Ask its provider, then add it under `models:`."


def sarif(survey: Survey, folder: str, fail_within: int | None) -> dict[str, Any]:
    """SARIF 2.1.0. `folder` leads from the repository's root to the scanned one."""
    rules = [
        {"id": status, "shortDescription": {"text": text}, "defaultConfiguration": {"level": level}}
        for status, (level, text) in _RULES.items()
    ]
    results = [
        _result(use, folder, survey.today, fail_within)
        for use in survey.uses
        if use.status in _RULES
    ]
    driver = {"name": "noworse", "version": version("noworse"), "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
        ],
    }


def _result(use: Use, folder: str, today: date, fail_within: int | None) -> dict[str, Any]:
    failing = fail_within is not None and use.ends_within(fail_within, today)
    place = {
        "artifactLocation": {"uri": quote(f"{folder}/{use.file}".removeprefix("./"))},
        "region": {
            "startLine": use.line,
            "startColumn": use.column,
            "endColumn": use.column + len(use.model),
        },
    }
    return {
        "ruleId": use.status,
        "level": "error" if failing else _RULES[use.status][0],
        "message": {"text": _message(use, today)},
        "locations": [{"physicalLocation": place}],
    }


def _message(use: Use, today: date) -> str:
    if use.shutdown:
        news = f"{ending(use.model, use.shutdown, today)} Decide by {use.decide_by}."
    else:
        news = f"`{use.model}`: {_RULES[use.status][1]}"
    provider = f" Provider: {use.provider}." if use.provider else ""
    return news + provider + (f" Successor: `{use.successor}`." if use.successor else "")
