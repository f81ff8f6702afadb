"""A BAML fallback client in live traffic."""

import json

import pytest

from noworse import Router
from noworse.harness.rollout.answers import Unanswered
from testkit.rollout import passed, rollout
from testkit.server import error

NOTE = {"note": "Paid 8.50 at Shop 8"}
DOWN = error(500, "Down")


def declare(project, name, provider, options):
    project.baml += (
        f"client<llm> {name} {{\n provider {provider}\n options {{\n {options}\n }}\n}}\n"
    )


@pytest.fixture
def chained(project):
    for name in ("Spare", "Last"):
        declare(project, name, "openai-generic", f'base_url "URL"\n model "{name.lower()}"')
        project.add_model(name.lower())
    declare(project, "Rest", "fallback", "strategy [Spare, Last]")
    declare(project, "Chain", "fallback", "strategy [Old, Rest]")
    project.baml = project.baml.replace("client Old", "client Chain")
    project.write()
    return project


def call(project, **source):
    """The answer, and the models that were asked for it."""
    before = len(project.server.asked)
    with Router(**source) as router:
        answer = router.call(NOTE)
    return answer, [each.model for each in project.server.asked[before:]]


def test_a_failed_request_goes_on_to_each_next_member(chained):
    assert call(chained)[1] == ["old"]
    chained.server.models.update(old=DOWN, spare=error(401, "No"))
    answer, asked = call(chained)
    assert asked == ["old", "spare", "last"]
    assert (answer.side, answer.model, answer.value["merchant"]) == ("incumbent", "last", "Shop 8")
    chained.server.models["last"] = error(400, "Bad")
    with pytest.raises(Unanswered, match="Last gave no answer"):
        call(chained)


def test_a_reply_that_cannot_be_parsed_does_not_go_on(chained):
    chained.server.models["old"] = lambda _: "No idea."
    with pytest.raises(Unanswered):
        call(chained)
    assert not chained.server.calls("spare")


def test_a_member_without_its_key_is_left_out(chained, caplog):
    chained.baml = chained.baml.replace('model "spare"', 'model "spare"\n api_key env.SPARE_KEY')
    chained.write()
    chained.server.models["old"] = DOWN
    assert call(chained)[1] == ["old", "last"]
    assert "SPARE_KEY" in caplog.text


def test_a_candidate_fails_over_only_once_it_has_the_last_word(chained):
    declare(chained, "Next", "fallback", "strategy [New, Last]")
    chained.migration["candidates"] = ["Next"]
    passed(chained, guard_promoted=False)
    release = rollout("export")["file"]
    rollout("canary", "100%")
    chained.server.models.update(old=DOWN, new=DOWN)
    for source in ({}, {"release": release}):
        answer, asked = call(chained, **source)
        assert (answer.side, asked) == ("incumbent", ["new", "old", "spare"])
    chained.server.models["new"] = chained.server.models["last"]
    rollout("canary", "100%")
    given = chained.file("input.json", json.dumps(NOTE))
    assert rollout("drill", "--input", given)["passed"]
    assert rollout("promote")["stage"] == "promoted"
    chained.server.models["new"] = DOWN
    answer, asked = call(chained)
    assert (answer.side, asked) == ("candidate", ["new", "last"])
