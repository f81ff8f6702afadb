"""A stored conversation is reused only while the validator would answer it the same."""

import pytest

CHECK = """
from pathlib import Path
import reuse_cap

def check(arguments):
    most = min(reuse_cap.CAP, int(Path("most.txt").read_text()))
    return f"At most {most}." if arguments["amount_cents"] > most else None
"""


@pytest.mark.parametrize(("file", "text"), [("reuse_cap.py", "CAP = {}"), ("most.txt", "{}")])
def test_an_edit_behind_a_validator_runs_anew_the_cases_that_it_changes(shop, file, text):
    shop.keep("eligible", 15)
    shop.file("reuse_check.py", CHECK)
    shop.file("reuse_cap.py", "CAP = 10**9")
    shop.file("most.txt", "1000000000")
    shop.migration["tools"]["issue_refund"]["validator"] = "reuse_check:check"
    bundle = shop.migrate("--exhaustive").candidate["bundle"]

    def told_after(most):
        shop.file(file, text.format(most))
        shop.server.asked.clear()
        assert shop.migrate("--exhaustive").candidate["bundle"] == bundle
        return "".join(str(each.body) for each in shop.server.asked)

    assert not told_after(99999999)
    assert "At most 1." in told_after(1)
    assert not told_after(1)
    assert "At most 22." in told_after(22)
    assert told_after(999999)
