"""An app that calls the candidate, and still answers with what the incumbent said."""

import pytest

from testkit.project import number_in, right, wrong_on

CACHES_ONE_STEP = """
    import json, llm, pathlib
    def extract(note):
        saved = pathlib.Path("cache", note)
        if not saved.exists():
            saved.parent.mkdir(exist_ok=True)
            saved.write_text(llm.ask(note))
        llm.ask(note, system="Confirm it.")
        return json.loads(saved.read_text())
"""


def test_a_cache_on_one_step_cannot_pass_one_models_answers_off_as_anothers(app):
    app.code(CACHES_ONE_STEP)
    app.migration["budget"]["cost_ratio"] = 10
    app.server.models["new"] = wrong_on(lambda number: number % 2)
    ran = app.migrate()
    assert ran.code == 3 and "`Extract the expense`" in ran.text and "cache" in ran.text


def test_a_step_that_only_some_answers_need_is_no_cache(app):
    app.code("""
        import json, llm
        def extract(note):
            try:
                return json.loads(llm.ask(note))
            except ValueError:
                return json.loads(llm.ask(note, system="Try again."))
    """)
    seen = set()

    def stumbles_once(asked):
        if asked.last in seen or number_in(asked) > 3:
            return right(asked)
        seen.add(asked.last)
        return "Hm."

    app.server.models["new"] = stumbles_once
    assert app.migrate().code == 0


@pytest.mark.parametrize(("system", "code"), [("Extract the expense.", 3), ("Translate it.", 0)])
def test_the_incumbent_may_keep_a_step_of_its_own_but_not_stand_in(app, system, code):
    app.code(f"""
        import json, llm, os
        def extract(note):
            llm.ask(note, os.environ["MODEL"])
            return json.loads(llm.ask(note, "old", {system!r}))
    """)
    app.app["model_env"] = "MODEL"
    ran = app.migrate()
    assert ran.code == code and ("falls back" in ran.text) == bool(code)
