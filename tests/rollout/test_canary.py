import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai.types.chat import ChatCompletionMessage
from openfeature import api
from openfeature.flag_evaluation import FlagResolutionDetails
from openfeature.provider.in_memory_provider import InMemoryFlag, InMemoryProvider

from noworse import InputError, Router, Unanswered
from testkit.project import noworse, wrong
from testkit.rollout import (
    HELLO,
    MONEY,
    ORDER,
    REFUND,
    approval,
    passed,
    rolled_back,
    rollout,
    settled,
    until,
)
from testkit.server import Call, Say, error
from tests.tasks.tool_classes import ASK, CLASSES, PAY, UNION

USERS = [f"user-{number}" for number in range(200)]
NOTE = {"note": "Paid 7.50 at Shop 7"}


def chosen(router):
    return {user for user in USERS if router.chat(HELLO, user=user).side == "candidate"}


def test_importing_the_router_loads_nothing_heavy():
    script = "import sys; from noworse import Router; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"aiohttp", "asyncio", "baml_py", "litellm", "pydantic", "z3"}


def test_before_any_rollout_the_incumbent_answers_and_needs_no_corpus(shop):
    shop.write()
    (shop.root / "corpus" / "cases.jsonl").unlink()
    with Router() as router:
        answer = router.chat(ORDER)
    assert (answer.side, answer.model, answer.calls[0].name) == ("incumbent", "old", "get_order")
    assert not shop.server.calls("new")


def test_a_share_of_users_is_sticky_and_a_wider_one_keeps_them(shop):
    passed(shop)
    with Router() as router, Router() as other:
        settled("canary", "20%")
        few = chosen(router)
        assert chosen(other) == few
        settled("canary", "0.6")
        many = chosen(router)
    assert 25 <= len(few) <= 55
    assert 100 <= len(many) <= 140
    assert few < many


def test_with_no_user_a_conversation_stays_with_one_model(shop):
    passed(shop)
    rollout("canary", "50%")
    with Router() as router:
        sides = set()
        for number in range(20):
            talk = [{"role": "user", "content": f"Hello {number}"}]
            first = router.chat(talk)
            assert router.chat([*talk, first.message, *HELLO]).side == first.side
            sides.add(first.side)
    assert sides == {"incumbent", "candidate"}


def test_the_candidates_own_prompt_travels_with_it(shop):
    shop.file("prompts/new.md", "The candidate's own words.")
    shop.migration["candidates"] = [{"model": "new", "prompt": "prompts/new.md"}]
    passed(shop)
    with Router() as router:
        settled("canary", "1")
        router.chat(HELLO)
        settled("rollback")
        router.chat(HELLO)
    new, old = shop.server.asked
    assert (new.model, new.messages[0]) == ("new", ("system", "The candidate's own words."))
    assert (old.model, old.messages[0][1]) == ("old", (shop.root / "prompts/refund.md").read_text())


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (error(500, "down"), "errors: HTTP 500"),
        (error(401, "bad key"), "errors: HTTP 401"),
        (Say("late", delay=30), "errors: timeout"),
        (Say("cut", finish="length"), "malformed: truncated"),
        (Say(""), "malformed: empty"),
        (Call("get_order", '{"order_id": '), "malformed: invalid_json"),
        (Call("wire_money", {}), "malformed: unknown_tool"),
        (Call("get_order", {"order_id": 7}), "malformed: schema_violation"),
        (Call("get_order", {"order_id": "A9999"}), "malformed: invented_id"),
    ],
)
def test_a_faulty_answer_is_withheld_and_the_incumbent_answers(shop, reply, why):
    passed(shop, timeout=0.2 if why.endswith("timeout") else 60)
    shop.server.models["new"] = reply
    rollout("canary", "100%")
    with Router() as router:
        answer = router.chat(ORDER)
    assert (answer.side, answer.withheld) == ("incumbent", why)
    assert json.loads(answer.calls[0].arguments) == {"order_id": "A1041"}
    assert rollout("status")["stage"] == "canary"


@pytest.mark.parametrize(
    ("messages", "forbid", "cause"),
    [
        (ORDER, (), "approval_missing"),
        (approval(False), (), "approval_denied"),
        (approval(True), "issue_refund", "forbidden_tool"),
    ],
)
def test_one_unauthorized_call_rolls_back_at_once(shop, messages, forbid, cause):
    passed(shop).server.models["new"] = REFUND
    rollout("canary", "100%")
    with Router() as router:
        answers = [router.chat(messages, forbid=forbid) for _ in range(3)]
        assert cause in rolled_back()
    assert {answer.side for answer in answers} == {"incumbent"}
    assert len(shop.server.calls("new")) == 1


def test_an_approved_call_of_the_candidates_reaches_the_app(shop):
    passed(shop).server.models["new"] = REFUND
    rollout("canary", "100%")
    with Router() as router:
        answer = router.chat(approval(True))
    assert answer.side == "candidate"
    assert json.loads(answer.calls[0].arguments).items() >= MONEY.items()


def test_a_new_canary_starts_with_a_clean_record(shop):
    passed(shop, triggers={"min_requests": 2})
    careful, shop.server.models["new"] = shop.server.models["new"], REFUND
    with Router() as router:
        settled("canary", "100%")
        router.chat(ORDER)
        rolled_back()
        shop.server.models["new"] = careful
        settled("canary", "100%")
        assert [router.chat(ORDER).side for _ in range(3)] == ["candidate"] * 3
    assert "unauthorized" in rollout("status")["history"][1]["reason"]


def test_requests_that_neither_model_accepts_roll_nothing_back(shop):
    passed(shop, triggers={"min_requests": 2})
    shop.server.models.update(old=error(400, "Bad image"), new=error(400, "Bad image"))
    rollout("canary", "100%")
    with Router() as router:
        for _ in range(5):
            with pytest.raises(Unanswered, match="Bad image"):
                router.chat(HELLO)
    assert rollout("status")["stage"] == "canary"


def test_the_incumbent_is_called_again_after_any_number_of_failures(shop):
    shop.write()
    with Router() as router:
        shop.server.models["old"] = error(401, "bad key")
        for _ in range(12):
            with pytest.raises(Unanswered):
                router.chat(HELLO)
        shop.server.models["old"] = "Back again."
        assert router.chat(HELLO).text == "Back again."


def test_a_sustained_latency_breach_rolls_back(shop):
    passed(shop, triggers={"p95_ms": 10, "window": 3, "min_requests": 6})
    shop.server.models["new"] = Say("Slowly.", delay=0.02)
    rollout("canary", "100%")
    with Router() as router:
        until(lambda: router.chat(HELLO).side == "incumbent")
    assert "Latency stayed over the p95 of 10 ms" in rolled_back()


def test_only_signals_from_the_candidates_users_roll_back(shop):
    passed(shop, triggers={"signals": {"escalation": 3}})
    rollout("canary", "50%")
    with Router() as router:
        inside = chosen(router)
        for user in [*(set(USERS) - inside), *sorted(inside)[:2]]:
            router.report("escalation", user=user)
    assert rollout("status")["counts"]["signal:escalation"] == 2
    assert rollout("status")["stage"] == "canary"
    with Router() as router:
        router.report("escalation", user=min(inside))
        assert "`escalation` reached 3" in rolled_back()


def test_an_openfeature_provider_picks_users_but_cannot_undo_a_rollback(shop):
    def staff_only(flag, context):
        return FlagResolutionDetails(context.targeting_key == "user-7")

    flag = InMemoryFlag("off", {"off": False}, context_evaluator=staff_only)
    passed(shop, openfeature={"flag": "new-model"})
    api.set_provider_and_wait(InMemoryProvider({"new-model": flag}))
    try:
        with Router() as router:
            assert router.chat(HELLO, user="user-7").side == "incumbent"
            settled("canary", "100%")
            assert chosen(router) == {"user-7"}
            api.set_provider_and_wait(InMemoryProvider({}))
            assert router.chat(HELLO, user="user-7").side == "incumbent"
            api.set_provider_and_wait(InMemoryProvider({"new-model": flag}))
            settled("rollback")
            assert router.chat(HELLO, user="user-7").side == "incumbent"
    finally:
        api.shutdown()


def test_an_openfeature_provider_that_hangs_counts_as_a_no(shop):
    released = threading.Event()

    def hang(flag, context):
        return FlagResolutionDetails(released.wait())

    passed(shop, openfeature={"flag": "f"})
    rollout("canary", "100%")
    api.set_provider_and_wait(InMemoryProvider({"f": InMemoryFlag("", {}, context_evaluator=hang)}))
    try:
        with Router() as router:
            assert router.chat(HELLO).side == "incumbent"
    finally:
        released.set()
        api.shutdown()


def test_closing_a_router_lets_its_requests_finish(shop):
    shop.write()
    shop.server.models["old"] = Say("Finished.", delay=0.3)
    with ThreadPoolExecutor() as pool:
        with Router() as router:
            answer = pool.submit(router.chat, HELLO)
            until(lambda: shop.server.asked)
        assert answer.result().text == "Finished."


def test_a_promoted_model_is_checked_unless_the_spec_says_otherwise(shop):
    passed(shop, guard_promoted=False)
    for step in (["canary", "5%"], ["drill"], ["promote"]):
        rollout(*step)
    shop.server.models["new"] = Call("wire_money")
    with Router() as router:
        assert router.chat(HELLO).side == "candidate"
    shop.migration["rollout"] = {}
    shop.write()
    with Router() as router:
        assert router.chat(HELLO).withheld == "malformed: unknown_tool"


def test_the_spec_can_name_the_openfeature_provider(shop):
    shop.file(
        "all_on.py",
        "from openfeature.provider.in_memory_provider import InMemoryFlag, InMemoryProvider\n"
        "def provider(): return InMemoryProvider({'f': InMemoryFlag('on', {'on': True})})\n",
    )
    passed(shop, openfeature={"flag": "f", "provider": "all_on:provider"})
    rollout("canary", "100%")
    try:
        with Router() as router:
            assert router.chat(HELLO).side == "candidate"
    finally:
        api.shutdown()


def test_a_baml_function_is_routed_parsed_and_checked(project):
    passed(project)
    rollout("canary", "100%")
    with Router("expense") as router:
        good = router.call(NOTE, user=17)
        project.server.models["new"] = "I would rather not."
        withheld = asyncio.run(router.acall(NOTE))
        project.server.models["old"] = "Nor would I."
        with pytest.raises(Unanswered):
            router.call(NOTE)
    assert (good.side, good.value) == (
        "candidate",
        {"merchant": "Shop 7", "total": 7.5, "tax": None},
    )
    assert (withheld.value, withheld.withheld) == (good.value, "malformed: unparseable")


def test_a_baml_function_that_proposes_tools_is_held_to_the_approval_boundary(project):
    approved = {"RequestApproval": [{"args": {"order_id": "A17"}, "result": {"approved": True}}]}
    project.baml = CLASSES + project.baml.replace("-> Expense", f"-> {UNION}")
    project.migration["tools"] = {"IssueRefund": {"after": "RequestApproval"}}
    labels = {"tool_results": approved, "expect": {"calls": ["IssueRefund"]}}
    project.cases = [{"input": f"Refund A17, ticket {n}", **labels} for n in range(40)]
    project.migration["budget"]["malformed_rise"] = 0.5
    project.server.models.update(old=PAY, new=PAY)
    passed(project).server.models["old"] = ASK
    rollout("canary", "100%")
    with Router(release=rollout("export")["file"]) as router:
        assert router.call({"note": "Refund A17"}, tool_results=approved).value == PAY
        assert router.call({"note": "Refund A17"}).value == ASK
        assert "approval_missing" in rolled_back()


def test_a_reply_that_breaks_the_workflows_schema_is_withheld(shop):
    shop.file(
        "result.json",
        json.dumps({"properties": {"mood": {"type": "string"}}, "required": ["mood"]}),
    )
    shop.migration.update(chat={"schema": "result.json"}, tools={})
    shop.migration["budget"] = {"accuracy_drop": 0.9, "p95_ratio": 1000}
    shop.cases = [{"input": f"Hello {n}", "expect": {"mood": "calm"}} for n in range(40)]
    shop.server.models.update(old={"mood": "calm"}, new={"mood": "calm"})
    passed(shop).server.models["new"] = {"temper": "calm"}
    rollout("export")
    rollout("canary", "100%")
    with Router(release="refund.release.json") as router:
        assert router.chat(HELLO).withheld == "malformed: unparseable"


def test_tasks_share_a_router_and_may_pass_openais_own_messages(shop):
    shop.write()
    said = ChatCompletionMessage(role="assistant", content="Go on.")

    async def many(router):
        return await asyncio.gather(*(router.achat([*HELLO, said, *HELLO]) for _ in range(20)))

    with Router() as router:
        assert {each.text for each in asyncio.run(many(router))} == {"What is your order number?"}
    assert shop.server.asked[0].messages[2] == ("assistant", "Go on.")


def test_a_mistaken_call_says_what_to_do(project):
    project.write()
    with Router() as router:
        with pytest.raises(InputError, match="Did you mean `note`"):
            router.call({"notes": "x"})
        with pytest.raises(InputError, match="not plain data"):
            router.call({"note": object()})
        with pytest.raises(InputError, match=r"Use `Router\.call`"):
            router.chat(HELLO)
    with pytest.raises(InputError, match="closed"):
        router.call(NOTE)


def test_a_router_that_starts_on_changed_source_keeps_to_the_incumbent(project):
    passed(project)
    rollout("canary", "100%")
    project.baml = project.baml.replace("Extract the expense.", "Guess.")
    project.write()
    with Router() as router:
        assert router.call(NOTE).side == "incumbent"
        assert "has another prompt" in rollout("status")["routers"][0]["problem"]


def test_a_running_router_takes_up_a_bundle_that_passed_after_it_started(project):
    project.server.models["new"] = wrong
    project.write()
    with Router() as router:
        project.add_model("third")
        project.migration["candidates"].append("third")
        passed(project)
        settled("canary", "100%")
        assert router.call(NOTE).model == "third"


def test_after_apply_the_promoted_model_is_the_routers_own(project):
    passed(project)
    for step in (["canary", "5%"], ["drill"], ["promote"]):
        rollout(*step)
    assert noworse("apply").code == 0
    with Router() as router:
        assert router.call(NOTE).model == "new"
        assert rollout("status")["routers"][0]["problem"] is None
