"""What a BAML client takes from the environment reaches no file and no output."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from noworse import Router
from noworse.core.bundles import Bundle
from testkit.project import noworse, right, wrong
from testkit.rollout import rollout
from testkit.server import ModelServer, error

SECRET = "wJalrXUtnFEMIK7MDENGbPxRfiCY"
OPTIONS = {
    "credential": "aws_secret_access_key env.VAULT",
    "any name": "tenant env.VAULT",
    "nested": "extra { tags [env.VAULT] }",
    "written out": f'aws_secret_access_key "{SECRET}"',
}


@pytest.fixture
def vault(monkeypatch):
    monkeypatch.setenv("VAULT", SECRET)


def give(project, option, model="old"):
    project.baml = project.baml.replace(f'model "{model}"', f'model "{model}"\n    {option}')


def holders(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return [p.name for p in files if p.suffix != ".baml" and SECRET.encode() in p.read_bytes()]


@pytest.mark.parametrize("option", OPTIONS.values(), ids=OPTIONS)
def test_a_secret_is_sent_but_never_written(project, server, vault, option):
    give(project, option)
    commands = ("pin", "migrate", "report --markdown r.md --junit r.xml", "rollout export")
    said = [project.run(*command.split()).text for command in commands]
    assert SECRET in json.dumps(server.calls("old")[0].body)
    assert "PASS" in said[1]
    assert (holders(project), SECRET in "".join(said)) == ([], False)


def test_an_error_that_repeats_a_secret_is_stored_without_it(project, server, vault):
    give(project, "tenant env.VAULT", "new")
    server.models["new"] = error(400, f"Unknown tenant {SECRET}")
    said = project.run("migrate").text
    assert ("Unknown tenant [key]" in said, holders(project)) == (True, [])


def test_a_plain_setting_from_the_environment_is_shown(project, monkeypatch):
    monkeypatch.setenv("EFFORT", "low")
    give(project, "reasoning_effort env.EFFORT", "new")
    assert 'reasoning_effort unset → "low"' in project.run("migrate").text


@pytest.mark.parametrize(("option", "code"), [("credential", "pinned"), ("any name", "pin_stale")])
def test_only_a_credential_may_change_under_a_pin(project, vault, monkeypatch, option, code):
    give(project, OPTIONS[option])
    project.run("pin")
    monkeypatch.setenv("VAULT", "another")
    assert project.migrate().findings(code)


def in_clear(bundle):
    """As release 0.1 wrote it."""
    del bundle["known_as"]
    bundle["params"]["tenant"] = SECRET
    return msgspec.convert(bundle, Bundle).digest


def test_an_old_pin_keeps_its_hash_and_loses_its_secret(project, server, vault):
    give(project, "tenant env.VAULT")
    project.run("pin")
    first, rows = (project.root / "pins/expense.jsonl").read_text().split("\n", 1)
    old_hash = in_clear((header := json.loads(first))["bundle"])
    project.file("pins/expense.jsonl", f"{json.dumps(header)}\n{rows}")
    server.asked.clear()
    ran = project.migrate("--fresh")
    assert (ran.migration["incumbent"]["bundle"], server.calls("old")) == (old_hash, [])
    assert (len(ran.findings("pin_secret")), holders(project)) == (1, [])
    again = project.migrate()
    assert (len(again.findings("pinned")), again.findings("pin_secret")) == (1, [])


@pytest.mark.parametrize("still_set", [True, False])
def test_an_old_store_keeps_its_runs_and_loses_its_secret(project, vault, monkeypatch, still_set):
    give(project, "tenant env.VAULT")
    run = project.migrate().json["run"]
    project.file(f".noworse/reports/{run}.html", SECRET)
    with closing(sqlite3.connect(".noworse/store.sqlite", isolation_level=None)) as store:
        result = json.loads(store.execute("SELECT result FROM runs").fetchone()[0])
        old_hash = in_clear(result["migrations"][0]["incumbent"]["bundle"])
        store.execute("UPDATE runs SET result = ?", [json.dumps(result).encode()])
        store.execute("DELETE FROM notes")
    if not still_set:
        monkeypatch.delenv("VAULT")
    ran = noworse("report", "--json", "--html", "page.html")
    assert (ran.migration["incumbent"]["bundle"], holders(project)) == (old_hash, [])
    monkeypatch.setenv("VAULT", SECRET)
    assert noworse("apply").code == 0


@pytest.mark.parametrize("option", OPTIONS.values(), ids=OPTIONS)
def test_a_secret_is_inherited_at_the_incumbents_server_and_sent_to_no_other(
    project, server, vault, option
):
    give(project, option)
    project.add_model("near")
    project.add_model("far")
    project.migration["candidates"] = ["near", "far"]
    with ModelServer() as other:
        other.models["far"], project.models["far"]["base_url"] = right, other.url
        ran = project.migrate()
    assert SECRET in json.dumps(server.calls("near")[0].body)
    assert (SECRET in json.dumps(other.asked[0].body), other.asked[0].body["max_tokens"]) == (
        False,
        200,
    )
    assert "holds a secret" in ran.findings("adapted")[0]["message"]


@pytest.mark.parametrize("name", ["key", "auth", "password", "X-Amz-Signature"])
def test_an_address_with_a_secret_is_not_exported(shop, name):
    shop.keep("eligible", 15)
    shop.models["new"]["base_url"] += f"?{name}={SECRET}"
    assert (shop.migrate().code, noworse("rollout", "export").code) == (0, 2)
    assert holders(shop) == ["migrations.yaml"]


def test_an_old_rollout_goes_on_and_loses_its_secret(project, vault):
    give(project, "tenant env.VAULT")
    project.migrate()
    rollout("canary", "1")
    with closing(sqlite3.connect(".noworse/live.sqlite", isolation_level=None)) as store:
        flag = json.loads(store.execute("SELECT flag FROM noworse_flags").fetchone()[0])
        in_clear(flag["pairing"]["incumbent"])
        store.execute("UPDATE noworse_flags SET flag = ?", [json.dumps(flag)])
    assert (rollout("status")["answered_by"], holders(project)) == (["New"], [])
    with Router() as router:
        assert router.call(project.cases[0]["input"]).side == "candidate"


def test_an_old_reproduction_loses_its_secret_and_text_from_logs_stays_out_of_git(
    project, server, vault
):
    give(project, "tenant env.VAULT", "new")
    server.models["new"] = wrong
    broken = project.migrate().candidate["broke"][0]
    path = Path(noworse("triage", broken, "--bucket", "C", "--json").json["file"])
    found = json.loads(path.read_text())
    in_clear(found["bundle"])
    path.write_text(json.dumps(found))
    project.file("reproductions/expense.log-1.json", json.dumps(found | {"case": "log-1"}))
    project.file("reproductions/notes.json", "[")
    project.migrate()
    assert (holders(project), json.loads(path.read_text())["input"]) == ([], found["input"])
    ignored = (path.parent / ".gitignore").read_text()
    assert ("log-1" in ignored, path.name in ignored) == (True, False)


@pytest.mark.parametrize(
    "params", [{"aws_secret_access_key": SECRET}, {"extra_body": {"api_key": SECRET}}]
)
def test_a_chat_takes_no_credential_as_a_parameter(shop, params):
    shop.migration["chat"]["params"] = params
    ran = shop.run("pin")
    assert (ran.code, SECRET in ran.text, holders(shop)) == (2, False, ["migrations.yaml"])
