"""The findings of one audit. A defect that many cases share is reported once."""

from collections import Counter
from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.errors import Where
from noworse.core.verdicts import Finding, Severity

MAX_REPEATS = 3
MAX_SPELLINGS = 20
MAX_PER_CODE = 50
MAX_EXPRESSION = 5_000


class Defect(Struct, frozen=True):
    """What is wrong with a requirement, and how to fix it."""

    why: str
    fix: str | None = None

    def finding(
        self,
        code: str,
        severity: Severity,
        case: str | None,
        where: Where | None,
        expression: str | None = None,
    ) -> Finding:
        return Finding(
            code=code,
            severity=severity,
            message=self.why,
            fix=self.fix,
            case=case,
            where=where,
            expression=expression and expression[:MAX_EXPRESSION],
        )

    def never_passes(self, case: Case) -> Finding:
        defect = Defect(f"This case can never pass. {self.why}", self.fix)
        return defect.finding("unsatisfiable", "error", case.id, case.where)


class FindingList:
    def __init__(self) -> None:
        self._defects: dict[Hashable, list[Finding]] = {}
        self.refuses = False

    def add(self, finding: Finding, defect: Hashable = None) -> None:
        """`defect` is equal for findings that one fix would fix. By default, the wording is."""
        defect = defect or (finding.message, finding.expression)
        self._defects.setdefault((finding.code, defect), []).append(finding)
        self.refuses |= finding.severity == "error"

    def findings(self) -> list[Finding]:
        """Errors first, then in the order found."""
        groups = sorted(self._defects.values(), key=lambda group: group[0].severity != "error")
        reported: list[Finding] = []
        counts: Counter[str] = Counter()
        beyond: dict[str, list[Finding]] = {}
        for group in groups:
            code = group[0].code
            if counts[code] >= MAX_PER_CODE:
                beyond.setdefault(code, []).extend(group)
                continue
            shown = _shown(group)
            counts[code] += len(shown)
            reported += shown
        return reported + [_rest(group) for group in beyond.values()]


def _shown(group: list[Finding]) -> list[Finding]:
    """Each spelling of a defect has a fix of its own, so a few spellings are all reported."""
    spellings: dict[str | None, list[Finding]] = {}
    for finding in group:
        spellings.setdefault(finding.expression, []).append(finding)
    parts = [group] if len(spellings) > MAX_SPELLINGS else spellings.values()
    return [
        one for part in parts for one in (part if len(part) <= MAX_REPEATS else [_shared(part)])
    ]


def _shared(group: list[Finding]) -> Finding:
    first, others = group[0], group[1:]
    more = f"The same fault is in {len(others):,} more places{_cases(others)}."
    return replace(first, message=f"{first.message} {more}")


def _rest(group: list[Finding]) -> Finding:
    message = f"{len(group):,} more findings of this kind are not listed{_cases(group)}."
    fix = "Fix the ones that are, and check again."
    return Finding(code=group[0].code, severity=group[0].severity, message=message, fix=fix)


def _cases(group: list[Finding]) -> str:
    ids = [f"`{finding.case}`" for finding in group[:MAX_REPEATS] if finding.case]
    return f" ({', '.join(ids)}{', ...' if len(group) > len(ids) else ''})" if ids else ""
