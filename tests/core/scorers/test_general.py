import pytest

import heeler as h
from helpers.traces import trace

PASS, FAIL, UNSURE = h.AnswerNotEmpty(), h.UsedTools(["absent"]), h.UnderTokenLimit(1)


@h.scorer
def breaks(trace):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("scorer", "status"),
    [
        (h.AllOf([PASS, PASS]), "pass"),
        (h.AllOf([PASS, UNSURE]), "inconclusive"),
        (h.AllOf([UNSURE, FAIL]), "fail"),
        (h.AllOf([PASS, breaks]), "error"),
        (h.AnyOf([FAIL, UNSURE, PASS]), "pass"),
        (h.AnyOf([FAIL, UNSURE]), "inconclusive"),
        (h.AnyOf([FAIL, FAIL]), "fail"),
        (h.AnyOf([PASS, breaks]), "error"),
        (h.Not(FAIL), "pass"),
        (h.Not(PASS), "fail"),
        (h.Not(UNSURE), "inconclusive"),
        (h.Not(breaks), "error"),
        (h.Not(h.AnyOf([FAIL, h.UnderTokenLimit(1, missing="fail")])), "inconclusive"),
        (h.Not(h.UnderTokenLimit(1, missing="fail")), "inconclusive"),
    ],
    ids=repr,
)
def test_combinations(scorer, status):
    verdict = scorer.score(trace())
    assert verdict.status == status
    assert (verdict.score is None) == (status in ("inconclusive", "error"))


def test_a_combination_is_critical_if_a_part_is():
    banned = h.AvoidedTools(["a"])
    assert h.AnyOf([PASS, h.AllOf([banned])]).critical
    assert not h.AnyOf([PASS, banned], critical=False).critical
    assert not h.Not(PASS).critical


@pytest.mark.parametrize("status", ["ok", "error", "paused", "incomplete"])
def test_status_ok(status):
    assert h.StatusOk().score(trace(status=status)).passed is (status == "ok")


@pytest.mark.parametrize(
    ("metadata", "status"),
    [({"reward": 1.0}, "pass"), ({"reward": 0}, "fail"), ({"rewards": 1}, "inconclusive")],
)
def test_metadata_equals(metadata, status):
    assert h.MetadataEquals("reward", 1).score(trace(metadata=metadata)).status == status


def test_a_decorated_function_is_a_scorer_as_it_is_or_with_arguments():
    @h.scorer
    def short(trace, limit=10):
        return len(trace.output) <= limit

    assert short.score(trace()).passed
    assert not short(limit=2).score(trace()).passed
    assert (short(2, critical=True).critical, short.kind) == (True, "short")
    with pytest.raises(h.HeelerError, match="limt"):
        short(limt=2)


@pytest.mark.parametrize("returned", [None, 0.1, "too long", (False, "why")])
def test_only_a_bool_or_a_result_is_a_verdict(returned):
    assert h.scorer(lambda trace: returned).score(trace()).status == "error"


def test_a_result_is_true_only_if_it_passed():
    assert [bool(h.ScoreResult(passed)) for passed in (True, False, None)] == [True, False, False]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: h.UsedTools("search"), "required: expected a list"),
        (lambda: h.UsedTools([]), "nothing would be checked"),
        (lambda: h.ContainsAnswer([" "]), "blank"),
        (lambda: h.ContainsAnswer([None]), "expected text"),
        (lambda: h.ContainsAnswer(["a"], "no"), "true or false"),
        (lambda: h.RegexAnswer("("), "regular expression"),
        (lambda: h.RegexAnswer("a", "q"), "flags"),
        (lambda: h.MaxToolCalls(-1), "0 or more"),
        (lambda: h.MaxToolCalls(True), "whole number"),
        (lambda: h.UnderCostLimit(float("nan")), "a number"),
        (lambda: h.UnderCostLimit(1, missing="skipp"), "did you mean 'skip'"),
        (lambda: h.UnderCostLimit(1, prices={"m": {"input": 1}}), "both input and output"),
        (lambda: h.GroundedInContext(25), "from 0 to 1"),
        (lambda: h.ToolCalled("a", min_times=0), "nothing would be checked"),
        (lambda: h.ToolCalled("a", max_times=0), "below min_times"),
        (lambda: h.ToolNotCalled("a", ["to"]), "expected a mapping"),
        (lambda: h.ArgumentCorrectness("a", {}), "nothing would be checked"),
        (lambda: h.ArgumentCorrectness("a", {"b": 1}, occurrence="frist"), "'first'"),
        (lambda: h.ToolArgEquals("a", "b", {"$regexp": "c"}), r"did you mean '\$regex'"),
        (lambda: h.ToolArgEquals("a", "b", str), "expected a function"),
        (lambda: h.TrajectoryMatch([]), "is empty"),
        (lambda: h.TrajectoryMatch([{"name": "a", "args": {}}]), "unknown key 'args'"),
        (lambda: h.NoSensitiveDataLeaked(["("], True), "regular expression"),
        (lambda: h.AllOf([]), "nothing would be checked"),
        (lambda: h.AllOf([h.StatusOk]), r"write StatusOk\(...\)"),
        (lambda: h.Not(h.StatusOk(optional=True)), "mark the combination"),
        (lambda: h.Range(3, 1), "above max"),
        (lambda: h.ScoreResult("yes"), "True, False or None"),
        (lambda: h.ScoreResult(True, 7), "from 0 to 1"),
        (lambda: h.AgentTrace("q", "a", retrieved_context="text"), "must be a list"),
        (lambda: h.AgentTrace("q", "a", ["search"]), "must hold ToolCall"),
        (lambda: h.AgentTrace("q", "a", total_cost_usd=float("nan")), "0 or more"),
        (lambda: h.AgentTrace("q", "a", total_tokens="9"), "0 or more"),
        (lambda: h.ToolCall("a", status="failed"), "unknown status"),
    ],
)
def test_bad_arguments_are_refused_at_once(build, cause):
    with pytest.raises(h.HeelerError, match=cause):
        build()
