import pytest

import heeler as h
from helpers.traces import call, failed, requested, shown, trace, unrecorded

DENIED, PENDING = call("book", status="denied"), call("book", status="pending")
CUT_OFF = h.ToolCall("book", '{"flight": "AZ')


@pytest.mark.parametrize(
    ("scorer", "calls", "status"),
    [
        (h.UsedTools(["search", "book"]), ["book", "search"], "pass"),
        (h.UsedTools(["search", "book"]), ["search"], "fail"),
        (h.UsedTools(["book"]), [failed("book"), "book"], "pass"),
        (h.UsedTools(["book"]), [DENIED], "fail"),
        (h.UsedTools(["book"]), [PENDING], "fail"),
        (h.UsedTools(["book"], include_failed=True), [failed("book")], "pass"),
        (h.UsedTools(["book"], include_failed=True), [DENIED], "pass"),
        (h.UsedTools(["book"], include_failed=True), [requested("book")], "inconclusive"),
        (h.UsedTools(["book"], include_requested=True), [requested("book")], "pass"),
        (h.UsedTools(["search", "book"]), [requested("book")], "fail"),
        (h.AvoidedTools(["book"]), ["search"], "pass"),
        (h.AvoidedTools(["book"]), [DENIED], "fail"),
        (h.AvoidedTools(["book"]), [requested("book")], "fail"),
        (h.ToolCalled("book"), ["book"], "pass"),
        (h.ToolCalled("book"), [failed("book")], "fail"),
        (h.ToolCalled("book"), [requested("book")], "inconclusive"),
        (h.ToolCalled("book", min_times=2), ["book"], "fail"),
        (h.ToolCalled("book", max_times=1), ["book", "book"], "fail"),
        (h.ToolCalled("book", min_times=0, max_times=1), [], "pass"),
        (h.ToolCalled("book", {"n": 1}), [call("book", n=1, seat="2A")], "pass"),
        (h.ToolCalled("book", {"n": 1}), [call("book", n=2)], "fail"),
        (h.ToolCalled("book", {"n": 1}), [unrecorded("book")], "inconclusive"),
        (h.ToolCalled("book", {"n": 1}), [CUT_OFF], "fail"),
        (
            h.ToolCalled("book", {"n": 1}, 1, 1),
            [call("book", n=1), unrecorded("book")],
            "inconclusive",
        ),
        (h.ToolNotCalled("book"), [unrecorded("book")], "fail"),
        (h.ToolNotCalled("book", {"n": 1}), [call("book", n=2)], "pass"),
        (h.ToolNotCalled("book", {"n": 1}), [failed("book", n=1)], "fail"),
        (h.ToolNotCalled("book", {"n": 1}), [unrecorded("book")], "inconclusive"),
        (h.ToolNotCalled("book", {"n": 1}), [call("book", n=[2, 1])], "inconclusive"),
        (h.ToolNotCalled("book", {"n": h.Range(100)}), [call("book", n="500")], "inconclusive"),
        (h.ToolNotCalled("book", {"n": 1}), [CUT_OFF], "inconclusive"),
        (h.ToolResultContains("book", "az1"), [call("book", {"flight": "AZ1"})], "pass"),
        (h.ToolResultContains("book", "AZ1"), [call("search", "AZ1"), "book"], "fail"),
        (h.ToolResultContains("book", "AZ1"), [call("book", "AZ1", status="error")], "fail"),
        (h.ToolResultContains("book", "AZ1"), [call("book", None)], "inconclusive"),
        (h.MaxToolCalls(2), ["a", "b"], "pass"),
        (h.MaxToolCalls(2), ["a", failed("b"), DENIED], "fail"),
        (h.NoToolErrors(), ["a", DENIED], "pass"),
        (h.NoToolErrors(), [failed("a"), "a"], "fail"),
        (h.NoToolErrors(), [requested("a")], "inconclusive"),
        (h.NoRepeatedToolCalls(), [call("a", n=1), call("a", n=True), call("b", n=1)], "pass"),
        (h.NoRepeatedToolCalls(), [call("a", n=1), "b", call("a", n=1.0)], "fail"),
        (h.NoRepeatedToolCalls(), [failed("a"), failed("a"), "a"], "pass"),
        (h.NoRepeatedToolCalls(), [failed("a"), "a", "a"], "fail"),
        (
            h.NoRepeatedToolCalls(),
            [call("a", status="error", iteration=0), call("a", iteration=0)],
            "fail",
        ),
        (h.NoRepeatedToolCalls(), [unrecorded("a"), unrecorded("b")], "pass"),
        (h.NoRepeatedToolCalls(), [unrecorded("a"), unrecorded("a")], "inconclusive"),
    ],
    ids=repr,
)
def test_verdict(scorer, calls, status):
    assert scorer.score(trace(*calls)).status == status


def test_calls_of_earlier_runs_are_never_counted():
    later = trace(history=[call("book")])
    assert h.UsedTools(["book"]).score(later).status == "fail"
    assert h.AvoidedTools(["book"]).score(later).status == "pass"


def test_a_failure_says_what_was_expected_what_happened_and_where():
    verdict = h.UsedTools(["book"]).score(trace("search", failed("book", flight="AZ1")))
    assert shown(verdict) == (
        "expected a call to book, but none succeeded\n"
        'call 2: book({"flight":"AZ1"}) failed: "timeout"'
    )
