"""What the model was sent is sent again: passages in the prompt, and the agent after a hand-off."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.core.trials import Outcome, Trial, Turn
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from noworse.testgen.corpus.system_prompt import own_system, sends_prompt, system_texts
from testkit.project import noworse
from testkit.server import Call
from tests.logs.entries import reasons, user

INTRO, OUTRO = "You check claims against the passages.", "Say whether the claim holds."
VERDICT = {"type": "object", "properties": {"holds": {"type": "boolean"}}, "required": ["holds"]}
PROMPTS = {
    "after": (f"{INTRO}\n{OUTRO}\n", [f"{INTRO}\n{OUTRO}\n\nPASSAGE"]),
    "before": (f"{INTRO}\n{OUTRO}\n", [f"PASSAGE\n{INTRO}\n{OUTRO}"]),
    "between": (f"{INTRO}\n\n{OUTRO}\n", [f"{INTRO}\n<doc>PASSAGE</doc>\n\n{OUTRO}"]),
    "placeholder": (f"{INTRO} Read: {{context}} {OUTRO}", [f"{INTRO} Read: PASSAGE {OUTRO}"]),
    "own message": (f"{INTRO}\n{OUTRO}", [f"{INTRO}\n{OUTRO}", "PASSAGE"]),
}


def system(text):
    return {"role": "system", "content": text}


def passage(number):
    return f"Fact {number} is {'true' if number % 2 else 'false'}."


def checks(texts, count):
    return [
        [*(system(t.replace("PASSAGE", passage(n))) for t in texts), user(f"Claim {n}")]
        for n in range(count)
    ]


def reads(asked):
    return json.dumps({"holds": "is true." in asked.text})


def compare(project, old, new, **chat):
    project.add_model("agent", old)
    project.add_model("new", new)
    project.migration["chat"] = {"system": "system.md", **chat}
    project.migration["candidates"] = ["new"]


def sent_to(project, model):
    return [asked.body for asked in project.server.asked if asked.model == model]


def fact_checker(chat, place, new, count):
    prompt, logged = PROMPTS[place]
    chat.project.file("system.md", prompt)
    chat.project.file("schema.json", json.dumps(VERDICT))
    compare(chat.project, reads, new, schema="schema.json")
    requests = checks(logged, count)
    assert chat.report([{"messages": each} for each in requests])["added"] == count
    return requests


@pytest.mark.parametrize(("new", "code"), [('{"holds": false}', 3), (reads, 0)])
def test_a_candidate_that_denies_every_claim_does_not_pass(chat, new, code):
    chat.project.cases = [
        {"input": f"No passage {n}", "expect": {"holds": False}} for n in range(40)
    ]
    fact_checker(chat, "after", new, 120)
    assert noworse("migrate").code == code


@pytest.mark.parametrize("place", PROMPTS)
def test_passages_keep_their_place_in_todays_prompt_and_in_a_new_one(chat, place):
    requests = fact_checker(chat, place, reads, 2)
    chat.project.file("new.md", PROMPTS[place][0].replace("claims", "each claim"))
    chat.project.migration["candidates"] = [{"model": "new", "prompt": "new.md"}]
    chat.project.run("harvest")
    repaired = json.loads(json.dumps(requests).replace("claims", "each claim"))
    for model, expected in (("agent", requests), ("new", repaired)):
        sent = {json.dumps(body["messages"]) for body in sent_to(chat.project, model)}
        assert sent == set(map(json.dumps, expected))


@pytest.mark.parametrize("place", PROMPTS)
def test_a_demonstration_shows_the_passage_that_its_answer_rests_on(chat, place):
    fact_checker(chat, place, reads, 2)
    (plan,) = make_plans(load_workspace(chat.project.write()), Selection())
    bundle = plan.candidates[0].bundle
    trial = Trial(Outcome.ANSWERED, (Turn((), "yes"),), 0)
    asked, _ = plan.task.prompt_form(bundle).messages(bundle.prompt, plan.cases[1], trial)
    assert asked["role"] == "user"
    assert passage(1) in asked["content"]
    assert asked["content"].endswith("Claim 1")
    assert INTRO not in asked["content"]


def test_a_prompt_that_leaves_no_place_for_the_passages_is_refused(chat):
    fact_checker(chat, "placeholder", reads, 2)
    (plan,) = make_plans(load_workspace(chat.project.write()), Selection())
    assert "`context`" in plan.task.prompt_form(plan.candidates[0].bundle).fault(INTRO)
    chat.project.file("new.md", INTRO)
    chat.project.migration["candidates"] = [{"model": "new", "prompt": "new.md"}]
    assert "`input.context` would not reach" in chat.project.run("migrate").err


def test_a_prompt_that_no_case_would_send_cannot_pass(chat):
    chat.run([{"messages": each} for each in checks(["Other rules. PASSAGE"], 40)])
    chat.project.file("new.md", "Never tried.")
    chat.project.migration["candidates"] = [{"model": "agent", "prompt": "new.md"}]
    ran = chat.project.migrate()
    assert (ran.code, len(ran.findings("unsent_prompt"))) == (4, 1)


LINES = st.lists(
    st.sampled_from(["a", "b b", "", " c", "{x}", "{{ y }}.", '"\\', "---"]), max_size=6
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(LINES, LINES, st.lists(LINES, max_size=7))
def test_whatever_was_sent_is_sent_again(lines, other, inserted):
    prompt = "\n".join(["Rules", *lines])
    pairs = zip(prompt.split("\n"), [*inserted, *[[]] * 7], strict=False)
    mixed = "\n".join(text for line, more in pairs for text in (line, *more))
    for texts in ([mixed], ["\n".join(["z", *other])], [mixed, "z"]):
        again = system_texts(prompt, own := own_system(texts, prompt))
        assert [text.strip() for text in again] == [text.strip() for text in texts]
        assert sends_prompt(own) or texts[0].startswith("z") or "{" in prompt


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TRIAGE, SEATS = [tool("transfer_to_seats")], [tool("book", seat={"type": "string"})]
HAND_OFF = [
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {
                "id": "call_1",
                "type": "function",
                "function": {"name": "transfer_to_seats", "arguments": "{}"},
            }
        ],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": '{"assistant": "Seats"}'},
]


def journey(number):
    wish = user(f"I want seat {number}A")
    return [
        {"model": "m", "messages": [system("Route the customer."), wish], "tools": TRIAGE},
        {"model": "m", "messages": [system("Book seats."), wish, *HAND_OFF], "tools": SEATS},
    ]


def airline(seat=None):
    def reply(asked):
        if asked.body["tools"] == TRIAGE:
            return Call("transfer_to_seats")
        if asked.exchanges[1:]:
            return "Your seat is booked now."
        return Call("book", {"seat": seat or asked.body["messages"][1]["content"].split()[-1]})

    return reply


@pytest.fixture
def two_agents(chat):
    chat.project.file("system.md", "Route the customer.")
    chat.project.file("tools.json", json.dumps(TRIAGE))
    chat.project.migration["tools"] = {
        "transfer_to_seats": {"final": True},
        "book": {"result": "booked"},
    }
    compare(chat.project, airline(), airline(), tools="tools.json")
    return chat


@pytest.mark.parametrize(("seat", "code"), [("99Z", 3), (None, 0)])
def test_a_candidate_that_books_the_wrong_seat_after_a_hand_off_does_not_pass(
    two_agents, seat, code
):
    two_agents.project.server.models["new"] = airline(seat)
    routed = {"calls": ["transfer_to_seats"]}
    two_agents.project.cases = [{"input": f"A seat {n}", "expect": routed} for n in range(40)]
    report = two_agents.report([request for n in range(40) for request in journey(n)])
    assert (report["added"], report["duplicates"]) == (80, 0)
    assert noworse("migrate").code == code


def test_each_agent_is_sent_what_it_was_sent(two_agents):
    two_agents.run(journey(1))
    noworse("harvest")
    sent = [(body["messages"], body["tools"]) for body in sent_to(two_agents.project, "agent")]
    assert all((request["messages"], request["tools"]) in sent for request in journey(1))


def test_a_hand_off_is_skipped_if_the_log_lacks_the_tools(two_agents):
    report = two_agents.report([{"messages": request["messages"]} for request in journey(1)])
    assert report["added"] == 1
    assert "whose tools the log does not hold" in next(iter(reasons(report)))
