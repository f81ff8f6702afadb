"""The proxy swaps a prompt or a model in requests. `apply` changes every use of its string."""

import json

import pytest

from noworse.harness.tasks.app.string_uses import StringUses, other_uses
from testkit.project import case, noworse, right, wrong

OLD = "Extract the expense. Never guess a total."
RULE = "Copy the shop's name as it is written."
APP = f"""
    import json, llm
    MODEL = "old"
    PROMPT = {OLD!r}

    def extract(note):
        found = json.loads(llm.ask(note, MODEL, PROMPT))
        ALSO
        return found
"""


@pytest.fixture
def app(app):
    app.file("llm.py", (app.root / "llm.py").read_text().replace('model="old"', "model=None"))
    return app


def needs_repair(app, also):
    app.code(APP.replace("ALSO", also))
    app.cases = [case(number) for number in range(60)]
    for number, each in enumerate(app.cases):
        each["input"]["note"] += "".join(f" {hash((number, n)) % 99991:x}" for n in range(6))
    app.add_model("new", lambda asked: (right if RULE in asked.text else wrong)(asked))
    app.add_model("small")
    app.add_model("teacher", json.dumps({"new_instruction": f"{OLD}\n{RULE}"}))
    app.migration["optimize"] = {"reflection": "openai/teacher", "attempts": 1}
    app.migration["budget"] |= {"accuracy_drop": 0.3, "cost_ratio": 3}


@pytest.mark.parametrize(
    "also",
    [
        'llm.ask(f"Was this done? {PROMPT} {note}", MODEL, "")',
        'llm.ask(note, "small", f"Check, with the greatest of care, that this was done: {PROMPT}")',
        'found["asked"] = PROMPT',
    ],
)
def test_a_text_that_the_app_also_sends_or_returns_elsewhere_passes_no_repair(app, also):
    needs_repair(app, also)
    ran = app.migrate()
    assert ran.code == 1 and "a string of its own" in ran.text, ran.text


@pytest.mark.parametrize(
    "also",
    [
        'found = found if PROMPT.endswith("total.") else {}',
        'if "refund" in note: llm.ask(PROMPT + note, MODEL, "")',
    ],
)
def test_one_that_it_uses_where_no_call_shows_it_is_not_written_over(app, also):
    needs_repair(app, also)
    assert app.migrate().code == 0
    ran = noworse("apply")
    assert ran.code == 2 and "a string of its own" in ran.text and RULE in ran.text
    assert RULE not in (app.root / "app.py").read_text()


def test_one_that_is_the_system_prompt_of_two_calls_is_written(app):
    needs_repair(app, "llm.ask(note, MODEL, system=PROMPT); print(PROMPT)")
    assert app.migrate().code == noworse("apply").code == 0


@pytest.mark.parametrize(("variable", "code"), [(None, 2), ("MODEL", 0)])
def test_an_app_that_acts_on_its_models_id_is_moved_only_if_it_saw_the_new_one(app, variable, code):
    source = APP.replace("ALSO", 'found = {} if MODEL.startswith("n") and not note else found')
    app.code(source.replace('"old"', '__import__("os").getenv("MODEL")'))
    app.env["MODEL"] = "old"
    app.app["model_env"] = variable
    assert app.migrate().code == 0
    ran = noworse("apply")
    assert ran.code == code and ("app.py:8" in ran.text) == bool(code), ran.text


@pytest.mark.parametrize(
    ("also", "other", "place"),
    [
        ("pass", "import app, llm\nllm.ask('A poem', app.MODEL)", "poems.py:2"),
        ("pass", "from app import MODEL\nclient.create(model=MODEL)", "poems.py:2"),
        ('if not note: llm.ask(note, f"{MODEL}-mini")', "", "app.py:8"),
    ],
)
def test_an_id_that_also_chooses_the_model_of_other_calls_is_not_written(app, also, other, place):
    app.code(APP.replace("ALSO", also))
    app.code(other, "poems.py")
    assert app.migrate().code == 0
    ran = noworse("apply")
    assert ran.code == 2 and place in ran.text, ran.text


def test_an_id_in_a_script_that_the_app_never_loads_is_not_the_apps(app):
    app.code(APP.replace("ALSO", "pass").replace('"old"', '"OLD".lower()'))
    app.code('client.create(model="old")', "poems.py")
    assert app.migrate().code == 0
    ran = noworse("apply")
    assert ran.code == 2 and "No line" in ran.text


@pytest.mark.parametrize(
    ("files", "elsewhere"),
    [
        ({"a.py": "P = TEXT\nAgent(instructions=P)\nAgent(instructions=f'{P} Be brief.')"}, []),
        ({"a.py": "P = TEXT\nsome_library(P)"}, []),
        ({"a.py": "P = TEXT\nf({**P, **more})"}, []),
        ({"a.py": "P = TEXT\nsome_library(P)\nanother(P)"}, ["a.py:2", "a.py:3"]),
        ({"a.py": "P = TEXT", "b.py": "from a import P as Q\nf(system=Q)\nlen(Q)"}, ["b.py:3"]),
        ({"a.py": "def p():\n return TEXT\nf(system=p())\ng(p()[:9])"}, ["a.py:4"]),
        ({"a.py": "P = {'a': TEXT}\nf(system=P['a'])\nx == P['a']"}, ["a.py:3"]),
        ({"a.py": "class A:\n P = TEXT\n def f(s):\n  g(system=s.P)\n  len(s.P)"}, ["a.py:5"]),
        ({"a.py": "P = open('p.md').read()\nf(system=P)\nx in P", "p.md": OLD}, ["a.py:3"]),
        ({"a.py": "f(system=c['p'])\nx in c['p']", "c.yaml": f"p: |\n  {OLD}\nq: 1"}, ["a.py:2"]),
        ({"a.mjs": "const P = TEXT;\nf({ role: 'system', content: P }, { system: P })"}, []),
        ({"a.mjs": "const P = TEXT;\nf({ system: P });\nf({ prompt: P })"}, ["a.mjs:3"]),
        ({"a.mjs": "const P = TEXT;\nf(P);\nif (P.length > 9) g()"}, ["a.mjs:3"]),
    ],
)
def test_a_string_is_followed_through_the_source(files, elsewhere):
    uses = StringUses({name: text.replace("TEXT", repr(OLD)) for name, text in files.items()})
    assert other_uses(uses.of_text(lambda text: OLD in text)) == elsewhere


def test_only_prose_that_surely_opens_a_system_prompt_is_a_step():
    source = """
PROMPTS = {"sort": "Sort it by its date."}
error = {"text": "That was not found."}
ask(system=PROMPTS["sort"] + "Be brief about it.")
ask(system=row["text"])
ask(system="sk-0123456789abcdef")
"""
    found = StringUses({"a.py": source}).system_prompts()
    assert [prompt.step for prompt in found] == ["Sort it by its date"]
