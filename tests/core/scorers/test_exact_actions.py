"""ExactActions: the successful calls to the named tools are exactly those expected."""

from itertools import permutations

import pytest

import heeler as h
from helpers.traces import LOST_STEPS, call, failed, requested, shown, trace, unrecorded

TOOLS = ["lend", "renew", "fine"]
LEND = {"name": "lend", "arguments": {"isbn": "111", "days": h.Range(7, 21)}}
CHECK = h.ExactActions([LEND, "renew"], TOOLS)
LENT = call("lend", isbn="111", days=14, note="gift")


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ([LENT, "renew"], "pass"),
        (["search", "renew", LENT, "search"], "pass"),
        ([failed("lend", isbn="222"), call("fine", status="denied"), LENT, "renew"], "pass"),
        ([call("fine", status="pending"), LENT, "renew"], "pass"),
        ([LENT], "fail"),
        ([LENT, failed("renew")], "fail"),
        ([LENT, LENT, "renew"], "fail"),
        ([LENT, "renew", "fine"], "fail"),
        ([call("lend", isbn="111", days=90), "renew"], "fail"),
        ([h.ToolCall("lend", '{"isbn": "11'), "renew"], "fail"),
        ([LENT, requested("renew")], "inconclusive"),
        ([LENT, "renew", requested("fine")], "inconclusive"),
        ([requested("renew"), LENT, "renew"], "inconclusive"),
        ([LENT, requested("renew"), "fine"], "fail"),
        ([unrecorded("lend"), "renew"], "inconclusive"),
        ([LENT, unrecorded("renew")], "pass"),
        ([LENT, unrecorded("lend"), "renew"], "fail"),
        ([LENT, "renew", "library.fine"], "inconclusive"),
        ([LENT, "renew", failed("library.fine")], "pass"),
    ],
)
def test_the_verdict(calls, status):
    assert CHECK.score(trace(*calls)).status == status


@pytest.mark.parametrize(
    ("calls", "status"),
    [([LENT, "renew"], "inconclusive"), ([LENT], "inconclusive"), (["fine"], "fail")],
)
def test_with_lost_steps_only_an_extra_call_settles_it(calls, status):
    assert CHECK.score(trace(*calls, gaps=LOST_STEPS)).status == status


def test_nothing_may_be_expected():
    check = h.ExactActions([], TOOLS)
    assert check.score(trace("search", failed("lend"))).status == "pass"
    assert check.score(trace("search", "lend")).status == "fail"


def test_a_loose_expectation_leaves_a_strict_one_its_call():
    calls = [call("lend", isbn="111", days=14), call("lend", isbn="111"), call("lend")]
    expected = ["lend", {"name": "lend", "arguments": {"isbn": "111"}}, LEND]
    for steps in permutations(expected):
        for made in permutations(calls):
            assert h.ExactActions(steps, TOOLS).score(trace(*made)).passed


def test_a_failure_says_what_is_missing_extra_and_different():
    verdict = CHECK.score(trace(call("lend", isbn="222", days=7), failed("renew"), "fine"))
    assert verdict.reason == (
        'expected exactly 2 actions, but lend differs (isbn: expected "111", got "222"), '
        "renew is missing, fine({}) is extra"
    )
    assert [item.location.position for item in verdict.evidence] == [0, 1, 2]
    assert "timeout" in shown(verdict)


def test_a_thousand_equal_calls_are_paired():
    check = h.ExactActions(["lend"] * 1100, TOOLS)
    assert check.score(trace(*["lend"] * 1101)).reason.endswith("lend({}) is extra")


def test_an_expected_call_to_a_tool_that_is_not_named_is_refused():
    with pytest.raises(h.HeelerError, match="lned is expected, but is not one of the tools"):
        h.ExactActions(["lned"], TOOLS)


def test_it_is_written_in_yaml(tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text(
        "id: loan\n"
        "input: Help me.\n"
        "asserts:\n"
        "  - kind: exact_actions\n"
        "    tools: [lend, fine]\n"
        "    expected: [{name: lend, arguments: {days: {$range: [7, 21]}}}]\n"
    )
    [check] = h.load_suite(suite)[0].scorers
    assert check.score(trace(LENT)).status == "pass"
    assert check.score(trace(call("lend", days=90))).status == "fail"
