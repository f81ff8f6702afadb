from datetime import date, timedelta

from noworse.harness.rollout import deployments
from testkit.project import noworse
from testkit.rollout import passed, rollout


def ends(project, days):
    project.models["new"]["shutdown"] = date.today() + timedelta(days)


def test_a_candidate_past_its_shutdown_date_is_refused_and_never_called(project):
    ends(project, -1)
    ran = project.migrate()
    assert (ran.code, project.server.asked) == (4, [])
    assert "was due to shut down" in ran.candidate["reasons"][0]


def test_a_pass_unlocks_nothing_once_its_model_is_past_its_date(project):
    assert project.migrate().code == 0
    ends(project, -1)
    project.write()
    for command in (["apply", "expense"], ["rollout", "export"], ["rollout", "canary", "5%"]):
        ran = noworse(*command, "--candidate", "New")
        assert (ran.code, "was due to shut down" in ran.text) == (2, True), ran.text


def test_the_headline_of_a_pass_names_a_shutdown_that_is_near(project):
    ends(project, 30)
    shutdown = project.models["new"]["shutdown"]
    assert (
        f"within every budget. But its shutdown date is {shutdown}" in project.run("migrate").text
    )


def test_nor_does_a_release_that_was_exported_before_the_date(project, monkeypatch):
    ends(project, 200)
    passed(project)
    release = rollout("export")["file"]

    class Later(date):
        @classmethod
        def today(cls):
            return date.today() + timedelta(200)

    monkeypatch.setattr(deployments, "date", Later)
    ran = noworse("rollout", "canary", "5%", "--release", release)
    assert (ran.code, "no longer valid" in ran.text) == (2, True)
