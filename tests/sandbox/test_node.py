"""An agent on the Vercel AI SDK, as a command and as a server."""

import shutil
from pathlib import Path

import pytest

from testkit.apps import looks_up
from testkit.sandboxes import require, require_program
from testkit.server import Call

CHECKOUT = Path(__file__).parents[2]
PACKAGES = CHECKOUT / ".tools/vercel_app/node_modules"
WAYS_IN = {
    "command": {"command": "node run.mjs"},
    "server": {"start": "node server.mjs {port}", "url": "http://127.0.0.1:{port}/extract"},
}


@pytest.fixture(params=WAYS_IN)
def agent(app, request):
    require_program("node")
    require(PACKAGES.exists(), "The app's packages are missing: run `make node-packages`.")
    shutil.copytree(CHECKOUT / "testkit/vercel_app", app.root, dirs_exist_ok=True)
    (app.root / "node_modules").symlink_to(PACKAGES)
    app.app.clear()
    app.app.update(WAYS_IN[request.param])
    for name in ("old", "new"):
        app.add_model(name, looks_up)
    for case in app.cases:
        case["expect"]["calls"] = ["get_total"]
    return app


@pytest.mark.parametrize(
    ("client", "streamed"), [("responses", ""), ("chat", "1"), ("anthropic", "1")]
)
def test_an_equal_model_passes_a_worse_one_fails_and_each_call_has_its_case(
    agent, client, streamed
):
    def wrong_shop(asked):
        return looks_up(asked) if asked.exchanges else Call("get_total", {"shop_id": "999"})

    agent.env.update(CLIENT=client, STREAM=streamed)
    agent.add_model("bad", wrong_shop)
    agent.migration["incumbent"] = "anthropic/old" if client == "anthropic" else "openai/old"
    agent.migration["candidates"] = ["openai/new", "anthropic/bad"]
    ran = agent.migrate()
    assert [each["verdict"] for each in ran.migration["candidates"]] == ["pass", "fail"]
    for trial in agent.trials():
        asking, answering = trial.turns
        assert asking.calls[0].result == trial.value["total"]
        assert f'"{trial.value["merchant"]}"' in answering.text


def test_a_tools_request_is_blocked_though_the_sdk_swallows_the_error(either, agent, service):
    agent.env["LEDGER"] = f"http://{service.host}/"
    agent.server.models["old"] = agent.server.models["new"] = lambda asked: (
        {"merchant": "Shop", "total": 0} if asked.exchanges else looks_up(asked)
    )
    ran = agent.migrate()
    assert ran.code == 4 and service.host in ran.findings("blocked_connection")[0]["message"]
    assert not service.connections
    agent.server.models.update(old=looks_up, new=looks_up)
    agent.app["allow"] = [service.host]
    assert agent.migrate().candidate["verdict"] == "pass"
    assert service.connections


def test_a_base_url_of_the_apps_own_is_named(either, agent):
    agent.env.update(CLIENT="gateway", GATEWAY="https://llm.vendor.test/v1")
    ran = agent.migrate()
    assert ran.code == 4
    assert "llm.vendor.test:443" in ran.findings("blocked_connection")[0]["message"]
