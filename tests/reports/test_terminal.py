import io
import re
import unicodedata
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.console import Console

from noworse.core.formatting import plain
from noworse.core.verdicts import Budget
from noworse.harness.reports.diagnostics import print_findings
from noworse.harness.reports.terminal import print_run
from testkit import runs


def shown(printer, subject, **options):
    console = Console(file=io.StringIO(), width=80, **options)
    printer(subject, console)
    return console.file.getvalue()


def words(run, verbose=True):
    return " ".join(shown(partial(print_run, verbose=verbose), run).split())


def last_screen(run):
    return " ".join(" ".join(shown(print_run, run).splitlines()[-23:]).split())


def test_the_last_screen_has_the_verdict_then_the_reasons_then_the_next_step():
    ending = last_screen(runs.full_story()).partition("PASS mini+repaired is no worse")[2]
    assert "inside the limit" in ending
    assert "over the limit" not in ending
    assert ending.endswith(
        "Next: Run `noworse apply expense` to write the change into your source."
    )


def test_an_incumbent_whose_figures_tie_over_more_calls_has_a_table_for_each_count():
    more_calls = {side: runs.figures(calls=300) for side in ("incumbent", "candidate")}
    run = runs.alone(runs.candidate("mini", 0), runs.candidate("nano", 0, evidence=more_calls))
    tables = re.findall(r"as run for (\w+) .*? gpt-4o incumbent .*? (\d+) \1 ", words(run))
    assert sorted(tables) == [("mini", "200"), ("nano", "300")]


def test_many_reasons_and_findings_and_migrations_do_not_push_the_worst_verdict_off_it():
    tags = {f"tag-{number}": {"accuracy_drop": 0.1} for number in range(30)}
    budget = Budget(runs.BUDGET.limits, tags)
    open_ = runs.migration(
        runs.candidate(budget=budget), budget=budget, findings=(runs.BRITTLE,) * 9
    )
    run = runs.run(open_, runs.migration(runs.candidate(), name="other"))
    assert "INCONCLUSIVE expense: mini is not yet shown" in last_screen(run)
    assert "more reasons, under `--verbose`" in last_screen(run)
    assert "8 more findings" in words(run, verbose=False)
    assert "`tag-29` is unknown" in words(run)


@pytest.mark.parametrize("drop", [0.01, 0.05, 0.3])
def test_there_is_one_next_step_even_with_disagreements_and_cut_off_replies(drop):
    disagreeing = runs.candidate(drop=drop, evidence={"disagreements": ("a",), "unlabelled": 5})
    cut_off = replace(runs.BRITTLE, code="cut_off", candidate="mini")
    for findings in ((), (cut_off,)):
        assert words(runs.alone(disagreeing, findings=findings)).count("Next:") == 1


def test_with_two_passes_it_says_why_one_is_recommended():
    cheap, exact = runs.candidate("cheap", cost=0.2), runs.candidate("exact", drop=0)
    assert "Recommended cheap has the lowest cost per completed case. Also passed: exact" in words(
        runs.alone(exact, cheap), verbose=False
    )
    assert "per completed case, apart from cheap, which will soon" in words(
        runs.alone(exact, runs.ending(cheap))
    )
    assert "a tie goes to the more accurate" in words(runs.alone(exact, runs.candidate()))


def test_piped_output_fits_80_columns_with_no_escapes_padding_or_cut_figures():
    output = shown(print_run, runs.alone(runs.candidate("fireworks_ai/" + "long-name-" * 4)))
    assert all(len(line) <= 80 and line == line.rstrip() for line in output.splitlines())
    assert "\x1b" not in output
    assert "94.0%   $0.00108  1,120 ms  2,240 ms" in output


def test_it_says_what_differs_where_prices_came_from_and_how_old_reused_calls_are():
    changed = runs.candidate()
    bundle = replace(changed.side.bundle, params={"temperature": 0})
    output = words(runs.alone(replace(changed, side=replace(changed.side, bundle=bundle))))
    assert "model gpt-4o → mini; temperature unset → 0" in output
    assert f"{runs.INCUMBENT.bundle.digest} → {bundle.digest}" in output
    assert "Prices gpt-4o $2.5/$10" in output
    assert "from migrations.yaml" in output
    assert "112 stored calls reused, the oldest 3.0 h old" in output


def test_the_worst_tag_comes_first_and_long_lists_are_cut_with_their_count():
    failed = runs.full_story().migrations[0].candidates[0]
    output = words(runs.alone(failed))
    assert "eu 50 95.0% → 69.0% 2,800 ms → 2,240 ms us 50" in output
    assert "eu-5 total: expected 12.5, got 1250 and 8 more" in output


def test_a_requirement_that_fell_is_shown_and_one_that_held_is_not():
    output = words(runs.alone(runs.candidate(drop=0.2)))
    assert "total 5.0% 25.0%" in output
    assert "merchant 100.0%" not in output


def test_a_fault_of_the_candidate_alone_is_a_loss_and_unrecorded_calls_are_counted():
    faulty = runs.candidate(drop=0)
    side = replace(
        faulty.side, requirements={"invented_id": (150, 200)}, tool_calls={"unrecorded": 7}
    )
    output = words(runs.alone(replace(faulty, side=side)))
    assert "invented_id 0.0% 25.0%" in output
    assert "7 tool calls answered with an error" in output


def test_an_incumbent_with_no_named_requirement_is_still_free_of_the_candidates_fault():
    faulty = runs.candidate(drop=0)
    run = runs.alone(replace(faulty, side=replace(faulty.side, requirements={"loop": (3, 4)})))
    migration = replace(run.migrations[0], incumbent=replace(runs.INCUMBENT, requirements={}))
    assert "loop 0.0% 25.0%" in words(replace(run, migrations=(migration,)))


def test_the_tables_of_each_candidate_are_behind_the_flag():
    run = runs.alone(runs.candidate("good"), runs.candidate("bad", drop=0.3, cost=0.1))
    assert words(run).count("Check Verdict") == 2
    output = words(run, verbose=False)
    assert "Check Verdict" not in output
    assert output.count("PASS good") == 1
    assert "FAIL bad, on all 100 cases - Accuracy fell" in output
    assert "Trade-off" not in output


def test_figures_from_part_of_the_corpus_say_so():
    (stopped,) = runs.gated(0.6)
    assert "On 32 of 200 cases" in words(runs.alone(stopped), verbose=False)


def test_the_frontier_is_shown_only_when_no_candidate_wins_on_every_axis():
    cheap = runs.candidate("cheap", drop=0.02, cost=0.2)
    assert "Trade-off cheap, exact:" in words(runs.alone(cheap, runs.candidate("exact", drop=0)))
    assert "Trade-off" not in words(runs.alone(cheap, runs.candidate("worse", drop=0.03)))


def test_an_unknown_cost_reads_as_unknown():
    assert "94.0% unknown" in words(runs.alone(runs.candidate(cost=None)))


def test_case_text_is_neither_markup_nor_an_escape():
    output = shown(
        partial(print_run, verbose=True),
        runs.worded("[/x][red]\x1b[2J\x9b:smile:"),
        force_terminal=True,
    )
    assert "\x1b[2J" not in output
    assert "\x9b" not in output
    assert r"[/x][red]\x1b[2J\x9b:smile:" in output


@given(st.text(st.characters()))
@settings(max_examples=200)
def test_plain_text_holds_no_control_but_tab_and_newline(text):
    assert {each for each in plain(text) if unicodedata.category(each) in ("Cc", "Cs")} <= {*"\t\n"}


def test_a_finding_gives_its_file_line_expression_reason_and_fix():
    assert shown(print_findings, [runs.BRITTLE]) == (
        "warning[brittle]: This asks for the old model's exact wording.\n"
        "  --> corpus/expense.jsonl:53, case us-3\n"
        '   |  this.note == "Refund issued."\n'
        '  fix: Ask for the fact: "refund" in this.note|lower\n\n'
    )


def test_a_flood_of_warnings_is_counted_and_does_not_bury_an_error():
    error = replace(runs.BRITTLE, code="unsatisfiable", severity="error")
    output = shown(print_findings, [error, *[runs.BRITTLE] * 5000])
    assert output.count("warning[") == 3
    assert output.rindex("warning[") < output.index("error[unsatisfiable]")
    assert "4,997 more brittle findings" in output
