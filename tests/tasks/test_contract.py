"""What the harness may rely on of any task. A new kind adds its project to `PROJECTS`."""

import ast
import asyncio
import json
from pathlib import Path
from urllib.request import urlopen

import pytest
from msgspec import structs

import noworse.harness
from noworse import InputError, Router
from noworse.core.trials import Outcome
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace
from noworse.harness.tasks.kinds import KINDS, load_tasks
from testkit.apps import LLM
from testkit.project import noworse as run
from testkit.rollout import passed, rollout, serving
from tests.tasks.helpers import plan_of

PROJECTS = {"function": "project", "chat": "shop", "app": "app"}
NOT_YET = {"app"}
"""Kinds that take no demonstrations, logs or `Router`, and run only beside their source."""


@pytest.fixture(params=KINDS)
def user(request):
    user = request.getfixturevalue(PROJECTS[request.param])
    if request.param == "chat":
        user.keep("eligible", 15)
    if request.param == "app":
        # It names its model once, as `apply` needs.
        user.code(LLM.replace('model="old"', "model", 1), "llm.py")
    return user


def for_kinds_but(left_out):
    return pytest.mark.parametrize("user", sorted(KINDS.keys() - left_out), indirect=True)


@pytest.fixture
def plan(user):
    return plan_of(user)


def called(plan, model, case):
    async def call():
        async with Runner(plan.workspace, plan.spec) as runner:
            return await runner.run([Job(model, case)])

    return asyncio.run(call())[0]


def test_loading_it_calls_no_model_and_gives_the_same_bundles_each_time(user, plan):
    again = plan_of(user)
    assert again.task.source == plan.task.source
    assert again.incumbent.key == plan.incumbent.key != plan.candidates[0].key
    assert plan.task.findings(plan.cases, [plan.incumbent]) is not None
    asyncio.run(plan.incumbent.caller.warm_up())
    assert not user.server.asked


def test_a_right_answer_passes_has_a_cost_and_takes_the_round_trips_foretold(user, plan):
    case = plan.cases[0]
    trial = called(plan, plan.incumbent, case)
    seen = plan.trial_scorer.observe(plan.incumbent, case, trial)
    assert seen.passed and seen.cost > 0
    assert plan.task.round_trips(case) == len(trial.turns) == len(user.server.asked)
    assert user.server.asked[0].last.strip()[:20] in plan.incumbent.caller.request_text(case)


@for_kinds_but(NOT_YET)
def test_a_demonstration_from_its_prompt_form_reaches_the_model(user, plan):
    [candidate], shown = plan.candidates, plan.cases[0]
    form, prompt = plan.task.prompt_form(candidate.bundle), candidate.bundle.prompt
    turns = form.messages(prompt, shown, called(plan, plan.incumbent, shown))
    assert turns and form.fault(prompt) is None
    bundle = structs.replace(form.bundle(prompt, turns), name="repaired")
    revised = plan.task.revised(plan.choices[0], bundle)
    assert revised.name == "repaired" and revised.key != candidate.key
    user.server.asked.clear()
    called(plan, revised, plan.cases[1])
    assert turns[0]["content"].strip() in user.server.asked[0].text
    assert plan.task.revised(plan.choices[0], candidate.bundle).key == candidate.key


def test_a_rewrite_from_its_prompt_form_reaches_the_model(user, plan):
    [candidate], case = plan.candidates, plan.cases[0]
    start = plan.task.with_prompt(candidate.bundle, [called(plan, candidate, case)])
    assert start.prompt and start.digest == candidate.bundle.digest
    form, rewrite = plan.task.prompt_form(start), f"{start.prompt}\nCheck each sum twice."
    assert form.fault(rewrite) is None
    revised = plan.task.revised(plan.choices[0], form.bundle(rewrite, ()))
    user.server.asked.clear()
    called(plan, revised, case)
    assert "Check each sum twice." in user.server.asked[0].text and revised.key != candidate.key
    assert plan.task.revised(plan.choices[0], start).key == candidate.key


def test_a_freeform_model_is_sent_the_messages_and_nothing_of_the_task(user, plan):
    user.server.models["old"] = "Hello."
    case = structs.replace(plan.cases[0], input={"messages": [{"role": "user", "content": "Hi."}]})
    assert called(plan, plan.task.freeform(None), case).turns[-1].text == "Hello."
    [asked] = user.server.asked
    assert asked.messages == [("user", "Hi.")] and "tools" not in asked.body


@for_kinds_but(NOT_YET)
def test_its_files_are_enough_to_load_it_elsewhere(user, plan, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    spec = plan.workspace.path
    for path, content in (plan.task.files() | {spec: spec.read_bytes()}).items():
        (copy := elsewhere / path.resolve().relative_to(user.root)).parent.mkdir(exist_ok=True)
        copy.write_bytes(content)
    [task] = load_tasks(load_workspace(elsewhere / spec.name), [plan.name]).values()
    assert task.incumbent().bundle == plan.incumbent.bundle
    case = structs.replace(plan.cases[0], input=plan.task.portable(plan.cases[0].input))
    assert called(plan, task.incumbent(), case).outcome is Outcome.ANSWERED


@for_kinds_but(NOT_YET)
def test_a_request_that_it_sent_is_imported_as_the_same_input(user, plan):
    called(plan, plan.incumbent, plan.cases[0])
    log = user.file("log.jsonl", json.dumps(user.server.asked[0].body))
    user.migration["redact"] = False
    imported = user.run("import", log, "--json").json
    assert (imported["added"], imported["already_present"]) == (0, 1)


def test_apply_leaves_nothing_of_the_winner_unapplied(user, plan):
    choice, winner = plan.choices[0], plan.candidates[0].bundle
    assert plan.task.unapplied(choice, winner)
    passed(user)
    assert run("apply").code == 0
    [task] = load_tasks(load_workspace(), [plan.name]).values()
    assert not task.unapplied(choice, winner)
    # A program's source is a part of its bundle, and has just been edited.
    edited = ["parser"] if plan.incumbent.program else []
    assert task.incumbent().bundle.differences(winner) == edited


@for_kinds_but(NOT_YET)
def test_its_release_sends_a_live_request_as_the_gate_sent_the_case(user, plan):
    case = plan.cases[0]
    called(plan, plan.candidates[0], case)
    judged = user.server.asked[0]
    passed(user)
    release = rollout("export")["file"]
    rollout("canary", "100%", "--release", release)
    given = {"chat": case.input.get("messages"), "call": case.input}
    with Router(release=release) as router:
        answer = getattr(router, plan.task.router_method)(given.pop(plan.task.router_method))
        with pytest.raises(InputError, match=plan.task.description):
            getattr(router, next(iter(given)))({})
    assert answer.side == "candidate"
    assert user.server.asked[0].messages == judged.messages


@pytest.mark.parametrize("user", sorted(NOT_YET), indirect=True)
def test_its_release_passes_on_a_request_as_the_gate_did(user, plan):
    for model in (plan.incumbent, plan.candidates[0]):
        called(plan, model, plan.cases[0])
    own, judged = (asked.body for asked in user.server.asked)
    passed(user)
    release = rollout("export")["file"]
    rollout("canary", "100%", "--release", release)
    with serving("--release", release) as server:
        url = f"{server.url.removesuffix('/v1')}/apps/{plan.name}/v1/chat/completions"
        with urlopen(url, json.dumps(own).encode()) as reply:
            assert reply.headers["x-noworse-side"] == "candidate"
    assert user.server.asked[0].body == judged


@pytest.mark.parametrize("user", sorted(NOT_YET), indirect=True)
def test_what_it_cannot_do_is_refused_in_plain_words(user):
    passed(user)
    with Router() as router, pytest.raises(InputError, match="noworse serve"):
        router.call({})


def test_nothing_outside_the_tasks_and_the_spec_asks_for_the_kind():
    harness = Path(noworse.harness.__file__).parent
    kinds = tuple(name.rsplit(".", 1)[0] for name in KINDS.values())
    outside = (
        p for p in harness.rglob("*.py") if not {"tasks", "spec"} & {*p.relative_to(harness).parts}
    )
    asking = [
        f"{path.name}:{node.lineno}"
        for path in outside
        for node in ast.walk(ast.parse(path.read_text()))
        if (isinstance(node, ast.ImportFrom) and node.module.startswith(kinds))
        or (
            isinstance(node, ast.Attribute)
            and node.attr in KINDS
            and ast.unparse(node.value).endswith("spec")
        )
    ]
    assert not asking
