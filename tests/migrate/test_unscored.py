"""Our own limits and an assertion's own outage: nobody's fault, and never a PASS."""

import json
import socket
import sqlite3
import urllib.request

import httpx
import pytest

from noworse import Router
from noworse.testgen.assertions.outages import is_outage
from testkit.project import number_in, right, wrong_on
from testkit.rollout import counted, passed, rollout, until
from testkit.server import Say, error

FIELDS = [f"f{n}" for n in range(10)]


def invoice(lines, asked):
    rows = [dict.fromkeys(FIELDS, n) for n in range(lines if number_in(asked) < 2 else 1)]
    return json.dumps({**json.loads(right(asked)), "lines": rows})


@pytest.fixture
def invoices(project):
    line = "".join(f"  {name} int\n" for name in FIELDS)
    project.baml = f"class Line {{\n{line}}}\n" + project.baml.replace("tax float?", "lines Line[]")
    project.cases = project.cases[:12]
    project.migration["budget"]["accuracy_drop"] = 0.5
    project.server.models.update(dict.fromkeys(("old", "new"), lambda asked: invoice(1, asked)))
    return project


def test_a_candidate_that_loses_the_lines_of_a_long_invoice_fails(invoices):
    invoices.cases[0]["critical"] = True
    invoices.cases[0]["expect"]["lines"] = [dict.fromkeys(FIELDS, n) for n in range(500)]
    invoices.server.models["old"] = lambda asked: invoice(500 - 499 * number_in(asked), asked)
    ran = invoices.migrate()
    assert (ran.code, ran.migration["incumbent"]["accuracy"]) == (1, 1.0)


def test_a_reply_past_our_limit_fails_nobody_passes_nobody_and_is_not_drawn_again(invoices):
    invoices.server.models["new"] = lambda asked: invoice(3000, asked)
    ran = invoices.migrate()
    assert (ran.code, ran.candidate["accuracy"], ran.candidate["errors"]) == (3, 1.0, 0)
    assert "noworse's own limit of 25,000 values" in ran.candidate["reasons"][0]
    invoices.server.asked.clear()
    assert (invoices.migrate().code, invoices.server.asked) == (3, [])


@pytest.mark.parametrize(
    "reply",
    [
        "[" * 100_000,
        '{"a":' * 100 + "1" + "}" * 100,
        '{"merchant": [' + '"a", ' * 30_000,
        '{"merchant": "Shop 1", "total": 1}\n' * 20_000,
        '{"merchant": "Shop 1",' + " \n" * 600_000,
        "Let me see. " * 90_000,
    ],
    ids=["open", "deep", "items", "objects", "white space", "words"],
)
def test_plain_garbage_past_our_limits_is_the_models_failure(project, reply):
    project.cases, project.server.models["new"] = project.cases[:10], reply
    project.migration["budget"]["cost_ratio"] = 1e9
    ran = project.migrate()
    assert (ran.code, list(ran.candidate["outcomes"])) == (1, ["unparseable"])


@pytest.mark.parametrize(
    "parts",
    ['[{"parts":' * 40 + "[]" + "}]" * 40, "[" + "{}," * 30_000 + "{}]"],
    ids=["deep", "alike"],
)
def test_a_whole_reply_past_our_limits_that_its_type_allows_is_not(project, parts):
    project.baml = project.baml.replace(
        "tax float?", "parts Part[]\n}\nclass Part {\n parts Part[]"
    )
    project.cases = project.cases[:10]
    project.server.models["new"] = f'{{"merchant": "Shop 1", "total": 1, "parts": {parts}}}'
    ran = project.migrate()
    assert (ran.code, list(ran.candidate["outcomes"])) == (3, ["unread"])


def test_the_router_reads_a_long_invoice_and_holds_a_longer_one_against_nobody(invoices):
    def billed_as_short(lines):
        """Or its cost would rightly end the canary."""
        return lambda asked: Say(invoice(lines, asked), usage=(10, 10))

    passed(invoices, triggers={"min_requests": 1})
    rollout("canary", "100%")
    with Router() as router:
        invoices.server.models["new"] = billed_as_short(500)
        assert len(router.call({"note": "Shop 1"}).value["lines"]) == 500
        until(lambda: counted("candidate"))
        invoices.server.models["new"] = billed_as_short(3000)
        assert router.call({"note": "Shop 1"}).withheld.startswith("unread")
    status = rollout("status")
    assert (status["stage"], status["counts"].get("malformed", 0)) == ("canary", 0)


RULE = """
import pathlib
calls = 0
def check(result, case):
    global calls
    calls += 1
    if pathlib.Path("down").exists() and (%s):
        raise TimeoutError("the checker took too long")
    return result["merchant"] != "Nowhere"
"""


def checked_by_python(project, down_when):
    module = f"checks_{project.root.name}"
    project.file(f"{module}.py", RULE % down_when)
    project.migration["assert"] = {"known": {"type": "python", "ref": f"{module}:check"}}
    return project.file("down", "")


def test_a_short_outage_of_an_assertion_is_tried_again_on_the_same_answer(project):
    checked_by_python(project, "calls % 20 == 0")
    ran = project.migrate()
    assert (ran.code, ran.candidate["accuracy"], ran.candidate["errors"]) == (0, 1.0, 0)


def test_a_lasting_outage_is_inconclusive_and_its_answers_are_scored_later(project):
    down = checked_by_python(project, "True")
    ran = project.migrate()
    assert (ran.code, "`known` had an outage" in ran.candidate["reasons"][0]) == (3, True)
    paid = len(project.server.asked)
    down.unlink()
    assert (paid, project.migrate().candidate["reused"]) == (80, 40)


def test_an_outage_on_the_bad_answers_alone_earns_no_pass(project):
    checked_by_python(project, 'result["merchant"] == "Nowhere"')
    draws = iter(range(10_000))
    project.server.models["new"] = wrong_on(lambda number: next(draws) == 5)
    assert project.migrate().code == 3


def raised(call):
    with pytest.raises(Exception) as caught:
        call()
    return caught.value


def test_outages_of_real_clients_are_told_from_other_errors(project):
    project.server.models.update(busy=error(503, "Busy"), bad=error(400, "Bad"))

    def post(model):
        httpx.post(project.server.url, json={"model": model}, trust_env=False).raise_for_status()

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert is_outage(raised(lambda: httpx.get(url, trust_env=False)))
        assert is_outage(raised(lambda: direct.open(url)))
    assert is_outage(raised(lambda: post("busy")))
    assert not is_outage(raised(lambda: post("bad")))
    assert not is_outage(raised(lambda: sqlite3.connect(":memory:").execute("SELEC 1")))
    assert not is_outage(KeyError("timeout"))
