import json
import shutil

import pytest

from noworse import InputError, Router
from testkit.project import case, noworse
from testkit.rollout import HELLO, ORDER, REFUND, passed, rolled_back, rollout
from tests.optimizer.scripted_models import needs_examples

NOTE = {"note": "Paid 8.50 at Shop 8"}
KEY = "sk-a-secret-of-the-team"


@pytest.fixture
def deploy(tmp_path_factory, monkeypatch):
    """Export, and move to a folder that holds nothing but the file."""

    def deployed():
        folder = tmp_path_factory.mktemp("production")
        path = shutil.copy(rollout("export")["file"], folder / "release.json")
        monkeypatch.chdir(folder)
        return path

    return deployed


def test_a_chat_release_alone_sends_what_the_project_sends_and_keeps_its_rules(shop, deploy):
    shop.migration["chat"]["params"] = {"temperature": 0, "seed": 1}
    shop.migration["candidates"] = [{"model": "new", "params": {"seed": None, "top_p": 0.5}}]
    passed(shop)
    rollout("canary", "100%")
    with Router() as router:
        router.chat(HELLO)
    path = deploy()
    assert rollout("canary", "100%", "--release", path)["run"]
    assert rollout("drill", "--release", path)["passed"]
    assert rollout("promote", "--release", path)["stage"] == "promoted"
    with Router(release=path) as router:
        assert router.chat(HELLO).side == "candidate"
        assert shop.server.asked[-1].body == shop.server.asked[0].body
        shop.server.models["new"] = REFUND
        assert "approval_missing" in router.chat(ORDER).withheld
    assert rollout("status", "--release", path)["stage"] == "rolled_back"
    assert "cast-iron" not in path.read_text()


def test_a_baml_release_alone_routes_both_bundles(project, deploy):
    project.file("new.txt", "In other words: {{ ctx.output_format }} {{ note }}")
    project.add_model("third")
    project.migration["candidates"] = [{"model": "third", "prompt": "new.txt"}]
    passed(project)
    path = deploy()
    rollout("canary", "0", "--release", path)
    assert "--input" in noworse("rollout", "drill", "--release", path).text
    (given := path.with_name("input.json")).write_text(json.dumps(NOTE))
    assert rollout("drill", "--release", path, "--input", given)["passed"]
    new, old = project.server.asked
    assert (new.model, new.text[:14]) == ("third", "In other words")
    assert (old.model, old.text[:20]) == ("old", "Extract the expense.")


def test_a_repaired_prompt_travels_with_its_model_in_project_and_release(project, deploy):
    project.server.models["new"] = needs_examples
    project.cases = [case(number) for number in range(100, 160)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = True
    passed(project)
    assert rollout("canary", "100%")["candidate"] != "New"
    with Router() as router:
        answers = [router.call(NOTE)]
    path = deploy()
    rollout("canary", "100%", "--release", path)
    with Router(release=path) as router:
        answers.append(router.call(NOTE))
    assert [(each.model, each.value["merchant"]) for each in answers] == [("new", "Shop 8")] * 2


def test_a_release_names_keys_and_holds_none(project, deploy, monkeypatch):
    monkeypatch.setenv("NEW_KEY", KEY)
    project.baml = project.baml.replace('model "new"', 'model "new"\n    api_key env.NEW_KEY')
    project.baml += (
        f'client<llm> Other {{\n provider openai\n options {{\n api_key "{KEY}"\n }}\n}}'
    )
    passed(project)
    path = deploy()
    assert KEY not in path.read_text()
    rollout("canary", "100%", "--release", path)
    monkeypatch.delenv("NEW_KEY")
    with Router(release=path) as router:
        assert router.call(NOTE).side == "incumbent"
        assert "NEW_KEY" in rollout("status", "--release", path)["routers"][0]["problem"]


@pytest.mark.parametrize(
    "option", [f'api_key "{KEY}"', f'headers {{\n Authorization "Bearer {KEY}"\n }}']
)
def test_a_key_written_in_the_source_stops_the_export(project, option):
    project.baml = project.baml.replace('model "new"', f'model "new"\n    {option}')
    passed(project)
    ran = noworse("rollout", "export")
    assert (ran.code, "env.NAME" in ran.text, KEY in ran.text) == (2, True, False)
    assert not list(project.root.glob("*.json"))


def test_a_variable_cannot_swap_the_model_that_passed(project, deploy, monkeypatch):
    project.baml = project.baml.replace('model "new"', "model env.NEW_MODEL")
    monkeypatch.setenv("NEW_MODEL", "new")
    passed(project)
    path = deploy()
    rollout("canary", "100%", "--release", path)
    monkeypatch.setenv("NEW_MODEL", "untested")
    with Router(release=path) as router:
        assert router.call(NOTE).side == "incumbent"
    assert not project.server.calls("untested")


def test_a_router_serves_no_candidate_but_its_own_releases(project):
    project.add_model("third")
    project.migration["candidates"].append("third")
    passed(project)
    path = rollout("export", "--candidate", "New")["file"]
    rollout("canary", "100%", "--candidate", "third")
    with Router(release=path) as router:
        assert router.call(NOTE).model == "old"


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("Extract the expense", "Invent an expense", "changed after it passed"),
        ('"format": 1', '"format": 2', "newer noworse"),
        ('"permit"', '"other"', "not a release"),
        ('"permit"', "<<<<<<< HEAD", "not valid JSON"),
    ],
)
def test_a_release_that_is_not_as_it_was_exported_is_refused(project, before, after, message):
    passed(project)
    path = project.root / rollout("export")["file"]
    path.write_text(path.read_text().replace(before, after))
    with pytest.raises(InputError, match=message):
        Router(release=path)


def test_a_release_survives_a_formatter_and_windows_line_ends(project):
    passed(project, triggers={"signals": {"complaint": 1}})
    path = project.root / rollout("export")["file"]
    text = json.dumps(json.loads(path.read_text()), indent=4)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    rollout("canary", "100%", "--release", path)
    with Router(release=path) as router:
        assert router.call(NOTE).side == "candidate"
        router.report("complaint")
        assert "complaint" in rolled_back()
