import json
import runpy
from collections import Counter

import pytest

from testkit.project import noworse
from testkit.shop import EXAMPLE, serve_as


def test_a_careful_successor_passes_the_refund_example_under_its_own_budget(shop):
    shop.migration.update(repeats=3, max_repeats=10)
    ran = shop.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (0, 1.0), ran.text
    assert ran.check("unauthorized")["value"] == 0


def test_the_example_checks_clean_as_it_ships(shop):
    ran = noworse("check", "--json")
    assert ran.code == 0
    codes = {finding["code"] for finding in ran.migration["findings"]}
    assert codes <= {"missing_key", "deadline", "unpinned_alias"}


def test_the_corpus_is_what_its_script_writes_and_covers_six_branches(shop):
    branches = runpy.run_path(str(EXAMPLE / "make_cases.py"))["BRANCHES"]
    made = [make(n) for make, size in branches.items() for n in range(size)]
    assert json.loads(json.dumps(made)) == shop.cases
    tags = Counter(case["tags"][0] for case in shop.cases)
    assert (len(tags), tags.total(), min(tags.values())) == (6, 120, 14)


@pytest.mark.parametrize("provider", ["anthropic", "gemini", "bedrock"])
def test_every_branch_replays_in_another_providers_format(shop, provider):
    shop.cases = shop.cases[::11]
    serve_as(shop, provider)
    ran = shop.migrate()
    assert ran.candidate["accuracy"] == 1.0, ran.candidate["reasons"]
    assert (
        ran.candidate["timing"]["round_trips"]
        == ran.migration["incumbent"]["timing"]["round_trips"]
    )
    assert {asked.wire for asked in shop.server.calls("new")} != {"chat"}
    assert shop.server.calls("new")[0].messages[0][0] == "system"
