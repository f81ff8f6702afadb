"""All that can be known before a token is spent: what is refused, and what the rest will cost.

Sizes and costs are judged from text, so they only warn and inform. A verdict uses the tokens that
the provider reports.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import msgspec

from noworse.core.cases import Case
from noworse.core.errors import Where
from noworse.core.formatting import some, usd
from noworse.core.trials import Usage
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.gate import is_ready, refusals
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.private_files import uncommitted_findings
from noworse.harness.providers.adaptations import adaptation_findings
from noworse.harness.runner.pins import pin_path
from noworse.harness.scan.deadlines import deadline_findings
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.statistics.power import planned_calls, underpowered
from noworse.harness.tasks.interface import CallableModel
from noworse.testgen.audit.suite import audit

_BYTES_PER_TOKEN = 4
_SAMPLE = 8
_LEAST_REPLY_TOKENS = 30
_ENCODED_MEDIA = re.compile(r"(base64,|\"data\": ?\")[A-Za-z0-9+/=]{200,}")


class Forecast(msgspec.Struct, frozen=True):
    """Each is the fewest that can pass, a likely figure, and the most."""

    calls: tuple[int, ...]
    usd: tuple[float, ...]

    def sentence(self, cap: float) -> str:
        return (
            f"Planned: about {self.calls[1]:,} calls and {usd(self.usd[1])}; at most "
            f"{self.calls[2]:,} calls and about {usd(self.usd[2])}, under a cap of {usd(cap)}."
        )


def forecast(plan: Plan, candidates: Sequence[CallableModel], labelled: Sequence[bool]) -> Forecast:
    cases = plan.cases
    each = planned_calls(cases, labelled, plan.sampling, plan.budget, len(candidates))
    sample = cases[:: max(1, len(cases) // _SAMPLE)]
    reply = max(_LEAST_REPLY_TOKENS, *(_size(case.expect) // _BYTES_PER_TOKEN for case in sample))
    # Each round trip sends the whole prompt again.
    turns = sum(map(plan.task.round_trips, sample)) / len(sample)
    sides = plan.called_with(candidates)
    one_call_each = turns * sum(
        side.facts.price.cost(Usage(sum(_tokens(side, c) for c in sample) // len(sample), reply))
        for side in sides
        if side.facts.price
    )
    return Forecast(tuple(n * len(sides) for n in each), tuple(n * one_call_each for n in each))


def _context_findings(plan: Plan) -> list[Finding]:
    longest = max(plan.cases, key=lambda case: _size(case.input))
    return [
        Finding(
            code="context_overflow",
            severity="warning",
            message=f"The longest request has about {tokens:,} tokens, and {side.name} "
            f"takes {side.facts.context:,}. A request that is too long counts as a failure.",
            fix="Shorten the input or the prompt, or choose a model with a longer context.",
            case=longest.id,
            candidate=None if side is plan.incumbent else side.name,
            where=longest.where,
        )
        for side in (plan.incumbent, *plan.candidates)
        if side.facts.context and (tokens := _tokens(side, longest)) > side.facts.context
    ]


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _tokens(model: CallableModel, case: Case) -> int:
    text = _ENCODED_MEDIA.sub("", model.caller.request_text(case))
    return len(text.encode()) // _BYTES_PER_TOKEN


@dataclass(frozen=True)
class Checked:
    plan: Plan
    findings: list[Finding]
    admitted: list[CallableModel]
    """The candidates that may be called."""
    forecast: Forecast | None

    @property
    def verdict(self) -> Verdict:
        names = [candidate.name for candidate in self.plan.candidates]
        return Verdict.PASS if is_ready(self.findings, names) else Verdict.REFUSED

    def refusals(self, candidate: CallableModel) -> list[Finding]:
        return refusals(self.findings, candidate.name)


def check(plan: Plan) -> Checked:
    task, cases, scorer = plan.task, plan.cases, plan.scorer
    sides = [plan.incumbent, *plan.candidates]
    tests = task.test_project.tests if task.test_project else ()
    findings = audit(task.signature, plan.corpus, plan.rubric, tests)
    labelled = scorer.each_labelled(cases)
    known = [side.uncalled() for side in sides]
    findings += [
        *plan.reading[1],
        *task.findings(cases, sides),
        *(_unpriced(plan, side) for side in sides if side.facts.price is None),
        *_same_deployment(plan),
        *_adaptations(plan),
        *_context_findings(plan),
        *_pin_findings(plan),
        *uncommitted_findings(plan),
        *underpowered(cases, labelled, plan.sampling, plan.budget, len(plan.candidates)),
        *deadline_findings(known[0], known[1:], plan.workspace.catalog, date.today()),
    ]
    admitted = [each for each in plan.candidates if not refusals(findings, each.name)]
    findings += _keyless([side for side in sides if not side.pinned])
    return Checked(
        plan, findings, admitted, forecast(plan, admitted, labelled) if admitted else None
    )


def reflection_findings(plan: Plan) -> Iterator[Finding]:
    """Apart from `check`, since only a run that may optimize needs this model."""
    optimize = plan.spec.optimize
    if not (optimize.enabled and optimize.reflection):
        return
    if missing := plan.task.freeform(CandidateSpec(model=optimize.reflection)).missing_keys:
        yield Finding(
            code="missing_key",
            severity="warning",
            message=f"The optimizer's reflection model, {optimize.reflection}, needs "
            f"{' and '.join(missing)}, which is not set.",
            fix="Set it in the environment or in `.env` beside the spec, or pass `--no-optimize`.",
            where=plan.workspace.where("migrations", plan.name, "optimize", "reflection"),
        )


def _unpriced(plan: Plan, side: CallableModel) -> Finding:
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


def _adaptations(plan: Plan) -> Iterator[Finding]:
    for choice, side in zip((None, *plan.choices), (plan.incumbent, *plan.candidates), strict=True):
        where = plan.workspace.where_chosen(plan.name, choice)
        yield from adaptation_findings(side.adapted, side.name, choice is not None, where)


def _same_deployment(plan: Plan) -> Iterator[Finding]:
    """Azure picks the model by the address, whichever one the request names."""
    old = plan.incumbent.bundle
    for choice, new in zip(plan.choices, (each.bundle for each in plan.candidates), strict=True):
        same_address = "/deployments/" in new.endpoint and new.endpoint == old.endpoint
        if same_address and new.model != old.model:
            yield Finding(
                code="same_deployment",
                severity="error",
                message=f"{new.name} has the address of the incumbent's deployment, so the "
                "incumbent would answer for it.",
                fix="Give it its own deployment: a BAML client, or `base_url` under `models:`.",
                candidate=new.name,
                where=plan.workspace.where_chosen(plan.name, choice),
            )


def _pin_findings(plan: Plan) -> Iterator[Finding]:
    if plan.pin is None:
        return
    header, where = plan.pin.header, Where(str(pin_path(plan.workspace, plan.name)))
    again = f"Run `noworse pin {plan.name}` again while the incumbent still answers."
    if changed := plan.pin.differences(plan.incumbent.bundle):
        message = f"The pinned results are not used: the incumbent's {some(changed)} changed."
        yield Finding(code="pin_stale", severity="warning", message=message, fix=again, where=where)
    elif not plan.fully_pinned:
        message = "Some cases have no pinned result, so the incumbent is called for them."
        yield Finding(code="pin_stale", severity="warning", message=message, fix=again, where=where)
    else:
        message = f"The incumbent's answers and times are those pinned on {header.made}."
        yield Finding(code="pinned", severity="note", message=message, where=where)


def _keyless(sides: list[CallableModel]) -> Iterator[Finding]:
    for key in dict.fromkeys(key for side in sides for key in side.missing_keys):
        names = [side.name for side in sides if key in side.missing_keys]
        yield Finding(
            code="missing_key",
            severity="warning",
            message=f"{key} is not set. It is needed for {some(names)}.",
            fix="Set it in the environment, or in `.env` beside the spec.",
        )
