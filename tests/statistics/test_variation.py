"""Simulations of a field that no label names, and in which the incumbent itself varies."""

import pytest

from testkit.variation import HABITS, play

SEEDS = range(10)


@pytest.mark.parametrize("habit", HABITS)
def test_an_equal_model_passes(habit):
    assert all(play(habit, 100, seed)[0] for seed in SEEDS)


@pytest.mark.parametrize("habit", HABITS)
def test_variation_is_no_cover_for_cases_that_are_always_off(habit):
    assert not any(play(habit, 100, seed, broken=0.1)[0] for seed in SEEDS)


@pytest.mark.parametrize("habit", HABITS)
def test_variation_is_no_cover_for_a_candidate_that_is_off_at_random(habit):
    assert not any(play(habit, 100, seed, calls=0.2)[0] for seed in SEEDS)


def test_a_candidate_that_slips_is_seen_over_the_rounds_of_a_small_suite():
    assert not any(play("never varies", 20, seed, calls=0.2)[0] for seed in SEEDS)


def test_an_equal_model_passes_an_exhaustive_run():
    assert all(play("has three titles", 100, seed, exhaustive=True)[0] for seed in range(4))


def test_a_title_that_is_never_the_same_costs_one_batch_of_repeats():
    assert play("never repeats a title", 500, 0)[1] == play("never varies", 500, 0)[1] + 12
