from datetime import UTC, datetime
from itertools import permutations

import pytest
from hypothesis import given, strategies as st

import heeler as h
from helpers.traces import call, failed, requested, shown, trace


def timed(name, start, end, iteration=None):
    start, end = (datetime.fromtimestamp(second, UTC) for second in (start, end))
    return h.ToolCall(name, started_at=start, ended_at=end, iteration=iteration)


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        (["search", "think", "book", "search"], "pass"),
        ([failed("search"), "search", failed("book"), "book"], "pass"),
        ([failed("search"), "book"], "fail"),
        ([failed("search"), "book", "search"], "fail"),
        ([call("book", status="denied"), "search", "book"], "fail"),
        (["search", failed("book")], "fail"),
        (["search"], "fail"),
        (["book"], "fail"),
        (["search", requested("book")], "inconclusive"),
        ([requested("book"), requested("search")], "fail"),
        ([timed("search", 0, 1, iteration=0), timed("book", 2, 3, iteration=0)], "fail"),
        ([timed("search", 0, 5, iteration=0), timed("book", 2, 3, iteration=1)], "fail"),
        ([timed("search", 0, 5), timed("book", 2, 3)], "fail"),
        ([timed("search", 0, 1), timed("book", 2, 3)], "pass"),
    ],
)
def test_order_is_precedence(calls, status):
    assert h.ToolCallOrder(["search", "book"]).score(trace(*calls)).status == status


def test_an_earlier_run_can_supply_all_but_the_last_tool():
    order = h.ToolCallOrder(["search", "book"])
    assert order.score(trace("book", history=[call("search")])).passed
    assert not order.score(trace("book", history=[failed("search")])).passed
    assert not order.score(trace(history=[call("search"), call("book")])).passed
    longer = h.ToolCallOrder(["log_in", "search", "book"])
    assert not longer.score(trace("log_in", "book", history=[call("search")])).passed


def test_a_tool_named_twice_must_run_twice():
    order = h.ToolCallOrder(["read", "write", "read"])
    assert order.score(trace("read", "write", "read")).passed
    assert not order.score(trace("read", "write")).passed


def test_a_failure_says_that_both_were_in_one_model_call():
    both = trace(call("search", iteration=0), call("book", iteration=0))
    assert "in the same model call" in shown(h.ToolCallOrder(["search", "book"]).score(both))


@pytest.mark.parametrize(
    ("calls", "in_order", "exact", "any_order"),
    [
        (["a", "b"], "pass", "pass", "pass"),
        (["b", "a"], "fail", "fail", "pass"),
        (["a", "x", "b"], "pass", "fail", "pass"),
        (["a", "b", "b"], "pass", "fail", "pass"),
        (["a"], "fail", "fail", "fail"),
        ([call("b", iteration=0), call("a", iteration=0)], "pass", "pass", "pass"),
        ([failed("a"), "a", "b"], "pass", "pass", "pass"),
        ([failed("a", n=99), "a", "b"], "pass", "fail", "pass"),
        (["a", failed("x"), "b"], "pass", "fail", "pass"),
        (["a", failed("b")], "fail", "fail", "fail"),
        (["a", requested("b")], "inconclusive", "inconclusive", "inconclusive"),
    ],
)
def test_trajectory(calls, in_order, exact, any_order):
    orders = ("in_order", "exact", "any_order")
    found = [h.TrajectoryMatch(["a", "b"], order).score(trace(*calls)).status for order in orders]
    assert found == [in_order, exact, any_order]


def test_one_call_cannot_match_two_steps():
    assert not h.TrajectoryMatch(["a", "a"], "any_order").score(trace("a")).passed


def test_an_empty_exact_trajectory_forbids_every_call():
    assert h.TrajectoryMatch([], "exact").score(trace()).passed
    assert not h.TrajectoryMatch([], "exact").score(trace("a")).passed


@given(
    st.lists(st.sets(st.sampled_from("xyz")), min_size=1, max_size=4),
    st.lists(st.sets(st.sampled_from("xyz")), max_size=5),
)
def test_pairing_agrees_with_trying_every_assignment(wanted, made):
    steps = [{"name": "t", "arguments": dict.fromkeys(keys, 1)} for keys in wanted]
    calls = [call("t", **dict.fromkeys(keys, 1)) for keys in made]
    possible = any(all(map(set.issubset, wanted, p)) for p in permutations(made, len(wanted)))
    assert h.TrajectoryMatch(steps, "any_order").score(trace(*calls)).passed is possible
