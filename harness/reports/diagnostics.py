"""Findings, shown as a compiler shows them: the place, the expression, why, and the fix."""

from collections import Counter
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from noworse.core.formatting import count, plain
from noworse.core.verdicts import Finding
from noworse.harness.reports.sentences import place

STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
SHOWN_PER_CODE = {"error": 10, "warning": 3, "note": 3}
_ALWAYS_SHOWN = ("adapted", "will_be_rejected")
"""There is one for a model at most, and each says what is sent to it."""


def print_findings(findings: Iterable[Finding], console: Console) -> None:
    """Errors come last, where the eye lands. Lines are not wrapped, so paths stay clickable."""
    shown, left_out = _sample(findings)
    for severity in reversed(STYLES):
        for finding in (each for each in shown if each.severity == severity):
            console.print(Text("\n").join(_lines(finding)), soft_wrap=True, end="\n\n")
    for line in left_out:
        console.print(Text(line, "dim"), soft_wrap=True, end="\n\n")


def in_brief(findings: Iterable[Finding]) -> list[Finding]:
    """Errors, what a model is sent, and the first warning or note of each kind for a candidate."""
    first: dict[object, Finding] = {}
    for index, finding in enumerate(findings):
        always = finding.severity == "error" or finding.code in _ALWAYS_SHOWN
        first.setdefault(index if always else (finding.code, finding.candidate), finding)
    return list(first.values())


def _sample(findings: Iterable[Finding]) -> tuple[list[Finding], list[str]]:
    """The first few findings of each code, and a sentence for each code that has more."""
    seen: Counter[tuple[str, str]] = Counter()
    left_out: Counter[str] = Counter()
    shown = []
    for finding in findings:
        seen[finding.severity, finding.code] += finding.code not in _ALWAYS_SHOWN
        if seen[finding.severity, finding.code] <= SHOWN_PER_CODE[finding.severity]:
            shown.append(finding)
        else:
            left_out[finding.code] += 1
    return shown, [
        f"{count(more, f'more {code} finding')} not shown; `--json` lists them all."
        for code, more in left_out.items()
    ]


def _lines(finding: Finding) -> Iterator[Text]:
    heading = (f"{finding.severity}[{finding.code}]", STYLES[finding.severity])
    yield Text.assemble(heading, ": ", _hanging(finding.message, 2))
    if found_at := place(finding):
        yield Text.assemble(("  --> ", "blue"), found_at)
    for line in plain(finding.expression or "").splitlines():
        yield Text.assemble(("   |  ", "blue"), (line, "bold"))
    if finding.fix:
        yield Text.assemble(("  fix: ", "green"), _hanging(finding.fix, 7))


def _hanging(text: str, indent: int) -> str:
    return plain(text).rstrip().replace("\n", "\n" + " " * indent)
