import pytest

from testkit.prose import ProseProject


@pytest.fixture
def prose(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ProseProject(tmp_path, server)


@pytest.fixture
def judged(prose):
    """With a fair judge, and people to decide."""
    prose.judge["model"] = "grader"
    return prose
