"""Thinking inside a reply's text is no answer, and the app still gets it."""

import json

import pytest

from noworse.core.thinking import without_thinking
from testkit.project import right, wrong

LAYOUTS = [
    "<think>%s</think>%s",
    "<THINKING>\n%s\n</THINKING>\n%s",
    "%s</think>%s",
    "[THINK]%s[/THINK]%s",
    "<think>%s %s",
    "<think>Hmm.</think><think>%s</think>%s",
]


@pytest.fixture
def project(project):
    """Thinking costs tokens, and no test here may fail by that."""
    project.migration["budget"]["cost_ratio"] = 1000
    return project


@pytest.fixture
def words(project):
    project.baml = project.baml.replace("-> Expense", "-> string")
    for case in project.cases:
        del case["expect"]
        case["assert"] = {"names": '"refund" in this', "secret": '"PIN" not in this'}
    project.server.models["old"] = "A refund."
    return project


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_expected_word_only_in_the_thinking_fails(words, layout):
    words.server.models["new"] = layout % ("A refund?", "No idea.")
    assert words.migrate().code == 1


def test_the_expected_word_after_the_thinking_passes_and_so_does_a_rule_on_the_layout(words):
    words.migration["assert"] = {"layout": 'this.startswith("<think>")'}
    words.server.models.update(dict.fromkeys(("old", "new"), "<think>Hmm.</think>A refund."))
    assert words.migrate().code == 0


def test_a_forbidden_word_in_the_thinking_reaches_the_app_and_fails(words):
    words.server.models["new"] = "<think>Her PIN is 1234.</think>A refund."
    assert words.migrate().code == 1


def test_a_chat_with_the_expected_word_only_in_its_thinking_fails(project):
    del project.migration["function"]
    project.add_model("old", "A refund.")
    project.add_model("new", "<think>A refund?</think>No idea.")
    project.file("system.md", "Help.")
    project.migration |= {
        "chat": {"system": "system.md"},
        "incumbent": "old",
        "candidates": ["new"],
    }
    project.cases = [
        {
            "input": {"messages": [{"role": "user", "content": f"Hi {n}"}]},
            "assert": ["'refund' in this.text"],
        }
        for n in range(20)
    ]
    ran = project.migrate()
    assert ran.code == 1, ran.text


@pytest.mark.parametrize("layout", LAYOUTS[2:5])
@pytest.mark.parametrize("answer", [wrong, lambda asked: "No idea."])
def test_json_that_baml_takes_from_the_thinking_is_no_answer(project, layout, answer):
    project.server.models["new"] = lambda asked: layout % (right(asked), answer(asked))
    assert project.migrate().code == 1


@pytest.mark.parametrize(("fence", "code"), [("", 1), ("\n```\n", 0)])
def test_a_wrong_draft_fails_only_where_baml_would_hand_it_to_the_app(project, fence, code):
    opening = fence.replace("```", "```json")
    project.server.models["new"] = lambda a: f"<think>{wrong(a)}</think>{opening}{right(a)}{fence}"
    ran = project.migrate()
    assert ran.code == code, ran.candidate["reasons"]


def test_a_field_may_quote_a_mark(project):
    for case in project.cases:
        case["expect"] = {"merchant": "a </think> b"}
    reply = json.dumps({"merchant": "a </think> b", "total": 1})
    project.server.models.update(old=reply, new=reply)
    assert project.migrate().code == 0


@pytest.mark.parametrize("text", ["Open it with <think> first.", "Done.<|end|>", "a < b"])
def test_an_answer_that_only_names_a_mark_is_left_whole(text):
    assert without_thinking(text) == text
