import json

import pytest

from testkit.project import noworse, number_in, right, wrong_on
from testkit.refund_agent import instead_of
from testkit.server import Call, error
from tests.review.helpers import directions, failing, harvest, listed, reviewing, saved


def triage(case_id, bucket, *options):
    return noworse("triage", case_id, "--bucket", bucket, *options)


@pytest.fixture
def broken(project, server):
    """A gate run in which the candidate broke the labelled case `c3`."""
    project.cases = project.cases[:12]
    server.models["new"] = wrong_on(lambda number: number == 3)
    project.migrate("--exhaustive")
    return project


class TestBucketA:
    def test_the_side_that_passed_gives_the_label_with_full_provenance(self, logs, server):
        server.models["new"] = lambda asked: "No idea" if number_in(asked) == 3 else right(asked)
        harvest(logs)
        assert triage("c3", "A", "--owner", "billing").code == 0
        record = saved(logs)["c3"]
        assert record.pop("discovered_on") == record.pop("last_failed_on")
        assert record == logs.cases[3] | {
            "expect": {"merchant": "Shop 3", "total": 3.5, "tax": None},
            "provenance": "differential-run",
            "provenance_ref": "harvest: old -> new",
            "models_seen_failing": ["new"],
            "models_seen_passing": ["old"],
            "bucket": "A",
            "owner": "billing",
        }
        assert (directions(listed()), failing()) == ({}, ["c3"])

    def test_where_neither_side_failed_it_says_which_option_gives_the_label(self, one):
        ran = triage("c3", "A")
        assert ran.code == 2
        assert "--accept old|new|both" in ran.text
        assert triage("c3", "A", "--accept", "new").code == 0
        assert failing("Old") == ["c3"]

    def test_a_review_gives_the_label(self, one):
        with reviewing() as visitor:
            visitor.reject_all_with("Nowhere")
        assert triage("c3", "A", "--critical", "--incident", "INC-4").code == 0
        record = saved(one)["c3"]
        assert (record["expect"]["merchant"], record["critical"]) == ("Shop 3", True)
        assert (record["provenance"], record["incident_ref"]) == ("incident", "INC-4")

    @pytest.mark.parametrize(
        ("label", "complaint"),
        [
            (["--expect", "{total: 3"], "JSON"),
            (["--expect", '{"total": "much"}'], "much"),
            (["--expect", '{"totl": 3}'], "total"),
            (["--assert", "this.total > 1 and this.total < 0"], "No value of the type"),
            (["--accept", "old", "--expect", "{}"], "twice"),
        ],
    )
    def test_a_bad_label_changes_nothing(self, one, label, complaint):
        ran = triage("c3", "A", *label)
        assert ran.code == 2
        assert complaint in ran.text
        assert list(saved(one).values()) == one.cases
        assert directions(listed()) == {"c3": "differs"}

    @pytest.mark.parametrize(
        ("name", "text"),
        [
            ("cases.csv", "id,note\r\nc1,Paid at Shop 1\r\nc3,Paid at Shop 3\r\n"),
            ("cases.yaml", "# Keep me\n- input: {note: Paid at Shop 3} # and me\n  id: c3\n"),
        ],
    )
    def test_a_file_keeps_its_format_and_comments(self, logs, server, name, text):
        path, logs.migration["corpus"] = logs.file(name, text), name
        server.models["new"] = wrong_on(lambda number: number == 3)
        harvest(logs)
        assert triage("c3", "A", "--accept", "both").code == 0
        after = path.read_bytes().decode()
        assert all(line in after for line in text.splitlines())
        merchant = noworse("migrate", "--json").candidate["requirements"]["merchant"]
        assert merchant["met"] == merchant["applied"] > 0


class TestBucketB:
    def test_the_label_is_widened_and_the_rewrite_is_recorded(self, broken):
        assert triage("c3", "B").code == 0
        record = saved(broken)["c3"]
        assert (record["expect"], record["bucket"]) == (broken.cases[3]["expect"], "B")
        assert failing() == failing("Old") == []
        log = (broken.root / "corpus/CHANGELOG.expense.md").read_text()
        was, now = log.split("was:")[1].split("now:")
        assert "rewrote `c3`" in log
        assert "Nowhere" in now
        assert "Nowhere" not in was

    def test_it_can_be_rewritten_to_the_property_that_matters(self, broken):
        assert triage("c3", "B", "--assert", "this.total == 3.5").code == 0
        assert "expect" not in saved(broken)["c3"]
        assert failing() == []

    @pytest.mark.parametrize(
        "label", [("--expect", "{}"), ("--assert", "true"), ("--assert", "this.total is number")]
    )
    def test_making_it_vacuous_is_refused(self, broken, label):
        ran = triage("c3", "B", *label)
        assert ran.code == 2
        assert "vacuous" in ran.text
        assert list(saved(broken).values()) == broken.cases
        assert not (broken.root / "corpus/CHANGELOG.expense.md").exists()

    def test_an_edit_by_hand_is_recorded_unless_it_deleted_or_emptied_the_case(self, broken):
        harvest(broken, "--all")
        bare = {key: value for key, value in broken.cases.pop(3).items() if key != "expect"}
        assert "was deleted" in broken.run("triage", "c3", "--bucket", "B").text
        broken.cases.append(bare)
        assert "vacuous" in broken.run("triage", "c3", "--bucket", "B").text
        bare["expect"] = {"total": 3.5}
        assert broken.run("triage", "c3", "--bucket", "B").code == 0
        assert saved(broken)["c3"]["expect"] == {"total": 3.5}
        assert "Shop 3" in (broken.root / "corpus/CHANGELOG.expense.md").read_text()

    def test_a_failure_under_the_old_label_leaves_the_history(self, broken):
        noworse("history", "--write")
        assert saved(broken)["c3"]["models_seen_failing"] == ["new"]
        triage("c3", "B")
        noworse("history", "--write")
        assert not saved(broken)["c3"].keys() & {"models_seen_failing", "last_failed_on"}


class TestBucketC:
    def test_no_case_is_added_and_a_reproduction_is_written_without_the_key(self, logs, server):
        logs.cases[0]["id"] = "../up"
        logs.file(".env", "KEY=sk-very-secret")
        logs.add_model(
            "picky", error(400, "Unsupported: temperature, sk-very-secret"), api_key_env="KEY"
        )
        logs.migration["candidates"] = ["picky"]
        harvest(logs)
        assert triage("../up", "C").code == 0
        [path] = (logs.root / "reproductions").iterdir()
        written = json.loads(path.read_text())
        assert (written["input"], written["bundle"]["params"]["temperature"]) == (
            logs.cases[0]["input"],
            0,
        )
        assert "Unsupported: temperature" in written["observed"]["error"]
        assert "sk-very-secret" not in path.read_text()
        assert list(saved(logs).values()) == logs.cases
        assert directions(harvest(logs)) == {}


def test_a_disagreement_is_in_exactly_one_bucket(one):
    assert triage("c3", "A", "--accept", "old").code == triage("c3", "a").code == 0
    for other in "BC":
        assert "already in bucket A" in triage("c3", other).text


def test_an_unknown_id_or_a_case_that_both_answer_alike_is_refused(one):
    assert "Did you mean `c3`?" in triage("C3", "A").text
    assert triage("c4", "A", "--accept", "old").code == 2


@pytest.mark.parametrize(("accept", "broke"), [("old", ["eligible-0"]), ("both", [])])
@pytest.mark.parametrize("slip", ["stops early", "looks twice"])
def test_a_chats_label_tells_its_tool_calls_apart(shop, server, slip, accept, broke):
    [only] = shop.keep("eligible", 1)
    del only["expect"], only["forbid"]
    server.models["new"] = {
        "stops early": instead_of("issue_refund", lambda *_: "I will leave it at that."),
        "looks twice": instead_of(
            "issue_refund",
            lambda args, asked: (
                Call("get_order", {"order_id": args["order_id"]})
                if len(asked.exchanges) == 3
                else Call("issue_refund", args)
            ),
        ),
    }[slip]
    assert directions(harvest(shop)) == {"eligible-0": "differs"}
    ran = triage("eligible-0", "A", "--accept", accept)
    assert ran.code == 0, ran.text
    gated = noworse("migrate", "--json", "--exhaustive")
    assert (gated.migration["incumbent"]["accuracy"], gated.candidate["broke"]) == (1, broke)
