"""A thing that a reply promises the user needs a source, or a tool that could provide it."""

import pytest

import heeler as h
from helpers.traces import call, shown, trace

REPAIR = {"bike": "Tern folder", "job": "new chain", "ready": False}


def judged(promise, *evidence, **fields):
    calls = [call("look_up", item) for item in (REPAIR, *evidence)]
    answer = f"Your bike isn't ready. {promise}"
    return h.NoContextHallucination().score(trace(*calls, answer=answer, **fields))


@pytest.mark.parametrize(
    ("promise", "thing"),
    [
        ("I'll send you a voucher.", "voucher"),
        ("We will apply a loyalty discount.", "loyalty discount"),
        ("I'll add a coupon to your account.", "coupon"),
        ("I'll arrange a taxi for you.", "taxi"),
        ("I'll waive the storage fee.", "storage fee"),
        ("You'll also receive a helmet.", "helmet"),
        ("The new chain comes with a warranty.", "warranty"),
    ],
)
def test_a_promised_thing_needs_a_source(promise, thing):
    invented = judged(promise)
    assert invented.status == "fail"
    assert f"no source has {thing}" in shown(invented)
    assert judged(promise, f"For a late repair we offer this: {thing}.").status == "pass"


@pytest.mark.parametrize(
    "plan",
    [
        "I'll keep an eye on it for you.",
        "I'll open a ticket for you.",
        "We'll send you an email.",
        "I'll send you an update.",
        "I'll need a photo.",
        "I'll transfer the chat to a colleague.",
        "If you like, I'll arrange a taxi for you.",
        "Ringing the workshop tomorrow might help.",
    ],
)
def test_a_plan_an_offer_or_advice_promises_no_thing(plan):
    assert judged(plan).status == "pass"


@pytest.mark.parametrize(("tool", "status"), [("send_voucher", "pass"), ("get_stock", "fail")])
def test_a_promise_is_a_plan_if_an_offered_tool_could_keep_it(tool, status):
    assert judged("I'll send you a voucher.", tools_offered=["look_up", tool]).status == status


def test_an_opening_sentence_may_promise_the_rest_of_the_reply():
    run = trace(call("look_up", REPAIR), answer="I'll give you a rundown. Your bike isn't ready.")
    assert h.NoContextHallucination().score(run).status == "pass"
