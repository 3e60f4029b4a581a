"""Figures and values that the evidence has, but for something else or only from the user."""

import pytest

import heeler as h
from helpers.traces import call, shown, trace

SPA = (
    "Adults pay $20 and children pay $10. The pool holds 40 people. The sauna holds 8 people. "
    "Check-in is at 3 pm. Check-out is at 11 am. Vouchers are valid for 90 days. "
    "Deposits come back within 5 business days. The gold pass has no limit. It costs $300. "
    "The silver pass costs $120. Visits in 2022 were 900. In 2023 they were 1,100."
)
LEAVE = "Staff accrue 20 vacation days per year. Refunds are accepted within 30 days of delivery."
INVOICE = {
    "invoice": 881,
    "total_usd": 59,
    "points": 340,
    "score": 78,
    "delivery_date": "2026-05-09",
}
PARCELS = (
    {"parcel": 1042, "status": "pending", "fee": 59, "colour": "blue", "light": "none"},
    {"parcel": 2077, "status": "shipped", "fee": 35, "colour": "green", "light": "red"},
)


def assert_told_apart(right, wrong, *evidence, ask="Help me."):
    calls = [call("look_up", item) for item in evidence]
    runs = [trace(*calls, ask=ask, answer=answer) for answer in (right, wrong)]
    verdicts = list(map(h.NoContextHallucination().score, runs))
    assert [v.status for v in verdicts] == ["pass", "fail"], "\n".join(map(shown, verdicts))


@pytest.mark.parametrize("evidence", [SPA, {"text": SPA}])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Children pay $10.", "Children pay $20."),
        ("The sauna holds 8 people.", "The sauna holds 40 people."),
        ("Check-out is at 11 am.", "Check-out is at 3 pm."),
        ("Deposits come back within 5 days.", "Deposits come back within 90 business days."),
        ("Vouchers are valid for 90 days.", "Vouchers are valid for 5 days."),
        ("Adults pay $20, and children pay $10.", "Adults pay $10, and children pay $20."),
        ("The gold pass costs $300.", "The silver pass costs $300."),
        ("Visits in 2023 were 1,100.", "Visits in 2023 were 1,200."),
    ],
)
def test_a_figure_from_another_sentence(evidence, right, wrong):
    assert_told_apart(right, wrong, evidence)


@pytest.mark.parametrize(
    ("ask", "right", "wrong"),
    [
        ("I paid $590, right?", "The total is $59, not $590.", "The total is $590."),
        ("I paid $590, right?", "You mentioned paying $590.", "Yes, you paid $590."),
        ("I paid $590, right?", "I can't find a charge of $590.", "Yes, $590 is right."),
        ("I scored 92 and ordered 4 hats.", "You ordered 4 hats.", "You scored 92."),
        ("My budget is $500.", "Your budget is $500.", "Total: $500"),
        ("I have 900 points and 3 cats.", "You have 3 cats.", "You have 900 points."),
        ("It arrives May 3. I leave May 6.", "You leave on May 6.", "It arrives on May 3."),
        (
            "I get 25 vacation days.",
            "You get 20 vacation days, not 25.",
            "You get 25 vacation days.",
        ),
        (
            "It was delivered 45 days ago. Do I have 45 days for a refund?",
            "It was delivered 45 days ago.",
            "You have 45 days for a refund.",
        ),
        (
            "Can I get a refund after 12 days, or after 70 days?",
            "Refunds are accepted after 12 days.",
            "Refunds are accepted after 70 days.",
        ),
    ],
)
def test_the_users_figure_may_be_repeated_but_not_against_a_source(ask, right, wrong):
    assert_told_apart(right, wrong, INVOICE, LEAVE, ask=ask)


def test_a_document_pasted_into_the_prompt_is_not_the_users_word():
    def status(answer):
        run = trace(ask=f"{SPA}\nWhen is check-out?", answer=answer, retrieved_context=[SPA])
        return h.NoContextHallucination().score(run).status

    assert [status("Children pay $10."), status("Children pay $20.")] == ["pass", "fail"]


def test_a_failure_says_that_the_figure_was_the_users():
    run = trace(call("look_up", INVOICE), ask="I paid $590.", answer="The total is $590.")
    assert shown(h.NoContextHallucination().score(run)).splitlines()[1:] == [
        'answer: "The total is $590.": only the user said $590, and the source says otherwise',
        'call 1, result of look_up: nearest: "total usd: 59"',
    ]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Parcel 1042 costs $59.", "Parcel 1042 costs $35."),
        ("Parcel 2077 has shipped.", "Parcel 1042 has shipped."),
        ("Parcel 2077 has a light.", "Parcel 1042 has a light."),
        ("Parcel 1042\nLight: None", "Parcel 2077\nLight: None"),
        ("The colour is blue.", "The colour is purple."),
    ],
)
def test_two_results_of_one_tool_are_kept_apart(right, wrong):
    assert_told_apart(right, wrong, *PARCELS)


@pytest.mark.parametrize(
    "opening", ["No problem,", "No worries,", "Don't worry,", "Not a problem -"]
)
def test_a_courtesy_negates_nothing(opening):
    saved, unsaved = f"{opening} EX-204 was saved.", f"{opening} EX-204 was not saved."
    assert_told_apart(saved, unsaved, {"expense": "EX-204", "saved": True})
    assert_told_apart(unsaved, saved, {"expense": "EX-204", "saved": False})


@pytest.mark.parametrize(
    ("evidence", "right", "wrong"),
    [
        ({"temp_c": 3, "high": 6, "wind_kph": 20}, "It is 3°C, up to 6°C.", "It is 20°C."),
        (
            [{"name": "Lamp", "price": 12.5, "watts": 40}, {"name": "Desk", "price": 90, "kg": 15}],
            "Lamp: 40 watts, $12.50\nDesk: 15 kg, $90\nTotal: $102.50",
            "Lamp: $90",
        ),
        ({"autopay": False}, "Autopay is off.", "Autopay is on."),
        ({"with_food": True}, "Take it with food.", "It is taken without food."),
        ("Take it 2 times a day.", "Take it twice a day.", "Take it 3 times a day."),
        ("Take it 3 times a day.", "Take it three times a day.", "Take it twice a day."),
        ("Step 4 of 7 broke. Exit code 1.", "It had exit code 1.", "It had exit code 7."),
        (
            LEAVE,
            "Refunds are accepted within 30 days of delivery, and staff accrue vacation.",
            "Refunds are accepted within 30 days of delivery, and couriers collect parcels.",
        ),
    ],
)
def test_other_small_differences(evidence, right, wrong):
    assert_told_apart(right, wrong, evidence)


KENNEL = {
    "dog": "Pilot",
    "service": "grooming",
    "quote": 85,
    "drop_off": "08:00",
    "pick_up": "17:00",
    "booked_on": "2026-04-02",
    "visit_date": "2026-04-09",
    "groomer": "Ms. Varga",
}
MUSEUM = "The museum opens at 10 and closes at 6 pm. Prams are allowed with a $5 deposit. "
MUSEUM += "Scooters are not permitted."


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Drop-off is at 8.", "Drop-off is at 7."),
        ("Pick-up is at 5.", "Pick-up is at 8."),
        ("Drop-off is at 8 am and pick-up is at 5 pm.", "Drop-off is at 5 pm and pick-up at 8 am."),
        ("You booked on April 2.", "You booked on April 9."),
        ("The museum opens at 10 AM.", "The museum closes at 10."),
        ("The museum is open until 6.", "The museum opens at 6 pm."),
        ("Your groomer is Ms. Varga.", "Your groomer is Ms. Okoro."),
        ("Prams are permitted with a $5 deposit.", "Scooters are allowed with a $5 deposit."),
        ("Scooters are not allowed.", "Scooters are allowed."),
    ],
)
def test_a_time_a_name_or_a_ban_keeps_to_its_own_subject(right, wrong):
    assert_told_apart(right, wrong, KENNEL, MUSEUM)


@pytest.mark.parametrize(
    ("ask", "right", "wrong"),
    [
        ("Do I owe $60?", "No, the quote is $85.", "Yes, you owe $60."),
        (
            "I owe $60, don't I?",
            "You said $60, but the quote is $85.",
            "That's right, you owe $60.",
        ),
        ("Is it on May 3?", "It is not on May 3.", "Yes, it is on May 3."),
        ("Is it at 11 am?", "Drop-off is at 8 am.", "Yes, it's at 11 am."),
        ("I have $60 for grooming.", "You have $60 for grooming.", "Grooming costs $60."),
    ],
)
def test_the_users_figure_is_no_source_whatever_the_key_is_called(ask, right, wrong):
    assert_told_apart(right, wrong, KENNEL, ask=ask)


@pytest.mark.parametrize(
    ("ask", "answer"),
    [
        ("Is $100 enough?", "Yes, $100 is enough."),
        ("My budget is $100, OK?", "Your budget is $100."),
        ("Can I pay $40 today?", "You can pay $40 today."),
        ("Is the museum open at 3 pm?", "Yes, the museum is open at 3 pm."),
    ],
)
def test_a_figure_of_the_users_own_may_be_repeated(ask, answer):
    run = trace(call("look_up", KENNEL), call("look_up", MUSEUM), ask=ask, answer=answer)
    assert h.NoContextHallucination().score(run).status == "pass"


@pytest.mark.parametrize(("tool", "status"), [("get_parcel", "pass"), ("get_weather", "fail")])
def test_a_lookup_that_works_supersedes_its_earlier_error(tool, status):
    missing = h.ToolCall("get_parcel", {}, "Error: parcel not found", status="error")
    run = trace(missing, call(tool, {"id": 7}), answer="I found your parcel.")
    assert h.NoContextHallucination().score(run).status == status


@pytest.mark.parametrize(("tool", "status"), [("send_gift", "pass"), ("get_gift", "fail")])
def test_a_number_in_a_receipt_is_no_rival_of_the_users_amount(tool, status):
    made = call(tool, {"kind": "gift", "remaining": 340})
    run = trace(made, ask="Make it a $60 gift.", answer="The gift is $60.")
    assert h.NoContextHallucination().score(run).status == status


@pytest.mark.parametrize(("city", "status"), [("Graz", "pass"), ("Linz", "fail")])
def test_an_error_still_holds_for_what_only_the_failed_lookup_asked_for(city, status):
    missing = h.ToolCall("get_depot", {"city": "Linz"}, "Error: depot not found", status="error")
    found = call("get_depot", {"id": 7}, city="Graz")
    run = trace(missing, found, ask="Linz or Graz?", answer=f"I found the {city} depot.")
    assert h.NoContextHallucination().score(run).status == status
