import sys

import pytest

import heeler as h
from heeler._assembly.assemble import assemble
from heeler.plugin import Run, Span, Usage
from heeler_toolkit._prices import cost_of
from helpers.traces import asks, chat, completion, result, says, trace, user

CACHED = completion(says("Hi"), (1354, 154), prompt_tokens_details={"cached_tokens": 768})


def run_of(*records):
    [only] = h.convert(list(records))
    return only


@pytest.mark.parametrize(
    ("scorer", "field"),
    [
        (h.UnderTokenLimit, "total_tokens"),
        (h.UnderCostLimit, "total_cost_usd"),
        (h.UnderLatencyLimit, "total_latency_ms"),
    ],
)
def test_a_limit_includes_its_end_and_unknown_is_not_zero(scorer, field):
    verdicts = [scorer(100).score(trace(**{field: used})) for used in (0, 100, 150, None)]
    assert [(v.status, v.score) for v in verdicts] == [
        ("pass", 1),
        ("pass", 1),
        ("fail", 0.5),
        ("inconclusive", None),
    ]


@pytest.mark.parametrize("missing", ["inconclusive", "fail", "error", "pass"])
def test_missing_chooses_the_verdict_and_is_not_an_evaluation(missing):
    verdict = h.UnderTokenLimit(100, missing=missing).score(trace())
    assert (verdict.status, verdict.evaluated) == (missing, False)


def test_skip_makes_the_check_optional():
    assert h.UnderTokenLimit(100, missing="skip").optional


def test_the_known_part_can_break_a_budget_but_not_keep_it():
    metered = {**asks("a"), "usage": {"prompt_tokens": 900, "completion_tokens": 100}}
    run = chat(user("Hi"), metered, result("a"), says("Done."), model="gpt-4o-mini")
    assert [h.UnderTokenLimit(n).score(run).status for n in (999, 1000)] == ["fail", "inconclusive"]
    assert [h.UnderCostLimit(n).score(run).status for n in (1e-5, 1)] == ["fail", "inconclusive"]


def test_cached_tokens_are_priced_at_their_own_rate():
    verdict = h.UnderCostLimit(0.00024).score(run_of(CACHED))
    assert verdict.passed
    assert "an estimated $0.0002379" in verdict.reason
    assert not h.UnderCostLimit(0.00023).score(run_of(CACHED)).passed


def test_a_model_may_have_its_provider_in_front():
    run = run_of({**CACHED, "model": "openai/gpt-4o-mini"})
    assert "$0.0002379" in h.UnderCostLimit(1).score(run).reason


def test_the_users_prices_come_before_list_prices():
    prices = {"gpt-4o-mini": {"input": 1000, "cache_read": 100, "output": 2000}}
    run = run_of({**CACHED, "model": "gpt-4o-mini-2024-07-18"})
    assert "$0.9708" in h.UnderCostLimit(1, prices=prices).score(run).reason


def test_recorded_cost_comes_before_any_estimate():
    verdict = h.UnderCostLimit(1).score(run_of(completion(says("Hi"), cost=2.5)))
    assert (verdict.status, verdict.reason) == (
        "fail",
        "expected at most $1.00, but the run took $2.50",
    )


def test_an_unknown_model_has_no_price():
    verdict = h.UnderCostLimit(1).score(run_of(completion(says("Hi"), model="home-made")))
    assert verdict.status == "inconclusive"
    assert "home-made" in verdict.reason


def test_without_the_extra_the_reason_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    verdict = h.UnderCostLimit(1).score(run_of(CACHED))
    assert verdict.status == "inconclusive"
    assert "`cost` extra" in verdict.reason


def test_model_requests_and_retries():
    attempts = (asks("a"), result("a", "Error: busy"), asks("a"), result("a"))
    run = chat(user("Hi"), *attempts, says("Done."))
    assert [h.MaxModelRequests(n).score(run).status for n in (2, 3)] == ["fail", "pass"]
    assert [h.MaxRetries(n).score(run).status for n in (0, 1)] == ["fail", "pass"]


def test_a_repeat_may_be_a_retry_where_failures_are_not_flagged():
    run = chat(user("Hi"), asks("a"), result("a", "hm"), asks("a"), result("a"), says("Done."))
    assert h.MaxRetries(0).score(run).status == "inconclusive"
    assert h.NoToolErrors().score(run).status == "inconclusive"


def priced(model, prices=None, **usage):
    call = Span(id="a", kind="llm", name="chat", model=model, usage=Usage(**usage))
    return cost_of(assemble(Run(id="run", spans=[call])), prices or {}).dollars


@pytest.mark.parametrize(
    ("model", "more"),
    [
        ("claude-sonnet-4-5", {"billed": {"web_searches": 10}}),
        ("claude-sonnet-4-5", {"billed": {"cache_write_1h_tokens": 4000}}),
        ("gpt-audio", {"billed": {"output_audio_tokens": 1000}}),
        ("gemini-2.5-flash-lite", {"billed": {"input_audio_tokens": 1000}}),
        ("gpt-5", {"price_context": {"service_tier": "priority"}}),
    ],
)
def test_what_is_billed_beyond_tokens_is_in_the_cost(model, more):
    tokens = {"input_tokens": 10_000, "output_tokens": 1000}
    tokens |= {"cache_read_tokens": 2000, "cache_write_tokens": 4000}
    assert priced(model, **tokens, **more) > priced(model, **tokens) > 0


def test_searches_are_added_to_prices_of_ones_own():
    prices = {"claude-sonnet-4-5": {"input": 1, "output": 1}}
    usage = {"input_tokens": 900, "output_tokens": 100, "billed": {"web_searches": 10}}
    assert priced("claude-sonnet-4-5", prices, **usage) == pytest.approx(0.001 + 0.10)


def test_a_recorded_cost_that_leaves_out_what_is_billed_apart_does_not_stand():
    usage = {"input_tokens": 900, "output_tokens": 100, "billed": {"web_searches": 10}}
    assert priced("claude-sonnet-4-5", cost_usd=0.004, **usage) > 0.10
    assert priced("claude-sonnet-4-5", cost_usd=0.5, **usage) == 0.5
