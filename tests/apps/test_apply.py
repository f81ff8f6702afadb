"""`apply` writes a winner into the app where the place is certain, and otherwise says how."""

import pytest

from testkit.project import noworse
from testkit.rollout import passed

FROM_ENV = """
    import json, llm, os

    def extract(note):
        return json.loads(llm.ask(note, os.environ.get("MODEL", "old")))
"""


@pytest.fixture
def app(app):
    client = (app.root / "llm.py").read_text()
    app.file("llm.py", client.replace('model="old"', "model=None"))
    app.code("""
        import json, llm

        MODEL = "old"  # it was "old" last year too

        def extract(note):
            return json.loads(llm.ask(note, MODEL))
    """)
    return app


def files(app):
    return {path.name: path.read_bytes() for path in app.root.iterdir() if path.is_file()}


def test_the_one_model_string_is_changed_and_a_comment_is_not(app):
    before = files(passed(app))
    assert noworse("apply", "--dry-run").code == 0 and files(app) == before
    assert noworse("apply").code == 0
    assert files(app)["app.py"] == before["app.py"].replace(b'= "old"', b'= "new"')
    assert b"incumbent: openai/new" in files(app)["migrations.yaml"]
    assert "already on" in noworse("apply").text


def test_the_variable_in_env_outranks_a_default_and_its_neighbours_are_not_shown(app):
    app.code(FROM_ENV)
    app.app["model_env"] = "MODEL"
    app.env |= {"DATABASE": "hunter2-hunter2", "MODEL": "old"}
    before = files(passed(app))
    (app.root / ".env").chmod(0o600)
    ran = noworse("apply")
    assert ran.code == 0 and "hunter2" not in ran.text
    assert files(app)[".env"] == before[".env"].replace(b"MODEL=old", b"MODEL=new")
    assert files(app)["app.py"] == before["app.py"]
    assert (app.root / ".env").stat().st_mode & 0o777 == 0o600


def by_hand(app):
    before = files(passed(app))
    ran = noworse("apply")
    assert ran.code == 2 and "by hand" in ran.text and files(app) == before
    return ran.text


def test_a_model_in_two_places_is_left_to_the_user(app):
    app.code("FALLBACK = 'openai:old'", "other.py")
    said = by_hand(app)
    assert "app.py:4" in said and "other.py:1" in said and "incumbent: openai/new" in said


def test_a_default_that_the_shell_overrides_is_not_taken_for_the_model(app, monkeypatch):
    app.code(FROM_ENV)
    monkeypatch.setenv("MODEL", "old")
    assert "$MODEL" in by_hand(app)


def test_another_vendors_id_is_not_written_into_a_client_that_cannot_reach_it(app):
    app.migration["candidates"] = ["anthropic/new"]
    said = by_hand(app)
    assert "The PASS rests on" in said and "translated to Anthropic's format" in said


def test_parameters_that_the_app_does_not_send_are_named(app):
    app.migration["candidates"] = [{"model": "openai/new", "params": {"temperature": 0}}]
    passed(app)
    ran = noworse("apply")
    assert ran.code == 0 and "send `temperature: 0`: the PASS rests on that" in ran.text


@pytest.mark.parametrize("judged", ['"o" + "ld"', "MODEL"])
def test_a_function_that_no_case_can_have_run_is_not_moved(app, judged):
    app.code(f"""
        import json, llm

        MODEL = "old"

        def summarize(text):
            return _summary(text)

        def _summary(text):
            return llm.ask(text, MODEL)

        def extract(note):
            return json.loads(llm.ask(note, {judged}))
    """)
    by_hand(app)


def test_an_id_in_a_function_that_the_entry_point_reaches_is_changed(app):
    app.code("""
        import json, llm

        def _ask(note):
            return llm.ask(note, "old")

        def extract(note):
            return json.loads(_ask(note))
    """)
    passed(app)
    assert noworse("apply").code == 0 and b'"new"' in files(app)["app.py"]
