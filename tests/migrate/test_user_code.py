"""What users bring besides cases: Python of their own, and files that a case names."""

import json

from testkit.project import case


def asserting(project, module, body):
    project.file(f"{module}.py", f"def holds(result, case):\n    {body}\n")
    project.migration["assert"] = {"own": {"type": "python", "ref": f"{module}:holds"}}


def test_what_an_assertion_prints_stays_out_of_the_json(project):
    asserting(project, "chatty_rule", "print('looking'); return True")
    ran = project.migrate()
    assert ran.migration["verdict"] == "pass"
    assert "looking" in ran.err


def test_an_assertion_may_read_its_case_by_key_or_by_attribute(project):
    same = "case['expect']['total'] == case.expect['total'] == result['total']"
    asserting(project, "keyed_rule", f"return {same} and case.get('colour') is None")
    assert project.migrate().candidate["accuracy"] == 1


def test_an_assertion_that_always_raises_is_shown_with_its_error(project):
    asserting(project, "raising_rule", "return 1 / 0")
    ran = project.migrate()
    assert ran.code == 3
    assert "ZeroDivisionError" in ran.findings("suspect_label")[0]["message"]


def test_a_case_may_name_a_file_by_its_path_from_the_spec(project):
    project.file("fixtures/one.json", json.dumps(case(99)["input"]))
    project.cases.append({"input_ref": "fixtures/one.json", "expect": case(99)["expect"]})
    assert project.run("check", "--json").migration["cases"] == 41


def test_a_reflection_model_without_its_key_is_named_by_check_and_stops_only_a_repair(project):
    project.add_model("thinker", api_key_env="THINKER_API_KEY")
    project.migration["optimize"] = {"reflection": "thinker"}
    (finding,) = project.run("check", "--json").findings("missing_key")
    assert "THINKER_API_KEY" in finding["message"]
    stopped = project.migrate()
    assert stopped.code == 2
    assert "--no-optimize" in stopped.err
    assert project.migrate("--no-optimize").code == 0


def test_a_key_that_several_models_lack_is_named_once(project):
    for name in ("one", "two"):
        project.add_model(name, api_key_env="SHARED_API_KEY")
    project.migration["candidates"] = ["one", "two"]
    (finding,) = project.run("check", "--json").findings("missing_key")
    assert "one, two" in finding["message"]


def test_a_file_in_the_corpus_folder_that_is_not_read_is_named(project):
    project.migration["corpus"] = "corpus"
    project.file("corpus/more_cases.txt", "Paid 1.50 at Shop 1")
    (finding,) = project.run("check", "--json").findings("unread_files")
    assert "more_cases.txt" in finding["message"]
