import pytest
import yaml

from testkit.project import BAML, noworse

TEST = 'test One {\n  functions [Extract]\n  args { note "Tea" }\n  ASSERT\n}\n'


@pytest.mark.parametrize(
    ("change", "rule", "fields"),
    [
        (("-> Expense", "-> string"), "", []),
        (("-> Expense", "-> string"), '@@assert({{ this|lower == "tea" }})', None),
        (("tax float?", "customerReply string?"), "", ["customerReply"]),
        (("tax float?", "answer int"), "", None),
    ],
)
def test_init_suggests_a_rubric_and_ten_points_only_for_prose(project, change, rule, fields):
    source = BAML.replace(*change).replace("URL", project.server.url) + TEST.replace("ASSERT", rule)
    project.file("baml_src/main.baml", source)
    assert noworse("init").code == 0
    spec = yaml.safe_load((project.root / "migrations.yaml").read_text())["migrations"]["extract"]
    assert spec["budget"]["accuracy_drop"] == (0.05 if fields is None else 0.1)
    assert (spec["judge"].get("fields", []) if "judge" in spec else None) == fields
    assert noworse("check").code != 2
