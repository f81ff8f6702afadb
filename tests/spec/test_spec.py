import jsonschema
import pytest
import yaml

from noworse.harness.spec.workspace import load_workspace
from testkit.project import noworse

SPEC = """\
models:
  old: {price: {input: 1, output: 2}}
  new:
    price: {input: 1, output: 2}
    shutdown: 2031-03-01
migrations:
  expense:
    function: Extract
    corpus: corpus/cases.jsonl
    candidates:
      - New
    budget:
      accuracy_drop: 0.05
"""


def checked(project, text):
    project.write()
    project.file("migrations.yaml", text)
    return noworse("check")


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("accuracy_drop", "acuracy_drop", 13, "Did you mean `accuracy_drop`?"),
        ("0.05", "5", 13, "write 0.05 or 5%"),
        ("0.05", "lots", 13, "write a number"),
        ("0.05", "nan", 13, "finite"),
        ("0.05", "-0.05", 13, "greater than or equal to 0"),
        ("accuracy_drop: 0.05", "cost_ratio: 1", 12, "accuracy_drop` is missing"),
        ("0.05", "0.05\n      p95_ms: 4,000", 14, "write a number"),
        ("0.05", "0.05\n      accuracy_drop: 0.5", 14, "also set on line 13"),
        ("0.05", "0.05\n      tags: {eu: {p95_ms: 9}}", 14, "No case has the tag `eu`"),
        ("2031-03-01", "01/03/2031", 5, "YYYY-MM-DD"),
        ("2031-03-01", "March 2031", 5, "YYYY-MM-DD"),
        ("Extract", "Extrct", 8, "Did you mean `Extract`?"),
        ("- New", "- Nwe", 11, "Did you mean `New`?"),
        ("- New", "- New\n      - New", 7, "two candidates are called `New`"),
        ("- New", "- {model: New, parms: {}}", 11, "Did you mean `params`?"),
        ("    budget", "    match: {total: roughly}\n    budget", 12, "or a tolerance"),
        ("    budget", "    match: {totl: 1}\n    budget", 12, "`total`"),
        ("    function: Extract\n", "", 7, "either `function`"),
        ("    corpus", "\tcorpus", 9, "Indent with spaces"),
        ("expense:", "../up:", 7, "cannot name a migration"),
    ],
)
def test_a_bad_spec_gives_its_line_and_a_remedy(project, old, new, line, said):
    ran = checked(project, SPEC.replace(old, new))
    assert ran.code == 2
    assert f"migrations.yaml:{line}: " in ran.err
    assert said in ran.err


@pytest.mark.parametrize(
    "text", ["", "just words", "- a list", "migrations:", "migrations: {a: 1}"]
)
def test_a_file_that_is_no_spec_is_named(project, text):
    ran = checked(project, text)
    assert (ran.code, "migrations.yaml:1: " in ran.err) == (2, True)


def test_a_key_pasted_in_place_of_its_variable_is_not_echoed(project):
    ran = checked(project, SPEC.replace("shutdown: 2031-03-01", "api_key_env: sk-secret-123"))
    assert (ran.code, "secret" in ran.text) == (2, False)


@pytest.mark.parametrize(
    "saved",
    [
        SPEC.replace("0.05", "5%").encode(),
        SPEC.replace("0.05", '"5 %"').encode(),
        SPEC.replace("0.05", "0,05").encode(),
        SPEC.replace("budget", "Budget").encode(),
        SPEC.replace("candidates:\n      - New", "candidates: New").encode(),
        SPEC.replace("2031-03-01", "2031/03/01").encode(),
        SPEC.replace("2031-03-01", "1 March 2031").encode(),
        f"---\n{SPEC}    match:\n".encode(),
        SPEC.replace("\n", "\r\n").encode("utf-8-sig"),
        SPEC.encode("utf-16"),
    ],
)
def test_a_spec_as_people_save_it_reads_like_a_clean_one(project, saved):
    clean = load_workspace(project.file("clean.yaml", SPEC)).spec
    assert load_workspace(project.file("saved.yaml", saved)).spec.model_dump() == clean.model_dump()


def test_text_that_looks_like_another_type_stays_text(project):
    spec = load_workspace(project.file("s.yaml", SPEC.replace("- New", "- no\n      - 4.10"))).spec
    assert [each.model for each in spec.migrations["expense"].candidates] == ["no", "4.10"]


def test_zero_means_zero(project):
    spec = load_workspace(
        project.file("s.yaml", SPEC.replace("0.05", "0\n      cost_ratio: 0"))
    ).spec
    limits = spec.migrations["expense"].budget.limits()
    assert limits == {"accuracy_drop": 0, "cost_ratio": 0, "p95_ratio": 1.5}


@pytest.mark.parametrize(
    "saved",
    [
        b"KEY=abc",
        b'\xef\xbb\xbfexport KEY="abc"\r\n',
        b"# keys\nKEY = abc  # mine\n",
        "KEY=abc\r\n".encode("utf-16"),
    ],
)
def test_an_env_file_as_people_save_it_gives_its_key(project, saved):
    project.file(".env", saved)
    assert load_workspace(project.write()).env["KEY"] == "abc"


def test_aliases_that_explode_are_refused(project):
    rows = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    rows += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    ran = checked(project, "\n".join(rows))
    assert (ran.code, "Aliases expand" in ran.err) == (2, True)


def test_the_spec_is_found_from_a_folder_below_it_or_by_its_path(project, monkeypatch):
    path = project.write()
    monkeypatch.chdir(project.root / "corpus")
    assert noworse("check").code == 0
    monkeypatch.chdir(project.root.parent)
    assert noworse("check").code == 2
    assert noworse("check", "--spec", path).code == noworse("--spec", path, "check").code == 0


def test_the_json_schema_accepts_a_spec_and_rejects_an_unknown_key():
    validator = jsonschema.Draft202012Validator(noworse("schema").json)
    text = SPEC.replace("2031-03-01", '"2031-03-01"').replace("0.05", "5%\n    optimize: false")
    assert validator.is_valid(yaml.safe_load(text))
    assert not validator.is_valid(yaml.safe_load(text.replace("corpus:", "corpse:")))


def test_a_no_break_space_after_a_key_is_named(project):
    path = project.write()
    path.write_text(path.read_text().replace("corpus: ", "corpus:\xa0"), encoding="utf-8")
    assert "no-break space" in noworse("check").err
