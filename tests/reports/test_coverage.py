"""Every format says what a verdict covers, and what it does not."""

from testkit.project import case, right, wrong_on
from testkit.report_text import assert_everywhere

TWO_STEPS = """
    import json, llm

    def extract(note):
        llm.ask(note, system="Classify the note.", model="helper")
        return json.loads(llm.ask(note)) | {"why": "It says so in the note that I was given today."}
"""


def test_an_apps_steps_and_what_was_and_was_not_judged(app):
    app.code(TWO_STEPS)
    app.add_model("helper", right)
    assert app.migrate().code == 0
    assert_everywhere(
        "compared on all 20 cases",
        "Accuracy is scored on `merchant`, `total`",
        "the free text in `why`",
        "none failed. They watch requirements and unusable answers",
        "Classify the note (stays on helper) 1 → 1",
        "Extract the expense 1 → 1",
    )


def test_a_failed_guard_and_the_unlabelled_cases(project, server):
    project.cases = [case(n, tags=["german"] * (n % 8 == 0)) for n in range(200)]
    project.cases += [case(n, expect={}) for n in range(201, 204)]
    server.models.update(old=wrong_on(lambda n: n % 8 == 1), new=wrong_on(lambda n: n % 8 == 0))
    assert project.migrate().code == 1
    assert_everywhere("failed on the tag `german`", "which model is right on 3 unlabelled cases")
