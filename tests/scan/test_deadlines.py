"""What `migrate` and `init` say about dates."""

from datetime import date, timedelta

import pytest

from noworse.core.bundles import Bundle
from noworse.core.evidence import Branch, Estimate, Figures, Sampling
from noworse.core.models import ModelFacts
from noworse.core.results import CandidateResult, MigrationResult, Side
from noworse.core.verdicts import Budget, Check, Decision, Verdict
from noworse.harness.scan.alternatives import alternatives, last_resort_findings
from noworse.harness.scan.deadlines import about_to_go, deadline_findings
from noworse.harness.spec.catalog import Catalog

TODAY = date(2027, 1, 2)
CATALOG = Catalog()


def side(model, provider="openai"):
    bundle = Bundle(name=model, provider=provider, model=model, prompt="")
    return Side(bundle=bundle, facts=CATALOG.facts(provider, model))


def findings(incumbent, *candidates, today=TODAY):
    return deadline_findings(incumbent, candidates, CATALOG, today)


@pytest.mark.parametrize(("days", "going"), [(-1, True), (90, True), (91, False)])
def test_a_model_is_about_to_go_in_its_last_ninety_days(days, going):
    assert about_to_go(ModelFacts(shutdown=TODAY + timedelta(days)), TODAY) is going


@pytest.mark.parametrize(
    ("today", "severity", "words"),
    [
        (date(2026, 1, 14), "note", "in 365 days"),
        (TODAY, "warning", "in 12 days"),
        (date(2027, 1, 15), "warning", "1 day ago"),
    ],
)
def test_the_incumbents_days_are_counted(today, severity, words):
    [finding] = findings(side("gpt-4o-2024-08-06"), today=today)
    assert (finding.code, finding.severity) == ("deadline", severity)
    assert words in finding.message
    assert "2026-12-15" in finding.fix


def test_a_candidate_that_is_about_to_go_is_flagged():
    [finding] = findings(side("ours"), side("gpt-4.1-2025-04-14"), side("gpt-6-luna"))
    assert (finding.code, finding.candidate) == ("candidate_retiring", "gpt-4.1-2025-04-14")


@pytest.mark.parametrize(
    ("alias", "pin"),
    [
        (side("gpt-5.4"), "gpt-5.4-2026-03-05"),
        (side("gpt-5.4", "openai-generic"), "gpt-5.4-2026-03-05"),
        (side("claude-sonnet-latest", "anthropic"), "claude-sonnet-5-5"),
        (side("ours-latest"), "a dated id"),
    ],
)
def test_an_alias_is_flagged_with_what_to_pin(alias, pin):
    [finding] = findings(alias)
    assert finding.code == "unpinned_alias"
    assert pin in finding.fix


@pytest.mark.parametrize(
    ("provider", "model", "successor"),
    [
        ("openai", "gpt-4o", "openai/gpt-6-luna"),
        ("openai", "ft:gpt-3.5-turbo-0613", "openai/gpt-5.6-terra"),
        ("google-ai", "gemini-2.5-pro", "google-ai/gemini-3.8-flash"),
        ("azure-openai", "gpt-4o", "azure-openai/gpt-5.1"),
    ],
)
def test_alternatives_are_the_living_successor_then_cheaper_models(provider, model, successor):
    names = alternatives(provider, model, CATALOG, TODAY)
    offered = [CATALOG.facts(*name.split("/", 1)) for name in names]
    old = CATALOG.facts(provider, model).price.rates
    assert names[0] == successor
    assert len(names) > 1
    assert not any(about_to_go(facts, TODAY) for facts in offered)
    for facts in offered[1:]:
        assert facts.price.rates.input < old.input or facts.price.rates.output < old.output


def test_a_model_that_has_left_the_table_gets_its_familys_models():
    names = alternatives("anthropic", "claude-2.1", CATALOG, TODAY)
    assert names
    assert all(name.startswith("anthropic/claude-") for name in names)
    assert alternatives("nobody", "ours", CATALOG, TODAY) == []


def branch(accuracy, cases=20, cost=1.0):
    old = Figures(accuracy=0.9, cost_per_completed=1.0)
    return Branch(cases, old, Figures(accuracy=accuracy, cost_per_completed=cost))


def outcome(verdict, model="gpt-6-luna", checks=(), today=TODAY):
    tags = {
        "us": branch(0.9),
        "eu": branch(0.5),
        "few": branch(1, 2),
        "expensive": branch(1, cost=3),
    }
    estimate = Estimate(incumbent=Figures(), candidate=Figures(), measures=(), cases=62, tags=tags)
    decision = Decision(verdict, (), checks)
    result = MigrationResult(
        name="m",
        verdict=verdict,
        budget=Budget({"accuracy_drop": 0.05, "cost_ratio": 1.2}),
        sampling=Sampling(),
        cases=62,
        incumbent=side("gpt-4o"),
        candidates=(CandidateResult(side=side(model), decision=decision, estimate=estimate),),
    )
    return last_resort_findings(result, CATALOG, today)


def test_when_nothing_passes_it_names_untried_models_and_the_tags_that_held():
    others, partial = outcome(Verdict.FAIL)
    assert "--candidate openai/gpt-" in others.fix
    assert "gpt-6-luna" not in others.fix
    assert "on `us` (20 cases)." in partial.message


def test_no_way_out_is_needed_after_a_pass_or_far_from_the_deadline():
    assert outcome(Verdict.PASS) == []
    assert outcome(Verdict.FAIL, today=date(2026, 1, 1)) == []


def test_a_pass_by_a_model_that_is_about_to_go_is_no_way_out():
    assert [each.code for each in outcome(Verdict.PASS, "gpt-4.1")] == ["other_models"]


def test_no_tag_moves_to_a_candidate_that_made_an_unauthorized_call():
    breach = Check("unauthorized", Verdict.FAIL, 1, (1, 1), 0)
    assert [each.code for each in outcome(Verdict.FAIL, checks=(breach,))] == ["other_models"]
