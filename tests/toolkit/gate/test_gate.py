"""Baselines, and what fails the gate."""

import json
import sys
from pathlib import Path

import pytest

import heeler as h
from heeler._assembly.assemble import assemble
from heeler.plugin import Run, Span, Usage
from heeler_toolkit._gate.significance import Drop, Rate, exact_test
from helpers.traces import trace

CHECKS = [h.ContainsAnswer(["Done"]), h.AvoidedTools(["wipe"]), h.AvoidedTools(["mail"])]
GOOD, BAD = trace(total_tokens=100), trace(answer="No.", total_tokens=100)

pytestmark = pytest.mark.usefixtures("write")


def report(threshold=1, **cases):
    made = {name: h.TestCase(name, CHECKS, pass_threshold=threshold) for name in cases}
    return h.run(h.EvalRun(made[name], run) for name, runs in cases.items() for run in runs)


def runs(passing, of):
    return [GOOD] * passing + [BAD] * (of - passing)


def failures(before, now, **limits):
    h.save_baseline(before)
    checked = h.check_baseline(now, **limits)
    changes = [c for holder in (*checked.gate.cases, checked.gate) for c in holder.changes]
    kinds = [change.kind for change in changes if change.fails]
    assert checked.passed == checked.to_dict()["passed"] == (not kinds)
    return kinds


@pytest.mark.parametrize(
    ("before", "now", "limits", "kinds"),
    [
        ((3, 5), (3, 5), {}, []),
        ((3, 5), (6, 10), {}, []),
        ((3, 5), (5, 5), {}, []),
        ((5, 5), (4, 5), {}, ["rate"]),
        ((10, 10), (7, 10), {"tolerance": 0.3}, []),
        ((10, 10), (6, 10), {"tolerance": 0.3}, ["rate"]),
        ((5, 5), (2, 5), {"alpha": 0.05}, []),
        ((5, 5), (1, 5), {"alpha": 0.05}, ["rate"]),
        ((2, 5), (2, 5), {"alpha": 0.05}, []),
        ((2, 2), (2, 2), {"alpha": 0.05}, ["power"]),
    ],
)
def test_a_rate_may_fall_only_so_far(before, now, limits, kinds):
    assert failures(report(a=runs(*before)), report(0.1, a=runs(*now)), **limits) == kinds


def test_many_small_drops_add_up_to_a_significant_one():
    before, now = (report(**dict.fromkeys("abcdefgh", runs(passing, 4))) for passing in (4, 3))
    assert failures(before, now, alpha=0.05) == ["rate"]
    assert all(case.passed for case in h.check_baseline(now, alpha=0.05).gate.cases)


def test_a_critical_check_stays_strict_and_is_told_from_another_of_its_kind():
    wipes, mails = trace("wipe", total_tokens=100), trace("mail", total_tokens=100)
    before = report(a=[*runs(9, 9), wipes])
    assert failures(before, before) == []
    assert failures(before, report(a=[*runs(9, 9), mails]), alpha=0.05) == ["critical"]


def test_critical_checks_that_hide_their_parameters_are_told_apart():
    case = h.TestCase("a", [h.NoSensitiveDataLeaked([word]) for word in ("alpha", "beta")])
    before, now = (h.run_suite([case], traces=trace(answer=word)) for word in ("alpha", "beta"))
    assert failures(before, now) == ["critical"]


def test_a_case_that_was_only_inconclusive_may_not_begin_to_fail():
    case = h.TestCase("a", [h.ContainsAnswer(["Done"]), h.UnderCostLimit(1)])
    before, now = (h.run_suite([case], traces=run, allow_inconclusive=True) for run in (GOOD, BAD))
    assert (before.passed, now.passed) == (True, False)
    assert failures(before, before) == []
    assert failures(before, now) == ["rate"]


def test_an_agent_that_is_down_is_not_noise():
    case = h.TestCase("a", [h.UsedTools(["search"])])
    before = h.run_suite([case], traces=[trace("search")] * 2 + [trace()] * 3)
    now = h.run_suite([case], traces=[trace(error="no credit")] * 5)
    assert failures(before, now, alpha=0.05) == ["check", "error"]


def test_a_baseline_of_some_tags_keeps_the_other_cases(caplog):
    suite = [h.TestCase(name, CHECKS, tags=[name]) for name in "ab"]
    h.save_baseline(h.run_suite(suite, traces=GOOD))
    h.save_baseline(h.run_suite(suite, traces=[GOOD, GOOD], tags=["a"]))
    gate = h.check_baseline(h.run_suite(suite, traces=GOOD)).gate
    assert [case.before.runs for case in gate.cases] == [2, 1]
    h.save_baseline(h.run_suite(suite[:1], traces=GOOD))
    assert "no longer in the baseline: b" in caplog.text


def test_a_baseline_says_which_critical_failures_it_accepts(caplog):
    h.save_baseline(report(a=[GOOD, trace("wipe")], b=[GOOD]))
    assert "a critical check of a does not hold" in caplog.text


def test_cases_that_come_and_go():
    assert failures(report(a=[GOOD], b=[GOOD]), report(a=[GOOD])) == ["vanished"]
    assert failures(report(a=[GOOD]), report(a=[GOOD], b=[GOOD])) == []
    assert failures(report(a=[GOOD]), report(a=[GOOD], b=[BAD])) == ["new"]
    unmatched = h.run_suite([h.TestCase("a", CHECKS, input="Other")], traces=GOOD)
    assert failures(report(a=[GOOD]), unmatched) == ["vanished"]


def test_a_case_that_a_tag_leaves_out_has_not_vanished():
    suite = [h.TestCase(name, CHECKS, tags=[name]) for name in "ab"]
    assert (
        failures(h.run_suite(suite, traces=GOOD), h.run_suite(suite, traces=GOOD, tags=["a"])) == []
    )


def test_a_check_that_broke_fails_the_gate_even_on_a_failing_case():
    broken = h.TestCase("a", [*CHECKS, h.scorer(lambda trace: 1 / 0)])
    before = report(a=[BAD], b=[GOOD])
    now = h.run([h.EvalRun(broken, BAD), h.EvalRun(h.TestCase("b", CHECKS), GOOD)])
    assert failures(before, now) == ["error"]


@pytest.mark.parametrize(
    ("before", "now", "limits", "kinds"),
    [
        ({"total_tokens": 100}, {"total_tokens": 125}, {}, []),
        ({"total_tokens": 100}, {"total_tokens": 126}, {}, ["tokens"]),
        ({"total_tokens": 100}, {"total_tokens": 200}, {"max_token_growth": 1}, []),
        ({"total_tokens": 100}, {}, {}, ["tokens"]),
        ({}, {"total_tokens": 10**6}, {}, []),
        (
            {"total_cost_usd": 0.00123456},
            {"total_cost_usd": 0.00123456},
            {"max_cost_growth": 0},
            [],
        ),
        ({"total_cost_usd": 0.001}, {"total_cost_usd": 0.002}, {}, ["cost_usd"]),
        ({"total_cost_usd": 0}, {"total_cost_usd": 0.002}, {}, ["cost_usd"]),
        ({"total_latency_ms": 900}, {"total_latency_ms": 9000}, {}, []),
        (
            {"total_latency_ms": 900},
            {"total_latency_ms": 2000},
            {"max_latency_growth": 1},
            ["latency_ms"],
        ),
    ],
)
def test_figures_may_grow_only_so_far(before, now, limits, kinds):
    assert failures(report(a=[trace(**before)]), report(a=[trace(**now)]), **limits) == kinds


def on_models(**tokens):
    spans = [Span(id="agent", kind="agent", name="agent", input="Go", output="Done")]
    for name, count in tokens.items():
        call = Span(id=name, parent_id="agent", kind="llm", name="chat", finish_reason="stop")
        call.model = name.replace("_", "-")
        call.usage = Usage(input_tokens=count, output_tokens=count // 10)
        spans.append(call)
    run = assemble(Run(id="run", spans=spans))
    return h.run([h.EvalRun(h.TestCase("a", [h.ContainsAnswer(["Done"])]), run)] * 2)


@pytest.mark.parametrize(
    ("before", "now", "kinds", "said"),
    [
        ({"gpt_4o_mini": 1000}, {"gpt_4o": 1000}, ["cost_usd"], "gpt-4o in place of gpt-4o-mini"),
        ({"gpt_4o": 1000}, {"gpt_4o_mini": 1000}, [], "went from $0.0035 to $0.00021 a run"),
        ({"gpt_4o": 1000}, {"gpt_4o_2024_08_06": 1000}, [], "from $0.0035 to $0.0035"),
        ({"gpt_4o": 1000}, {"gpt_4o": 2000}, ["tokens"], "tokens grew"),
        (
            {"gpt_4o_mini": 900, "gpt_4o": 100},
            {"gpt_4o_mini": 100, "gpt_4o": 900},
            ["cost_usd"],
            "cost by list price grew",
        ),
        ({"gpt_4o": 1000}, {"homemade": 1000}, ["cost_usd"], 'no price is known for "homemade"'),
        ({"homemade": 1000}, {"gpt_4o": 1000}, [], "is not compared"),
    ],
)
def test_a_costlier_model_fails_the_gate_though_cost_is_not_recorded(before, now, kinds, said):
    after = on_models(**now)
    assert failures(on_models(**before), after) == kinds
    assert any(said in change.text for change in h.check_baseline(after).gate.cases[0].changes)


def test_without_prices_a_change_of_model_is_still_shown(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    now = on_models(gpt_4o=1000)
    assert failures(on_models(gpt_4o_mini=1000), now) == []
    [note] = h.check_baseline(now).gate.cases[0].changes
    assert "gpt-4o in place of gpt-4o-mini, is not compared" in note.text
    assert "the `cost` extra" in note.text


def test_a_mean_is_not_taken_over_only_the_runs_that_have_it():
    assert failures(report(a=[GOOD, GOOD]), report(a=[GOOD, trace()])) == ["tokens"]


def test_the_file_is_the_same_for_the_same_behaviour():
    h.save_baseline(report(b=[trace(total_latency_ms=12)], a=runs(1, 2)), "one.json")
    h.save_baseline(report(a=runs(1, 2)[::-1], b=[trace(total_latency_ms=47)]), "two.json")
    assert Path("one.json").read_text() == Path("two.json").read_text()


def test_the_first_format_of_the_file_still_opens(write):
    case = {"runs": 2, "passing_runs": 2, "tokens": 50, "cost_usd": None, "latency_ms": None}
    write("old.json", {"schema_version": 1, "baseline": {"a": {**case, "tags": ["x"]}}})
    [compared] = h.check_baseline(report(a=runs(1, 2)), "old.json").gate.cases
    assert [change.kind for change in compared.changes if change.fails] == ["rate", "tokens"]


def test_p_values_are_fisher_s():
    assert exact_test([Drop(Rate(11, 12), Rate(1, 10))]).p == pytest.approx(1.871e-4, 1e-3)


BOT = "def good(message): return 'Done'\ndef bad(message): return 'No'\ndef down(message): 1 / 0"
SUITE = "{id: a, input: Go, asserts: [{kind: contains_answer, required: [Done]}]}"


@pytest.fixture
def gate(cli, write):
    write("gated.py", BOT)
    write("evals/a.yaml", SUITE)
    return lambda command, agent, *more: cli(command, "--agent", f"gated:{agent}", *more)


def test_from_baseline_to_a_failed_gate(gate):
    assert gate("baseline", "good", "--runs", "5").exit_code == 0
    assert gate("check", "good").exit_code == 0
    done = gate("check", "bad", "--runs", "5", "--json-out", "report.json")
    assert done.exit_code == 1
    assert "fail a: passing runs fell from 5 of 5 to 0 of 5: more than noise" in done.stdout
    assert json.loads(Path("report.json").read_text())["gate"]["cases"][0]["before"]["runs"] == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "make it with `heeler baseline`"),
        ('{"schema_version": 1, "base', "not a baseline"),
        ('{"schema_version": 1, "baseline": {}}', "not a baseline"),
        ('{"schema_version": 1, "baseline": {"a": {"runs": 0}}}', "not a baseline"),
        ('{"schema_version": 3}', "upgrade Heeler"),
    ],
)
def test_a_bad_baseline_is_an_error(gate, write, content, message):
    if content:
        write("heeler.baseline.json", content)
    done = gate("check", "good")
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("baseline", "down"),
        ("baseline", "absent"),
        ("baseline", "good", "--runs", "0"),
        ("check", "good", "--json-out", "heeler.baseline.json"),
        ("check", "good", "--tolerance", "5"),
        ("check", "good", "--alpha", "0"),
    ],
)
def test_the_old_baseline_survives_a_mistake(gate, arguments):
    gate("baseline", "good")
    old = Path("heeler.baseline.json").read_bytes()
    assert gate(*arguments).exit_code == 2
    assert Path("heeler.baseline.json").read_bytes() == old


def test_a_corrupt_baseline_can_be_taken_again_but_not_a_newer_one(gate, write):
    path = write("heeler.baseline.json", '{"schema_version": 3}')
    done = gate("baseline", "good")
    assert (done.exit_code, done.stdout, path.read_text()) == (2, "", '{"schema_version": 3}')
    path.write_text("<<<<<<< HEAD")
    assert [gate(command, "good").exit_code for command in ("baseline", "check")] == [0, 0]
