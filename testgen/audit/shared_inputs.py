"""Cases that share an input. One answer has to do for all of them."""

from noworse.core.cases import Case
from noworse.core.verdicts import Finding
from noworse.testgen.assertions.requirements import Conflict, Requirement
from noworse.testgen.audit.explanations import listed
from noworse.testgen.audit.findings import Defect, FindingList
from noworse.testgen.satisfiability.witness import WitnessSearch

MAX_RIVALS = 8
"""How many earlier cases with its input a case is compared with."""


class SharedInputs:
    def __init__(self, search: WitnessSearch, found: FindingList) -> None:
        self._search, self._findings = search, found
        self._seen: dict[str, list[tuple[Case, list[Requirement]]]] = {}

    def add(self, case: Case, requirements: list[Requirement]) -> None:
        """`demands` are the case's own, and do not conflict with each other."""
        rivals = self._seen.setdefault(case.digest, [])
        clashes = (self._clash(case, rival, [*theirs, *requirements]) for rival, theirs in rivals)
        if clash := next(filter(None, clashes), None):
            self._findings.add(clash)
        elif rivals:
            first = rivals[0][0]
            why = f"`{first.id}` ({first.where}) has the same input, which so counts twice."
            finding = Defect(why, "Merge the two cases.").finding(
                "duplicate", "warning", case.id, case.where
            )
            self._findings.add(finding, "input")
        if len(rivals) < MAX_RIVALS:
            rivals.append((case, requirements))

    def _clash(self, case: Case, rival: Case, requirements: list[Requirement]) -> Finding | None:
        found = self._search.answer(requirements, case.input) if requirements else None
        evidence = listed(found) if isinstance(found, Conflict) else None
        if not (evidence or _calls_clash(case, rival) or _calls_clash(rival, case)):
            return None
        why = f"`{rival.id}` ({rival.where}) has the same input, and no answer can pass both."
        defect = Defect(
            why, "Keep the right label. If both are right, list one under `also_accept`."
        )
        return defect.finding("contradictory_labels", "error", case.id, case.where, evidence)


def _calls_clash(case: Case, other: Case) -> bool:
    return any(other.calls == () or call.name in other.forbid for call in case.calls or ())
