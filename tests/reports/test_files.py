from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from noworse.harness.reports.junit import render_junit
from noworse.harness.reports.markdown import render_markdown
from testkit import runs

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SYNTAX = [*"\\`*_[]()<>&~|!#@:-+$ \n\x00\x1b", "a", "<b>", "&amp;", "](x)", "```", "://", "1."]
awkward = st.lists(st.sampled_from(SYNTAX), max_size=8).map(lambda parts: f"x{''.join(parts)}x")


def structure(markdown):
    """Its elements, apart from text and code spans."""
    tokens = (each for block in GITHUB.parse(markdown) for each in block.children or [block])
    return [each.type for each in tokens if each.type not in ("text", "code_inline")]


def prose(markdown):
    spans = (each for block in GITHUB.parse(markdown) for each in block.children or ())
    return " ".join(each.content for each in spans if each.type == "text")


def test_markdown_opens_with_the_verdict_and_folds_the_evidence(archive):
    summary, _, folded = archive.export(runs.full_story(), "--markdown").partition("<details>")
    assert summary.startswith("## ✅ PASS: expense\n\n**mini+repaired is no worse than gpt-4o")
    assert "| mini | ❌ FAIL | 82.0% |" in summary
    assert "`noworse apply expense`" in summary
    assert "| eu-1 | total: expected 12.5, got 1250 |" in folded


@given(awkward)
@settings(max_examples=40)
def test_no_text_changes_the_structure_of_the_markdown(text):
    assert structure(render_markdown(runs.worded(text))) == PLAIN


PLAIN = structure(render_markdown(runs.worded("x")))


@pytest.mark.parametrize("text", ["@team", "#12", "https://example.test/x", ":tada:", "`a`@team"])
def test_case_text_mentions_nobody_and_links_nowhere(text):
    markdown = render_markdown(runs.worded(text))
    assert text in markdown
    assert text[-4:] not in prose(markdown)


def test_markdown_fits_a_comment_and_never_drops_the_worst_verdict_first():
    passing = [runs.migration(runs.candidate(), name=f"m{number}") for number in range(150)]
    markdown = render_markdown(runs.run(*passing, runs.migration(runs.candidate(drop=0.3))))
    assert len(markdown.encode()) < 65_536
    assert markdown.startswith("## ❌ FAIL: expense")
    assert "did not fit" in markdown


def tallies(xml):
    root = ElementTree.fromstring(xml)
    return [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_junit_is_red_for_every_verdict_but_a_pass(archive):
    failed, unsettled = runs.candidate(drop=0.3), runs.candidate("near", drop=0.05)
    xml = archive.export(runs.alone(failed, unsettled, runs.unpriced()), "--junit")
    assert tallies(xml) == [3, 2, 1, 0]
    failures = ElementTree.fromstring(xml).findall(".//failure")
    assert [each.get("type") for each in failures] == ["fail", "inconclusive"]
    assert "over the limit" in failures[0].get("message")


def test_junit_is_green_like_the_exit_code_when_one_candidate_passes(archive):
    assert tallies(archive.export(runs.full_story(), "--junit")) == [4, 0, 0, 3]


def test_a_migration_with_no_candidate_is_an_error_and_not_an_empty_suite(archive):
    assert tallies(archive.export(runs.alone(), "--junit")) == [1, 0, 1, 0]


@given(st.text(min_size=1, max_size=20) | awkward)
@settings(max_examples=40)
def test_junit_is_well_formed_whatever_the_text(text):
    assert tallies(render_junit(runs.worded(text))) == [1, 1, 0, 0]
