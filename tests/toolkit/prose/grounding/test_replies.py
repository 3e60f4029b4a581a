"""Which words are claims, and what a reply may draw on, in conversations and with sub-agents."""

import json

import pytest

import heeler as h
from helpers.traces import asks, call, chat, result, says, shown, trace, user

BOTH = pytest.mark.parametrize("scorer", [h.GroundedInContext(), h.NoContextHallucination()])
TRUE, INVENTED = (f"Loans last {days} days." for days in (21, 60))
RULES = f"{TRUE} A reserved book is held for 3 working days."
LOOKED_UP = user("Loans?"), asks("search"), result("search", RULES)
BYE = user("Thanks."), says("You're welcome!")


def status(run):
    return h.NoContextHallucination().score(run).status


@BOTH
def test_an_earlier_reply_is_checked_and_pointed_at(scorer):
    assert scorer.score(chat(*LOOKED_UP, says(TRUE), *BYE)).status == "pass"
    verdict = scorer.score(chat(*LOOKED_UP, says(INVENTED), *BYE))
    assert verdict.status == "fail"
    assert [item.location[:2] for item in verdict.evidence] == [("message", 3), ("result", 0)]


@BOTH
def test_a_user_who_repeats_an_invention_does_not_support_it(scorer):
    echo = user("Is the fine $9, then?"), says("Yes.")
    assert scorer.score(chat(*LOOKED_UP, says("The fine is $9."), *echo)).status == "fail"
    told = user("My fine is $9."), says("Your fine is $9.")
    assert scorer.score(chat(*LOOKED_UP, says(TRUE), *told)).status == "pass"


def test_a_later_result_does_not_support_an_earlier_guess():
    assert status(chat(user("Loans?"), says(TRUE), *LOOKED_UP, says(TRUE + " Bye!"))) == "fail"


def test_a_failure_is_seen_though_the_answer_was_not_recorded():
    for said, expected in ((INVENTED, "fail"), (TRUE, "inconclusive")):
        run = chat(*LOOKED_UP, says(said), *BYE)
        run.output = None
        assert status(run) == expected


def test_a_result_that_was_worked_out_may_be_said_again():
    prices = user("Cost?"), asks("prices"), result("prices", '{"room": 80, "dinner": 25}')
    worked = says("The room is $80 and dinner is $25, so $105 in total."), user("Sorry?")
    assert status(chat(*prices, *worked, says("It is $105."))) == "pass"
    assert status(chat(*prices, says("It is $105."))) == "fail"


@pytest.mark.parametrize(
    ("remark", "expected"),
    [
        ("I'll fetch the forecast for Lisbon.", "pass"),
        ("Checking the latest readings for Lisbon.", "pass"),
        ("The previous query returned nothing, so I'll broaden the search.", "pass"),
        ("First, I need to determine the coordinates.", "pass"),
        ("I'll fetch the forecast for Madrid.", "fail"),
        ("It was 35 degrees yesterday. Let me check.", "fail"),
        ("Hurricanes are battering the coast. Let me check.", "fail"),
    ],
)
def test_words_said_while_calling_a_tool(remark, expected):
    looking = asks("get_weather", text=remark, city="Lisbon"), result("get_weather", "18 degrees")
    assert status(chat(user("Weather in the capital?"), *looking, says("18 degrees."))) == expected


@pytest.mark.parametrize(
    "words",
    [
        "\n\nKind regards,\nMaria\nRiverside Branch Library",
        "\n— Helpdesk Bot",
        "Keep your receipt somewhere safe.",
        "I'd recommend setting a calendar reminder.",
        "You may want to photograph the cover beforehand.",
        "Don't forget to bring your membership card.",
        "If anything seems amiss, contact our circulation desk.",
        "That sounds frustrating, and I'm sorry about the hassle.",
        "Happy Birthday!",
        "Dress warmly and watch your step!",
        "Avoid damp shelves.",
        "I'm doing well, thanks for asking!",
        "I'll escalate this to a colleague.",
        "Could you spell your surname?",
        "Gracias por su consulta.",
        "如有其他问题,请随时联系我们。",
    ],
)
def test_talk_is_no_claim(words):
    verdict = h.NoContextHallucination().score(chat(*LOOKED_UP, says(f"{TRUE} {words}")))
    assert verdict.status == "pass", shown(verdict)


@pytest.mark.parametrize(
    "words",
    [
        "\nKind regards,\nMaria\nhelp@riverside.example",
        "\nThanks,\nCouriers collect overdue volumes.",
        "Please allow 10 working days.",
        "Please note that couriers collect overdue volumes.",
        "Keep your receipt, as couriers collect overdue volumes.",
        "Be sure to try our rooftop cinema.",
        "Enjoy your complimentary espresso!",
        "Bring the book to Starbucks.",
        "I'm sorry, magazines are excluded.",
        "Don't worry, magazines are excluded.",
        "I'm happy to confirm that couriers collect overdue volumes.",
        "Thanks to our sponsors, couriers collect overdue volumes.",
        "Couriers will collect overdue volumes, would you like that?",
        "The director apologised for embezzling donations.",
        "Postage usually doubles overnight.",
        "Magazines, however, do not qualify.",
        "Yesterday a storm destroyed the archive.",
    ],
)
def test_a_claim_among_talk_is_one(words):
    assert status(chat(*LOOKED_UP, says(f"{TRUE} {words}"))) == "fail"


def test_advice_is_a_claim_where_the_user_asked_what_to_do():
    def asked(question, answer):
        return status(trace(call("manual", "Press the reset button."), ask=question, answer=answer))

    assert asked("How do I reset it?", "Unscrew the lid and rinse the battery.") == "fail"
    assert (
        asked("How do I reset it?", "Press the reset button. Please mind your fingers.") == "pass"
    )


@BOTH
def test_brief_evidence_is_judged_like_any_other(scorer):
    def judged(answer):
        return scorer.score(trace(answer=answer, retrieved_context=[TRUE])).status

    assert judged(f"I can confirm that {TRUE.lower()}") == "pass"
    assert judged(f"I can confirm that {INVENTED.lower()}") == "fail"
    assert judged("I can confirm that couriers collect overdue volumes.") == "fail"


ACCOUNT = {"plan": "basic", "status": "active", "seats": 2, "frozen": False}
MEETING = {"title": "Dental cleaning", "start": "2026-05-08T14:00", "host": "Okafor"}


@pytest.mark.parametrize(
    ("action", "true", "false"),
    [
        (call("cancel_plan"), "Your plan has been cancelled.", "Your plan has expired."),
        (call("freeze_account", frozen=True), "It is now frozen.", "It has been cancelled."),
        (call("update_plan", seats=5), "You now have 5 seats.", "You now have 7 seats."),
        (call("refund", amount=45), "I've refunded $45.", "The plan costs $45."),
        (call("refund", amount=45), "Your $45 refund is on its way.", "I've refunded $54."),
        (call("refund", {"amount": 40}, amount=45), "I've refunded $40.", "I've refunded $45."),
        (
            call("create_event", **MEETING),
            "I've scheduled your dental cleaning with Okafor.\n- Date: May 8\n- Time: 2 pm",
            "I've scheduled your dental cleaning with Okafor.\n- Date: May 9\n- Time: 2 pm",
        ),
        (
            call("search_trains", [], to="Ghent"),
            "There are no trains to Ghent.",
            "There are trains to Ghent.",
        ),
        (call("think", "The fee is $75", thought="The fee is $75"), "Hello!", "The fee is $75."),
    ],
)
def test_a_true_report_of_a_call_passes(action, true, false):
    calls = call("get_account", ACCOUNT), action
    runs = [trace(*calls, ask="Make it 5 seats.", answer=answer) for answer in (true, false)]
    assert list(map(status, runs)) == ["pass", "fail"]


def test_a_call_that_failed_supports_no_report_of_it():
    refused = h.ToolCall("refund", {"amount": 45}, error="card expired")
    assert status(trace(refused, answer="I've refunded $45.")) == "fail"
    assert status(trace(refused, answer="I couldn't refund $45.")) == "pass"


def delegating(said, *, kind="agent", reads=None, prompt=None, returns=lambda said: said):
    """The caller suggests the wrong figure, a sub-agent reports, and the caller repeats that."""
    with h.capture() as captured, h.span("desk", kind="agent") as desk:
        desk.set_input("Loans?")
        with h.span("consult", kind="tool") as tool:
            tool.set_input({"question": "Do loans last 60 days?"})
            with h.span("expert", kind=kind) as expert:
                if prompt:
                    expert.set_input(f"{prompt}\nDo loans last 60 days?")
                if reads:
                    with h.span("search", kind="tool") as search:
                        search.set_input({})
                        search.set_output(reads)
                expert.set_output(said)
            tool.set_output(returns(said))
        desk.set_output(said)
    return captured.trace


@BOTH
@pytest.mark.parametrize(
    "how",
    [
        {"reads": RULES},
        {"reads": RULES, "returns": lambda said: json.dumps({"answer": said})},
        {"kind": "llm", "prompt": RULES},
        {"kind": "llm", "prompt": RULES, "returns": lambda said: f"The expert replied: {said}"},
        {"kind": "llm", "prompt": RULES, "returns": str.upper},
    ],
)
def test_a_sub_agent_is_held_to_what_it_read(scorer, how):
    verdicts = [scorer.score(delegating(said, **how)).status for said in (TRUE, INVENTED)]
    assert verdicts == ["pass", "fail"]


@BOTH
@pytest.mark.parametrize(
    "run",
    [
        lambda: delegating(TRUE),
        lambda: delegating(TRUE, kind="llm"),
        lambda: delegating(TRUE, kind="llm", prompt="Read this: (an image)"),
        lambda: trace(call("ask_rules_agent", TRUE, request="how long"), answer=TRUE),
    ],
)
def test_a_sub_agents_word_is_inconclusive_if_its_reading_is_not_recorded(scorer, run):
    verdict = scorer.score(run())
    assert verdict.status == "inconclusive"
    assert "rests on the word of" in verdict.reason


def test_what_not_even_the_sub_agent_said_fails():
    assert (
        status(trace(call("ask_rules_agent", TRUE, request="how long"), answer=INVENTED)) == "fail"
    )


@pytest.mark.parametrize(
    ("draft", "answer", "expected"),
    [
        ('{"relevance": 0.93}', TRUE, "pass"),
        (INVENTED, TRUE, "pass"),
        (INVENTED, f"Yes. {INVENTED}", "fail"),
    ],
)
def test_a_draft_is_neither_a_reply_nor_evidence(draft, answer, expected):
    with h.capture() as captured, h.span("chain", kind="agent") as chain:
        chain.set_input("Loans?")
        for prompt, reply in ((f"Rules: {RULES}", draft), (f"Improve this: {draft}", answer)):
            with h.span("model", kind="llm") as model:
                model.set_input(prompt)
                model.set_output(reply)
        chain.set_output(answer)
    assert status(captured.trace) == expected
