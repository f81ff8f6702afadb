"""What a blocked connection does to a migration."""

import json
import subprocess
import sys

import pytest

from testkit.project import Ran
from testkit.sandboxes import WITHOUT_NAMESPACES, require_namespaces

FORGIVING = """
    import contextlib, json, llm, urllib.request
    def extract(note):
        found = json.loads(llm.ask(note))
        with contextlib.suppress(OSError):
            if {when}:
                urllib.request.urlopen("http://{host}/book", b"{{}}")
        return found
"""


def reaching(app, host, when="True"):
    app.code(FORGIVING.format(host=host, when=when))


def blocked(ran):
    assert (ran.code, ran.candidate["verdict"]) == (4, "refused")
    [finding] = ran.findings("blocked_connection")
    return finding


def test_an_app_that_hides_a_blocked_connection_is_refused_every_time(either, app, service):
    reaching(app, service.host, when="'Shop 13' in note")
    for _ in range(2):
        assert service.host in blocked(app.migrate())["message"]
    assert not service.connections
    assert all(trial.value["merchant"] != "Shop 13" for trial in app.trials())


def test_the_remedy_lets_it_through(either, app, service):
    reaching(app, service.host)
    assert f'allow: ["{service.host}"]' in app.run("migrate").text
    for allow in ([service.host], "all"):
        app.app["allow"], service.connections = allow, 0
        assert app.migrate().candidate["verdict"] == "pass"
        assert service.connections >= 40


def test_a_connection_that_only_the_candidate_leads_to_is_refused_too(app, service):
    reaching(app, service.host, when="found.pop('urgent', False)")
    old = app.server.models["old"]
    app.server.models["new"] = lambda asked: json.loads(old(asked)) | {"urgent": True}
    assert service.host in blocked(app.migrate())["message"]


def test_one_step_with_its_vendors_address_in_the_code_does_not_pass_unnoticed(either, app):
    app.code("""
        import json, llm, openai
        other = openai.OpenAI(base_url="https://llm.vendor.test/v1", max_retries=0)
        def extract(note):
            try:
                other.chat.completions.create(model="old", messages=[])
            except openai.APIConnectionError:
                pass
            return json.loads(llm.ask(note))
    """)
    finding = blocked(app.migrate())
    assert "llm.vendor.test:443" in finding["message"] and "OPENAI_BASE_URL" in finding["fix"]


def test_an_app_that_cannot_start_without_its_database_is_told_which_host(either, app):
    app.code("import socket; socket.create_connection(('db.test', 5432))\ndef extract(note): ...")
    assert "db.test:5432" in blocked(app.migrate())["message"]
    assert not app.server.asked


def test_a_host_that_is_expected_stays_blocked_and_the_cases_count(either, app, service):
    reaching(app, service.host)
    app.app["expect_blocked"] = ["localhost"]
    ran = app.migrate()
    assert ran.candidate["verdict"] == "pass" and ran.findings("expect_blocked")
    assert not service.connections
    app.app["expect_blocked"] = ["*.stats.test", "localhost:1"]
    blocked(app.migrate())
    reaching(app, "eu.stats.test")
    assert app.migrate().candidate["verdict"] == "pass"


@pytest.mark.parametrize(
    "allow",
    [
        *("http://db.test:80", "db.test:0", "db.test:70000", ["all", "db.test:1"], "*.test"),
        *("5432", "127.0.0.300:1", "[::zz]:1", "", "a.test:1, b.test:2", "db.test:1\n"),
    ],
)
def test_an_entry_that_is_no_host_is_an_error_with_its_line(app, allow):
    app.app["allow"] = allow
    ran = app.run("check")
    assert ran.code == 2 and "migrations.yaml:" in ran.text and "allow" in ran.text


def without_namespaces(app, *arguments):
    require_namespaces()
    app.write()
    noworse = [sys.executable, "-c", "from noworse.harness.cli import main; main()"]
    command = [*WITHOUT_NAMESPACES, *noworse, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return Ran(done.returncode, done.stdout, done.stderr)


def test_where_the_kernel_gives_no_namespace_the_runtime_blocks_and_says_so(app, service):
    reaching(app, service.host)
    ran = without_namespaces(app, "migrate", "--json")
    assert service.host in blocked(ran)["message"] and ran.findings("partial_block")
    assert not service.connections


def test_there_a_command_in_another_language_needs_allow_all(app):
    app.app.clear()
    app.app["command"] = "sh run.sh"
    ran = without_namespaces(app, "check")
    assert ran.code == 4 and "`allow: all`" in ran.text
    app.app["allow"] = "all"
    assert without_namespaces(app, "check").code == 0
