import pytest

from noworse.harness.tasks.app.sandbox import box, keeper
from testkit.sandboxes import require_namespaces, running_service


@pytest.fixture
def service():
    with running_service() as running:
        yield running


@pytest.fixture
def namespace():
    require_namespaces()


@pytest.fixture
def runtime(monkeypatch):
    monkeypatch.setattr(box, "keeping", lambda confine: keeper.keeping(False))


@pytest.fixture(params=["namespace", "runtime"])
def either(request):
    request.getfixturevalue(request.param)
