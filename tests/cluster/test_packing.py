"""What a worker is sent: all that a call needs, and nothing else."""

import pickle
import shutil

import pytest

from noworse.harness.cluster.packing import PlanPacker
from tests.tasks.helpers import plan_of


def requests_after_the_journey(project):
    """The first request of each side, as the driver and as a worker without the folder build it."""
    plan = plan_of(project)
    packer, sides, case = PlanPacker(plan), [plan.incumbent, *plan.candidates], plan.cases[0]
    here = [side.caller.request_text(case) for side in sides]
    parcel = pickle.dumps(([packer.recipe(side) for side in sides], packer.case(case)))
    for path in project.root.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    recipes, packed = pickle.loads(parcel)
    return here, [recipe.model().caller.request_text(packed) for recipe in recipes], parcel


def test_prompts_and_media_files_travel(project):
    project.file("corpus/a.png", b"\x89PNG\r\n\x1a\n" + bytes(range(64)))
    project.file("old.txt", "Old words. {{ _.role('user') }} {{ note }} {{ scans[0].page }}")
    project.file("new.txt", "New words. {{ _.role('user') }} {{ note }} {{ scans[0].page }}")
    project.baml = project.baml.replace("note: string", "note: string, scans: Scan[]")
    project.baml += "class Scan {\n  page image\n}\n"
    project.migration["incumbent"] = {"model": "Old", "prompt": "old.txt"}
    project.migration["candidates"] = ["New", {"model": "New", "name": "b", "prompt": "new.txt"}]
    for each in project.cases:
        each["input"]["scans"] = [{"page": {"file": "a.png"}}]
    here, there, _ = requests_after_the_journey(project)
    assert there == here
    assert "base64" in there[0]


def test_a_map_that_looks_like_a_media_file_is_sent_as_it_is(project):
    path = project.file("private.txt", "private")
    project.baml = project.baml.replace("note: string", "note: map<string, string>")
    for number, each in enumerate(project.cases):
        each["input"]["note"] = {"file": str(path), "media_type": f"image/{number}"}
    plan = plan_of(project)
    assert PlanPacker(plan).case(plan.cases[0]).input == plan.cases[0].input


@pytest.mark.parametrize("as_list", [False, True])
def test_a_chat_workflows_files_travel(shop, as_list):
    shop.file("rules/small.json", '{"type": "object"}')
    rule = {"type": "schema", "schema_ref": "rules/small.json"}
    shop.migration["tools"] = {"issue_refund": {"assert": [rule] if as_list else {"small": rule}}}
    here, there, _ = requests_after_the_journey(shop)
    assert there == here


def test_labels_test_blocks_and_other_secrets_stay(project, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "stays-1")
    project.file(".env", "NEW_KEY=travels\nOTHER_KEY=stays-2\n")
    project.baml = project.baml.replace('model "new"', 'model "new"\n    api_key env.NEW_KEY')
    project.baml += 'test T {\n  functions [Extract]\n  args {\n    note "stays-3"\n  }\n}\n'
    project.cases[0]["expect"]["merchant"] = "stays-4"
    project.cases[1]["input"]["note"] = "stays-5"
    *_, parcel = requests_after_the_journey(project)
    assert b"travels" in parcel
    assert b"stays" not in parcel.replace(str(project.root).encode(), b"")


def test_a_nodes_own_gateway_does_not_replace_the_drivers_endpoint(project, monkeypatch):
    project.migration["candidates"] = ["openai/gpt-4o"]
    plan = plan_of(project)
    recipe = PlanPacker(plan).recipe(plan.candidates[0])
    monkeypatch.setenv("OPENAI_BASE_URL", project.server.url)
    assert recipe.model().bundle == plan.candidates[0].bundle


def test_a_reflection_model_stays_on_the_driver(project):
    plan = plan_of(project)
    assert PlanPacker(plan).recipe(plan.task.freeform(None)) is None
