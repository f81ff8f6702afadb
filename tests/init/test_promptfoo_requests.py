"""Which tests of a promptfoo suite go to which prompt, and what each vendor is sent for them."""

import json
import shutil
from base64 import b64encode
from pathlib import Path

import pytest

from testkit.project import noworse
from tests.init.from_promptfoo import asking, passes, plans, start, trust
from tests.logs.entries import user

pytestmark = pytest.mark.usefixtures("empty_folder")

PROMPTS = [
    {"id": "short", "label": "Say:short", "raw": "Short {{text}}"},
    {"label": "Say:long", "raw": "Long {{text}}"},
    {"label": "Sing", "raw": "Sing {{text}}"},
]
PNG = b"\x89PNG\r\n\x1a\n\0" + b"pixels" * 3
ENCODED = b64encode(PNG).decode()
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}


def skipped():
    file = Path("promptfoo_skipped.txt")
    return file.read_text() if file.exists() else ""


def sent():
    return [case.input["messages"] for plan in plans() for case in plan.cases]


@pytest.mark.parametrize(
    ("wanted", "counts"),
    [
        (["short"], [2, 1, 1]),
        (["Say:long", "Sing"], [1, 2, 2]),
        (["Say"], [2, 2, 1]),
        (["Si*"], [1, 1, 2]),
    ],
)
def test_a_test_goes_only_to_the_prompts_that_it_names(wanted, counts):
    start([asking(), asking(text="dog", prompts=wanted)], prompts=PROMPTS)
    assert ([len(plan.cases) for plan in plans()], skipped()) == (counts, "")


@pytest.mark.parametrize("wanted", [[], ["Sa"], ["Sing", "Dance"], "Sing"])
def test_a_test_for_a_prompt_that_does_not_exist_is_named(wanted):
    start([asking(), asking(text="dog", prompts=wanted)], prompts=PROMPTS)
    assert skipped().count("test 2,") == 3


def test_import_fills_only_the_prompts_that_a_test_names():
    start([asking()], prompts=["Hello"])
    config = {"prompts": PROMPTS, "tests": [asking(prompts=["Sing"])]}
    Path("more.json").write_text(json.dumps(config))
    noworse("import", "more.json")
    assert sent() == [[user("Hello")], [user("Sing cat")]]


@pytest.mark.parametrize(
    ("wanted", "is_kept"),
    [("old", True), ("openai:*", True), ("openai:gpt-4o", True), ("openai:gpt-4o-mini", False)],
)
def test_a_test_is_kept_only_if_the_incumbent_had_to_pass_it(wanted, is_kept):
    providers = [{"id": "openai:chat:gpt-4o", "label": "old"}, "openai:gpt-4o-mini"]
    start([asking(), asking(text="dog", providers=[wanted])], providers=providers)
    assert (len(plans()[0].cases), "other providers" in skipped()) == (1 + is_kept, not is_kept)


@pytest.mark.parametrize("options", [{"temperature": 0}, {"response_format": {"type": "text"}}])
def test_a_test_with_settings_of_its_own_is_not_sent_without_them(options):
    start([asking(), asking(text="dog", options=options)])
    assert f"`{next(iter(options))}`" in skipped()


def test_a_prefix_and_a_suffix_are_sent_around_the_prompt(server):
    start([asking(options={"prefix": "{{text}}? ", "suffix": "!"}), asking(text="dog")])
    server.models = dict.fromkeys(("gpt-4o", "gpt-4.1-mini"), "Ja")
    noworse("migrate", "--no-optimize")
    assert {tuple(asked.messages) for asked in server.asked} == {
        (("user", "cat? Say in German: cat!"),),
        (("user", "Say in German: dog"),),
    }


def test_an_empty_prefix_leaves_the_default_in_place():
    start([asking(options={"prefix": ""})], defaultTest={"options": {"prefix": "Now: "}})
    assert sent() == [[user("Now: Say in German: cat")]]


def test_a_loop_over_an_object_gives_its_keys_and_values():
    loop = "{% for turn in talk %}{% for role, said in turn %}{{role}}: {{said}}.{% endfor %}"
    start([{"vars": {"talk": [{"user": "Hi"}, {"bot": "Ho"}]}}], prompts=[loop + "{% endfor %}"])
    assert sent() == [[user("user: Hi.bot: Ho.")]]


@pytest.mark.parametrize("image", ["file://a.png", ENCODED, IMAGE["image_url"]["url"]])
def test_for_gemini_an_image_on_a_line_of_its_own_is_an_image(image):
    Path("a.png").write_bytes(PNG)
    prompts = ["Look:\n{{text}}\nSay it\nin {{language}}"]
    start([asking(text=image)], prompts=prompts, providers=["google:gemini-2.5-flash"])
    before, after = ({"type": "text", "text": text} for text in ("Look:", "Say it\nin German"))
    assert sent() == [[user([before, IMAGE, after])]]


def test_an_image_in_bedrocks_form_is_an_image():
    Path("a.png").write_bytes(PNG)
    part = {"image": {"format": "png", "source": {"bytes": "{{text}}"}}}
    start([asking(text="file://a.png")], prompts=[json.dumps([user([part])])])
    assert sent() == [[user([IMAGE])]]


SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
SPECS = [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]
FORCED = {"type": "function", "function": {"name": "find"}}


@pytest.mark.skipif(not shutil.which("node"), reason="There is no Node.js.")
@pytest.mark.parametrize(
    ("api", "config", "choice"),
    [
        ("converse:", {"tools": SPECS, "toolChoice": "any"}, "required"),
        ("converse:", {"tools": SPECS, "toolChoice": {"tool": {"name": "find"}}}, FORCED),
        ("", {"toolConfig": {"tools": SPECS, "toolChoice": {"auto": {}}}}, "auto"),
    ],
)
def test_bedrocks_tools_are_offered_and_their_calls_are_read(api, config, choice):
    check = {"type": "equals", "value": "A1", "transform": "JSON.parse(output).input.id"}
    provider = {"id": f"bedrock:{api}amazon.nova-pro-v1:0", "config": config}
    start([asking(check)], providers=[provider])
    trust()
    bundle = plans()[0].incumbent.bundle
    assert [tool["function"] for tool in bundle.tools] == [{"name": "find", "parameters": SCHEMA}]
    assert bundle.params == {"tool_choice": choice}
    calls = [{"name": "find", "args": {"id": "A1"}}]
    # For Nova's own format, promptfoo leaves out the words beside a call.
    assert [passes({"text": said, "calls": calls}) for said in ("", "So:")] == [True, not api]
