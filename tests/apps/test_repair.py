"""Repair rewrites the constant text of an app's system prompts, through the proxy."""

import json

import pytest

from noworse.harness.proxy.app_request import read_app_request
from noworse.harness.proxy.contents import system_text
from noworse.harness.proxy.rewriting import rewritten
from noworse.harness.tasks.app.literals import Constants, key_of
from testkit.project import case, noworse, right, wrong
from tests.optimizer.scripted_models import TWO_RULES, forgetful, needs_both_rules

OLD = "Extract the expense. Never guess a total."
RULE = "Copy the shop's name as it is written."
CHAIN = """
    import json, llm

    def extract(note):
        llm.ask(note, "old", "Say which language this is in.")
        system = f"Extract the expense. Never guess a total.\\n{len(note)} letters follow."
        return json.loads(llm.ask(note, "old", system))
"""
BOTH = f"Say which language this is in.\n\n=== next system prompt ===\n\n{OLD}"


@pytest.fixture
def app(app):
    app.file("llm.py", (app.root / "llm.py").read_text().replace('model="old"', "model=None"))
    app.code(CHAIN.replace('"old"', "MODEL") + '\n    MODEL = "old"\n')
    app.cases = [case(number) for number in range(60)]
    for each in app.cases:
        number = each["expect"]["total"]
        each["input"]["note"] += " " + " ".join(key_of(f"{number}{n}")[:5] for n in range(6))
    app.add_model("new", lambda asked: (right if RULE in asked.text else wrong)(asked))
    app.migration["optimize"] = {"reflection": "openai/teacher", "attempts": 1}
    app.migration["budget"] |= {"accuracy_drop": 0.3, "cost_ratio": 3}
    teaches(app, f"{BOTH}\n{RULE}")
    return app


def teaches(app, prompt):
    app.add_model("teacher", json.dumps({"new_instruction": prompt}))


def test_the_step_that_failed_is_repaired_gated_and_written_into_the_source(app):
    ran = app.migrate()
    assert ran.code == 0 and ran.migration["recommended"] == "openai/new+repair", ran.text
    repaired = [asked for asked in app.server.asked if RULE in asked.messages[0][1]]
    assert {asked.body["model"] for asked in repaired} == {"new"}
    assert all(asked.messages[0][1].startswith(f"{OLD}\n{RULE}\n") for asked in repaired)
    assert all(asked.messages[0][1].endswith(" letters follow.") for asked in repaired)

    assert "model old → new; the app's system prompt Repaired" in noworse("report").text

    applied = noworse("apply")
    assert applied.code == 0 and RULE in applied.text, applied.text
    assert "already on" in noworse("apply").text
    app.server.asked.clear()
    assert noworse("pin").code == 0
    sent = {(asked.body["model"], *asked.messages) for asked in app.server.asked}
    assert sent >= {("new", *asked.messages) for asked in repaired}


def test_two_rewrites_are_merged_in_the_step_that_they_belong_to(app):
    app.add_model("new", needs_both_rules)
    app.add_model("teacher", forgetful(lambda rule: f"{BOTH}\n{rule}"))
    ran = app.migrate()
    assert ran.code == 0 and "(merge)" in ran.text, ran.text
    systems = {asked.messages[0][1] for asked in app.server.asked}
    assert all(text.startswith(OLD) for text in systems if any(r in text for r in TWO_RULES))


def test_a_rewrite_that_deletes_an_instruction_is_never_sent(app):
    teaches(app, f"{BOTH}\n{RULE}".replace(" Never guess a total.", ""))
    assert app.migrate().code == 1
    assert any(asked.body["model"] == "teacher" for asked in app.server.asked)
    assert not any(RULE in a.text for a in app.server.asked if a.body["model"] == "new")


def test_a_repaired_prompt_that_stands_twice_is_printed_and_the_model_stays(app):
    app.code(f"SPARE = {OLD!r}", "spare.py")
    assert app.migrate().code == 0
    before = (app.root / "app.py").read_text()
    ran = noworse("apply")
    assert ran.code == 2 and RULE in ran.text and "spare.py" in ran.text
    assert (app.root / "app.py").read_text() == before


def test_a_prompt_that_another_model_reads_too_is_not_repaired(app):
    app.add_model("small")
    app.code("""
        import json, llm

        def extract(note):
            llm.ask(note, "small")
            return json.loads(llm.ask(note, "old"))
    """)
    ran = app.migrate()
    assert ran.code == 1 and "no system prompt that only this model is sent" in ran.text


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.py", 'P = ("Extract the expense. "\n "Never guess a total.")'),
        ("a.py", f'P = "{{greeting}} {OLD} {{more}}".format(**given)'),
        ("a.mjs", f"// it's the prompt\nconst p = `${{greeting}} {OLD}`;"),
        ("a.yaml", f"system: |\n  {OLD}\n"),
        ("a.md", f"{OLD}\r\n"),
    ],
)
def test_the_constant_is_found_however_the_source_writes_it(name, source):
    assert Constants({name: source}).key_in(f"Hello, Ann. {OLD} It is May.") == key_of(OLD)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("chat/completions", {"messages": [{"role": "system", "content": [{"text": OLD}]}]}),
        ("responses", {"instructions": OLD}),
        ("responses", {"input": [{"role": "developer", "content": OLD}]}),
        ("messages", {"system": [{"type": "text", "text": OLD, "cache_control": {}}]}),
        ("models/m:generateContent", {"systemInstruction": {"parts": [{"text": OLD}]}}),
    ],
)
def test_only_the_system_prompt_is_rewritten_in_each_format(path, body):
    asked = read_app_request("openai", path, json.dumps(body | {"user": OLD}).encode(), {})
    sent = rewritten(asked, {OLD: RULE, "Extract the expense.": "Not this."})
    assert system_text(sent) == RULE and system_text(asked) == OLD
    assert json.loads(sent.content) == json.loads(
        asked.content.replace(OLD.encode(), RULE.encode(), 1)
    )


@pytest.mark.parametrize("sent", ["textwrap.shorten(TEXT, 50)", 're.sub("shop", "store", TEXT)'])
def test_a_repair_is_not_written_where_the_app_would_change_it_before_sending(app, sent):
    app.code(f"""
        import json, llm, re, textwrap
        TEXT = "{OLD}"

        def extract(note):
            return json.loads(llm.ask(note, "old", {sent}))
    """)
    teaches(app, f"{OLD}\n{RULE}")
    assert app.migrate().code == 0
    assert "also uses a repaired text" in noworse("apply").text
