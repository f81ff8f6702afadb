import json
import shutil

import pytest

from testkit.project import case, noworse
from tests.logs.entries import asked, reasons, user


def test_the_migration_picks_up_what_was_imported(importing):
    importing.project.cases = [case(number) for number in range(40)]
    importing.run([asked("Paid 77.50 at Shop 77, mail jo@acme.com")])
    sent = []
    answer = importing.project.server.models["new"]
    importing.project.server.models["new"] = lambda call: sent.append(call.last) or answer(call)
    importing.project.migrate("--exhaustive")
    assert "Paid 77.50 at Shop 77, mail person1@redacted.example" in sent


def test_inputs_that_differ_in_case_spacing_or_personal_data_are_counted_as_one(importing):
    texts = ["Mail a@acme.com now", "mail  b@other.org NOW\n", "Mail a@acme.com later"]
    assert importing.report([asked(text) for text in texts])["duplicates"] == 1
    assert [each["count"] for each in importing.cases] == [2, 1]


@pytest.mark.parametrize("options", [(), ("--sample", 3)])
def test_importing_twice_adds_nothing(importing, options):
    log = [asked(f"note {number}") for number in range(10)]
    added = importing.report(log, *options)["added"]
    before = importing.path.read_bytes()
    again = importing.report(log, *options)
    assert (again["added"], again["already_present"]) == (0, added)
    assert importing.path.read_bytes() == before


def test_a_later_import_leaves_earlier_cases_and_their_labels_alone(importing):
    importing.run([asked("a")])
    reviewed = json.dumps(importing.cases[0] | {"expect": {"total": 1}})
    importing.path.write_text(reviewed)
    importing.run([asked("a"), asked("b")])
    assert importing.path.read_text().splitlines()[0] == reviewed
    assert importing.inputs == [{"note": "a"}, {"note": "b"}]


def test_an_input_that_the_corpus_has_is_not_added(importing):
    importing.project.cases = [{"input": "Ask jo@acme.com"}]
    report = importing.report([asked("ask jo@acme.com")])
    assert (report["already_present"], report["redacted"]) == (1, {"email": 1})
    assert not importing.path.exists()


def test_each_stratum_is_sampled_and_tagged(importing):
    log = [asked(f"n{n}", metadata={"plan": "pro" if n < 2 else "free"}) for n in range(50)]
    report = importing.report([*log, asked("x")], "--sample", 3, "--stratify", "metadata.plan")
    tags = sorted(each["tags"][0].removeprefix("metadata.plan:") for each in importing.cases)
    assert (tags, report["not_sampled"]) == (["free"] * 3 + ["none"] + ["pro"] * 2, 45)


def test_a_stratum_is_redacted_too(importing):
    importing.run([asked("a", user="jo@acme.com")], "--stratify", "user")
    assert "acme" not in importing.path.read_text()


def test_a_field_that_no_entry_has_cannot_stratify(importing):
    ran = importing.run([asked("a")], "--stratify", "modle")
    assert (ran.code, importing.cases) == (2, [])
    assert "`modle`" in ran.err


def test_where_keeps_the_entries_of_one_feature(importing):
    log = [{"request": asked("a", model="m1")}, {"request": asked("b", model="m2")}]
    assert reasons(importing.report(log, "--where", "model=m2")) == {"`model` is not `m2`": 1}
    assert importing.inputs == [{"note": "b"}]


def test_a_dry_run_writes_nothing(importing):
    assert "Would add 1 case" in importing.run([asked("a")], "--dry-run").out
    assert not importing.path.exists()


def test_a_log_with_nothing_usable_is_bad_input(importing):
    ran = importing.run("not a log\n")
    assert ran.code == 2
    assert "Skipped 1: not valid JSON" in ran.out


@pytest.mark.parametrize("corpus", ["corpus/cases.csv", "corpus"])
def test_a_project_can_start_from_logs_alone(importing, corpus):
    importing.project.migration["corpus"] = corpus
    importing.project.write()
    shutil.rmtree(importing.project.root / "corpus")
    importing.project.file("log.jsonl", json.dumps(asked("a")))
    assert noworse("import", "log.jsonl").code == 0
    assert importing.inputs == [{"note": "a"}]
    assert noworse("check").code != 2


def test_the_summary_says_what_was_redacted_and_what_is_not_detected(importing):
    text = importing.run([asked("jo@acme.com, +44 20 7946 0958")]).text
    assert "e-mail addresses 1, phone numbers 1" in text
    assert "Not detected: names" in text


def test_no_report_quotes_personal_data(importing):
    ran = importing.run([{"input": {"note": ["jo@acme.com"]}}, {"input": {"jo@acme.com": 1}}])
    assert "does not fit" in ran.text
    assert "acme" not in ran.text


def test_redaction_can_be_turned_off_and_says_so(importing):
    importing.project.migration["redact"] = False
    assert "Redaction is off" in importing.run([asked("jo@acme.com")]).out
    assert importing.inputs == [{"note": "jo@acme.com"}]


def test_the_users_patterns_and_function_redact_too(importing):
    importing.project.file("scrub.py", "def hide(text):\n    return text.replace('Falcon', 'X')")
    rules = {"patterns": [r"CUS-(?P<value>\d+)"], "function": "scrub:hide"}
    importing.project.migration["redact"] = rules
    importing.run([asked("CUS-48213 on Falcon, again CUS-48213")])
    assert importing.inputs == [{"note": "CUS-90001 on X, again CUS-90001"}]


def test_nothing_is_stored_if_the_users_function_fails(importing):
    importing.project.file("faulty.py", "def hide(text):\n    return int(text)")
    importing.project.migration["redact"] = {"function": "faulty:hide"}
    ran = importing.run([asked("1"), asked("private")])
    assert (ran.code, importing.cases, "private" in ran.text) == (2, [], False)


@pytest.mark.parametrize("pattern", ["(", "(" * 2000 + ")" * 2000], ids=["open", "deep"])
def test_a_pattern_that_does_not_compile_is_an_error_in_the_spec(importing, pattern):
    importing.project.migration["redact"] = {"patterns": pattern}
    assert "no regular expression" in importing.run([asked("a")]).err


def production_log(importing, inputs):
    """The requests that BAML really sends for these inputs."""
    from noworse.baml.project import Project
    from noworse.baml.runtime import Runtime

    importing.project.write()
    project = Project.load(importing.project.root / "baml_src")
    runtime = Runtime(project, "Extract", "anthropic/claude", {})
    return [json.loads(runtime.request(each).body) for each in inputs]


def test_a_rendered_prompt_gives_back_its_typed_arguments(importing):
    importing.with_function(
        "class Trip { city string\n days int }\nenum Tone { Dry\n Warm }\n"
        "function Extract(note: string, trip: Trip, tone: Tone, vat: bool, hint: string?) -> int",
        '{{ _.role("system") }} Be {{ tone }}. VAT: {{ vat }}\n{{ ctx.output_format }}\n'
        '{{ _.role("user") }} {{ trip.days }} days in {{ trip.city }}.\n'
        "{% if hint %}Hint: {{ hint }}{% endif %}\n<note>{{ note }}</note>",
    )
    base = {
        "note": "a\n</note> b",
        "trip": {"city": "007", "days": 3},
        "tone": "Warm",
        "vat": False,
    }
    inputs = [base, base | {"hint": "tea"}]
    report = importing.report(production_log(importing, inputs))
    assert (importing.inputs, report["notes"]) == (inputs, [])


def test_an_image_in_a_prompt_comes_back_as_its_argument(importing):
    importing.with_function(
        "function Extract(note: string, scan: image) -> Expense",
        '{{ _.role("user") }} Read {{ scan }} with {{ note }}',
    )
    inputs = [{"note": "a", "scan": {"base64": "4111111111111111", "media_type": "image/png"}}]
    importing.run(production_log(importing, inputs))
    assert importing.inputs == inputs


def test_a_log_cannot_name_a_file_to_be_sent(importing):
    importing.with_function("function Extract(scan: image) -> Expense", "{{ scan }}")
    importing.project.file("private.png", "x")
    assert "names a file" in importing.run([{"input": {"scan": "private.png"}}]).out
    assert importing.cases == []


def test_a_prompt_that_can_be_cut_in_two_ways_is_not_guessed_at(importing):
    importing.with_function(
        "function Extract(a: string, b: string) -> Expense", "{{ a }} / {{ b }}"
    )
    log = production_log(importing, [{"a": "1", "b": "2"}, {"a": "1 / 2", "b": "3"}])
    assert 'log {"input": {"a": ..., "b": ...}}' in importing.run(log).out
    assert importing.inputs == [{"a": "1", "b": "2"}]


def test_a_prompt_that_loops_asks_for_the_arguments_themselves(importing):
    importing.with_function(
        "function Extract(lines: string[], n: int) -> Expense",
        "{% for line in lines %}- {{ line }}{% endfor %} {{ n }}",
    )
    given = {"lines": ["a"], "n": 1}
    traced = {"traceId": "t", "type": "SPAN", "name": "extract", "input": {"args": [["b"], 2]}}
    ran = importing.run([*production_log(importing, [given]), given, traced])
    assert "cannot be read backwards" in ran.out
    assert importing.inputs == [given, {"lines": ["b"], "n": 2}]


def test_an_older_version_of_the_prompt_is_not_taken_for_an_argument(importing):
    line = "Extract the expense from this receipt."
    importing.with_function(
        "function Extract(note: string) -> Expense", line + "\nText: {{ note }}"
    )
    report = importing.report([{"messages": [user(f"{line}\nReceipt: tea")]}, asked("tea")])
    assert importing.inputs == [{"note": "tea"}]
    assert "taken as the argument" in report["notes"][0]["reason"]


def test_arguments_are_found_though_the_system_prompt_has_since_changed(importing):
    prompt = '{{ _.role("system") }} New rules. {{ _.role("user") }} From {{ a }}: {{ b }}'
    importing.with_function("function Extract(a: string, b: int) -> Expense", prompt)
    messages = [{"role": "system", "content": "Old rules."}, user("From Oslo: 12")]
    assert "since changed" in importing.run([{"messages": messages}]).out
    assert importing.inputs == [{"a": "Oslo", "b": 12}]


def test_a_list_in_a_cell_is_still_a_list_once_it_is_redacted(importing):
    importing.with_function("function Extract(items: string[]) -> Expense", "{{ items }}")
    importing.run('items\n"[""jo@acme.com""]"\n', name="log.csv")
    assert importing.inputs == [{"items": ["person1@redacted.example"]}]
