import inspect
import re

import pytest

import heeler as h
from helpers.traces import LOST_STEPS, call, failed, requested, shown, trace, unrecorded

ROME, OSLO = call("search", to="Rome"), call("search", to="Oslo")


@pytest.mark.parametrize(
    ("expected", "actual", "equal"),
    [
        (1, 1.0, True),
        (1, True, False),
        (1, "1", False),
        (None, None, True),
        ("Rome", "rome", False),
        ("Z\u00fcrich", "Zu\u0308rich", True),
        ([1, [2]], [1, [2]], True),
        ([1, 2], [2, 1], False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        (h.Regex("^AZ"), "AZ1", True),
        (h.Regex("null"), None, False),
        (re.compile(r"^\d+$"), 120, True),
        (h.OneOf(["Rome", h.Regex("^Os")]), "Oslo", True),
        (h.OneOf([1, 2]), True, False),
        (h.Range(1, 3), 3, True),
        (h.Range(1, 3), 3.1, False),
        (h.Range(max=3), "2", False),
        (h.Range(min=0), True, False),
        (h.IgnoreCase("rome"), "ROME", True),
        (h.IgnoreCase("rome"), "Jerome", False),
        (h.Predicate(lambda n: n % 2 == 0), 4, True),
        (lambda n: n % 2 == 0, 3, False),
        ({"$range": [1, None]}, 9, True),
        ({"$range": {"max": 5}}, 9, False),
        ({"$one_of": [{"$ignore_case": "rome"}]}, "Rome", True),
        ({"$equals": {"$gt": 5}}, {"$gt": 5}, True),
    ],
    ids=lambda value: "function" if inspect.isfunction(value) else repr(value),
)
def test_values_and_matchers(expected, actual, equal):
    assert h.ToolArgEquals("t", "x", expected).score(trace(call("t", x=actual))).passed is equal


@pytest.mark.parametrize(
    ("occurrence", "calls", "status"),
    [
        ("any", [OSLO, ROME], "pass"),
        ("any", [], "fail"),
        ("any", [OSLO, unrecorded("search")], "inconclusive"),
        ("any", [ROME, unrecorded("search")], "pass"),
        ("first", [OSLO, ROME], "fail"),
        ("last", [OSLO, ROME], "pass"),
        ("all", [ROME, OSLO], "fail"),
        ("all", [], "fail"),
        ("all", [ROME, unrecorded("search")], "inconclusive"),
        ("all", [OSLO, unrecorded("search")], "fail"),
        (1, [OSLO, ROME, OSLO], "pass"),
        (0, [OSLO, ROME], "fail"),
        (2, [OSLO, ROME], "fail"),
    ],
)
def test_occurrence(occurrence, calls, status):
    scorer = h.ArgumentCorrectness("search", {"to": "Rome"}, occurrence=occurrence)
    assert scorer.score(trace(*calls)).status == status


def test_a_failure_shows_a_diff_per_key_with_the_nearest_call_first():
    scorer = h.ArgumentCorrectness("search", {"to": "Rome", "seats": 2}, "exact")
    verdict = scorer.score(trace(OSLO, call("search", to="Rome", seats=2, day=1)))
    assert [(e.where, e.text) for e in verdict.evidence] == [
        ("call 2", "day: not expected, but got 1"),
        ("call 1", 'to: expected "Rome", got "Oslo"'),
        ("call 1", "seats: expected 2, but it is missing"),
    ]


@pytest.mark.parametrize(
    ("value", "status"),
    [("the q3 report", "pass"), (["a", {"b": "Q3"}], "pass"), ("Q30", "fail"), (None, "fail")],
)
def test_contains_looks_at_any_depth(value, status):
    assert h.ToolArgContains("t", "x", "Q3").score(trace(call("t", x=value))).status == status


TO_ROME = [
    h.ToolArgEquals("search", "to", "Rome"),
    h.ToolArgContains("search", "to", "Rome"),
    h.AnyArgumentContains(["Rome"]),
    h.AnyArgumentContains(["Rome"], tool="search"),
    h.ArgumentCorrectness("search", {"to": "Rome"}),
    h.ArgumentCorrectness("search", {"to": "Rome"}, occurrence="first"),
]
TRIED_ROME = failed("search", to="Rome")


@pytest.mark.parametrize("check", TO_ROME, ids=repr)
@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ([TRIED_ROME, OSLO], "fail"),
        ([call("search", status="denied", to="Rome"), OSLO], "fail"),
        ([TRIED_ROME, requested("search", to="Oslo")], "inconclusive"),
        ([TRIED_ROME, unrecorded("search")], "inconclusive"),
        ([TRIED_ROME, ROME], "pass"),
        ([TRIED_ROME, "get_time"], "pass"),
        ([TRIED_ROME, failed("search", to="Oslo")], "pass"),
        ([requested("search", to="Rome")], "pass"),
    ],
)
def test_a_failed_attempt_does_not_excuse_the_call_that_went_through(check, calls, status):
    assert check.score(trace(*calls)).status == status


def test_a_failed_last_attempt_does_not_either_unless_an_index_names_it():
    def score(occurrence):
        check = h.ArgumentCorrectness("search", {"to": "Rome"}, occurrence=occurrence)
        return check.score(trace(OSLO, TRIED_ROME))

    assert (score("last").status, score(1).status) == ("fail", "pass")
    assert 'call 1: to: expected "Rome", got "Oslo"' in shown(score("last"))


@pytest.mark.parametrize("check", TO_ROME, ids=repr)
def test_the_call_that_went_through_may_be_among_lost_steps(check):
    assert check.score(trace(TRIED_ROME, gaps=LOST_STEPS)).status == "inconclusive"


@pytest.mark.parametrize("check", TO_ROME, ids=repr)
def test_a_failed_attempt_breaks_a_negated_check(check):
    run = trace(TRIED_ROME, OSLO)
    assert h.Not(check).score(run).status == "fail"
    assert h.Not(h.AnyOf([check])).score(run).status == "fail"
    assert h.Not(h.Not(check)).score(run).status == "fail"
    assert h.Not(check).score(trace(OSLO)).status == "pass"
