import sys
from pathlib import Path

import pytest

from testkit import vendors


@pytest.fixture
def empty_folder(tmp_path, monkeypatch, server):
    """The working folder, in which every vendor's address is the scripted server's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path(".env").write_text(vendors.environment(server))
    yield
    sys.modules.pop("promptfoo_checks", None)
