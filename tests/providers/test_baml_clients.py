import pytest

from testkit.project import right, wrong
from testkit.server import Say, error

KEY = "sk-test-0123456789abcdef"
OPTIONS = {
    "openai": 'base_url "URL"\n api_key env.TEST_KEY\n model "new"',
    "openai-responses": 'base_url "URL"\n api_key env.TEST_KEY\n model "new"',
    "openai-generic": 'base_url "URL"\n api_key env.TEST_KEY\n model "new"',
    "anthropic": 'base_url "URL"\n api_key env.TEST_KEY\n model "new"',
    "google-ai": 'base_url "URL"\n api_key env.TEST_KEY\n model "new"',
    "azure-openai": 'base_url "URL"\n api_key env.TEST_KEY\n model "new"\n api_version "1"',
    "vertex-ai": 'base_url "URL"\n model "new"\n query_params {\n key env.TEST_KEY\n }',
    "aws-bedrock": 'endpoint_url "URL"\n model "new"\n region "us-east-1"\n'
    ' access_key_id "AKIATEST"\n secret_access_key env.TEST_KEY',
}


def declare(project, provider, options, name="Other"):
    project.baml += (
        f"client<llm> {name} {{\n provider {provider}\n options {{\n {options}\n }}\n}}\n"
    )
    project.migration["candidates"] = [name]


@pytest.fixture
def keyed(project, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    project.file(".env", f"TEST_KEY={KEY}\nAWS_EC2_METADATA_DISABLED=true\n")
    project.cases = project.cases[:12]
    project.migration |= {"repeats": 1, "retries": 0}
    return project


@pytest.mark.parametrize("provider", OPTIONS)
def test_each_provider_is_called_in_its_own_format_and_billed_from_its_reply(keyed, provider):
    declare(keyed, provider, OPTIONS[provider])
    keyed.models["new"]["price"] = {"input": 10, "output": 20, "cached_input": 1}
    keyed.server.models["new"] = lambda asked: Say(right(asked), usage=(1000, 10), cached=900)
    ran = keyed.migrate("--exhaustive")
    assert ran.candidate["accuracy"] == 1
    assert ran.candidate["cost_per_call"] == pytest.approx((100 * 10 + 900 * 1 + 10 * 20) / 1e6)
    assert "Extract the expense." in keyed.server.calls("new")[0].text


@pytest.mark.parametrize("provider", OPTIONS)
@pytest.mark.parametrize(("finish", "label"), [("length", "truncated"), ("refusal", "refusal")])
def test_a_cut_off_or_refused_reply_fails_even_if_it_parses(keyed, provider, finish, label):
    declare(keyed, provider, OPTIONS[provider])
    keyed.server.models["new"] = lambda asked: Say(right(asked), finish)
    ran = keyed.migrate("--exhaustive")
    assert (ran.code, ran.candidate["outcomes"]) == (1, {label: 12})
    assert ran.candidate["cost_per_call"] > 0


@pytest.mark.parametrize("provider", OPTIONS)
def test_a_key_that_the_provider_echoes_is_stored_and_shown_nowhere(keyed, provider):
    declare(keyed, provider, OPTIONS[provider])
    keyed.server.models["new"] = error(401, f"Incorrect API key provided: {KEY}")
    ran = keyed.migrate()
    assert (ran.code, "Incorrect API key" in ran.out) == (3, True)
    kept = b"".join(p.read_bytes() for p in (keyed.root / ".noworse").rglob("*") if p.is_file())
    assert KEY not in ran.text
    assert KEY.encode() not in kept


def test_a_missing_key_is_named_before_any_call(project):
    declare(project, "anthropic", 'base_url "URL"\n model "new"')
    ran = project.migrate()
    assert (ran.code, project.server.asked) == (2, [])
    assert "Other needs ANTHROPIC_API_KEY" in ran.err


def test_the_real_environment_wins_over_the_env_file(keyed, monkeypatch):
    declare(keyed, "openai", OPTIONS["openai"])
    monkeypatch.setenv("TEST_KEY", "from-the-shell")
    keyed.migrate()
    assert keyed.server.calls("new")[0].headers["Authorization"] == "Bearer from-the-shell"


def sampling(asked):
    return {key: value for key, value in asked.body.items() if key not in ("model", "messages")}


def test_a_declared_client_is_sent_exactly_as_declared(keyed):
    keyed.migrate()
    assert sampling(keyed.server.calls("new")[0]) == {}


def test_a_model_id_inherits_the_incumbents_parameters_and_null_removes_one(keyed):
    keyed.add_model("acme", api_key_env="TEST_KEY")
    keyed.add_model("mini")
    own = {"model": "mini", "params": {"temperature": None, "seed": 7}, "prompt": "mini.txt"}
    keyed.file("mini.txt", "Be brief. {{ ctx.output_format }}\r\n{{ note }}")
    keyed.migration["candidates"] = ["acme", own]
    keyed.migrate()
    acme, mini = keyed.server.calls("acme")[0], keyed.server.calls("mini")[0]
    assert sampling(acme) == {"temperature": 0, "max_tokens": 200}
    assert acme.headers["Authorization"] == f"Bearer {KEY}"
    assert sampling(mini) == {"max_tokens": 200, "seed": 7}
    assert mini.text.startswith("Be brief.")


def test_parameters_are_inherited_under_the_other_vendors_names(keyed):
    keyed.file(".env", f"GOOGLE_API_KEY={KEY}\nGEMINI_API_BASE={keyed.server.url}\n")
    keyed.migrate("--candidate", "gemini/new")
    sent = keyed.server.calls("new")[0].body
    assert sent["generationConfig"] == {"temperature": 0, "maxOutputTokens": 200}


def test_the_same_vendors_next_model_goes_through_the_incumbents_gateway(keyed):
    declare(keyed, "openai", OPTIONS["openai"].replace('"new"', '"old"'))
    keyed.migration["incumbent"] = "Other"
    keyed.migrate("--candidate", "openai/new")
    assert keyed.server.calls("new")[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_fallback_client_is_never_credited_with_another_models_answer(keyed):
    declare(keyed, "fallback", "strategy [New, Old]")
    keyed.server.models["new"] = error(500, "Down")
    ran = keyed.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (3, None)
    assert ran.findings("fallback")


def test_each_member_of_a_round_robin_client_answers_at_its_own_price(keyed):
    declare(keyed, "openai-generic", 'base_url "URL"\n model "expensive"', "Dear")
    declare(keyed, "round-robin", "strategy [New, Dear]")
    keyed.add_model("expensive", lambda asked: Say(wrong(asked), usage=(100, 0)), price=(3, 3))
    keyed.server.models["new"] = lambda asked: Say(right(asked), usage=(100, 0))
    ran = keyed.migrate("--exhaustive")
    assert ran.candidate["accuracy"] == 0.5
    assert ran.candidate["cost_per_call"] == pytest.approx(200 / 1e6)


def test_a_manual_migration_runs_only_when_it_or_its_candidate_is_named(keyed):
    keyed.add_model("later")
    keyed.spec["migrations"]["other"] = {**keyed.migration, "manual": True, "candidates": ["later"]}

    def chosen(*arguments):
        return [
            each["name"] for each in keyed.run("check", "--json", *arguments).json["migrations"]
        ]

    assert chosen() == ["expense"]
    assert chosen("other") == chosen("--candidate", "later") == ["other"]
    assert chosen("--candidate", "Old") == ["expense"]


def test_an_unknown_candidate_is_a_usage_error_with_the_nearest_name(keyed):
    ran = keyed.migrate("--candidate", "Nwe")
    assert (ran.code, "Did you mean `New`?" in ran.err) == (2, True)


def test_a_request_over_the_context_limit_is_found_before_any_call(keyed):
    keyed.models["new"]["context"] = 500
    keyed.cases[4]["input"]["note"] += " and so on" * 400
    (finding,) = keyed.run("check", "--json").findings("context_overflow")
    assert (finding["case"], finding["candidate"]) == ("c4", "New")
