"""The migrations that `init --from` makes of a log."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from noworse.logs.constant_text import ConstantText
from testkit.project import noworse
from testkit.server import Call
from tests.init.from_logs import FORMAT, migrate, migrations, request, start
from tests.init.log_layouts import LOGS, SORT, vercel
from tests.logs.entries import TOOLS


def generation(request):
    return {"type": "GENERATION", "traceId": "t", "model": "gpt-4o", "input": request}


pytestmark = pytest.mark.usefixtures("empty_folder")


def test_a_site_keeps_the_responses_api():
    start([LOGS["openai responses"]("a")])
    assert migrations()["sort_ticket_into"]["chat"]["api"] == "responses"


def test_a_model_that_vertex_names_by_its_path_is_found():
    start([request("a", model="projects/p/locations/eu/publishers/google/models/gemini-2.5-pro")])
    assert migrations()["sort_ticket_into"]["incumbent"] == "vertex_ai/gemini-2.5-pro"


@pytest.mark.parametrize(("calls", "named"), [(1, False), (2, True)])
def test_a_span_within_one_that_was_read_is_no_uncovered_call_site(calls, named):
    inner = vercel("generateObject.doGenerate")
    ran = start([*[inner] * calls, LOGS["vercel generateObject"]("a")])
    assert ("No migration covers" in ran.text) == named


def test_each_call_site_is_sent_again_as_it_was_logged(server):
    facts = (
        "You check claims. Today is 2027-01-{0:02}, as you know.\n<doc>Fact {0}</doc>\nBe brief."
    )
    sites = [
        [request(f"T{n}", response_format=FORMAT, temperature=0.2) for n in range(70)],
        [request(f"C{n}", facts.format(n), response_format=FORMAT) for n in range(69)],
        [request(f"O{n}", "You handle orders.", tools=TOOLS) for n in range(68)],
    ]
    start(each for site in sites for each in site)
    assert list(migrations()) == ["sort_ticket_into", "check_claims_today", "handle_orders"]

    def reply(asked):
        calls = asked.body.get("tools") and not asked.exchanges
        return Call("get_order", {}) if calls else {"urgent": True}

    result = migrate(server, reply).json["migrations"]
    reasons = [each["candidates"][0]["reasons"][0] for each in result]
    assert ["agree on 100.0%" in reason for reason in reasons] == [True] * 3
    keys = ("messages", "tools", "response_format", "temperature")
    sent = [[asked.body.get(key) for key in keys] for asked in server.calls("gpt-4o")]
    assert all([each.get(key) for key in keys] in sent for site in sites for each in site)


def test_a_call_site_without_a_migration_is_named_in_the_verdict(server):
    searches = [request("News?", tools=[{"type": "web_search"}])]
    others = [request("Hi", "Greet the guest.")]
    ran = start(
        [*(request(f"T{n}", response_format=FORMAT) for n in range(70)), *searches, *others]
    )
    assert "vendor's own search" in ran.text
    spec = yaml.safe_load(Path("migrations.yaml").read_text())
    del spec["migrations"]["greet_guest"]
    Path("migrations.yaml").write_text(yaml.safe_dump(spec))
    result = migrate(server, {"urgent": True})
    assert set(result.migration["uncovered_call_sites"]) == {"greet_guest", "unread"}
    assert "No migration covers the call sites `greet_guest`, `unread`" in noworse("report").text


@pytest.mark.parametrize(
    ("systems", "sites"),
    [
        (
            [f"You are a helpful assistant.\n{job}" for job in ("Translate it.", "Rate the mood.")],
            2,
        ),
        ([f"Today is 2027-01-0{day}. {SORT} {SORT}" for day in (1, 2)], 1),
        ([f"Answer from the passages.\n{f'word{n} ' * 99}" for n in range(20)], 1),
        ([f"{f'word{n} ' * 99}\nAnswer from the passages." for n in range(20)], 1),
    ],
)
def test_prompts_are_one_site_if_only_their_values_differ(systems, sites):
    start(request(f"Q{n}", system) for system in systems for n in range(4))
    assert len(migrations()) == sites


def test_prompts_in_the_users_message_are_told_apart():
    start(
        request(f"{job}: text {n}", None)
        for job in ("Summarize", "Say in German")
        for n in range(5)
    )
    assert list(migrations()) == ["summarize", "say_german"]


def test_a_secret_in_a_prompt_reaches_no_file():
    key = "sk-proj-" + "aB3dE9fG" * 6
    start([request("Mail jo@acme.com", f"You serve ann@acme.com. Use {key} for the service.")])
    written = [p for p in Path().rglob("*") if p.is_file() and p.name != "log.jsonl"]
    assert not [p for p in written if "acme" in p.read_text() or key in p.read_text()]
    assert noworse("check").code != 2


def test_a_log_without_models_needs_one_named():
    entries = [{"messages": request("Hi")["messages"]}]
    assert "--model" in start(entries).err
    assert sorted(p.name for p in Path().iterdir()) == [".env", "log.jsonl"]
    start(entries, "--model", "gpt-4o")
    assert migrations()["sort_ticket_into"]["incumbent"] == "openai/gpt-4o"


def test_a_site_with_a_broken_schema_does_not_stop_the_others():
    broken = {"type": "json_schema", "json_schema": {"schema": {"type": 7}}}
    ran = start([request("a"), request("b", "Count it.", response_format=broken)])
    assert (list(migrations()), "No migration covers `count`" in ran.text) == (
        ["sort_ticket_into"],
        True,
    )


def test_an_agent_whose_tools_were_not_logged_is_not_run_without_them():
    first = request("Where is it?", "You handle orders.")
    call = {"id": "1", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
    turn = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Sent"}]
    later = first | {"messages": first["messages"] + turn}
    ran = start(map(generation, [first, later, request("a")]))
    assert list(migrations()) == ["sort_ticket_into"]
    assert "No migration covers `handle_orders`" in ran.text


def test_a_setting_that_is_not_carried_over_is_named():
    config = {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}
    assert "thinkingConfig" in start([LOGS["gemini"]("a") | config]).text


def test_a_project_is_never_overwritten():
    start([request("a")])
    assert start([request("b")]).code == 2


@given(st.lists(st.text("ab \n", min_size=1, max_size=60), min_size=2, max_size=5))
def test_the_constant_text_stands_in_every_text_that_it_took(texts):
    constant = ConstantText(texts[0])
    taken = [texts[0], *filter(constant.absorb, texts[1:])]
    assert all(map(constant.stands_in, taken))
