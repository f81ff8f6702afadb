"""From gpt-4o to today's models, at servers that keep the vendors' published rules."""

import json
import re
import shutil

import pytest
import yaml

from noworse import Router
from noworse.harness.providers.local.host import LocalHost
from noworse.harness.spec.catalog import row_of, table
from noworse.harness.statistics import bounds
from testkit.project import noworse, right
from testkit.refund_agent import careful
from testkit.replies import reply_document
from testkit.report_text import reports
from testkit.rollout import HELLO, rollout
from testkit.server import Raw, Say, error
from testkit.vendors import environment, strict

INHERITED = {"temperature": 0, "max_tokens": 200}
SPECIAL = "audio|search|tts|omni|robotics|lyria|gemma|learnlm|genie|exp|container|rosalind|:"


@pytest.fixture(autouse=True)
def quick_p95(monkeypatch):
    """A true bound on a p95 takes 70 calls of each model, and latency is not under test here."""
    monkeypatch.setattr(bounds, "tail_shares", lambda *_: (bounds.TAIL, bounds.TAIL))


def current(vendor):
    """Each model for text and tools that the table has no end date for, without its snapshots."""
    for key, listing in table().items():
        model = key.removeprefix(f"{vendor}/")
        if listing.get("litellm_provider") == vendor and not re.search(
            rf"{SPECIAL}|-20\d\d", model
        ):
            row = row_of(vendor, model)
            usable = row.get("supports_function_calling") and row.get("output_cost_per_token")
            if usable and row["mode"] in ("chat", "responses") and "deprecation_date" not in row:
                yield f"{vendor}/{model}"


def from_gpt_4o(project, model, *candidates, params=INHERITED):
    project.file(".env", environment(project.server))
    # These tests must outlive it, and its row in the price table.
    project.models["gpt-4o"] = {"price": {"input": 2.5, "output": 10}, "shutdown": "2099-01-01"}
    ids = [each["model"] if isinstance(each, dict) else each for each in candidates]
    for name in ("openai/gpt-4o", *ids):
        project.server.models[name.partition("/")[2]] = strict(model)
    project.migration.update(candidates=list(candidates), max_spend=1000, repeats=1)
    project.migration["budget"].update(accuracy_drop=0.9, cost_ratio=1e6, p95_ratio=1e6)
    # One round, with no early looks to share the risk with.
    project.migration.update(max_repeats=1, confidence=0.8)
    project.cases = project.cases[:10]
    if "chat" in project.migration:
        project.migration["incumbent"] = "openai/gpt-4o"
        project.migration["chat"]["params"] = dict(params)
        return project
    options = "\n".join(f"{name} {json.dumps(value)}" for name, value in params.items())
    project.baml = project.baml.replace("openai-generic", "openai", 1).replace('"old"', '"gpt-4o"')
    project.baml = project.baml.replace("temperature 0\n    max_tokens 200", options)
    return project


def with_tools(shop, *candidates, long=False, **settings):
    shop.keep("eligible", 10)
    if not long:
        for case in shop.cases:
            case["tool_results"]["get_order"][0]["result"]["status"] = "refunded"
            del case["expect"]["calls"][1:]
    return from_gpt_4o(shop, careful, *candidates, **settings)


def with_schema(project, *candidates, **settings):
    fields = {"merchant": {"type": "string"}, "total": {"type": "number"}}
    project.file("result.json", json.dumps({"type": "object", "properties": fields}))
    del project.migration["function"]
    project.migration["chat"] = {"schema": "result.json"}
    for case in project.cases:
        case["input"] = {"messages": [{"role": "user", "content": case["input"]["note"]}]}
    return from_gpt_4o(project, right, *candidates, **settings)


def in_baml(project, *candidates, **settings):
    return from_gpt_4o(project, right, *candidates, **settings)


@pytest.fixture(params=[with_tools, with_schema, in_baml])
def moving(request):
    project = request.getfixturevalue("shop" if request.param is with_tools else "project")
    return lambda *candidates, **settings: request.param(project, *candidates, **settings)


def verdicts(ran):
    return {
        each["name"]: "pass" if each["verdict"] == "pass" else each["reasons"]
        for each in ran.migration["candidates"]
    }


def sent(project, model):
    return project.server.calls(model)[-1]


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "gemini"])
def test_every_current_model_is_gated_as_written(moving, vendor):
    models = list(dict.fromkeys(current(vendor)))
    assert len(models) > 8
    ran = moving(*models).migrate()
    assert verdicts(ran) == dict.fromkeys(models, "pass")
    assert not ran.findings("will_be_rejected")


def test_so_is_a_request_with_all_of_openais_usual_parameters(moving):
    usual = {"top_p": 0.9, "seed": 7, "stop": ["END"], "user": "u", "frequency_penalty": 0.1}
    models = [
        "openai/gpt-6-luna",
        "openai/gpt-5.4",
        "openai/gpt-5.5-pro",
        "gemini/gemini-3.8-flash",
    ]
    models += ["anthropic/claude-haiku-4-5", "anthropic/claude-sonnet-5-5"]
    ran = moving(*models, params=usual | {"temperature": 0, "max_tokens": 5}).migrate()
    assert verdicts(ran) == dict.fromkeys(models, "pass")


@pytest.mark.parametrize(
    "params",
    [
        {"response_format": {"type": "json_object"}, "stop": ["\n\n", "END"]},
        {"stop": "\n", "modalities": ["text"], "reasoning_effort": "none"},
        {"reasoning_effort": "xhigh", "max_completion_tokens": 500},
    ],
)
def test_so_is_a_chat_with_json_mode_a_line_break_to_stop_at_or_any_effort(project, params):
    models = [f"anthropic/claude-{name}" for name in ("haiku-4-5", "sonnet-4-6", "sonnet-5")]
    with_schema(project, *models, "gemini/gemini-3.8-flash", params=params)
    project.server.models["gpt-4o"] = right
    assert set(verdicts(project.migrate()).values()) == {"pass"}


@pytest.mark.parametrize(
    "model", ["openai/gpt-6-luna", "anthropic/claude-sonnet-5", "gemini/gemini-3.8-flash"]
)
def test_a_limit_that_reasoning_uses_up_is_foreseen_and_its_remedy_works(moving, model):
    project = moving(candidate := {"model": model})
    project.migration["optimize"] = True
    project.migration["budget"]["accuracy_drop"] = 0.5
    usual = project.server.models[name := model.partition("/")[2]]

    def reasons_at_length(asked):
        limit = int(re.search(r'"max\w+okens": (\d+)', json.dumps(asked.body))[1])
        return usual(asked) if limit > 3000 else Say("", "length", (100, limit))

    project.server.models[name] = reasons_at_length
    ran = project.migrate()
    [foreseen], [seen] = ran.findings("tight_limit"), ran.findings("cut_off")
    assert (ran.code, foreseen["fix"]) == (1, seen["fix"])
    shown = noworse("report").text
    assert seen["fix"] in shown.partition("Next:")[2]
    assert "token cap. " + seen["fix"] in shown
    follow(seen["fix"], candidate)
    ran = project.migrate()
    assert (ran.code, ran.findings("tight_limit")) == (0, [])


def test_tools_go_through_responses_with_the_reasoning_on_and_handed_back(shop):
    assert with_tools(shop, "openai/gpt-6-luna", long=True).migrate().code == 0
    asked = max(shop.server.calls("gpt-6-luna"), key=lambda each: len(each.messages))
    assert (asked.wire, asked.body["store"], asked.body["stream"]) == ("responses", False, True)
    assert not asked.body.keys() & {"reasoning", "temperature", "previous_response_id"}
    assert asked.body["max_output_tokens"] == 200
    assert {tool["strict"] for tool in asked.body["tools"]} == {False}
    kinds = [item["type"] for item in asked.body["input"][2:]]
    assert kinds == ["reasoning", "function_call", "function_call_output"] * 4
    assert asked.body["input"][2]["encrypted_content"] == "sealed:Hmm."


def test_a_model_stays_on_chat_and_keeps_its_temperature_where_it_can(shop):
    off = {"model": "openai/gpt-6-luna", "params": {"reasoning_effort": "none"}}
    assert with_tools(shop, off, "openai/gpt-5.4", "gemini/gemini-3.8-flash").migrate().code == 0
    for asked in (sent(shop, "gpt-6-luna"), sent(shop, "gpt-5.4")):
        assert (asked.wire, asked.body["temperature"]) == ("chat", 0)
    assert sent(shop, "gemini-3.8-flash").body["generationConfig"]["temperature"] == 0


def test_check_and_the_report_show_each_change_of_each_candidate(moving):
    models = [f"openai/gpt-{name}" for name in ("6-luna", "6-sol", "5.6", "6-astra", "5.5-pro")]
    project = moving(*models)
    for ran in (project.run("check"), project.run("migrate"), noworse("report")):
        assert ran.text.count("`temperature: 0` is dropped") == len(models)
        assert ran.text.count("`max_tokens: 200` becomes `max_") == len(models)
        assert "through the Responses API" in ran.text
    for text in reports().values():
        assert text.count("`temperature: 0` is dropped") >= len(models)


def test_what_baml_cannot_carry_to_another_vendor_is_shown_too(project):
    ran = in_baml(project, "anthropic/claude-haiku-4-5", params=INHERITED | {"seed": 7}).run(
        "check"
    )
    assert "`seed: 7` is dropped" in ran.text
    assert "max_tokens" not in ran.text


@pytest.mark.parametrize("model", ["gpt-6-luna", "gpt-5.5-pro", "claude-sonnet-5"])
def test_apply_writes_what_passed(moving, model):
    project = moving(f"{'openai' if 'gpt' in model else 'anthropic'}/{model}")
    assert project.migrate().code == 0
    judged = [each.body for each in project.server.calls(model)]
    assert noworse("apply").code == 0
    project.server.asked.clear()
    assert noworse("pin", "--repeats", 1).code == 0
    assert project.server.asked
    assert all(each.body in judged for each in project.server.asked)
    assert "will_be_rejected" not in noworse("check").text


def test_a_release_alone_calls_responses_and_carries_reasoning(shop, tmp_path_factory, monkeypatch):
    assert with_tools(shop, "openai/gpt-6-luna").migrate().code == 0
    folder = tmp_path_factory.mktemp("production")
    path = shutil.copy(rollout("export")["file"], folder / "release.json")
    shutil.copy(".env", folder)
    monkeypatch.chdir(folder)
    [written] = json.loads(path.read_text())["spec"]["migrations"]["refund"]["candidates"]
    assert (written["api"], written["params"]["max_output_tokens"]) == ("responses", 200)
    rollout("canary", "100%", "--release", path)
    with Router(release=path) as router:
        assert router.chat(HELLO).side == "candidate"
        messages = [*shop.cases[0]["input"]["messages"]]
        messages.append(router.chat(messages).message)
        call = messages[-1]["tool_calls"][0]
        router.chat([*messages, {"role": "tool", "tool_call_id": call["id"], "content": "{}"}])
    assert sent(shop, "gpt-6-luna").body["input"][-3]["encrypted_content"] == "sealed:Hmm."


def follow(advice, candidate):
    """Give a candidate each setting that a message proposes."""
    settings = re.findall(r"`((?:params|api): [^`]+)`", advice)
    assert settings, advice
    for key, value in yaml.safe_load("\n".join(settings)).items():
        candidate[key] = candidate.get(key, {}) | value if key == "params" else value


@pytest.mark.parametrize(
    "written",
    [
        {"model": "openai/gpt-6-luna", "params": {"temperature": 0.2, "max_tokens": 300}},
        {"model": "openai/gpt-5.5-pro", "api": "chat"},
        {"model": "anthropic/claude-sonnet-5", "params": {"temperature": 0.2}},
        {"model": "anthropic/claude-haiku-4-5", "params": {"temperature": 0.2, "top_p": 0.5}},
    ],
)
def test_what_the_user_wrote_is_sent_as_it_is_and_check_says_how_to_fix_it(moving, written):
    project = moving(candidate := dict(written))
    [warning] = project.run("check", "--json").findings("will_be_rejected")
    assert project.migrate().candidate["verdict"] == "inconclusive"
    follow(warning["fix"], candidate)
    ran = project.migrate()
    assert (ran.code, ran.findings("will_be_rejected")) == (0, [])


def test_a_declared_client_and_an_incumbent_are_never_changed(project):
    in_baml(project, "openai/gpt-6-luna").migration["candidates"] = ["New"]
    project.baml = project.baml.replace('"gpt-4o"', '"gpt-6-luna"')
    project.baml = project.baml.replace('model "new"', 'model "gpt-6-luna"\n    max_tokens 9')
    ran = project.migrate()
    assert [each.get("candidate") for each in ran.findings("will_be_rejected")] == [None, "New"]
    assert all("max_tokens" in each.body for each in project.server.asked)


def test_api_picks_the_endpoint_of_a_candidate(moving):
    project = moving({"model": "openai/gpt-5.4", "api": "responses"})
    assert project.migrate().candidate["verdict"] == "pass"
    asked = sent(project, "gpt-5.4")
    assert (asked.wire, asked.body["store"], asked.body["temperature"]) == ("responses", False, 0)
    assert sent(project, "gpt-4o").wire == "chat"


def test_a_workflow_on_responses_moves_to_any_vendor(project):
    models = ["openai/gpt-6-luna", "anthropic/claude-sonnet-5", "gemini/gemini-3.8-flash"]
    back = {"model": "openai/gpt-6-sol", "api": "chat"}
    with_schema(project, *models, back, params={"max_output_tokens": 200, "truncation": "auto"})
    project.migration["chat"]["api"] = "responses"
    assert set(verdicts(project.migrate()).values()) == {"pass"}
    assert sent(project, "gpt-4o").body["text"]["format"]["name"] == "result"
    assert sent(project, "gpt-6-luna").wire == "responses"
    assert sent(project, "gpt-6-sol").body["max_completion_tokens"] == 200
    assert sent(project, "claude-sonnet-5").body["max_tokens"] == 200


def test_a_vendor_with_no_responses_api_is_refused_with_its_line(moving):
    ran = moving({"model": "anthropic/claude-sonnet-5", "api": "responses"}).run("check")
    assert ran.code == 2
    assert re.search(r"migrations.yaml:\d+.*has no Responses API", ran.text)


@pytest.mark.parametrize(("cache", "life"), [(True, {}), ("1h", {"ttl": "1h"})])
def test_a_chat_marks_its_system_prompt_for_claude_alone(shop, cache, life):
    with_tools(shop, "anthropic/claude-sonnet-5").migration["chat"]["cache"] = cache
    assert shop.migrate().code == 0
    [block] = sent(shop, "claude-sonnet-5").body["system"]
    assert block["cache_control"] == {"type": "ephemeral", **life}
    assert isinstance(sent(shop, "gpt-4o").body["messages"][0]["content"], str)
    assert "cache_control" in noworse("apply").text


@pytest.mark.parametrize(
    "written",
    [
        {"model": "openai/gpt-6-luna", "params": {"temperature": 0.2}},
        {"model": "openai/gpt-6-luna", "params": {"max_tokens": 300, "seed": 1}},
        {"model": "openai/gpt-5.5-pro", "api": "chat"},
        {"model": "openai/gpt-6-astra", "api": "chat", "params": {"stop": "END"}},
        {"model": "anthropic/claude-sonnet-5", "params": {"temperature": 0.2, "top_k": 4}},
        {"model": "anthropic/claude-haiku-4-5", "params": {"top_p": 0.5, "seed": 1}},
    ],
)
def test_following_each_remedy_of_a_rejection_ends_in_a_pass(moving, written):
    project = moving(candidate := dict(written))
    for _ in range(3):
        if (ran := project.migrate()).code == 0:
            return
        follow(" ".join(ran.candidate["reasons"]), candidate)
    pytest.fail(str(ran.candidate["reasons"]))


@pytest.mark.parametrize(
    ("model", "sign", "message", "param"),
    [
        ("openai/gpt-5.5-pro", "max_output_tokens", "Unsupported value.", "max_output_tokens"),
        ("openai/gpt-5.4", "temperature", "Unsupported parameter: 'temperature'.", None),
        ("anthropic/claude-haiku-4-5", "stop_seq", "stop_sequences: Not permitted", None),
        ("gemini/gemini-3.8-flash", "temperature", "Invalid generation_config.temperature", None),
        ("gemini/gemini-3.8-flash", "sequences", "stop_sequences is not supported", None),
    ],
)
def test_a_rule_that_no_table_knows_gets_a_remedy_that_works(moving, model, sign, message, param):
    project = moving(candidate := {"model": model}, params=INHERITED | {"stop": ["END"]})
    usual = project.server.models[name := model.partition("/")[2]]
    project.server.models[name] = lambda asked: (
        error(400, message, param=param) if sign in json.dumps(asked.body).lower() else usual(asked)
    )
    follow(" ".join(project.migrate().candidate["reasons"]), candidate)
    assert project.migrate().code == 0


def test_a_gateway_with_no_responses_api_is_told_how_to_stay_on_chat(shop):
    with_tools(shop, candidate := {"model": "openai/gpt-6-luna"})
    shop.server.models["gpt-6-luna"] = lambda asked: (
        careful(asked) if asked.wire == "chat" else error(404, "Not found")
    )
    follow(" ".join(shop.migrate().candidate["reasons"]), candidate)
    assert shop.migrate().code == 0


@pytest.mark.parametrize(("answers_as", "own"), [("gpt-5.6-sol", True), ("gpt-5.6-luna", False)])
def test_gpt_5_6_may_answer_as_sol_and_as_no_other(project, answers_as, own):
    in_baml(project, "openai/gpt-5.6").server.models["gpt-5.6"] = lambda asked: Raw(
        200, reply_document(asked, Say(right(asked))) | {"model": answers_as}
    )
    assert (project.migrate().code == 0) is own


def test_a_local_model_in_baml_is_reached_at_the_endpoint_that_was_asked_for(project, monkeypatch):
    monkeypatch.setattr(LocalHost, "base_url", lambda *_: project.server.url)
    project.file("weights.gguf", "GGUF")
    project.models["new"]["local"] = "weights.gguf"
    project.migration["candidates"] = [{"model": "new", "api": "responses"}]
    project.file(".env", "OPENAI_API_KEY=sk-secret")
    assert project.migrate().code == 0
    assert sent(project, "new").wire == "responses"
    assert "sk-secret" not in str(sent(project, "new").headers)


def test_azure_gets_the_same_changes_and_its_own_responses_endpoint(moving):
    project = moving("azure/gpt-6-luna", "azure/gpt-5.4-pro")
    azure = f"AZURE_API_KEY=az-secret\nAZURE_API_BASE={project.server.root}\n"
    project.file(".env", environment(project.server) + azure)
    assert set(verdicts(project.migrate()).values()) == {"pass"}
    asked = sent(project, "gpt-5.4-pro")
    assert asked.path == "/openai/v1/responses"
    assert "az-secret" in str(asked.headers)
