"""A small, seeded slice of the guards' tables in benchmarks/gate.py: 20 tags, 10 requirements."""

from collections import Counter

import numpy as np
import pytest

from noworse.core.verdicts import Verdict
from testkit import guard_worlds, worlds
from testkit.guard_worlds import play_guarded
from tests.statistics.helpers import candidate_is, cases_with, run, seen


@pytest.mark.parametrize("world", ["every case 90%", "breaks 25% and fixes 25%"])
def test_guards_seldom_fail_an_equal_model_and_add_few_calls(world):
    chances = guard_worlds.EQUALS[world](300, np.random.default_rng(7))
    guarded = [play_guarded(chances, seed) for seed in range(100)]
    plain = [play_guarded(chances, seed, guards=False) for seed in range(100)]
    assert sum(bool(each.failed) for each in guarded) <= 1
    assert sum(each.calls for each in guarded) <= 1.05 * sum(each.calls for each in plain)


@pytest.mark.parametrize("drop", ["15 of its cases break", "each call falls from 90% to 40%"])
def test_a_tag_of_thirty_cases_that_drops_by_fifty_points_is_caught(drop):
    chances = guard_worlds.hidden_drop(guard_worlds.DROPS[drop](None), 300)
    played = [play_guarded(chances, seed, harmed=True) for seed in range(60)]
    assert sum(guard_worlds.HARMED in each.failed for each in played) >= 57


def test_tags_in_which_little_changes_do_not_blunt_the_guard_of_another():
    chances = guard_worlds.hidden_drop(
        guard_worlds.DROPS["18 cases break and 3 are fixed"](None), 600
    )
    played = [play_guarded(chances, seed, harmed=True) for seed in range(10)]
    assert all(guard_worlds.HARMED in each.failed for each in played)


def test_with_every_guard_on_the_margin_wrong_verdicts_stay_rare():
    chances = worlds.mix("every case 90%", 200)
    counts = Counter(play_guarded(chances, seed).verdict for seed in range(150))
    # A gate that errs in 5% of runs exceeds 12 of 150 on one seed in twenty.
    assert max(counts[Verdict.PASS], counts[Verdict.FAIL]) <= 12


def test_a_higher_confidence_or_more_rivals_do_not_blunt_a_guard():
    cases = cases_with(300, tags=lambda index: ("de",) * (index < 30))
    models = candidate_is(lambda draw: seen(draw.case >= 12), lambda draw: seen(draw.case < 280))
    assert "tagged `de`" in run(cases, models, candidates=5, confidence=0.999).reasons
