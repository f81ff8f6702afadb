import pytest

from noworse.core.model_names import ModelNames


def hidden(text, models=("gpt-4o", "vendor/zeta-9"), given="a receipt"):
    return ModelNames(models, given).hidden(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("我是Claude，由Anthropic开发。", "我是[name]，由[name 2]开发。"),
        ("私はGPT-4oです。", "私は[name]です。"),
        ("저는 Gemini 2.5 Pro입니다.", "저는 [name]입니다."),
        ("我是通义千问，来自阿里云。", "我是[name]，来自[name 2]。"),
        ("私はクロードです。", "私は[name]です。"),
        ("我是zeta-9。", "我是[name]。"),
        ("Claude", "[name]"),
        (r'"Regards,\nClaude"', r'"Regards,\n[name]"'),
        ("OpenAI", "[name]"),
        ("qwen2.5-7b", "[name]"),
        ("claude_bot", "[name]_bot"),
        ("Trained by Google.", "Trained by [name]."),
        ("Google Gemini", "[name] [name 2]"),
    ],
)
def test_a_models_name_is_hidden_in_any_script_and_at_any_length(text, shown):
    assert hidden(text) == shown


@pytest.mark.parametrize(
    "text", ["Google Pixel 8", "Alibaba Pixel 8", "Google Cloud", "Coherent", "llamada", "New York"]
)
def test_what_an_answer_is_about_stays(text):
    assert hidden(text, ("old", "new")) == text


def test_a_firm_by_itself_is_hidden_if_it_made_one_of_the_models():
    assert hidden("Google", ("gemini-2.5-pro", "gpt-4o")) == "[name]"


def test_two_names_never_look_alike():
    names = ModelNames(["zeta-9"], "")
    assert [names.hidden(name) for name in ("Claude", "Grok", "claude")] == [
        "[name]",
        "[name 2]",
        "[name]",
    ]


def test_a_name_in_the_inputs_text_stays_but_not_one_in_its_bytes():
    assert hidden("Claude", given={"note": "请问\nClaude是谁"}) == "Claude"
    assert hidden("GPT", given={"scan": {"base64": "0GPT/"}}) == "[name]"
