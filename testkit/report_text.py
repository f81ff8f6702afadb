"""The last run's report in each format, as the words that a reader sees."""

import html
import re
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from noworse.harness.cli import cli

_FIGURE = r"([$\d.,%]+|unknown|–)(?: ms)?"
_COST_AND_TIME = rf"(?: {_FIGURE} {_FIGURE} {_FIGURE})?"
_ROW = rf"(\S+) (incumbent|pass|fail|inconclusive) (?:at most )?{_FIGURE}{_COST_AND_TIME} [\d,]+"


def reports():
    files = {"--html": "r.html", "--markdown": "r.md", "--junit": "r.xml"}
    arguments = ["report", "--verbose", *(word for pair in files.items() for word in pair)]
    terminal = CliRunner().invoke(cli, arguments, env={"COLUMNS": "200"}, catch_exceptions=False)
    page, markdown, junit = (Path(name).read_text(encoding="utf-8") for name in files.values())
    page = re.sub(
        r'<(script|style|span class="marker").*?</(script|style|span)>', "", page, flags=re.S
    )
    texts = {
        "terminal": terminal.stdout,
        "markdown": re.sub(r"\\|\*\*", "", markdown),
        "page": html.unescape(re.sub("<[^>]*>", " ", re.sub("</?code>", "`", page))),
        "junit": html.unescape(junit),
    }
    return {name: " ".join(re.sub("[|✅❌⚠️]", " ", text).split()) for name, text in texts.items()}


class Row(NamedTuple):
    accuracy: float | None
    cost: float | None
    p50: float | None
    p95: float | None


class Shown(NamedTuple):
    basis: str
    old: Row
    new: Row


def assert_everywhere(*phrases):
    for form, text in reports().items():
        for phrase in phrases:
            assert phrase in text, form


def beside(text, name):
    """Each row of this candidate, with its table's title and the incumbent's row there."""
    found = []
    for table in re.split(r"\bOn (?=(?:all |[\d,]+ of )[\d,]+ )", text)[1:]:
        rows = {
            "incumbent" if verdict == "incumbent" else model: Row(*map(_number, figures))
            for model, verdict, *figures in re.findall(_ROW, table, re.IGNORECASE)
        }
        if name in rows:
            found.append(Shown(re.match(".*?cases", table)[0], rows["incumbent"], rows[name]))
    return found


def _number(cell):
    return None if cell in ("unknown", "–", "") else float(re.sub("[$%,]", "", cell))


def stated_change(text, subject):
    """In points, from a sentence such as "Accuracy fell by 2.0 points". None without one."""
    found = re.search(rf"{re.escape(subject)} (?:(fell|rose) by (\S+) points|did not change)", text)
    return found and float(found[2] or 0) * (-1 if found[1] == "fell" else 1)
