"""What can be told from the file alone. The tests in live/ open it in a browser."""

import re

import pytest

import heeler as h
from heeler_toolkit._reports import html_report
from heeler_toolkit._reports.html_common import CheckedTimeline
from helpers.sample_reports import (
    FAILING,
    GOOD,
    OSLO,
    PASSING,
    RUDE,
    gated,
    hostile,
    report_of,
    written,
)
from helpers.traces import call, trace

pytestmark = pytest.mark.usefixtures("write")


def words(report):
    body = written(report, "html").partition("<body>")[2].partition("<script")[0]
    return " ".join(re.sub("<[^>]*>", " ", body).split())


def plain_runs(report):
    return re.findall(r'<article id="([^"]+)"', written(report, "html"))


@pytest.mark.parametrize("name", PASSING)
def test_a_report_that_passed_says_so(name):
    assert "✓ Passed" in words(PASSING[name]())


@pytest.mark.parametrize("cause", FAILING)
def test_a_report_that_did_not_pass_says_why(cause):
    text = words(FAILING[cause]())
    assert "✕ Failed" in text
    assert "✓ Passed" not in text
    assert cause in text


def test_a_flaky_case_has_its_figures_and_where_it_parts():
    text = words(report_of({"a": [GOOD, GOOD, OSLO, RUDE]}))
    assert "2 of 4 15% to 85%" in text
    assert "Tokens 100 120 80 120 Cost not recorded" in text
    assert "At step 1, passing runs call search with to=&#34;Rome&#34; and these call" in text


def test_the_change_is_over_the_cases_that_are_in_both():
    report = gated({"a": [GOOD, GOOD], "gone": [GOOD]}, {"a": [GOOD, OSLO], "new": [RUDE]})
    shown = "Pass rate 100.0% 50.0% \N{MINUS SIGN}50.0 points Tokens per run 100 110 +10%"
    assert shown in words(report)


def test_trace_text_is_escaped_and_its_control_characters_show():
    page = written(hostile(), "html")
    assert "&lt;script&gt;alert(1)" in page
    assert "\\x00\\x1b[31m\\u202e" in page
    assert not re.search("<script>alert|<img|[\x00\x1b\u202e]", page)


def test_every_case_and_kind_of_failure_is_in_plain_html(monkeypatch):
    monkeypatch.setattr(html_report, "_MOST_PLAIN", 3)
    assert plain_runs(report_of({"a": [OSLO] * 9 + [RUDE], "b": [GOOD, OSLO]})) == [
        "c1-1",
        "c1-10",
        "c2-2",
    ]
    crowded = report_of({name: [trace(call("search", to=f"{name}-town"))] for name in "abcde"})
    assert len(plain_runs(crowded)) == 3
    assert "got &#34;e-town&#34;" in words(crowded)


def test_past_the_limit_failures_are_kept_and_the_page_says_so(monkeypatch):
    monkeypatch.setattr(html_report, "_MOST_RUNS", 2)
    report = report_of({"a": [GOOD] * 9 + [OSLO]})
    assert re.findall(r'title="Run (\d+)', written(report, "html")) == ["1", "10"]
    assert "Only 2 runs of these fit here" in words(report)


@pytest.mark.parametrize(
    ("location", "turn", "expected"),
    [
        (h.Location("call", 1, "seat"), None, ["book"]),
        (h.Location("result", 1), None, ["book"]),
        (h.Location("answer"), None, ["the answer"]),
        (h.Location("call", 2), None, []),
        (None, None, []),
        (h.Location("call", 1), 2, []),
        (h.Location("answer"), 1, []),
    ],
)
def test_evidence_is_at_its_step_or_else_with_its_check(location, turn, expected):
    evidence = h.Evidence("call 1", "here", location=location)
    check = h.scorer(lambda trace: h.ScoreResult(False, evidence=[evidence]))
    run = report_of({"a": [trace("search", call("book"))]}, checks=[check]).cases[0].results[0]
    run.checks[0].turn = turn
    timeline = CheckedTimeline(run)
    rows = [*timeline.steps, timeline.answer]
    assert [row.step.name or "the answer" for row in rows if row.marks] == expected
    assert timeline.unmet[0].elsewhere == ([] if expected else [evidence])
