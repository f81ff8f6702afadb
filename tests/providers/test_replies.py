"""Replies and inputs that are out of the ordinary, through a BAML function and a chat workflow."""

import json
from base64 import b64encode

import pytest

from noworse.harness.providers.identity import Identity
from testkit.project import number_in, right
from testkit.server import Call, Raw, error


def as_chat(project, **chat):
    project.file("schema.json", '{"properties": {"merchant": {"type": "string"}, "total": {}}}')
    del project.migration["function"]
    project.migration |= {"chat": chat or {"schema": "schema.json"}, "incumbent": "old"}
    project.migration["candidates"] = ["new"]
    project.add_model("old")
    project.add_model("new")
    for case in project.cases:
        case["input"] = case["input"]["note"]


@pytest.fixture(params=["baml", "chat"])
def either(project, request):
    if request.param == "chat":
        as_chat(project)
    return project


def answering(headers=None, **fields):
    """The right answer, streamed if that is asked for."""

    def reply(asked):
        streamed = asked.body.get("stream")
        message = {"role": "assistant", "content": right(asked)}
        choice = {"index": 0, "delta" if streamed else "message": message}
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        text = json.dumps(
            {"choices": [choice | {"finish_reason": "stop"}], "usage": usage} | fields
        )
        return Raw(200, f"data: {text}\n\n" if streamed else text, headers or {})

    return reply


@pytest.mark.parametrize(
    ("reply", "said", "calls"),
    [
        (answering(model="old"), "came from `old`", 4),
        (answering(model="gpt-4o-2024-08-06"), "new: {answers_as: gpt-4o-2024-08-06}", 4),
        (answering({"x-litellm-attempted-fallbacks": "1"}), "fell back", 4),
        (answering({"x-litellm-cache-key": "abc"}), "from a cache", 1),
        (answering({"Helicone-Cache": "HIT"}), "from a cache", 1),
    ],
)
def test_an_answer_that_is_not_the_models_own_earns_it_nothing(either, reply, said, calls):
    either.server.models["new"] = reply
    ran = either.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (3, None)
    assert said in ran.candidate["reasons"][0]
    assert len(either.server.calls("new")) == calls
    assert ran.candidate["spend"] == pytest.approx(calls * 30e-6)


def test_an_alias_may_answer_as_the_model_that_the_spec_names(project):
    project.server.models["new"] = answering(model="gpt-4o-2024-08-06")
    project.models["new"]["answers_as"] = "gpt-4o"
    assert project.migrate().code == 0


@pytest.mark.parametrize(
    ("asked", "answered", "another"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", False),
        ("openai/gpt-4o:nitro", "gpt-4o", False),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929", False),
        ("anthropic/claude-sonnet-4.5", "claude-sonnet-4-5-20250929", False),
        ("claude-sonnet-latest", "claude-sonnet-5", False),
        ("smol", "/weights/smol-q8.gguf", False),
        ("gpt-4o-mini", "gpt-4o", True),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", True),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", True),
    ],
)
def test_a_snapshot_or_a_resellers_spelling_is_the_same_model(asked, answered, another):
    assert Identity((asked,), ()).is_another(answered) is another


def test_half_an_emoji_or_an_infinite_log_probability_does_not_undo_a_chats_answer(project):
    as_chat(project)
    project.server.models["new"] = answering(id="\ud83d", logprob=float("-inf"), created=10**30)
    ran = project.migrate()
    assert (ran.code, ran.candidate["errors"]) == (0, 0)


def test_a_second_turn_that_is_always_rejected_is_found_within_a_few_cases(project):
    project.file("tools.json", '[{"type": "function", "function": {"name": "note"}}]')
    as_chat(project, tools="tools.json")
    for case in project.cases:
        case["expect"] = {"calls": ["note"]}
    project.server.models.update(
        old=lambda asked: "Done." if asked.exchanges else Call("note"),
        new=lambda asked: error(400, "Unknown role: tool") if asked.exchanges else Call("note"),
    )
    ran = project.migrate()
    assert (ran.code, "Unknown role: tool" in ran.candidate["reasons"][0]) == (3, True)
    assert len(project.server.calls("new")) <= 10


def test_images_and_pdfs_reach_the_model_by_path_and_are_known_by_their_bytes(either):
    either.cases = either.cases[:2]
    either.baml = either.baml.replace("note: string", "note: string, photo: image, bill: pdf")
    either.baml = either.baml.replace("{{ note }}", "{{ note }} {{ photo }} {{ bill }}")
    for case in either.cases:
        if "chat" in either.migration:
            parts = [
                {"type": "text", "text": case["input"]},
                {"type": "image_url", "image_url": {"url": "café 1.PNG"}},
                {"type": "file", "file": {"file_data": "bills\\1.pdf"}},
            ]
            case["input"] = {"messages": [{"role": "user", "content": parts}]}
        else:
            case["input"] |= {"photo": "café 1.PNG", "bill": "bills\\1.pdf"}
    either.file("corpus/café 1.PNG", b"\x89PNG")
    for pdf in (b"%PDF one", b"%PDF two"):
        either.file("corpus/bills/1.pdf", pdf)
        either.server.asked.clear()
        either.migrate("--exhaustive")
        sent = json.dumps(either.server.calls("new")[0].body)
        assert "data:image/png;base64,iVBORw==" in sent
        assert f"data:application/pdf;base64,{b64encode(pdf).decode()}" in sent
        assert {number_in(asked) for asked in either.server.asked} == {0, 1}
