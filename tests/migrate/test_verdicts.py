from tests.support.project import right, wrong_on
from tests.support.server import Say


def test_an_equal_candidate_passes_and_is_recommended(project):
    ran = project.migrate()
    assert (ran.code, ran.migration["verdict"], ran.migration["recommended"]) == (0, "pass", "New")
    assert ran.candidate["accuracy"] == ran.migration["incumbent"]["accuracy"] == 1
    assert ran.candidate["calls"] == len(project.server.calls("new"))


def test_a_less_accurate_candidate_fails(project):
    project.server.models["new"] = wrong_on(lambda number: number % 2)
    ran = project.migrate()
    assert (ran.code, ran.migration["recommended"]) == (1, None)
    assert ran.check("accuracy_drop")["verdict"] == "fail"


def test_a_slower_candidate_fails(project):
    project.migration["budget"]["p95_ratio"] = 1.5
    project.server.models["new"] = lambda asked: Say(right(asked), delay=0.6)
    assert project.migrate().check("p95_ratio")["verdict"] == "fail"
