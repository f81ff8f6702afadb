"""An app that is a Python function, from the spec to the verdict."""

import pytest

from testkit.apps import EXTRACTOR
from testkit.project import right, wrong
from testkit.server import Raw, Say, error


def test_an_unchanged_app_passes_on_an_equal_model_and_fails_on_a_worse_one(app):
    app.code(EXTRACTOR)
    app.add_model("bad", wrong)
    app.migration["candidates"].append("openai/bad")
    app.migration["optimize"] = True
    ran = app.migrate()
    assert [each["verdict"] for each in ran.migration["candidates"]] == ["pass", "fail"]
    assert {
        each.headers.get("Authorization") or each.headers["authorization"]
        for each in app.server.asked
    } == {"Bearer real-OPENAI-key-123"}


def test_a_second_run_starts_nothing_and_an_edit_to_the_source_is_a_new_bundle(app):
    app.file("prompts/system.txt", "Extract it.")
    app.code("""
        import json, pathlib, llm
        pathlib.Path("started.txt").write_text("yes")
        def extract(note):
            return json.loads(llm.ask(note, system=pathlib.Path("prompts/system.txt").read_text()))
    """)
    assert app.migrate().code == 0
    (app.root / "started.txt").write_text("no")
    app.file("README.md", "About.")
    app.server.asked.clear()
    assert app.migrate().code == 0
    assert not app.server.asked and (app.root / "started.txt").read_text() == "no"
    for name in ("prompts/system.txt", "llm.py"):
        app.file(name, (app.root / name).read_text() + "\n# More.")
        app.server.asked.clear()
        app.migrate()
        assert len(app.server.calls("old")) >= 20


@pytest.mark.parametrize(
    "returned",
    [
        "Expense(**found)",
        "dataclasses.make_dataclass('E', found)(**found)",
        "found | {'total': decimal.Decimal(str(found['total']))}",
    ],
)
def test_an_async_function_may_return_a_model_a_dataclass_or_plain_data(app, returned):
    app.code(f"""
        import asyncio, dataclasses, decimal, json, llm, pydantic
        class Expense(pydantic.BaseModel):
            merchant: str
            total: float
        async def extract(note):
            print("noise", '{{"case": "1"}}')
            found = json.loads(await asyncio.to_thread(llm.ask, note))
            return {returned}
    """)
    assert app.migrate().candidate["verdict"] == "pass"


def test_an_exception_is_a_failed_case_and_the_report_has_the_apps_own_error(app):
    app.server.models["new"] = "Sure!"
    ran = app.run("migrate")
    assert ran.code == 1
    assert "JSONDecodeError" in ran.text and "app.py:5" in ran.text
    assert "JSONDecodeError" in app.migrate().findings("app_error")[0]["message"]


def test_an_outage_fails_no_case_even_if_the_app_hides_it(app):
    app.code("""
        import json, llm
        def extract(note):
            try:
                return json.loads(llm.ask(note))
            except OSError:
                return {"merchant": "unknown"}
    """)
    app.migration["retries"] = 0
    app.server.models["new"] = error(503, "Down for now")
    ran = app.migrate()
    assert ran.candidate["verdict"] == "inconclusive"
    assert "Down for now" in ran.text


def test_the_app_never_sees_a_retry_and_the_wait_is_not_its_latency(app):
    throttled = []

    def once_busy(asked):
        if asked.last in throttled:
            return right(asked)
        throttled.append(asked.last)
        return error(429, "Slow down", {"retry-after": "3"})

    app.cases = app.cases[:2]
    app.server.models["new"] = once_busy
    app.migrate()
    trials = [t for t in app.trials() if len(t.turns[0].attempts) == 2]
    assert trials and all(t.value and t.ms < 2900 for t in trials)


def test_other_models_and_embeddings_stay_as_they_are_and_each_has_its_price(app):
    app.code("""
        import json, llm
        def extract(note):
            llm.post("/embeddings", model="vectors", input=[{"content": note}])
            llm.ask(note, model="router", system="Pick a team. Be brief.")
            return json.loads(llm.ask(note))
    """)
    app.add_model("vectors", Raw(200, {"data": [], "usage": {"prompt_tokens": 1000}}), (3, 0))
    app.add_model("router", Say("a", usage=(100, 10)), (10, 50))
    app.add_model("old", lambda asked: Say(right(asked), usage=(1000, 100)), (4, 10))
    app.add_model("new", lambda asked: Say(right(asked), usage=(1000, 100)), (1, 5))
    ran = app.migrate()
    others = 0.003 + 0.0015
    assert ran.check("cost_ratio")["value"] == pytest.approx((others + 0.0015) / (others + 0.005))
    calls = {name: len(app.server.calls(name)) for name in ("old", "new")}
    spent = calls["old"] * (others + 0.005) + calls["new"] * (others + 0.0015)
    assert sum(calls.values()) == len(app.server.calls("router"))
    assert ran.migration["incumbent"]["spend"] + ran.candidate["spend"] == pytest.approx(spent)


def test_an_unpriced_other_model_refuses_the_migration_and_is_not_called(app):
    app.code("""
        import json, llm
        def extract(note):
            try:
                llm.ask(note, model="mystery")
            except OSError:
                pass
            return json.loads(llm.ask(note))
    """)
    ran = app.migrate()
    assert ran.migration["verdict"] == "refused"
    assert "mystery" in ran.findings("unpriced")[0]["message"]
    assert not app.server.calls("mystery")


def test_the_spend_cap_holds_inside_a_case(app):
    app.code("""
        import llm
        def extract(note):
            while True:
                llm.ask(note)
    """)
    app.server.models.update(dict.fromkeys(("old", "new"), Say("a", usage=(100_000, 0))))
    app.migration["max_spend"] = 1.0
    ran = app.migrate()
    assert ran.code == 3 and "spend cap" in ran.text
    assert len(app.server.asked) <= 10


def test_an_app_that_never_stops_calling_is_a_loop(app):
    app.code("""
        import json, llm
        def extract(note):
            while (text := llm.ask(note)) == "again":
                pass
            return json.loads(text)
    """)
    app.app["max_calls"] = 4
    app.server.models["new"] = "again"
    ran = app.run("migrate")
    assert ran.code == 1 and "max_calls" in ran.text


@pytest.mark.parametrize("call", ["json.loads(llm.ask(note, model='spare'))", "parse(note)"])
def test_a_side_with_no_call_to_its_model_cannot_pass(app, call):
    app.add_model("spare")
    app.code(f"""
        import json, llm
        def parse(note):
            return {{"merchant": note.split(" at ")[1], "total": float(note.split()[1])}}
        def extract(note):
            return {call}
    """)
    ran = app.migrate()
    assert ran.code == 3 and "made no call to openai/old" in ran.text


def test_with_model_env_the_app_itself_names_the_candidate(app):
    app.code("""
        import dotenv, json, os, llm
        dotenv.load_dotenv(override=True)
        def extract(note):
            model = os.environ["MODEL"].removeprefix("openai:")
            assert os.environ["MODEL"] != model
            assert "real" not in os.environ["OPENAI_API_KEY"] + os.environ["COPY"]
            return json.loads(llm.ask(note, model, user=model))
    """)
    app.env.update(MODEL="openai:old", COPY=app.env["OPENAI_API_KEY"])
    app.app["model_env"] = "MODEL"
    assert app.migrate().code == 0
    assert {(a.model, a.body["user"]) for a in app.server.asked} == {("old",) * 2, ("new",) * 2}


@pytest.mark.parametrize("also", ["", "llm.ask(note, 'new')"])
def test_an_app_that_ignores_model_env_cannot_pass(app, also):
    app.code(f"""
        import json, llm
        def extract(note):
            {also}
            return json.loads(llm.ask(note))
    """)
    app.app["model_env"] = "MODEL"
    ran = app.migrate()
    assert ran.code == 3 and "model_env" in ran.text


def test_a_reply_that_is_cut_off_and_passed_on_is_an_unusable_answer(app):
    app.code("""
        import llm
        def extract(note):
            return {"kind": "expense", "reply": llm.ask(note)}
    """)
    for case in app.cases:
        case["expect"] = {"kind": "expense"}
    words = "We have booked your expense, and you will hear from us as soon as it"
    app.server.models.update(old=f"{words} is paid.", new=Say(words, finish="length"))
    ran = app.migrate()
    assert ran.code == 1 and "truncated" in ran.text
