"""What the terminal says of an app."""

from testkit.project import noworse, right
from testkit.server import Call


def test_an_entry_point_that_is_not_filled_in_is_called_empty(app):
    app.app["call"] = ""
    app.write()
    assert "app.call` is empty: write it as module:function" in noworse("check").text


def test_a_pass_speaks_of_tool_calls_only_under_verbose_if_there_were_none(app):
    assert app.migrate().code == 0
    assert "tool calls" not in noworse("report").text
    assert "unauthorized tool calls is 0" in noworse("report", "--verbose").text


def test_a_pass_speaks_of_tool_calls_if_the_models_made_some(app):
    app.code("""
        import json, llm

        def extract(note):
            tool = {"name": "log", "parameters": {"type": "object"}}
            llm.ask(note, tools=[{"type": "function", "function": tool}])
            return json.loads(llm.ask(note))
    """)
    for name in ("old", "new"):
        app.add_model(name, lambda asked: Call("log") if "tools" in asked.body else right(asked))
    assert app.migrate().code == 0
    assert "unauthorized tool calls is 0" in noworse("report").text


def test_a_table_that_is_a_little_too_wide_keeps_its_names_whole(app, monkeypatch):
    name = "a-model-with-a-long-name"
    app.add_model(name)
    app.migration["candidates"] = [f"openai/{name}"]
    app.migrate()
    monkeypatch.setenv("COLUMNS", "200")
    [row] = [line for line in noworse("report").out.splitlines() if " incumbent  " in line]
    monkeypatch.setenv("COLUMNS", str(len(row) - 3))
    assert f"openai/{name} PASS" in noworse("report").out
