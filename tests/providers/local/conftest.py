import pytest

from noworse.harness.providers.local.host import LocalHost
from tests.providers.local import tiny


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NOWORSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


@pytest.fixture
def folder(tmp_path, cache):
    """The tiny model, as the source `tiny`."""
    return tiny.save(tmp_path / "tiny", tiny.files())


@pytest.fixture
def said():
    return []


@pytest.fixture
def host(tmp_path, cache, said):
    with LocalHost(tmp_path, said.append) as running:
        yield running
