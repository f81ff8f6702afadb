"""An app that turns to a third model when the one under test lets it down."""

import json

import pytest

from testkit.project import case, number_in, right
from testkit.server import Call, Say, error

FALLS_BACK = """
    import json, llm, os
    def extract(note):
        try:
            return json.loads(llm.ask(note, os.environ.get("MODEL", "old")))
        except Exception:
            return json.loads(llm.ask(note, SPARE, SYSTEM))
"""
SAME, OWN = "Extract the expense.", "Mend this reply."


@pytest.fixture
def app(app):
    app.add_model("spare")
    app.migration["budget"]["cost_ratio"] = 10
    return app


def falls_back(app, system=SAME, spare="spare"):
    app.code(FALLS_BACK.replace("SYSTEM", repr(system)).replace("SPARE", repr(spare)))


def fails(condition, reply="Hm."):
    return lambda asked: reply if condition(number_in(asked)) else right(asked)


@pytest.mark.parametrize(
    ("system", "reply"),
    [(SAME, "Hm."), (OWN, "Hm."), (OWN, Say("No.", finish="refusal"))],
)
def test_a_third_model_cannot_do_the_candidates_work(app, system, reply):
    falls_back(app, system)
    app.server.models["new"] = fails(lambda number: number % 2, reply)
    ran = app.migrate()
    assert ran.code == 3 and "turned to spare in 50% more" in ran.text, ran.text


def test_nor_after_an_error(app):
    falls_back(app)
    app.server.models["new"] = fails(lambda number: number % 2, error(400, "Bad request."))
    assert app.migrate().code != 0


def test_nor_can_the_incumbent_under_another_prompt(app):
    falls_back(app, OWN, spare="old")
    app.app["model_env"] = "MODEL"
    app.server.models["new"] = "Hm."
    ran = app.migrate()
    assert ran.code == 3 and "turned to old" in ran.text


def test_a_fallback_that_both_models_need_as_often_is_no_loss(app):
    falls_back(app, OWN)
    app.server.models.update(old=fails(lambda n: n % 2), new=fails(lambda n: not n % 2))
    assert app.migrate().code == 0


def test_a_model_that_answers_the_same_step_is_named_in_the_verdict(app):
    app.code("""
        import json, llm
        def extract(note):
            for reply in (llm.ask(note), llm.ask(note, "spare")):
                if reply.startswith("{"):
                    return json.loads(reply)
    """)
    assert "but the app also takes answers from `spare`." in app.run("migrate").text


LOOKS = """
    import json, llm
    def extract(note):
        tools = [{"type": "function", "function": {"name": "look"}}]
        messages = [{"role": "user", "content": note}]
        for _ in range(2):
            said = llm.chat(messages, tools=tools)
            if not said.get("tool_calls"):
                return json.loads(said["content"])
            page = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": PAGE}
            messages += [said, page]
        return json.loads(llm.ask(note, "spare", "Finish this."))
"""


def test_a_model_inside_a_tool_is_no_fallback(app):
    app.code(LOOKS.replace("PAGE", 'llm.ask(note, "spare", "Sum up this page.")'))
    app.server.models["new"] = lambda asked: right(asked) if asked.exchanges else Call("look")
    ran = app.migrate()
    assert "turned to" not in ran.text and "model: spare" not in ran.migration["unjudged"]


def test_a_model_that_finishes_what_the_candidates_tool_calls_did_not_is_one(app):
    app.code(LOOKS.replace("PAGE", "note"))
    app.migration["tools"] = {"look": {"read_only": True}}
    app.server.models["new"] = Call("look")
    ran = app.migrate()
    assert ran.code == 3 and "turned to spare in 100% more" in ran.text, ran.text


HEDGES = """
    import json, llm
    def extract(note):
        spare, own = llm.ask(note, "spare"), llm.ask(note)
        return json.loads(own if "Shop" in own else spare)
"""


@pytest.mark.parametrize("reply", ["Hm.", '{"merchant": null}'])
def test_a_spare_answer_that_is_asked_for_beforehand_is_a_fallback_too(app, reply):
    app.code(HEDGES)
    app.server.models["new"] = fails(lambda number: number % 2, reply)
    ran = app.migrate()
    assert ran.code == 3 and "turned to spare in 50% more" in ran.text, ran.text


def test_an_equal_answer_in_another_spelling_is_the_candidates_own(app):
    app.code(HEDGES)
    app.server.models["new"] = lambda a: right(a).replace(".5", ".50")
    assert app.migrate().code == 0


def tagged(app, count, every):
    app.cases = [case(n, tags=["common" if n % every else "rare"]) for n in range(count)]
    app.server.models["new"] = fails(lambda number: not number % every)
    falls_back(app)


def test_a_fallback_cannot_take_over_one_whole_tag(app):
    tagged(app, 96, every=8)
    ran = app.migrate()
    assert ran.code == 3 and "100% more of the cases tagged `rare`" in ran.text, ran.text
    app.migration["budget"]["tags"] = {"rare": {"accuracy_drop": 0.5}}
    assert "100% more of the cases tagged `rare`" in app.migrate().text


def test_nor_one_critical_case(app):
    falls_back(app)
    app.server.models["new"] = fails(lambda number: number == 3)
    assert app.migrate().code == 0
    app.cases[3]["critical"] = True
    ran = app.migrate()
    assert ran.code == 3 and "critical cases" in ran.text, ran.text


def test_small_tags_that_always_run_count_for_no_more_than_their_share_of_a_large_corpus(app):
    tagged(app, 700, every=44)
    for number, each in enumerate(app.cases[::44]):
        each["tags"] = [f"rare-{number % 4}"]
    app.migration["budget"]["accuracy_drop"] = 0.04
    ran = app.migrate()
    assert ran.code == 0 and ran.candidate["cases_run"] < 700, ran.text
    assert "in 2% more" in app.run("report", "--budget", "accuracy_drop=0.02").text


def test_chance_alone_does_not_block_an_app_that_calls_another_model_now_and_then(app):
    app.code("""
        import json, llm
        def extract(note):
            result = json.loads(llm.ask(note))
            if result.pop("audited"):
                llm.ask(note, "spare", "Audit this.")
            return result
    """)

    def audited(numbers):
        return lambda a: json.loads(right(a)) | {"audited": number_in(a) in numbers}

    app.server.models.update(old=audited(range(4)), new=audited(range(4, 13)))
    assert app.migrate().code == 0
    app.server.models["new"] = audited(range(9))
    assert app.migrate("--fresh").code == 3
