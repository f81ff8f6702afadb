"""A stream goes through the gateway as it arrives. The vendor waits until the app has some."""

from threading import Event

import pytest

from testkit.gateway import SDK_ERRORS, followed, gateway, pieces
from testkit.rollout import counted, rolled_back, rollout, until
from testkit.server import Call, Say, error

TEXT = "Let me look that up for you."
PAIRS = {
    "openai/old openai/new": ("chat", "responses"),
    "openai/old anthropic/new": ("chat", "responses"),
    "anthropic/old anthropic/new": ("anthropic",),
    "anthropic/old openai/new": ("anthropic",),
    "gemini/old gemini/new": ("google",),
    "gemini/old openai/new": ("google",),
}


@pytest.fixture(scope="module", params=PAIRS)
def served(request, tmp_path_factory):
    root, never = tmp_path_factory.mktemp("app"), {"min_requests": 1000}
    with gateway(root, *request.param.split(), triggers=never) as app:
        app.sdks = PAIRS[request.param]
        yield app
        assert "Traceback" not in app.log.read_text()


@pytest.fixture
def canary(served):
    served.server.models["old"] = "From the incumbent."
    if rollout("status")["stage"] != "canary":
        followed("canary", "100%")
    return served


def begun(app, sdk, model, asked="old", **more):
    """The first piece, while the vendor holds back the second; the stream; and the reply."""
    app.server.models[model] = reply = Say(TEXT, resume=Event(), **more)
    stream = pieces(app, sdk, asked)
    return next(stream), stream, reply


def streamed(app, sdk, model, asked="old", **more):
    first, stream, reply = begun(app, sdk, model, asked, **more)
    reply.resume.set()
    return first + "".join(stream)


def test_the_incumbent_and_other_models_stream_and_the_shadow_still_gets_its_samples(served):
    followed("shadow", "100%")
    for sdk in served.sdks:
        assert streamed(served, sdk, "old", calls=[Call("refund")]) == f"{TEXT}<refund>"
        assert streamed(served, sdk, "small", "small") == TEXT
    until(lambda: rollout("status")["queued"] == len(served.sdks))


def test_a_client_that_hangs_up_ends_the_vendors_stream(served):
    followed("shadow", "0")
    for sdk in served.sdks:
        _, stream, reply = begun(served, sdk, "old")
        stream.close()
        until(reply.dropped.is_set)


def test_a_canarys_text_streams_and_its_sound_call_follows(canary):
    for sdk in canary.sdks:
        assert streamed(canary, sdk, "new", calls=[Call("get_order")]) == f"{TEXT}<get_order>"


def test_until_the_first_word_the_incumbent_can_take_over(canary):
    for sdk in canary.sdks:
        for fault in (error(500, "Oops"), Call("no_such_tool"), Say("", thinking="Hmm."), Say(" ")):
            canary.server.models["new"] = fault
            assert "".join(pieces(canary, sdk)) == "From the incumbent."


def test_a_candidate_that_breaks_off_is_an_error_to_the_app_and_to_the_trigger(canary):
    for sdk in canary.sdks:
        canary.server.asked.clear()
        before = counted("errors")
        with pytest.raises(SDK_ERRORS):
            streamed(canary, sdk, "new", torn=True)
        assert not canary.server.calls("old")
        until(lambda: counted("errors") > before)  # noqa: B023


def test_a_reply_that_is_cut_off_after_its_first_word_goes_on_and_counts(canary):
    before = counted("malformed")
    for sdk in canary.sdks:
        assert streamed(canary, sdk, "new", finish="length") == TEXT
    until(lambda: counted("malformed") >= before + len(canary.sdks))


def test_an_unauthorized_call_after_text_never_reaches_the_app_and_rolls_back(served):
    for sdk in served.sdks:
        followed("canary", "100%")
        first, stream, reply = begun(served, sdk, "new", calls=[Call("refund")])
        reply.resume.set()
        seen = [first]
        with pytest.raises(SDK_ERRORS):
            seen.extend(stream)
        assert "".join(seen) == TEXT and "unauthorized" in rolled_back()
