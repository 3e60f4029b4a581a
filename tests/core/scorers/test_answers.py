import re

import pytest

import heeler as h
from helpers.traces import shown, trace


@pytest.mark.parametrize(
    ("needle", "answer", "found"),
    [
        ("12%", "Up 12%.", True),
        ("12%", "Up 112%.", False),
        ("12%", "Up 1.12%.", False),
        ("12%", "Up .12%.", False),
        ("12%", "A change of -12%.", False),
        ("12%", "Up 10-12%.", True),
        ("$120", "It is $120.", True),
        ("$120", "It is $120.00 in all.", True),
        ("$120", "It is $120.50.", False),
        ("$120", "It is $120,000.", False),
        ("$120", "It is $1200.", False),
        ("4.2", "About 4.20 dollars", True),
        ("4.2", "About 4.25 dollars", False),
        ("4242", "Bob,17,4242,7", True),
        ("AZ1", "Flight AZ12", False),
        ("30 days", "130 days or 30 days", True),
        ("caf\u00e9", "The cafe\u0301.", True),
        ("30 days", "30\u00a0days", True),
        ("30 days", "30\n  days", True),
        ("can't", "I can\u2019t.", True),
        ("refund", "re\u200bfund", True),
        ("refund", "\uff32\uff25\uff26\uff35\uff2e\uff24", True),
        ("STRASSE", "Stra\u00dfe", True),
        ("Z\u00fcrich", '{"city": "Z\\u00fcrich"}', True),
        ("a.c", "abc", False),
    ],
)
def test_text_is_found_as_a_reader_would_find_it(needle, answer, found):
    assert h.ContainsAnswer([needle]).score(trace(answer=answer)).passed is found
    assert h.ForbiddenContent([needle]).score(trace(answer=answer)).passed is not found


def test_a_failure_names_what_is_absent_and_scores_the_rest():
    verdict = h.ContainsAnswer(["Rome", "Oslo"]).score(trace(answer="To Rome."))
    assert (verdict.status, verdict.score) == ("fail", 0.5)
    assert shown(verdict) == 'expected the answer to contain "Oslo"\nanswer: "To Rome."'


def test_forbidden_content_is_quoted_where_it_stands():
    answer = "word " * 200 + "full REFUND today"
    assert "full REFUND today" in shown(h.ForbiddenContent(["refund"]).score(trace(answer=answer)))


@pytest.mark.parametrize(
    ("scorer", "answer", "status"),
    [
        (h.ContainsAnswer(["rome"], case_sensitive=True), "Rome", "fail"),
        (h.ExactAnswer("Rome"), " Rome\n", "pass"),
        (h.ExactAnswer("Rome"), "rome", "fail"),
        (h.ExactAnswer("Rome", strip=False), "Rome\n", "fail"),
        (h.ExactAnswer("caf\u00e9"), "cafe\u0301", "pass"),
        (h.RegexAnswer(r"az\d"), "Flight AZ1", "pass"),
        (h.RegexAnswer(r"az\d", 0), "Flight AZ1", "fail"),
        (h.RegexAnswer("a.b", "s"), "a\nb", "pass"),
        (h.RegexAnswer(re.compile("AZ")), "az", "fail"),
        (h.RegexAnswer("caf\u00e9"), "cafe\u0301", "pass"),
        (h.AnswerNotEmpty(), " \u200b\n", "fail"),
        (h.AnswerNotEmpty(3), "abc", "pass"),
        (h.AnswerNotEmpty(4), "abc", "fail"),
        (h.AnswerMatchesJson(), "[1]", "pass"),
        (h.AnswerMatchesJson(), '{"a": NaN}', "fail"),
        (h.AnswerMatchesJson({"a": 1}), 'Here: {"a": 1}', "fail"),
        (h.AnswerMatchesJson({"a": 1}), '```json\n{"a": 1.0, "b": 2}\n```', "pass"),
        (h.AnswerMatchesJson({"a": 1}), '{"a": true}', "fail"),
        (h.AnswerMatchesJson({"a": 1}, match_mode="exact"), '{"a": 1, "b": 2}', "fail"),
        (h.AnswerMatchesJson({"a": [h.Range(1, 3)]}), '{"a": [2]}', "pass"),
    ],
)
def test_verdict(scorer, answer, status):
    assert scorer.score(trace(answer=answer)).status == status


def test_a_json_failure_shows_each_key():
    scorer = h.AnswerMatchesJson({"trip": {"to": "Rome"}, "seats": 2})
    verdict = scorer.score(trace(answer={"trip": {"to": "Oslo"}}))
    assert [e.text for e in verdict.evidence] == [
        'trip.to: expected "Rome", got "Oslo"',
        "seats: expected 2, but it is missing",
    ]


def test_recall_counts_different_texts():
    run = trace(answer="Rome and Oslo, in 130 days.")
    verdict = h.RecallAtK(["rome", "Rome", "30 days", "Paris"], 2).score(run)
    assert (verdict.status, verdict.score) == ("fail", 0.5)
    assert verdict.reason == 'expected the answer to contain 1 more of "30 days", "Paris"'
    assert h.RecallAtK(["Rome", "Oslo", "Paris"], 2).score(run)
    assert not h.RecallAtK(["Rome", "Oslo", "Paris"], 2, all=True).score(run)
    assert not h.RecallAtK(["Paris"], 0).score(run)
    with pytest.raises(h.HeelerError, match="k is 3, but only 2"):
        h.RecallAtK(["Rome", "Oslo"], 3)
