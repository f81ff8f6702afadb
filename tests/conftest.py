import os
import signal

import pytest
import pytest_timeout
from hypothesis import HealthCheck, settings

from testkit.apps import UserApp
from testkit.browser import find_chromium, launched
from testkit.project import UserProject
from testkit.server import ModelServer
from testkit.shop import Shop

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
# No test may reach a vendor with a developer's own key or gateway.
for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL", "_API_BASE"))]:
    del os.environ[name]

# A shell starts a background job with SIGINT ignored. Every command that a test starts would
# inherit that, and never stop on Ctrl-C. A handler is not inherited.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    """Both time limits stop when a test fails, which is when its teardown is likeliest to hang."""
    if (limit := pytest_timeout.get_env_settings(item.config)).timeout:
        item.ihook.pytest_timeout_cancel_timer(item=item)
        item.ihook.pytest_timeout_set_timer(item=item, settings=limit._replace(method="thread"))


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    """A project in the working directory, whose models the `server` fixture serves."""
    monkeypatch.chdir(tmp_path)
    return UserProject(tmp_path, server)


@pytest.fixture
def shop(tmp_path, server, monkeypatch):
    """The refund example, likewise."""
    monkeypatch.chdir(tmp_path)
    return Shop(tmp_path, server)


@pytest.fixture
def app(tmp_path, server, monkeypatch):
    """An app that makes its own model calls, likewise."""
    monkeypatch.chdir(tmp_path)
    return UserApp(tmp_path, server)


# Playwright keeps an event loop running while it lives, which would break `asyncio.run` in the
# tests of other modules. So it lives for one module.
@pytest.fixture(scope="module")
def browser():
    if not (path := find_chromium()):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("There is no Chromium on PATH.")
    with launched(path) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A fresh tab. An uncaught script error fails the test."""
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    tab, errors = context.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    context.close()
    assert not errors
