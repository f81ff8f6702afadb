import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from noworse.core.errors import InputError, Where
from noworse.files.yaml_editor import with_key
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.store import Store
from noworse.harness.spec.workspace import load_workspace
from testkit.project import case, noworse, number_in, right, wrong
from tests.optimizer.scripted_models import needs_examples

SOURCE = Path("baml_src/main.baml")
SPEC = Path("migrations.yaml")


def passed(project, *arguments):
    """The source, after a run that passed."""
    ran = project.migrate(*arguments)
    assert ran.code == 0, ran.text
    return SOURCE.read_bytes()


def refused(*arguments):
    before = SOURCE.read_bytes()
    ran = noworse("apply", *arguments)
    assert (ran.code, SOURCE.read_bytes()) == (2, before)
    return ran.text


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_pass_changes_the_one_word_and_keeps_comments_and_line_ends(project, saved):
    project.baml = saved(project.baml.replace("client Old\n", "client Old  // client Old\n"))
    before = passed(project)
    ran = noworse("apply")
    assert SOURCE.read_bytes() == before.replace(b"client Old  //", b"client New  //")
    assert "-  client Old  // client Old\n+  client New  // client Old\n" in ran.out


def test_a_dry_run_prints_the_diff_and_writes_nothing(project):
    before = passed(project)
    document = noworse("apply", "--dry-run", "--json").json
    assert "+  client New" in document["diff"]
    assert (document["written"], SOURCE.read_bytes()) == (False, before)


def test_applying_twice_changes_nothing_more(project):
    passed(project)
    noworse("apply")
    after, again = SOURCE.read_bytes(), noworse("apply")
    assert (again.code, SOURCE.read_bytes()) == (0, after)
    assert "already on New" in again.text


def test_the_next_run_says_that_the_winner_is_in_use_and_offers_nothing_to_apply(project):
    passed(project)
    noworse("apply")
    ran = noworse("migrate")
    assert (ran.code, "compared with itself" in ran.text) == (0, True)
    assert "Next: There is nothing to apply" in ran.text


def test_a_winner_that_is_still_listed_cannot_pass_for_the_next_candidate(project, server):
    project.add_model("next", wrong)
    passed(project)
    noworse("apply")
    SPEC.write_text(SPEC.read_text().replace("- New\n", "- New\n    - next\n"))
    assert "will gate next." in noworse("check").text
    ran = noworse("migrate", "--json")
    assert (ran.code, [each["name"] for each in ran.migration["candidates"]]) == (1, ["next"])
    assert [each["candidate"] for each in ran.findings("in_use")] == ["New"]
    assert noworse("migrate", "--candidate", "New", "--candidate", "next").code == 1


def test_the_source_then_sends_exactly_what_was_judged(project, server):
    project.add_model("mini-2")
    project.file(
        "mini.txt", 'Be "#1".\n{{ ctx.output_format }}\n{{ _.role("user") }}\n{{ note }}\n'
    )
    choice = {"model": "mini-2", "params": {"temperature": None}, "prompt": "mini.txt"}
    project.migration["candidates"] = [choice]
    before = passed(project)
    judged = [asked.body for asked in server.calls("mini-2")]
    assert noworse("apply").code == 0
    assert SOURCE.read_bytes().startswith(before[: before.index(b"function")])
    server.asked.clear()
    noworse("migrate", "--candidate", "New", "--fresh")
    assert server.calls("mini-2")
    assert all(asked.body in judged for asked in server.calls("mini-2"))


def test_a_vendors_model_keeps_the_teams_gateway_and_names_the_key_that_it_needs(project, server):
    project.file(".env", f"ANTHROPIC_API_KEY=sk-ant-test\nANTHROPIC_BASE_URL={server.root}\n")
    project.migration["candidates"] = ["anthropic/new"]
    passed(project)
    ran = noworse("apply")
    assert "base_url env.ANTHROPIC_BASE_URL" in SOURCE.read_text()
    assert "Production must have ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY set" in ran.text


def test_a_vendors_model_with_no_settings_is_written_as_one_string(project):
    project.baml = project.baml.replace("    temperature 0\n    max_tokens 200\n", "")
    before, workspace = passed(project), load_workspace()
    # No test may call the vendor, so the stored PASS is given that candidate's bundle.
    (plan,) = make_plans(workspace, Selection(candidates=["openai/gpt-4o"]))
    with Store(workspace.state) as store:
        run = next(store.runs())
        (result,) = run.migrations
        (winner,) = result.candidates
        winner = replace(winner, side=plan.candidates[0].uncalled())
        result = replace(result, candidates=(winner,), recommended=winner.name)
        store.put_run(replace(run, run="later", started=run.started + 1, migrations=(result,)))
    assert noworse("apply").code == 0
    assert SOURCE.read_bytes() == before.replace(b"client Old", b'client "openai/gpt-4o"')


def test_a_repaired_prompt_is_written_with_its_model(project, server):
    server.models["new"] = needs_examples
    project.cases = [case(number) for number in range(100, 160)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = True
    passed(project)
    assert noworse("apply").code == 0
    assert "client New" in SOURCE.read_text()
    assert noworse("migrate", "--json", "--no-optimize").migration["incumbent"]["accuracy"] == 1


def test_nothing_is_applied_before_a_run(project):
    project.write()
    assert "No run has judged `expense`" in refused()


def test_a_fail_unlocks_nothing_even_after_a_looser_report(project, server):
    server.models["new"] = lambda asked: wrong(asked) if number_in(asked) % 2 else right(asked)
    assert project.migrate().code == 1
    noworse("report", "--budget", "accuracy_drop=0.95", "--budget", "cost_ratio=50")
    assert "holds no PASS" in refused()


def test_a_later_fail_cancels_an_earlier_pass(project, server):
    passed(project)
    server.models["new"] = wrong
    assert project.migrate("--fresh").code == 1
    assert "holds no PASS" in refused("--candidate", "New")


def test_a_cost_down_pass_counts(project):
    project.models["new"] = {"price": {"input": 0.1, "output": 0.2}}
    project.migration["cost_down"] = {"p95_ratio": 1000}
    passed(project, "--cost-down")
    assert noworse("apply").code == 0
    assert "client New" in SOURCE.read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: setattr(p, "baml", p.baml.replace("the expense", "it")), "The source changed"),
        (lambda p: p.cases.append(case(99)), "The cases or their requirements changed"),
        (lambda p: p.migration["budget"].update(accuracy_drop=0.01), "The budget"),
        (lambda p: p.migration.update(confidence=0.99), "confidence"),
        (
            lambda p: p.migration.update(candidates=[{"model": "New", "params": {"seed": 1}}]),
            "The params of `New` changed",
        ),
    ],
)
def test_a_pass_does_not_outlive_what_it_rested_on(project, change, cause):
    passed(project)
    change(project)
    project.write()
    assert cause in refused()


def test_a_passing_candidate_can_be_chosen_over_the_recommended_one(project):
    project.add_model("cheap", price=(0.1, 0.2))
    project.add_model("bad", wrong)
    project.migration["candidates"] += ["cheap", "bad"]
    passed(project)
    assert noworse("apply", "--dry-run", "--json").json["applied"][0]["candidate"] == "cheap"
    assert "holds no PASS for `bad`" in refused("--candidate", "bad")
    noworse("apply", "--candidate", "New")
    assert "client New" in SOURCE.read_text()


def test_a_key_in_the_source_is_not_shown_in_the_diff(project):
    project.baml = project.baml.replace(
        'model "new"', 'model "new"\n    api_key "sk-in-the-source"'
    )
    project.migration["candidates"] = [{"model": "New", "name": "Warm", "params": {"seed": 1}}]
    passed(project)
    shown = noworse("apply", "--candidate", "New").out
    assert ('api_key "[key]"' in shown, "sk-in" in shown) == (True, False)
    assert SOURCE.read_text().count("sk-in-the-source") == 2


def test_two_functions_in_one_file_move_together(project):
    project.baml += project.baml[project.baml.index("function") :].replace("Extract(", "Again(")
    project.spec["migrations"]["again"] = project.migration | {"function": "Again"}
    before = passed(project)
    assert noworse("apply").code == 0
    assert SOURCE.read_bytes() == before.replace(b"client Old", b"client New")


def test_two_migrations_of_one_function_must_be_applied_by_name(project):
    project.spec["migrations"]["again"] = dict(project.migration)
    passed(project)
    assert "would both change `Extract`" in refused()
    assert noworse("apply", "again").code == 0


@pytest.fixture
def chat(project):
    """A chat workflow that answers in JSON."""
    project.file("system.md", "Extract the expense.\r\nAnswer in JSON.\r\n")
    fields = {"merchant": {"type": "string"}, "total": {"type": "number"}}
    project.file("expense.json", json.dumps({"type": "object", "properties": fields}))
    project.cases = [case(number) for number in range(100, 160)]
    for each in project.cases:
        each["input"] = {"messages": [{"role": "user", "content": each["input"]["note"]}]}
    project.add_model("old")
    project.add_model("new", price=(0.2, 0.4))
    del project.migration["function"]
    workflow = {"system": "system.md", "schema": "expense.json", "params": {"temperature": 0}}
    project.migration.update(chat=workflow, incumbent="old", candidates=["new"])
    return project


def test_a_chat_workflow_gets_its_incumbent_and_system_prompt(chat):
    chat.file("short.md", "Give the expense\nas JSON.\n")
    choice = {"model": "new", "params": {"temperature": None}, "prompt": "short.md"}
    chat.migration["candidates"] = [choice]
    passed(chat)
    before = SPEC.read_text()
    assert noworse("apply").code == 0
    entry = "incumbent: {model: new, params: {temperature: null}}"
    assert SPEC.read_text() == before.replace("incumbent: old", entry)
    assert Path("system.md").read_bytes() == b"Give the expense\r\nas JSON.\r\n"
    assert "already on new" in noworse("apply").text
    assert noworse("migrate", "--json").findings("in_use")


def test_the_examples_of_a_repaired_chat_get_a_file_that_the_spec_names(chat, server):
    server.models["new"] = needs_examples
    chat.migration["optimize"] = True
    passed(chat)
    assert "Your app must send the messages of prompts/" in noworse("apply").text
    assert noworse("migrate", "--json", "--no-optimize").migration["incumbent"]["accuracy"] == 1


def test_a_chat_model_that_only_borrowed_the_incumbents_server_is_not_applied(chat):
    del chat.models["new"]["base_url"]
    passed(chat)
    before = SPEC.read_bytes()
    assert "would not have the endpoint that passed" in refused()
    assert SPEC.read_bytes() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m:\n  k: old  # why\n  z: 1\n", "m:\n  k: a/b  # why\n  z: 1\n"),
        ("m:\n  k:\n    x: [1]\n  # next\n  z: 1\n", "m:\n  k:\n    a/b\n  # next\n  z: 1\n"),
        ("# é\r\nm:\r\n  z: 1\r\n", "# é\r\nm:\r\n  k: a/b\r\n  z: 1\r\n"),
        ("m:\n  k:  # signed off\n    x: 1\n", "m:\n  k:  # signed off\n    a/b\n"),
        ("m:\n  k:\n  z: |+\n    t\n\n", "m:\n  k: a/b\n  z: |+\n    t\n\n"),
        ("m: {z: 1}\n", "m: {k: a/b, z: 1}\n"),
    ],
)
def test_one_key_of_a_spec_is_set_and_all_else_is_kept(before, after):
    assert with_key(before, ["m", "k"], "a/b", Where("spec")) == after


@pytest.mark.parametrize("text", ["o: &a old\nm:\n  k: *a\n", "m:\n  k: {p: &a 1}\n  z: *a\n"])
def test_a_value_that_an_anchor_shares_is_not_edited(text):
    with pytest.raises(InputError, match="anchor"):
        with_key(text, ["m", "k"], "new", Where("spec"))
