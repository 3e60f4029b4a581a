"""pyagenthound's cases, run as suites."""

import pytest

import heeler as h
from helpers.traces import (
    rome_booking,
    trace,
)

RUN = rome_booking()


def hound(write, *assertions, trace_id="abc123"):
    listed = [{"type": kind, "target": target} for kind, target in assertions]
    write("cases/one.json", {"name": "one", "trace_id": trace_id, "assertions": listed})
    return "cases"


def test_the_pyagenthound_types(write):
    expected = {
        ("STATUS_OK", None): "pass",
        ("OUTPUT_CONTAINS", "Booked"): "pass",
        ("OUTPUT_CONTAINS", "booked"): "fail",
        ("OUTPUT_CONTAINS", "$120"): "fail",
        ("NO_TOOL_CALLED", "book"): "pass",
        ("NO_TOOL_CALLED", "search"): "fail",
        ("NO_TOOL_CALLED", "execute_tool search"): "fail",
        ("NO_FINDING", "tool_loop"): "pass",
    }
    other = trace("book", error="another run", id="def456")
    [run] = h.run_suite(hound(write, *expected), traces=[other, RUN]).cases[0].results
    found = [(check.kind, check.result.status) for check in run.checks]
    assert found == [(kind, status) for (kind, _), status in expected.items()]


def test_text_that_only_a_tool_gave_is_pointed_out(write):
    [case] = h.load_suite(hound(write, ("OUTPUT_CONTAINS", "$120")))
    assert "only the result of search contains" in case.scorers[0].score(RUN).reason
    assert h.SpanOutputContains("$120").score(RUN).passed
    assert h.SpanOutputContains("$121").score(RUN).status == "fail"


def test_span_exists(write):
    with h.capture() as captured, h.span("search", kind="tool"):
        pass
    targets = ("search", "execute_tool search", "book")
    [case] = h.load_suite(hound(write, *(("SPAN_EXISTS", target) for target in targets)))
    assert [s.score(captured.trace).status for s in case.scorers] == ["pass", "pass", "fail"]
    assert case.scorers[0].score(trace()).status == "inconclusive"


def test_a_trace_id_that_matches_nothing_does_not_pass(write):
    report = h.run_suite(hound(write, ("STATUS_OK", None), trace_id="0"), traces=[RUN])
    assert report.cases[0].status == "inconclusive"


@pytest.mark.parametrize(
    ("assertions", "message"),
    [
        ([], "would check nothing"),
        ([("NO_TOOL_CALLED", None)], "NO_TOOL_CALLED: target: expected text"),
        ([("SPAN_EXIST", "a")], "unknown type 'SPAN_EXIST'.*SPAN_EXISTS"),
    ],
)
def test_a_mistake_in_a_pyagenthound_case(write, assertions, message):
    with pytest.raises(h.HeelerError, match=f"one.json:1: .*{message}"):
        h.load_suite(hound(write, *assertions))
