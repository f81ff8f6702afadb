import shutil

import pytest

from testkit.server import ModelServer


@pytest.fixture(scope="session")
def proxy():
    """One for all tests, since a process looks up the proxy for an address only once."""
    with ModelServer() as running:
        yield running


@pytest.fixture
def open_project(proxy, tmp_path, monkeypatch):
    """Makes a frozen project the working directory. Its models' fixed address leads to `proxy`."""

    def open_(folder):
        monkeypatch.chdir(shutil.copytree(folder / "project", tmp_path / "project"))
        for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY", "NOWORSE_STORE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.root)
        proxy.asked.clear()

    return open_
