import json
import os

import openai
import pytest

from testkit.postgres import Postgres, binaries
from testkit.rollout import passed, serving
from testkit.server import ModelServer
from testkit.shop import Shop


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in ("NOWORSE_STORE", "NOWORSE_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shop(shop):
    shop.keep("eligible", 15)
    return shop


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The shop after a PASS, with `noworse serve` at `url`, and a `client` of it."""
    with ModelServer() as server, pytest.MonkeyPatch.context() as patch:
        shop = Shop(tmp_path_factory.mktemp("shop"), server)
        patch.chdir(shop.root)
        patch.delenv("NOWORSE_STORE", raising=False)
        patch.delenv("NOWORSE_TOKEN", raising=False)
        shop.keep("eligible", 15)
        shop.prompt = (shop.root / "prompts/refund.md").read_text()
        shop.tools = json.loads((shop.root / "tools/refund.json").read_text())
        shop.params = {"temperature": 0.25, "max_tokens": 300, "stop": ["END"]}
        shop.migration["chat"]["params"] = shop.params
        shop.file("prompts/new.md", "A repaired prompt.")
        new = {"model": "new", "prompt": "prompts/new.md", "params": {"temperature": None}}
        shop.migration["candidates"] = [new]
        shop.models["old"]["api_key_env"] = "OLD_KEY"
        shop.file(".env", "OLD_KEY=sk-the-upstream-key")
        passed(shop, triggers={"signals": {"escalation": 1}})
        with serving() as process:
            shop.url = process.url
            with openai.OpenAI(base_url=shop.url, api_key="unused", max_retries=0) as shop.client:
                yield shop


@pytest.fixture(scope="session")
def postgres():
    if binaries() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed.")
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path, monkeypatch):
    """Runs a test on each database, which every command and router of the test then uses."""
    location = str(tmp_path / "shared.sqlite")
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("NOWORSE_STORE", location)
    return location
