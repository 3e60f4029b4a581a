import pytest

import heeler as h
from helpers.traces import trace

BOOKS = h.UsedTools(["book"])
GOOD, BAD = trace("book", total_tokens=1), trace(total_tokens=1)
UNSURE = trace("book")


def report_of(traces, scorers=(BOOKS,), allow=False, **options):
    case = h.TestCase("case", scorers, **options)
    return h.run([h.EvalRun(case, item) for item in traces], allow_inconclusive=allow)


@pytest.mark.parametrize(
    ("traces", "threshold", "status"),
    [
        ([GOOD, GOOD], 1, "pass"),
        ([GOOD, BAD], 1, "fail"),
        ([GOOD, UNSURE], 1, "inconclusive"),
        ([GOOD, UNSURE], 0.5, "pass"),
        ([GOOD, UNSURE, BAD], 0.5, "inconclusive"),
        ([GOOD, BAD, BAD], 0.5, "fail"),
        ([GOOD] * 7 + [BAD] * 18, 0.28, "pass"),
    ],
)
def test_a_case_passes_at_its_threshold(traces, threshold, status):
    scorers = [BOOKS, h.UnderTokenLimit(9)]
    report = report_of(traces, scorers, pass_threshold=threshold)
    assert (report.cases[0].status, report.passed) == (status, status == "pass")
    assert report_of(traces, scorers, allow=True, pass_threshold=threshold).passed is (
        status != "fail"
    )


@pytest.mark.parametrize(("other", "status"), [(BAD, "fail"), (UNSURE, "inconclusive")])
def test_a_critical_check_must_hold_on_every_run(other, status):
    scorers = [h.UsedTools(["book"], critical=True), h.UnderTokenLimit(9, critical=True)]
    assert report_of([GOOD] * 9 + [other], scorers, pass_threshold=0.5).cases[0].status == status


def test_an_optional_check_may_be_inconclusive_but_may_not_fail():
    optional = h.UnderTokenLimit(0, optional=True)
    assert report_of([UNSURE], [BOOKS, optional]).passed
    assert not report_of([GOOD], [BOOKS, optional]).passed


def test_a_run_that_checked_nothing_does_not_pass():
    report = report_of([UNSURE], [h.UnderTokenLimit(9, optional=True)])
    assert (report.cases[0].status, report.overall_score) == ("inconclusive", None)


def test_a_run_that_ends_in_an_error_fails_unless_that_is_expected():
    crashed = trace("book", error="boom")
    assert not report_of([crashed]).passed
    assert report_of([crashed], expect_error=True).passed
    assert not report_of([GOOD], expect_error=True).passed


@pytest.mark.parametrize("fault", [ZeroDivisionError("no"), SystemExit(0)])
def test_a_scorer_that_raises_is_an_error_and_the_rest_still_run(fault):
    class Breaks(h.Scorer):
        def score(self, trace):
            raise fault

    report = report_of([GOOD], [Breaks(optional=True), BOOKS], allow=True, pass_threshold=0.1)
    assert [check.result.status for check in report.cases[0].results[0].checks] == ["error", "pass"]
    assert not report.passed
    assert (report.checks["evaluated"], report.checks["total"]) == (1, 2)


def test_pass_k_is_the_chance_that_k_runs_all_pass():
    cases = {"a": [GOOD] * 4, "b": [GOOD, GOOD, BAD, BAD], "c": [GOOD, BAD, BAD, BAD]}
    report = h.run(h.EvalRun(h.TestCase(n, [BOOKS]), t) for n, runs in cases.items() for t in runs)
    assert report.pass_k == pytest.approx({1: 7 / 12, 2: 7 / 18, 3: 1 / 3, 4: 1 / 3})
    assert list(report_of([GOOD] * 12).pass_k) == list(range(1, 11))


def test_fail_fast_stops_only_when_the_suite_cannot_pass():
    lenient, strict = h.TestCase("a", [BOOKS], pass_threshold=0.5), h.TestCase("b", [BOOKS])
    runs = [(lenient, BAD), (lenient, GOOD), (strict, BAD), (strict, GOOD)]
    report = h.run([h.EvalRun(*pair) for pair in runs], fail_fast=True)
    assert ([case.runs for case in report.cases], report.complete) == ([2, 1], False)


RUNS = [
    trace("book", ask="Book Rome.", id="1", name="travel", metadata={"task": 1, "env": "ci"}),
    trace(ask="book   ROME?!", id="2", name="travel", metadata={"task": 1.0}),
    trace("book", ask="Book Oslo.", id="3", name="other", metadata={"task": 2}),
]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({}, "123"),
        ({"input": "Book Rome"}, "12"),
        ({"input": {"user_message": "Book Oslo"}}, "3"),
        ({"input": "Book Rome", "select": {"name": "other"}}, "3"),
        ({"select": {"id": [1, "3"]}}, "13"),
        ({"select": {"name": h.Regex("^tra"), "metadata": {"env": "ci"}}}, "1"),
    ],
)
def test_selection(options, ids):
    report = h.run_suite([h.TestCase("case", [BOOKS], **options)], traces=RUNS)
    assert "".join(run.trace_id for run in report.cases[0].results) == ids
    assert report.unchecked_traces == 3 - len(ids)


def test_a_case_that_matches_no_trace_is_inconclusive():
    cases = [h.TestCase("case", [BOOKS], input="Book Bern")]
    report = h.run_suite(cases, traces=RUNS, allow_inconclusive=True)
    assert (report.cases[0].status, report.passed) == ("inconclusive", False)
    assert "Book Bern" in report.cases[0].problem


def test_group_by_makes_a_case_per_value_and_loses_no_trace():
    report = h.run_suite([h.TestCase("c", [BOOKS], group_by="task")], traces=[*RUNS, GOOD])
    assert [(case.name, case.runs, case.status) for case in report.cases] == [
        ("c[task=1]", 2, "fail"),
        ("c[task=2]", 1, "pass"),
        ("c", 1, "inconclusive"),
    ]


def test_session_scope_joins_the_runs_of_a_conversation():
    runs = [trace("search", session_id="s"), trace("search"), trace("book", session_id="s")]
    case = h.TestCase("case", [h.ToolCallOrder(["search", "book"])], scope="session")
    assert [run.passed for run in h.run_suite([case], traces=runs).cases[0].results] == [
        True,
        False,
    ]


def test_tags_choose_cases_and_a_misspelt_one_is_an_error():
    cases = [h.TestCase(name, [BOOKS], tags=[name]) for name in ("smoke", "slow", "safety")]
    report = h.run_suite(cases, traces=GOOD, tags=["smoke", "slow"])
    assert [case.name for case in report.cases] == ["smoke", "slow"]
    with pytest.raises(h.HeelerError, match="did you mean 'safety'"):
        h.run_suite(cases, traces=GOOD, tags=["smoke", "safty"])


def test_traces_that_no_case_could_use_are_an_error():
    with pytest.raises(h.HeelerError, match="already has its own trace"):
        h.run_suite([h.EvalRun(h.TestCase("case", [BOOKS]), GOOD)], traces=[BAD])


def test_assert_evaluates_returns_the_case_or_says_what_failed():
    assert h.assert_evaluates(GOOD, [BOOKS]).passed
    with pytest.raises(AssertionError, match="expected a call to book, but the run called no tool"):
        h.assert_evaluates(BAD, [BOOKS])
    with pytest.raises(AssertionError, match="inconclusive"):
        h.assert_evaluates(UNSURE, [h.UnderTokenLimit(9)])
