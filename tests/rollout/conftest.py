import os

import pytest

from testkit.postgres import Postgres, binaries


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in ("NOWORSE_STORE", "NOWORSE_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shop(shop):
    shop.keep("eligible", 15)
    return shop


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
