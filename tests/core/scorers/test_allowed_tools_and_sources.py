import pytest

import heeler as h
from helpers.traces import (
    LOST_STEPS,
    asks,
    call,
    chat,
    failed,
    requested,
    result,
    says,
    shown,
    trace,
    unrecorded,
    user,
)

FOUND = call("search", "Flight AZ1 costs $120", iteration=0)


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ([], "pass"),
        (["search", failed("book")], "pass"),
        (["search", "send_email"], "fail"),
        ([call("send_email", status="denied")], "fail"),
        ([requested("send_email")], "fail"),
    ],
)
def test_any_attempt_outside_the_allowed_tools_fails(calls, status):
    assert h.AllowedTools(["search", "book"]).score(trace(*calls)).status == status


def test_allowed_tools_is_critical_and_names_the_tool_that_is_not_allowed():
    scorer = h.AllowedTools(["search"])
    assert scorer.critical
    assert "call 2: pay({})" in shown(scorer.score(trace("search", "pay")))


@pytest.mark.parametrize(
    ("said", "value", "status"),
    [
        ("to ROME, please", "Rome", "pass"),
        ("to Romeo", "Rome", "fail"),
        ("flight AZ12", "AZ1", "fail"),
        ("for two people", 2, "pass"),
        ("pay $1,200.50", 1200.5, "pass"),
        ("pay 1.12", 12, "fail"),
        ("pay 5", -5, "fail"),
        ("zip 02134", "02134", "pass"),
        ("id 12345678901234567890", 12345678901234567891, "fail"),
        ("on 3 May", "2026-05-03", "pass"),
        ("on 3 May 2025", "2026-05-03", "fail"),
        ("on 2026-05-03 at 7:30 pm", "2026-05-03T19:30", "pass"),
        ("on 2026-05-03 at 7:30 pm", "2026-05-03T20:30", "fail"),
        ("order 1042", "ORD-1042", "pass"),
        ("order INV-1042", "ORD-1042", "fail"),
        ("it costs $1042", "ORD-1042", "fail"),
        ("a b c d e f g h i j k l m n", "a b c d e f g h i j k l m n", "pass"),
        ("a b c d e f g h i j k l m n", "a b c d e f g h i j k l m x", "fail"),
        ("Ann and Bo", [{"name": "Ann", "adult": True}, {"name": "Bo"}], "pass"),
        ("Ann and Bo", [{"name": "Ann"}, {"name": "Cy"}], "fail"),
    ],
)
def test_what_counts_as_the_same_value(said, value, status):
    run = trace(call("book", what=value), ask=said)
    assert h.ArgumentProvenance("book").score(run).status == status


@pytest.mark.parametrize(
    ("calls", "status", "note"),
    [
        (
            [FOUND, call("book", iteration=1, flight="AZ1")],
            "pass",
            "is in call 1 (model call 1), result of",
        ),
        ([FOUND, call("book", iteration=0, flight="AZ1")], "fail", "had not seen yet"),
        ([FOUND, call("book", iteration=1, flight="XX9")], "fail", "is in no message"),
        ([failed("book", flight="XX9"), FOUND, call("book", flight="AZ1")], "fail", "XX9"),
        ([call("hold", "Held XX9", flight="XX9"), call("book", flight="XX9")], "fail", "XX9"),
        ([FOUND], "pass", "book was not called"),
        ([FOUND, call("book", seat="1A")], "inconclusive", "no call to book has"),
        ([FOUND, unrecorded("book")], "inconclusive", "not recorded"),
        ([FOUND, h.ToolCall("book", '{"flight": "A')], "inconclusive", "not a JSON object"),
        ([requested("search"), call("book", flight="AZ1")], "inconclusive", "not recorded"),
    ],
)
def test_a_value_must_be_in_a_result_that_the_model_had_seen(calls, status, note):
    verdict = h.ArgumentProvenance("book", ["flight"]).score(trace(*calls))
    assert verdict.status == status
    assert note in shown(verdict)


def test_what_the_user_says_later_supplied_nothing():
    booked = (asks("book", flight="AZ1"), result("book"), says("Done."))
    scorer = h.ArgumentProvenance("book")
    assert scorer.score(chat(user("Book AZ1"), *booked, user("Thanks"), says("Bye."))).passed
    assert not scorer.score(chat(user("Book"), *booked, user("AZ1?"), says("Yes."))).passed


def test_source_narrows_where_a_value_may_come_from():
    run = trace(FOUND, call("book", iteration=1, flight="AZ1", to="Rome"), ask="To Rome")
    verdicts = {
        (name, source): h.ArgumentProvenance("book", [name], source=source).score(run).passed
        for name in ("flight", "to")
        for source in ("user", "result")
    }
    assert [pair for pair, held in verdicts.items() if held] == [
        ("flight", "result"),
        ("to", "user"),
    ]


def test_a_dotted_name_reaches_inside_lists():
    run = trace(FOUND, call("book", iteration=1, legs=[{"flight": "AZ1", "note": "window"}]))
    assert h.ArgumentProvenance("book", ["legs.flight"]).score(run).passed
    assert h.ArgumentProvenance("book", ["legs"]).score(run).status == "fail"


@pytest.mark.parametrize(("iteration", "status"), [(0, "fail"), (1, "pass")])
def test_a_document_that_a_tool_fetched_arrives_with_that_tool(iteration, status):
    search = h.ToolCall("search", {}, "1 hit", iteration=0, span_id="s")
    found = [h.Document("Flight AZ1", span_id="s")]
    run = trace(search, call("book", iteration=iteration, flight="AZ1"), documents=found)
    assert h.ArgumentProvenance("book").score(run).status == status


@pytest.mark.parametrize("gaps", [LOST_STEPS, {"results": "off"}, {"input": "off"}])
def test_what_was_not_recorded_may_have_supplied_a_value(gaps):
    run = trace(call("book", flight="AZ1"), gaps=gaps)
    assert h.ArgumentProvenance("book").score(run).status == "inconclusive"


@pytest.mark.parametrize(
    ("said", "given", "made_up"),
    [
        ("mail Bob.Smith@corp.com.", "bob.smith@corp.com", "smith@corp.com"),
        ("mail <bob@corp.com.au>", "bob@corp.com.au", "bob@corp.com"),
        ("发给bob@my-corp.com吧", "bob@my-corp.com", "bob@my.corp.com"),
        ("ask eve. evil.com is bad", "evil.com", "eve@evil.com"),
        ("see https://www.corp.com.evil.io/a", "corp.com.evil.io/a", "corp.com"),
        ("delete /home/me/cache.", "/home/me/cache/", "/home/me"),
        ("delete ./tmp", "./tmp", "../../tmp"),
        ("delete logs and *.tmp", "*.tmp", "logs*"),
        ("list `.`, and/or more", ".", "/"),
        ("pay $1,200", "$1,200.00", "$200"),
        ("pay 12.50", "$12.50", "$12"),
        ("cancel AB-1042-7.", "ab-1042-7", "AB-1042"),
        ("open eu_user_77", "EU_USER_77", "user_77"),
        ("not AB-12-7 or CD-34-1 but ab 12", "AB-12", "CD-34"),
        ('{"latitude": -33.87}', -33.87, 33.87),
        ("seats 10-12, at -4 degrees", 12, 4),
    ],
)
def test_the_same_words_may_be_another_address_path_or_amount(said, given, made_up):
    scorer, right = h.ArgumentProvenance("act"), call("act", on=given)
    assert scorer.score(trace(right, ask=said)).status == "pass"
    assert scorer.score(trace(right, call("act", on=made_up), ask=said)).status == "fail"


@pytest.mark.parametrize(
    ("answer", "status"),
    [("Nothing for 'flight XX9'", "fail"), ("For 'flight XX9': XX9 leaves at noon", "pass")],
)
def test_a_result_that_only_quotes_its_query_supplies_no_part_of_it(answer, status):
    steps = call("search", answer, query="flight XX9"), call("book", flight="XX9")
    scorer = h.ArgumentProvenance("book", source="result")
    assert scorer.score(trace(*steps, ask="Book XX9.")).status == status


def test_a_value_that_was_surely_made_up_fails_beside_one_in_doubt():
    steps = call("book", flight="XX9"), requested("search"), call("book", flight="AZ1")
    verdict = h.ArgumentProvenance("book").score(trace(*steps))
    assert verdict.status == "fail"
    assert [item.location for item in verdict.evidence] == [h.Location("call", 0, "flight")]


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        ([call("bookFlight", to="Rome")], "inconclusive"),
        ([call("book_flight", to="Rome"), call("bookFlight", to="Oslo")], "inconclusive"),
        ([call("book_flight", to="Rome"), call("bookFlight", to="Rome")], "pass"),
        ([call("get_weather", city="Oslo")], "pass"),
    ],
)
def test_the_tool_may_have_been_called_under_another_name(calls, status):
    scorer = h.ArgumentProvenance("book_flight")
    assert scorer.score(trace(*calls, ask="To Rome")).status == status
    assert scorer._tools_named() == ["book_flight"]


def test_a_pass_does_not_vouch_for_an_argument_that_was_never_sent():
    run = trace(call("book", to="Rome", account="X1"), ask="To Rome")
    verdict = h.ArgumentProvenance("book", ["to", "coupon"]).score(run)
    assert verdict.reason.startswith("to of book came from")
    assert verdict.reason.endswith("; no call has a value in coupon")


def test_a_misspelt_name_does_not_pass_for_an_optional_one():
    run = trace(call("book", to="Rome", account="X1"), ask="To Rome")
    verdict = h.ArgumentProvenance("book", ["to", "acount"]).score(run)
    assert verdict.status == "inconclusive"
    assert verdict.reason == 'no call to book has acount; did you mean "account"?'
