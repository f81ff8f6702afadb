"""The same agent on each real SDK, moved within its vendor and to each of the others."""

import json

import pytest

from testkit.apps import looks_up
from testkit.sdk_apps import SDK_APPS
from testkit.server import Call


def model(asked):
    if "transfer_to_clerk" in json.dumps(asked.body.get("tools")):
        return Call("transfer_to_clerk")
    return looks_up(asked)


@pytest.mark.parametrize("sdk", SDK_APPS)
def test_an_agent_works_on_every_vendors_model_streamed_or_not(app, sdk):
    vendor, source, calls = SDK_APPS[sdk]
    app.code(source)
    app.cases = app.cases[:6]
    for case in app.cases:
        case["expect"]["calls"] = list(calls)
    candidates = {"openai": "new", "anthropic": "new-claude", "gemini": "new-gemini"}
    for name in ("old", *candidates.values()):
        app.add_model(name, model)
    app.migration["incumbent"] = f"{vendor}/old"
    app.migration["candidates"] = [f"{each}/{name}" for each, name in candidates.items()]
    app.migration["repeats"] = 1
    ran = app.migrate("--exhaustive")
    assert [t.error for t in app.trials() if t.error] == []
    for side in (ran.migration["incumbent"], *ran.migration["candidates"]):
        assert (side["accuracy"], side["without_usage"]) == (1, 0), side["name"]
    for trial in app.trials():
        made = [call for turn in trial.turns for call in turn.calls]
        assert len(trial.turns) == len(calls) + 1
        assert made[-1].result == trial.value["total"]
    wires = {asked.model: asked.wire for asked in app.server.asked}
    assert (wires["new-claude"], wires["new-gemini"]) == ("anthropic", "google")
    sent = [json.dumps(asked.headers) + asked.path for asked in app.server.asked]
    assert all("real-" in each and "noworse" not in each for each in sent)
    told = {
        each["candidate"] for each in ran.findings("adapted") if "translated" in each["message"]
    }
    assert told == {f"{each}/{name}" for each, name in candidates.items() if each != vendor}


@pytest.mark.parametrize("sdk", ["pydantic-ai", "agents"])
def test_an_async_client_that_each_case_drives_from_a_loop_of_its_own_works(app, sdk):
    app.code(SDK_APPS[sdk].source)
    app.app["call"] = "app:extract_sync"
    app.server.models.update(old=model, new=model)
    app.migration.update(repeats=2, timeout=30)
    app.migrate("--exhaustive")
    assert [t.error for t in app.trials() if t.error] == []
