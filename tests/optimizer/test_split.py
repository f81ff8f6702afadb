from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.optimizer.split import split
from tests.optimizer.support import case, numbered


def ids(cases):
    return {case.id for case in cases}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text("ab c", max_size=12), unique=True, max_size=30), st.randoms())
def test_every_case_lands_on_one_side_whatever_the_order(texts, random):
    cases = [case(text, f"c{n}", tags=("odd",) * (n % 2)) for n, text in enumerate(texts)]
    parts = split(cases)
    assert sorted(c.id for c in parts.training + parts.held_out) == sorted(ids(cases))
    assert split(random.sample(cases, len(cases))) == parts


def test_most_cases_are_held_out():
    assert len(split(numbered(100)).held_out) == 60


def test_a_new_case_moves_at_most_one_other():
    cases = numbered(140)
    for size in range(100, 140):
        before, after = (ids(split(cases[:n]).training) for n in (size, size + 1))
        assert len((before ^ after) - {cases[size].id}) <= 1


def test_a_small_branch_reaches_both_sides():
    rare = [case(f"{tag} {n}{tag}", tags=("all", tag)) for tag in "uvwxyz" for n in range(2)]
    parts = split(numbered(100, tags=("all",)) + rare)
    for part in (parts.training, parts.held_out):
        assert {tag for case in part for tag in case.tags} == {"all", *"uvwxyz"}


def test_near_duplicates_stay_on_one_side():
    def twins(n):
        text = " ".join(f"w{n}x{k}" for k in range(10))
        return [text, f"{text.upper()}!", f"{text} thanks{n}", text.replace("x3", "y3")]

    cases = [case(text, f"{n}-{k}") for n in range(40) for k, text in enumerate(twins(n))]
    parts = split(cases)
    seen, held = ({c.id.split("-")[0] for c in part} for part in (parts.training, parts.held_out))
    assert len(seen) == 16
    assert seen.isdisjoint(held)


def test_shared_boilerplate_does_not_make_cases_duplicates():
    terms = " ".join(f"clause{n}" for n in range(200))
    assert len(split([case(f"{terms} order{n}") for n in range(50)]).training) == 20


def test_a_lone_critical_case_may_be_seen():
    assert "vital" in ids(split([*numbered(30), case("vital", critical=True)]).training)
