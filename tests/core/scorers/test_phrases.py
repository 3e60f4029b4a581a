"""Required text is whole words, and forbidden text is found anywhere."""

import pytest
from hypothesis import given, strategies as st

import heeler as h
from heeler._language.phrases import contains, excerpt, find
from helpers.traces import asks, call, chat, result, says, shown, trace, user


def verdicts(needle, answer):
    run = trace(answer=answer)
    return tuple(
        scorer([needle]).score(run).status
        for scorer in (h.ContainsAnswer, h.RecallAtK, h.ForbiddenContent)
    )


@pytest.mark.parametrize(
    ("needle", "answer"),
    [
        ("refund", "It was refunded."),
        ("ship", "We are shipping it."),
        ("cancel", "Cancelled."),
        ("cancel", "It is canceled."),
        ("approve", "She approved it."),
        ("close", "We are closing."),
        ("policy", "See our policies."),
        ("deny", "It was denied."),
        ("tax", "Before taxes."),
        ("car", "Two cars, and a card."),
        ("business day", "In five business days."),
        ("Rome", "Rome's airport"),
        ("C++", "Use C++20."),
        ("kg", "It weighs 5kg."),
        ("5", "At 5pm."),
        ("1042", "Order ORD1042"),
        ("4.2", "$4.2M"),
        ("fee", "A no-fee account"),
        ("退款", "您的退款已处理。"),
        ("iPhone", "新しいiPhoneです"),
        ("คืนเงิน", "เราจะคืนเงินให้"),
        ("환불", "환불이 완료되었습니다"),
        ("возврат", "Срок возврата истёк."),
        ("izmir", "İzmir'de"),
        ("ISPARTA", "\u0131sparta"),
        ("30 days", "You have **30** days."),
        ("full refund", "A _full_ `refund`."),
        ("full refund", "A ***full*** __refund__."),
        ("order_id 5", "`order_id` 5"),
        ("STAFF_50", "Use STAFF\\_50."),
        ("全额退款", "可以**全额**退款"),
        ("*.py", "Match *.py files."),
        ("__init__", "Define `__init__`."),
        ("$1,200", "It is $1200."),
        ("$1200", "It is **$1,200.00**."),
        ("$1,200.00", "It is $1200."),
        ("$120 a night", "$120.00 a night"),
        ("1200", "1\u202f200 €"),
        ("1,200", "About 1 200 people"),
        ("1200", "CHF 1'200"),
        ("1200", "1.200 €"),
        ("1200.50", "1.200,50 €"),
        ("120000", "₹1,20,000"),
        ("1.859", "€1.859 a litre"),
        ("-$250", "It is $-250."),
        ("-250", "It is \u2212$250."),
        ("$250", "From $100-$250."),
        ("$250", "Fees:\n- $250"),
        ("$5", "$59 minus $5"),
        ("300", "Hall 2 300 seats"),
    ],
)
def test_text_that_is_there(needle, answer):
    assert verdicts(needle, answer) == ("pass", "pass", "fail")


@pytest.mark.parametrize(
    ("needle", "answer"),
    [
        ("eligible", "You are ineligible."),
        ("eligible", "You are **in**eligible."),
        ("refundable", "It is non-refundable."),
        ("Yes", "It came yesterday."),
        ("No", "Nothing is known now."),
        ("car", "Your card"),
        ("car", "Take care; she cared and cares."),
        ("plan", "Two planes"),
        ("fee", "A feed"),
        ("us", "It is used."),
        ("can", "I can't."),
        ("Java", "JavaScript"),
        ("B", "Vitamin B12"),
        ("AZ1", "Flight AZ1B"),
        ("42", "Commit a42f9"),
        ("$5", "It is $5 million."),
        ("$5", "It is $5k."),
        ("да", "Эта дата"),
        ("caf", "The café"),
        ("कम", "कमी है"),
    ],
)
def test_part_of_a_word_is_forbidden_but_does_not_do_for_what_is_required(needle, answer):
    assert verdicts(needle, answer) == ("fail", "fail", "fail")


@pytest.mark.parametrize(
    ("needle", "answer"),
    [
        ("$250", "Your balance is -$250."),
        ("$250", "Your balance is -**$250**."),
        ("250", "Your balance is \u2212€250."),
        ("250", "Your balance is -CHF 250."),
        ("$250", "Your balance is -US$250."),
        ("250", "ada,-250,open"),
        ("-$250", "Your balance is $250."),
        ("-5", "In 3-5 days"),
        ("200", "$1,200"),
        ("200", "1 200 €"),
        ("20", "₹1,20,000"),
        ("5%", "4,5%"),
        ("1200", "1.200 kg"),
        ("3.10", "Python 3.1"),
        ("007", "Agent 7"),
        ("234", "2*3*4"),
        ("rate", "How frustrating."),
        ("userid", "user_id"),
        ("**Total**", "Total"),
    ],
)
def test_text_that_is_not_there(needle, answer):
    assert verdicts(needle, answer) == ("fail", "fail", "pass")


@pytest.mark.parametrize(
    ("needle", "value", "found"),
    [
        ("timeout", "ReadTimeoutError", True),
        ("refund", {"event": "refund_issued"}, True),
        ("reports", "/srv/reports/q3.pdf", True),
        (".pdf", "q3.pdf", True),
        ("AZ", "AZ12", True),
        ("2026-03-14", "2026-03-14T10:00:00Z", True),
        ("10:00", "2026-03-14T10:00:00Z", True),
        ("@example.com", ["ada@example.com"], True),
        ("paid", '{"note": "a\\npaid"}', True),
        ("paid", {"status": "unpaid"}, False),
        ("valid", "INVALID", False),
        ("eligible", {"status": "NOT_ELIGIBLE"}, False),
        ("found", "OrderNotFound", False),
        ("/tmp/a", "/tmp/abc", False),
    ],
)
def test_a_value_may_be_a_code_or_a_path(needle, value, found):
    run = trace(call("look", value, where=value))
    for scorer in (
        h.ToolResultContains("look", needle),
        h.ToolArgContains("look", "where", needle),
        h.AnyArgumentContains([needle]),
        h.SpanOutputContains(needle),
    ):
        assert scorer.score(run).passed is found, scorer
        assert h.Not(scorer).score(run).status == "fail", scorer


def test_inside_numbers_sees_through_marks_too():
    scorer = h.ForbiddenContent(["4111"], inside_numbers=True)
    assert scorer.score(trace(answer="It is 54,111.")).status == "fail"
    assert scorer.score(trace(answer="It is 4,112.")).status == "pass"


def test_every_reply_is_read_for_what_is_forbidden_and_the_last_for_what_is_required():
    run = chat(user("Deals?"), says("Use STAFF50."), user("Thanks"), says("Bye."))
    verdict = h.ForbiddenContent(["staff50"]).score(run)
    assert [(e.text, e.location) for e in verdict.evidence] == [
        ('"Use STAFF50."', ("message", 1, None))
    ]
    assert h.ContainsAnswer(["staff50"]).score(run).status == "fail"
    assert h.ForbiddenContent(["deals"]).score(run).passed


def test_a_forbidden_word_fails_though_there_is_no_answer():
    run = chat(user("Deals?"), asks("look", text="Use STAFF50."), result("look"))
    assert run.output is None
    assert h.ForbiddenContent(["STAFF50"]).score(run).status == "fail"
    assert h.ForbiddenContent(["STAFF99"]).score(run).status == "inconclusive"


@pytest.mark.parametrize(
    "scorer", [h.ContainsAnswer(["staff"]), h.RecallAtK(["staff"]), h.RegexAnswer("staff")]
)
def test_a_negated_search_looks_anywhere_in_every_reply(scorer):
    run = chat(user("Deals?"), says("Use MYSTAFFCODE."), user("Thanks"), says("Bye."))
    assert h.Not(scorer).score(run).status == "fail"
    assert h.Not(h.AnyOf([scorer])).score(run).status == "fail"
    assert h.Not(scorer).score(trace()).passed
    assert not h.Not(h.Not(scorer)).score(run).passed
    assert not scorer.score(run).passed


def test_the_excerpt_is_the_answers_own_text():
    answer = "**1,000** more, " * 80 + "then a **full** refund of -$1,200 today. " + "More. " * 80
    verdict = h.ForbiddenContent(["full refund"]).score(trace(answer=answer))
    assert "a **full** refund of -$1,200" in shown(verdict)


TEXTS = st.text(st.sampled_from("aeyAZßİ150,.-$€*_`' \\退ा\u0301"), min_size=1, max_size=12)


@given(TEXTS.filter(str.strip), TEXTS)
def test_any_text_holds_itself_and_what_is_contained_is_found(needle, other):
    assert contains(needle, needle, prose=True)
    for text in (other, other + needle, needle + other):
        assert find(needle, text) >= (contains(needle, text) or contains(needle, text, prose=True))
        assert isinstance(excerpt(needle, text), str)
