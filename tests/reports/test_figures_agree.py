"""On real runs: each difference that a report states is that of the two figures beside it."""

import random
import re
from itertools import count

import pytest

from noworse.core.evidence import ALL_UP_TO
from noworse.core.formatting import points
from testkit.project import case, noworse, number_in, right, wrong, wrong_on
from testkit.prose import ProseProject, writer
from testkit.report_text import assert_everywhere, beside, reports, stated_change
from testkit.server import Say
from tests.optimizer.scripted_models import fixed_by, has_turns


def assert_they_agree(migration):
    """Returns how many stated differences it held against their figures."""
    checked = 0
    for form, text in reports().items():
        for candidate in migration["candidates"]:
            reasons = " ".join(candidate["reasons"])
            assert all(reason in text for reason in candidate["reasons"]), form
            held_out, *training = beside(text, candidate["name"])
            on = " on the held-out cases" * bool(candidate["repaired_from"])
            subjects = {f"Accuracy{on}": [held_out], "Accuracy on the training cases": training}
            for subject, tables in subjects.items():
                if (change := stated_change(reasons, subject)) is not None:
                    [(_, old, new)] = tables
                    assert new.accuracy - old.accuracy == pytest.approx(change, abs=0.06), form
                    checked += 1
            if ratio := re.search(rf"Cost per completed case{on} is (\S+)x", reasons):
                shown = held_out.new.cost / held_out.old.cost
                assert shown == pytest.approx(float(ratio[1]), rel=0.02, abs=0.01), form
                checked += 1
            checked += assert_guards_agree(candidate, text)
    for candidate in migration["candidates"]:
        assert_json_agrees(candidate, migration["cases"])
    return checked


def assert_guards_agree(candidate, text):
    guards = [c for c in candidate["checks"] if c.get("guard") and not c["part"]]
    checked = 0
    for guard in guards if not candidate["free_text"] else ():
        if guard["tag"]:
            rows = re.findall(rf"\b{guard['tag']} [\d,]+(?: of \S+)? (\S+)% → (\S+)%", text)
        else:
            failed = re.findall(rf"\b{guard['requirement']} (\S+)% (\S+)%", text)
            rows = [(new, old) for old, new in failed]
        drops = [float(old) - float(new) for old, new in rows]
        assert pytest.approx(points(guard["value"]), abs=0.06) in drops
        checked += 1
    return checked


def assert_json_agrees(candidate, cases):
    old, new = (candidate["paired"][side] for side in ("incumbent", "candidate"))
    whole = [c for c in candidate["checks"] if not (c["tag"] or c["part"] or c.get("guard"))]
    values = {check["name"]: check["value"] for check in whole}
    assert old["accuracy"] - new["accuracy"] == pytest.approx(values["accuracy_drop"])
    if values["cost_ratio"]:
        ratio = new["cost_per_completed"] / old["cost_per_completed"]
        assert ratio == pytest.approx(values["cost_ratio"])
    # On a sampled corpus, the ratio may rest on only the calls that were made side by side.
    if cases <= ALL_UP_TO and values["p95_ratio"]:
        slower = max(new["p95_ms"], 50) / max(old["p95_ms"], 50)
        assert slower == pytest.approx(values["p95_ratio"])


def sized(reply):
    """A few cases are 60 times as long as the rest, so a sample's mean cost is far off."""
    return lambda asked: Say(reply(asked), usage=(100 if number_in(asked) % 23 else 6000, 20))


def random_model(chance, cases):
    rate, flaky, calls = chance.choice([0.05, 0.15, 0.3, 0.8]), chance.random() < 0.5, count()
    fails = {n for n in range(cases) if chance.random() < rate * (1 if n % 3 else 2)}
    return sized(wrong_on(lambda n: n in fails and not (flaky and n % 2 and next(calls) % 2)))


@pytest.mark.parametrize(("seed", "size"), [*enumerate([60, 60, 120, 120, 120, 900, 1500])])
def test_in_every_report_of_a_random_run_the_figures_agree(project, server, seed, size):
    chance = random.Random(seed)
    tags = (["eu" if n % 3 else "us"] for n in range(size))
    project.cases = [case(n, tags=own) for n, own in enumerate(tags)]
    project.cases += [case(n) | {"id": f"again-{n}"} for n in range(chance.choice([0, 9]))]
    server.models["old"] = sized(wrong_on(lambda n: n % 6 == 0))
    project.migration |= {"candidates": ["a", "b", "c"], "max_repeats": 3}
    for name in "abc":
        times = chance.choice([0.3, 0.8, 3])
        project.add_model(name, random_model(chance, size), (times, 2 * times))
    assert assert_they_agree(project.migrate().migration) >= 4


def test_an_incumbent_that_ran_wherever_the_candidate_failed_is_not_made_to_look_worse(
    project, server
):
    project.cases = [case(number) for number in range(2000)]
    server.models.update(dict.fromkeys(("old", "new"), wrong_on(lambda n: n % 4 == 0)))
    migration = project.migrate().migration
    met, applied = migration["incumbent"]["requirements"]["merchant"].values()
    assert migration["incumbent"]["calls"] < migration["candidates"][0]["calls"] < 2000
    assert met / applied == pytest.approx(0.75, abs=0.1)
    assert assert_they_agree(migration) == 8
    for text in reports().values():
        [(_, old, new)] = beside(text, "New")
        assert old.accuracy == new.accuracy == pytest.approx(75, abs=7)
        assert "on both models" in text


@pytest.fixture
def stopped_early(project, server):
    project.cases = [case(n, tags=["eu" if n % 3 else "us"]) for n in range(200)]
    server.models.update(old=sized(right), new=sized(right))
    project.add_model("pricey", sized(right), (3, 6))
    project.migration["candidates"].append("pricey")
    return project.migrate().migration


def test_one_that_stopped_early_is_projected_from_its_ratio_and_marked(stopped_early):
    old, pricey = stopped_early["incumbent"], stopped_early["candidates"][1]
    ran, page = pricey["paired"]["cases"], reports()["page"]
    assert pricey["cost_per_call"] != pytest.approx(3 * old["cost_per_call"], rel=0.1)
    assert beside(page, "pricey")[0].basis == f"{ran} of 200 cases"
    projected = float(re.search(r"Change .*? pricey \(projected\) \$(\S+)", page)[1])
    assert projected == pytest.approx(3 * old["cost_per_call"], rel=0.01)
    assert "New (projected)" not in page
    by_tag = re.findall(r"(?:eu|us) (\d+) of (?:133|67) ", page)
    assert sum(map(int, by_tag)) == ran < 200


def test_the_latency_chart_has_the_p95_of_the_table(stopped_early):
    page = reports()["page"]
    [(_, old, new)] = beside(page, "New")
    drawn = re.search(r"All tags On all 200 cases Old .*?· (\S+) ms New .*?· (\S+) ms", page)
    assert [float(each.replace(",", "")) for each in drawn.groups()] == [old.p95, new.p95]


def test_a_repairs_held_out_and_training_cases_are_kept_apart(project, server):
    project.cases = [case(number) for number in range(100, 250)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {}
    server.models["old"] = wrong_on(lambda n: n % 4 == 0)
    server.models["new"] = lambda a: (
        wrong(a) if (number_in(a) % 13 == 0 if has_turns(a) else number_in(a) % 9) else right(a)
    )
    migration = project.migrate().migration
    repair = migration["candidates"][1]
    held_out, training = repair["paired"], repair["training"]
    assert sorted(held_out["broke"] + training["broke"]) == sorted(repair["broke"])
    net = (len(held_out["fixed"]) - len(held_out["broke"])) / held_out["cases"]
    assert net == pytest.approx(-repair["checks"][0]["value"])
    assert assert_they_agree(migration) >= 12
    assert all(re.search(" on the (held-out|training) cases ", each) for each in repair["reasons"])
    for text in reports().values():
        assert beside(text, "New+repair")[0].basis == "all 90 held-out cases"
        assert "unknown" not in re.search(r"On all \d+ training cases.*?New\+repair", text)[0]
        assert f"{len(held_out['fixed'])} held-out cases: " in text
        assert f"{len(training['fixed'])} training cases: " in text


def test_a_drop_that_is_only_a_bound_says_so(project, server):
    project.baml = project.baml.replace("  tax float?\n", "")
    project.cases = [case(number) for number in range(100, 250)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {}
    server.models["new"] = fixed_by(has_turns)
    assert project.migrate().code == 0
    for text in reports().values():
        assert "Old incumbent at most 100.0% 0" in text
        assert "the drop there is the most that it can be" in text


@pytest.fixture
def prose(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prose = ProseProject(tmp_path, server)
    prose.judge["model"] = "grader"
    return prose


@pytest.mark.parametrize("every", [2, 11])
def test_the_shares_of_acceptable_free_text_differ_by_the_stated_drop(prose, server, every):
    server.models["old"] = writer("Thank you", lambda n: n % 5 == 0)
    server.models["new"] = writer("Sorry", lambda n: n % every == 1 or n % 10 == 0)
    prose.cases = [{"id": f"c{n}", "input": f"Where is order {n}?"} for n in range(120)]
    assert assert_they_agree(prose.audit().migration) >= 4
    assert all("agreed with people on 100.0%" in text for text in reports().values())


def test_a_repairs_training_cases_are_not_said_to_be_judged(prose, server):
    prose.judge["audit"], prose.migration["optimize"] = 0, {}
    prose.cases = [{"id": f"c{n}", "input": f"Where is order {n}?"} for n in range(120)]
    bad, good = writer("Sorry", lambda n: n % 2), writer("Sorry")
    server.models["new"] = lambda asked: (good if has_turns(asked) else bad)(asked)
    held_out, training, *_ = prose.migrate().migration["candidates"][1]["reasons"]
    assert "judge's verdict" in held_out and "judge's verdict" not in training
    assert_everywhere("Verdict Assertions met Calls", "demonstrations (0 → 4 messages)")


def test_the_judges_verdict_says_so_when_people_have_checked_some_answers(prose):
    assert prose.migrate().code == 3
    prose.label(3)
    prose.judge["audit"] = 0
    assert prose.migrate().code == 0
    for text in (*reports().values(), noworse("apply", "--dry-run").text):
        assert "people have checked 6 of its" in text
        assert "no person has checked" not in text
