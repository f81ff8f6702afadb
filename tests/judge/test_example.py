import shutil
from pathlib import Path

from testkit.project import noworse

EXAMPLE = Path(__file__).parents[2] / "examples/replies"


def test_the_prose_example_passes_the_check_with_no_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "replies"))
    ran = noworse("check", "--json")
    assert (ran.code, ran.migration["findings"]) == (0, [])
