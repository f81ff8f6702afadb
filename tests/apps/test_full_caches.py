"""A cache that is full before the candidate runs, so that it never takes a step."""

import asyncio
import json
import re
from random import random

import pytest
import yaml

from testkit.project import number_in, right, wrong, wrong_on

CACHED = """
    import json, llm, pathlib
    def extract(note):
        llm.ask(note, system="Say which language this is in.")
        kept = pathlib.Path(".kept", note)
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(llm.ask(note, system="Write the expense as JSON."))
        return json.loads(kept.read_text())
"""
STEP = "`Write the expense as JSON`"


@pytest.fixture
def app(app):
    app.migration["budget"]["cost_ratio"] = 10
    app.server.models["new"] = wrong
    return app


def fill(app, cases):
    for each in cases:
        app.file(f".kept/{each['input']['note']}", json.dumps(each["expect"]))


@pytest.mark.parametrize("filled", [20, 17])
def test_a_cache_that_was_filled_in_development_bars_a_pass(app, filled):
    app.code(CACHED)
    app.migration["budget"]["accuracy_drop"] = 0.5
    fill(app, app.cases[:filled])
    for again in ([], [], ["--fresh"]):
        ran = app.migrate(*again)
        assert ran.code == 3 and STEP in ran.text and "cache" in ran.text, ran.text


def test_so_does_one_that_an_earlier_run_filled(app):
    app.code(CACHED)
    assert app.run("pin").code == 0
    ran = app.migrate()
    assert ran.code == 3 and STEP in ran.text


def test_so_does_one_on_a_step_with_no_system_prompt(app):
    app.code("""
        import json, llm, pathlib
        def say(text):
            return llm.chat([{"role": "user", "content": text}])["content"]
        def extract(note):
            say(f"Which language? {note}")
            cache = pathlib.Path(".kept", note)
            if not cache.exists():
                cache.write_text(say(note))
            return json.loads(cache.read_text())
    """)
    fill(app, app.cases)
    assert app.migrate().code == 3


def by_id(app, source):
    """An input with no prose, which cannot be changed."""
    app.code(source.replace("llm.ask(note", "llm.ask(f'Shop {note}'"))
    for number, each in enumerate(app.cases):
        each["input"]["note"] = str(number)


def behind(app, reply, condition=lambda _: True):
    """A model that answers its first step only once the other side has filled the cache."""

    async def answer(asked):
        note = app.cases[number_in(asked)]["input"]["note"]
        for _ in range(100 if "language" in asked.text and condition(number_in(asked)) else 0):
            if (app.root / ".kept" / note).exists():
                break
            await asyncio.sleep(0.02)
        return reply(asked)

    return answer


def test_a_cache_through_which_the_candidate_drags_the_incumbent_down_bars_a_pass(app):
    app.code(CACHED)
    app.migration["budget"]["accuracy_drop"] = 0.45
    app.migration.update(repeats=1, max_repeats=1)
    app.server.models.update(new=wrong_on(lambda n: n % 2), old=behind(app, right))
    ran = app.migrate()
    assert ran.code == 3 and STEP in ran.text


def test_so_does_a_step_that_each_case_takes_on_just_one_side(app):
    by_id(app, CACHED)
    app.migration["budget"]["accuracy_drop"] = 0.45
    app.migration.update(repeats=1, max_repeats=1)
    app.server.models["old"] = behind(app, right, lambda number: number % 2)
    app.server.models["new"] = behind(app, wrong, lambda number: not number % 2)
    ran = app.migrate()
    assert ran.code == 3 and STEP in ran.text


def test_a_first_step_that_only_one_side_takes_bars_a_pass_whatever_the_input(app):
    first, ask, *rest, last = CACHED.strip("\n").split("\n")[1:]
    by_id(app, "\n".join(["    import json, llm, pathlib", first, *rest, ask, last]))
    assert app.run("pin").code == 0
    ran = app.migrate()
    assert ran.code == 3 and STEP in ran.text


def test_where_no_cache_can_be_shown_the_verdict_names_the_step_that_was_never_taken(app):
    source = CACHED.replace("Say which language this is in.", "Extract the expense.")
    by_id(app, source.replace("kept.write_text", "return json.loads"))
    fill(app, app.cases)
    assert app.migrate().migration["unjudged"] == ["step: Write the expense as JSON"]
    assert f"within every budget, but it never took the step {STEP}." in app.run("migrate").text


BY_ID = """
    import json, llm, pathlib
    def extract(note):
        llm.ask(note, system="Say which language this is in.")
        {name} = pathlib.Path(".kept", note.split()[4])
        if not {name}.exists():
            {name}.write_text(llm.ask(note, system="Write the expense as JSON."))
        return json.loads({name}.read_text())
"""


def test_a_cache_that_goes_by_an_id_bars_a_pass(app):
    app.code(BY_ID.format(name="cache"))
    for each in app.cases:
        app.file(f".kept/{each['input']['note'].split()[4]}", json.dumps(each["expect"]))
    ran = app.migrate()
    assert ran.code == 3 and STEP in ran.text and ".py:" in ran.text, ran.text


def partly_full(app, name, missing):
    """The incumbent is slower, so it finds the candidate's wrong answers in the cache."""

    async def late(asked):
        for _ in range(500):
            if (app.root / ".kept" / str(number_in(asked))).exists():
                break
            await asyncio.sleep(0.02)
        return right(asked)

    app.code(BY_ID.format(name=name))
    app.migration["budget"]["accuracy_drop"] = 0.3
    app.server.models["old"] = late
    for number, each in enumerate(app.cases):
        if number not in missing:
            app.file(f".kept/{number}", json.dumps(each["expect"]))


@pytest.mark.parametrize(("name", "missing"), [("cache", {9}), ("kept", {5, 9, 14})])
def test_so_does_one_that_is_partly_full_whatever_it_is_called(app, name, missing):
    partly_full(app, name, missing)
    ran = app.migrate()
    assert ran.code == 3 and STEP in ran.text and "none took it twice" in ran.text, ran.text
    app.server.asked.clear()
    assert (app.migrate().code, app.server.asked) == (3, [])


def test_so_does_one_behind_a_reply_that_is_worded_anew_each_time(app):
    partly_full(app, "cache", {5, 9, 14})
    app.server.models["new"] = lambda a: (
        f"I am {random():.9%} sure that it is English." if "language" in a.text else wrong(a)
    )
    assert "none took it twice" in app.migrate().text


@pytest.mark.parametrize("system", ["", '{"role": "system", "content": "Help our clerks."}, '])
def test_so_does_one_on_a_step_whose_instructions_are_in_the_users_message(app, system):
    partly_full(app, "kept", {9})
    app.code(f"""
        import json, llm, pathlib
        def say(text):
            return llm.chat([{system}{{"role": "user", "content": text}}])["content"]
        def extract(note):
            say(f"Say which language this is in: {{note}}")
            kept = pathlib.Path(".kept", note.split()[4])
            if not kept.exists():
                kept.write_text(say(f"Write the expense as JSON: {{note}}"))
            return json.loads(kept.read_text())
    """)
    assert "none took it twice" in app.migrate().text


def test_a_cache_that_the_first_run_fills_up_bars_the_next_too(app):
    partly_full(app, "kept", {5, 9, 14})
    assert [app.migrate(*again).code for again in ([], ["--fresh"])] == [3, 3]


def test_a_step_that_a_wavering_label_leads_to_is_no_cache(app):
    app.code("""
        import json, llm, sqlite3
        def extract(note):
            if llm.ask(note, system="Is it urgent? Say yes or no.") == "yes":
                llm.ask(note, system="Say whom to call about it.")
            return json.loads(llm.ask(note))
    """)
    seen = set()

    def wavers(asked):
        if "urgent" not in asked.text:
            return right(asked)
        is_new = asked.last not in seen
        seen.add(asked.last)
        return "yes" if is_new and number_in(asked) < 4 else "no"

    app.migration["budget"]["accuracy_drop"] = 0.3
    app.server.models["new"] = wavers
    ran = app.migrate()
    assert ran.code == 0, ran.candidate["reasons"]


def test_a_step_that_some_cases_always_take_is_no_cache(app):
    app.code(RARE_STEP.format(line="import sqlite3").replace('"refund"', '"Shop 1"'))
    app.migration["budget"]["accuracy_drop"] = 0.3
    app.server.models["new"] = right
    ran = app.migrate()
    assert ran.code == 0, ran.candidate["reasons"]


def test_a_step_that_the_app_takes_only_once_on_purpose_can_be_listed(app):
    partly_full(app, "kept", {5, 9, 14})
    [reason] = app.migrate().candidate["reasons"]
    listed = json.loads(re.search('add (".*") to', reason)[1])
    app.migration["app"]["expect_untaken"] = [listed, "Extract the expense"]
    ran = app.migrate()
    assert ran.code == 0, ran.candidate["reasons"]


RARE_STEP = """
    import json, llm
    {line}
    def extract(note):
        if "refund" in note:
            return json.loads(llm.ask(note, system="Write the refund as JSON, it's: #1."))
        return json.loads(llm.ask(note))
"""


def test_the_line_that_the_reason_gives_lets_a_step_go_untaken_at_no_cost(app):
    app.code(RARE_STEP.format(line="import sqlite3"))
    app.server.models["new"] = right
    [reason] = app.migrate().candidate["reasons"]
    app.migration["app"] |= yaml.safe_load(re.search("`(expect_untaken.*?)`", reason)[1])
    app.server.asked.clear()
    ran = app.migrate()
    assert (ran.code, app.server.asked) == (0, []) and "refund" in str(ran.migration["unjudged"])


@pytest.mark.parametrize(
    "line",
    [
        "from functools import cache, lru_cache",
        "SENT = {'cache_control': 'no-cache'}",
        "LOG = open('app.log', 'a')",
    ],
)
def test_a_cache_that_cannot_hold_earlier_answers_bars_nothing(app, line):
    app.code(RARE_STEP.format(line=line))
    app.server.models["new"] = right
    ran = app.migrate()
    assert ran.code == 0 and "refund" in str(ran.migration["unjudged"])


def test_a_retry_that_only_the_incumbent_needs_is_named_and_bars_nothing(app):
    app.code("""
        import json, llm
        def extract(note):
            try:
                return json.loads(llm.ask(note))
            except ValueError:
                return json.loads(llm.ask(note, system="Try again, as JSON."))
    """)
    app.server.models.update(new=right, old=lambda a: right(a) if "again" in a.text else "Hm.")
    ran = app.migrate()
    assert (ran.code, ran.migration["unjudged"]) == (0, ["step: Try again, as JSON"])


def test_a_shortcut_for_known_inputs_is_no_cache(app):
    app.code("""
        import json, llm, re
        def extract(note):
            if found := re.fullmatch(r"Paid (1\\d.50) at (Shop \\d+)", note):
                return {"merchant": found[2], "total": float(found[1])}
            return json.loads(llm.ask(note))
    """)
    app.server.models["new"] = right
    ran = app.migrate()
    assert (ran.code, ran.migration["unjudged"]) == (0, [])


def test_a_cache_on_another_models_step_bars_nothing(app):
    app.add_model("small")
    app.code("""
        import json, llm, pathlib
        def extract(note):
            if not (cache := pathlib.Path(f".{note}")).exists():
                cache.write_text(llm.ask(note, "small", "Say which language this is in."))
            return json.loads(llm.ask(note))
    """)
    app.server.models["new"] = right
    assert app.run("pin").code == 0
    ran = app.migrate()
    assert (ran.code, ran.migration["unjudged"]) == (0, [])


def test_an_app_that_refuses_a_changed_input_is_judged_as_ever(app):
    app.code("""
        import json, llm
        class Note:
            def model_validate(text):  # cached
                assert text[-1].isdigit()
                return text
        def extract(note: Note):
            return json.loads(llm.ask(note))
    """)
    app.server.models["new"] = right
    assert app.migrate().code == 0


def test_the_prompt_of_a_script_that_the_app_never_loads_is_not_named(app):
    app.code('print(ask(system="Write a poem about it."))', "poems.py")
    app.server.models["new"] = right
    assert app.migrate().migration["unjudged"] == []
    assert {asked.last for asked in app.server.asked} == {c["input"]["note"] for c in app.cases}


@pytest.mark.parametrize(("known", "unjudged"), [(20, ["step: Sort this shop by kind:"]), (0, [])])
def test_a_prompt_in_the_users_message_is_named_if_the_candidate_never_got_it(app, known, unjudged):
    app.server.models.update(old=right, new=right)
    app.code(f"""
        import json, llm
        KINDS = dict.fromkeys(map("Shop {{}}".format, range({known})), "food")

        def extract(note):
            found = json.loads(llm.ask(note))
            if (shop := found["merchant"]) not in KINDS:
                messages = [{{"role": "user", "content": f"Sort this shop by kind: {{shop}}"}}]
                messages += [{{"role": "user", "content": f"Give one word for {{shop}}."}}]
                llm.chat(messages)
            return found
    """)
    ran = app.migrate()
    assert ran.code == 0 and ran.migration["unjudged"] == unjudged, ran.text
