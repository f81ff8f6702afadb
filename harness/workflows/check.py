"""All that can be known before a token is spent: what is refused, and what the rest will cost."""

import json
from dataclasses import dataclass
from datetime import date

from noworse.core.results import Side
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.judging.power import underpowered
from noworse.harness.scan.deadlines import deadline_findings
from noworse.harness.tasks.baml_task import BamlTask
from noworse.harness.tasks.base import Entrant
from noworse.harness.workflows.forecast import Forecast, context_findings, forecast
from noworse.harness.workflows.plan import Plan
from noworse.testgen.audit.suite import audit


@dataclass(frozen=True)
class Checked:
    plan: Plan
    findings: list[Finding]
    admitted: list[Entrant]
    """The candidates that may be called."""
    forecast: Forecast | None

    @property
    def verdict(self) -> Verdict:
        refused = _errors(self.findings, None) or (self.plan.candidates and not self.admitted)
        return Verdict.REFUSED if refused else Verdict.PASS

    def refusals(self, candidate: Entrant) -> list[Finding]:
        return _errors(self.findings, candidate.name)


def check(plan: Plan) -> Checked:
    task, cases, scorer = plan.task, plan.cases, plan.scorer
    sides = [plan.incumbent, *plan.candidates]
    tests = task.project.tests if isinstance(task, BamlTask) else ()
    findings = audit(task.signature, plan.corpus, plan.rubric, tests)
    labelled = [scorer.labelled(case) for case in cases]
    known = [Side(bundle=side.bundle, facts=side.facts) for side in sides]
    findings += [
        *task.findings(cases, sides),
        *(_unpriced(plan, side) for side in sides if side.facts.price is None),
        *context_findings(plan),
        *underpowered(cases, labelled, plan.sampling, plan.budget, len(plan.candidates)),
        *deadline_findings(known[0], known[1:], plan.workspace.catalog, date.today()),
    ]
    admitted = [each for each in plan.candidates if not _errors(findings, each.name)]
    findings += [_keyless(side) for side in sides if side.missing_keys]
    return Checked(
        plan, findings, admitted, forecast(plan, admitted, labelled) if admitted else None
    )


def _errors(findings: list[Finding], candidate: str | None) -> list[Finding]:
    return [f for f in findings if f.severity == "error" and f.candidate in (None, candidate)]


def _unpriced(plan: Plan, side: Entrant) -> Finding:
    incumbent = side is plan.incumbent
    choice = None if incumbent else plan.choices[plan.candidates.index(side)]
    consequence = "No cost can be compared with it" if incumbent else "Its cost cannot be judged"
    lines = "".join(
        f"\n  {json.dumps(model) if ':' in model or '@' in model else model}:"
        "\n    price: {input: ..., output: ...}  # USD per million tokens"
        for model in side.bundle.model.split(" + ")
    )
    workspace = plan.workspace
    return Finding(
        code="unpriced",
        severity="error",
        message=f"No price is known for `{side.bundle.model}` at {side.bundle.provider}. "
        f"{consequence}, so {'nothing is' if incumbent else f'{side.name} is not'} called.",
        fix=f"Add to {workspace.path.name}:\nmodels:{lines}",
        candidate=None if incumbent else side.name,
        where=workspace.where_chosen(plan.name, choice),
    )


def _keyless(side: Entrant) -> Finding:
    return Finding(
        code="missing_key",
        severity="warning",
        message=f"{side.name} needs {' and '.join(side.missing_keys)}, which is not set.",
        fix="Set it in the environment, or in `.env` beside the spec.",
    )
