"""What `init --from` must not lose or mix up in a log, nor leave where git would take it."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from noworse.logs.entries import RECORDED
from testkit.project import noworse
from tests.init.from_logs import FORMAT, migrate, migrations, request, start

CALL = {"id": "call_1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
ASKS = {"role": "assistant", "content": None, "tool_calls": [CALL]}

pytestmark = pytest.mark.usefixtures("empty_folder")


def followed_by(entry, *messages):
    return entry | {"messages": [*entry["messages"], *messages]}


def result(text):
    return {"role": "tool", "tool_call_id": "call_1", "content": text}


def tool(description="", **seat):
    arguments = {"type": "object", "properties": {"seat": {"type": "string", **seat}}}
    function = {"name": "search", "description": description, "parameters": arguments}
    return [{"type": "function", "function": function}]


def cases():
    lines = (line for p in Path("corpus").glob("*.jsonl") for line in p.read_text().splitlines())
    return list(map(json.loads, lines))


@pytest.mark.parametrize(
    ("after", "fields"),
    [
        (lambda text: [{"role": "system", "content": text}], {}),
        (lambda text: [{"role": "developer", "content": text}], {}),
        (lambda text: [ASKS, result(text)], {}),
        (lambda text: [ASKS, result("-"), {"role": "system", "content": text}], {"tools": tool()}),
    ],
)
def test_a_passage_after_the_users_message_is_sent_again(server, after, fields):
    asked = request("Is it urgent?", response_format=FORMAT, **fields)
    start(followed_by(asked, *after(f"Fact {n}")) for n in range(70))
    migrate(server, {"urgent": True})
    assert {each.last for each in server.calls("gpt-4o")} == {f"Fact {n}" for n in range(70)}


def test_a_recorded_prefill_is_skipped_and_named_in_the_verdict(server):
    whole = [request(f"T{n}", response_format=FORMAT, recorded_by=RECORDED) for n in range(70)]
    ran = start([*whole, followed_by(whole[0], {"role": "assistant", "content": "{"})])
    assert "a prefill" in ran.text
    verdict = migrate(server, {"urgent": True}).migration
    assert list(verdict["uncovered_call_sites"]) == ["sort_ticket_into_skipped_requests"]


def test_a_last_message_that_may_be_the_reply_is_reported():
    ran = start([followed_by(request("a"), {"role": "assistant", "content": "billing"})])
    assert "taken to be the reply" in ran.text


def test_each_model_of_a_prompt_is_the_incumbent_of_its_own_requests():
    counts = {"gpt-4o-mini": 20, "gpt-4o": 6, "gpt-4o-2024-08-06": 5, "gpt-4.1": 2}
    start(request(f"{m} {n}", model=m) for m, times in counts.items() for n in range(times))
    assert [each["incumbent"] for each in migrations().values()] == [
        "openai/gpt-4o-mini",
        "openai/gpt-4o",
    ]


def test_tools_that_are_filled_in_for_each_request_are_one_site():
    start(request(f"S{n}", tools=tool(enum=[f"{n}A"])) for n in range(5))
    assert len(migrations()) == 1
    own = [case["input"].get("tools") for case in cases()]
    assert own == [None, *(tool(enum=[f"{n}A"]) for n in range(1, 5))]


def test_git_takes_no_text_of_a_log_and_no_file_holds_its_key():
    subprocess.run(["git", "init", "-q"], check=True)
    key = "sk-proj-" + "aB3dE9fG" * 6
    system = "You assist Maria Gonzalez, who has been a customer for years, of 12 Elm Street."
    start([request("Hi", system, tools=tool(f"Use {key} for Maria"))])
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    taken = " ".join(n + Path(n).read_text() for n in listed.split() if n != "log.jsonl").lower()
    assert ("maria" in taken, "elm street" in taken) == (False, False)
    assert not [p for p in Path().glob("[!.]*/*") if key in p.read_text()]
    assert "tools" not in cases()[0]["input"]


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv", "rows.jsonl"])
def test_text_and_label_are_a_chats_input_and_expected_reply(server, name):
    pyarrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    rows = [{"text": f"t{n}", "label": f"T{n}"} for n in range(70)]
    parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    Path("rows.csv").write_text("text,label\n" + "".join(f"t{n},T{n}\n" for n in range(70)))
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    start([request("a")])
    spec = yaml.safe_load(Path("migrations.yaml").read_text())
    spec["migrations"]["sort_ticket_into"]["corpus"] = name
    Path("migrations.yaml").write_text(yaml.safe_dump(spec))
    assert migrate(server, lambda asked: asked.last.upper()).code == 0
    assert noworse("check").code == 0


def test_git_does_not_take_exported_pairs_of_logged_cases(server):
    subprocess.run(["git", "init", "-q"], check=True)
    start(request(f"T{n}") for n in range(70))
    spec = yaml.safe_load(Path("migrations.yaml").read_text())
    spec["migrations"]["sort_ticket_into"]["judge"] = {"rubric": "It is polite."}
    Path("migrations.yaml").write_text(yaml.safe_dump(spec))
    migrate(server, lambda asked: f"Thank you for {asked.last}, says {len(asked.model)}.")
    noworse("review", "--export", "pairs.jsonl")
    assert Path("pairs.jsonl").read_text()
    assert subprocess.run(["git", "check-ignore", "-q", "pairs.jsonl"], check=False).returncode == 0
