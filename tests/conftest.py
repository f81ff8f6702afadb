import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import UserProject
from tests.support.server import ModelServer

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
# No test may reach a vendor with a developer's own key or gateway.
for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL", "_API_BASE"))]:
    del os.environ[name]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def project(tmp_path, server, monkeypatch):
    """A project in the working directory, whose models the `server` fixture serves."""
    monkeypatch.chdir(tmp_path)
    return UserProject(tmp_path, server)
