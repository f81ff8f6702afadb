"""Prompts with demonstrations, as the real BAML runtime sends them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from noworse.baml.project import Project
from noworse.baml.runtime import Runtime
from noworse.core.bundles import Bundle
from noworse.core.trials import Attempt, Outcome, ToolCall, Trial, Turn
from noworse.harness.tasks.baml.prompt_form import BamlPromptForm
from noworse.harness.tasks.chat.prompt_form import ChatPromptForm
from tests.optimizer.support import case, trial

SOURCE = """
enum Kind {
  Meal @alias("food")
  Other
}
class Bill {
  merchant string @alias("shop")
  total float @check(positive, {{ this > 0 }})
  kinds Kind[]
  tax float?
}
class Note {
  text string
  author string
}
function Read(note: Note, tips: string[], scan: image?) -> Bill {
  client "openai/gpt-4o"
  prompt #"{{ note }}"#
}
"""
PROMPT = """Read the note with the greatest possible care, please.

Note:
{{ note.text }}
{% for tip in tips %}
- {{ tip }}
{% endfor %}
{{ ctx.output_format }}"""
REPLY = '{"shop": "Café", "total": 4.5, "kinds": ["food"], "tax": null}'


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baml_src")
    (folder / "main.baml").write_text(SOURCE)
    return Project.load(folder)


def form(project, prompt=PROMPT):
    return BamlPromptForm(project, "Read", Bundle(name="n", provider="p", model="m", prompt=prompt))


def arguments(text):
    return {"note": {"text": text, "author": "A"}, "tips": ["no tip"]}


def demonstrate(project, args, prompt=PROMPT):
    value = Runtime(project, "Read", "openai/gpt-4o", {}).parse(REPLY)
    shown = structs.replace(case("shown"), input=args)
    return form(project, prompt).messages(prompt, shown, trial(value))


def sent(project, shown, asked, prompt=PROMPT):
    bundle = form(project, prompt).bundle(prompt, demonstrate(project, arguments(shown), prompt))
    runtime = Runtime(project.with_prompt("Read", bundle.prompt), "Read", "openai/gpt-4o", {})
    messages = json.loads(runtime.request(arguments(asked)).body)["messages"]
    return [(message["role"], message["content"][0]["text"]) for message in messages]


def test_demonstrations_are_turns_between_the_instructions_and_the_question(project):
    system, shown, answer, asked = sent(project, "coffee 4.50", "taxi 9")
    assert system[0] == "system"
    assert "greatest possible care" in system[1] and "shop: string" in system[1]
    assert shown == ("user", "Note:\ncoffee 4.50\n- no tip")
    assert answer == ("assistant", REPLY)
    assert asked == ("user", "Note:\ntaxi 9\n- no tip")


def test_the_users_own_turns_are_kept(project):
    prompt = '{{ _.role("system") }}Be exact.\n{{ _.role("user") }}{{ note.text }}'
    roles, texts = zip(*sent(project, "one", "two", prompt), strict=True)
    assert roles == ("system", "user", "assistant", "user")
    assert texts == ("Be exact.", "one", REPLY, "two")


PIECES = ["{{ note }}", "{% if", '"#', '"#####', "{#", '{{ _.role("x") }}', "\\", "\n  ", "é", "}"]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_a_demonstration_reads_exactly_as_its_case_would(project, text):
    _, shown, _, asked = sent(project, text, text)
    assert shown == asked


def test_a_case_with_media_is_not_demonstrated(project):
    scan = {"base64": "aGk=", "media_type": "image/png"}
    assert demonstrate(project, arguments("x") | {"scan": scan}) == ()


@pytest.mark.parametrize(
    "prompt",
    [
        '{{ _.role("system") }}By {{ note.author }}{{ _.role("user") }}{{ note.text }}',
        '{% for tip in tips %}{{ _.role("user") }}{{ tip }}{% endfor %}',
        '{{ note.text }}{{ _.role("assistant") }}JSON:',
    ],
)
def test_a_prompt_whose_inputs_are_not_all_in_its_last_turn_gets_no_demonstrations(project, prompt):
    assert demonstrate(project, arguments("x"), prompt) == ()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("{% endfor %}", "", "does not compile"),
        ("{{ note.text }}", "the note", "drops the input `note.text`"),
        ("{{ ctx.output_format }}", "Answer in JSON.", "drops the output format"),
        ("Note:", "{{ policy }}", "invents the variable `policy`"),
        ("Note:", "{{ note.date }}", "invents the variable `note.date`"),
    ],
)
def test_a_template_that_cannot_do_the_task_is_rejected(project, old, new, reason):
    assert reason in form(project).fault(PROMPT.replace(old, new))


def test_a_template_may_show_a_whole_input_in_place_of_its_field(project):
    assert form(project).fault(PROMPT.replace("note.text", "note")) is None


def test_a_chat_demonstration_replays_each_tool_call_with_its_result():
    lookup = ToolCall("x", "get_order", '{"id": "A1"}', {"cents": 5})
    attempts = (Attempt(200, 1),)
    done = Trial(Outcome.ANSWERED, (Turn(attempts, calls=(lookup,)), Turn(attempts, "Done.")), 0)
    chat = ChatPromptForm(Bundle(name="n", provider="p", model="m", prompt="Help."))
    asked, proposed, result, closing = chat.messages("Help.", case("Refund A1"), done)
    assert (asked["content"], closing["content"]) == ("Refund A1", "Done.")
    assert proposed["tool_calls"][0]["function"] == {
        "name": "get_order",
        "arguments": '{"id": "A1"}',
    }
    assert result["tool_call_id"] == proposed["tool_calls"][0]["id"]
    assert json.loads(result["content"]) == {"cents": 5}
