"""A BAML function's reply is good only if BAML's own client takes it, and as that reads it."""

import asyncio
import json

import pytest

from testkit.baml_client import BamlClient
from testkit.full_replies import FULL_REPLIES, GONE, changed, mutants
from testkit.project import right
from testkit.replies import reply_document
from testkit.server import Raw, Say

CHAT = FULL_REPLIES["openai-generic"]


def differences(server, client, bodies):
    async def compare():
        found = []
        for name, body in bodies:
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            server.models["m"] = Raw(200, body)
            if (own := await client.text()) != (ours := client.our_text(body)):
                found.append((name, own, ours))
        return found

    return asyncio.run(compare())


@pytest.mark.parametrize("provider", FULL_REPLIES)
def test_the_two_agree_whichever_field_of_a_reply_is_missing_or_odd(server, provider):
    client, whole = BamlClient(server, provider), FULL_REPLIES[provider]
    bodies = [("whole", whole), *(((path, value), m) for path, value, m in mutants(whole))]
    assert client.our_text(json.dumps(whole).encode())
    assert differences(server, client, bodies) == []


@pytest.mark.parametrize("provider", FULL_REPLIES)
@pytest.mark.parametrize("option", ["finish_reason_allow_list", "finish_reason_deny_list"])
def test_the_two_agree_on_finish_reason_lists(server, provider, option):
    bodies = [("whole", FULL_REPLIES[provider])]
    bodies += [("no reason", changed(CHAT, ("choices", 0, "finish_reason"), GONE))]
    for reasons in ([], ["length"], ["Stop", "END_TURN", "completed"]):
        assert differences(server, BamlClient(server, provider, **{option: reasons}), bodies) == []


@pytest.mark.parametrize("kind", ["openai", "openai-responses", "anthropic", "google", "vertex"])
def test_the_two_agree_on_a_client_that_names_its_format(server, kind):
    client = BamlClient(server, "openai-generic", client_response_type=kind)
    assert differences(server, client, FULL_REPLIES.items()) == []


def test_the_two_agree_on_odd_bytes_and_on_counts_under_two_names(server):
    body = json.dumps(CHAT).encode()
    bodies = [b"\xef\xbb\xbf" + body, body + b"\n", body.replace(b"-0.5", b"-Infinity")]
    bodies += [body.replace(b"one", odd) for odd in (rb"\ud83d", b"\xff", rb"\u0000")]
    bodies += [changed(CHAT, ("usage", "input_tokens"), 9)]
    assert differences(server, BamlClient(server, "openai-generic"), enumerate(bodies)) == []


def use_client(project, provider, options=""):
    reach = f'base_url "{project.server.url}"\napi_key "test"'
    if provider == "aws-bedrock":
        reach = f'endpoint_url "{project.server.root}"\nregion "us-east-1"\n'
        reach += 'access_key_id "test"\nsecret_access_key "test"'
    project.baml += f'client<llm> Own {{\nprovider {provider}\noptions {{\nmodel "new"\n'
    project.baml += f"{reach}\n{options}\n}}\n}}\n"
    project.migration["candidates"] = ["Own"]


def answer_with(project, path, value):
    def reply(asked):
        return Raw(200, changed(reply_document(asked, Say(right(asked))), path, value(asked)))

    project.server.models["new"] = reply


def test_content_as_a_list_of_parts_fails_and_says_why(project):
    path = ("choices", 0, "message", "content")
    answer_with(project, path, lambda asked: [{"type": "text", "text": right(asked)}])
    ran = project.run("migrate")
    assert ran.code == 1
    assert "BAML's client rejects the reply" in ran.text


@pytest.mark.parametrize(("place", "accuracy"), [(0, 1), (1, 0)])
def test_of_anthropics_two_text_blocks_only_the_first_is_the_answer(project, place, accuracy):
    def blocks(asked):
        texts = ["Here it is."]
        texts.insert(place, right(asked))
        return [{"type": "text", "text": text} for text in texts]

    use_client(project, "anthropic")
    answer_with(project, ("content",), blocks)
    assert project.migrate().candidate["accuracy"] == accuracy


@pytest.mark.parametrize("provider", ["openai-generic", "anthropic", "aws-bedrock"])
@pytest.mark.parametrize(("allowed", "accuracy"), [('"stop", "end_turn"', 1), ('"eos"', 0)])
def test_a_finish_reason_that_the_client_rules_out_fails(project, provider, allowed, accuracy):
    use_client(project, provider, f"finish_reason_allow_list [{allowed}]")
    assert project.migrate().candidate["accuracy"] == accuracy
