import pytest

from noworse.optimizer.rewrite_filter import RewriteFilter
from tests.optimizer.support import case

ORIGINAL = "Extract the merchant and the total."
CASES = [
    case("Lunch at Dishoom with the whole team came to 142.80", "a", expect={"m": "Dishoom"}),
    case("Fuel from Texaco, 61.37", "b", expect={"m": "Texaco"}),
    case("A lamp from Habitat, 24.99", "c", expect={"m": "Habitat"}),
]


@pytest.mark.parametrize(
    ("rewrite", "reason"),
    [
        (" \n", "empty"),
        ("I’m sorry, but I can’t do that.", "refusal"),
        ("I cannot help with this request.", "refusal"),
        ("{new_instruction}", "talks about"),
        ("I'm ready to assist you with your task.", "talks about"),
        ("Sure! Extract the merchant.", "talks about"),
        ("Here's a better instruction:\nExtract the merchant.", "talks about"),
        ("Extract the merchant.\nLet me know if you need more!", "talks about"),
        ("Extract. For 'FUEL from Texaco: 61.37' say Texaco.", "pastes case b"),
        ("Extract. So: at Dishoom with the whole team came to 142.80", "pastes case a"),
        ("Extract. The merchant is Dishoom, Texaco or Habitat.", "answers to 3 cases"),
        ("Extract. " * 5000, "grew"),
    ],
    ids=lambda text: text[:20],
)
def test_a_rewrite_that_is_no_prompt_is_rejected(rewrite, reason):
    assert reason in RewriteFilter(ORIGINAL, CASES).fault(rewrite)


@pytest.mark.parametrize(
    "rewrite",
    [
        "Here is a note. Extract the merchant and the total.",
        "Extract the merchant, such as Texaco. If you cannot, say sorry.",
        "Surely the total is the last amount.",
    ],
)
def test_an_ordinary_rewrite_is_let_through(rewrite):
    assert RewriteFilter(ORIGINAL, CASES).fault(rewrite) is None


def test_a_case_that_the_users_own_prompt_quotes_may_stay():
    original = f"{ORIGINAL} Example: Fuel from Texaco, 61.37"
    assert RewriteFilter(original, CASES).fault(f"Be exact. {original}") is None
