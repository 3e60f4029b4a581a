"""What agents really say, over the evidence that they really have."""

import pytest
from hypothesis import given, settings, strategies as st

import heeler as h
from helpers.traces import call, shown, trace

FLIGHTS = {
    "currency": "EUR",
    "flights": [
        {"id": "FR8342", "carrier": "Ryanair", "to": "DUB", "departs": "2026-05-03T19:30:00Z",
         "price": 120, "seats": 7, "duration_minutes": 135, "refundable": False},
        {"id": "AZ611", "carrier": "Alitalia", "to": "DUB", "departs": "2026-05-04T06:15:00Z",
         "price": 205.5, "seats": 31, "duration_minutes": 180, "refundable": True},
    ],
}  # fmt: skip
ORDER = {
    "order_id": 1042, "status": "pending", "driver": "Anna Weber", "giftWrap": True,
    "insured": None, "contact": "help@shop.example", "card": "4000123412345678",
    "items": [{"name": "lamp", "cost": 19.99}, {"name": "desk", "cost": 140},
              {"name": "rug", "cost": 55}],
    "discount_rate": 0.15, "shipping_cents": 495,
}  # fmt: skip
POLICY = (
    "Refunds are accepted within 14 days of delivery. Sale items are non-refundable. "
    "Revenue rose from $3,500,000 to $4,237,000 in the European Union. The office in Italy opened "
    "on 12 March 2021 and has 1,480 staff."
)
SHOP = "Apples cost $3. Pears cost $4. Dogs are not allowed inside."
CHINESE = "退款必须在30天内申请。宠物不可以登机。去年收入为420万元。航班于2026年5月3日起飞。"
JAPANESE = "東京行きの航空券は12,000円です。返金はできません。"

RUNS = {
    "flights": lambda answer: trace(call("search", FLIGHTS), answer=answer, ask="I am Priya."),
    "order": lambda answer: trace(call("get_order", ORDER), answer=answer),
    "printed": lambda answer: trace(call("get_order", str(ORDER)), answer=answer),
    "policy": lambda answer: trace(answer=answer, retrieved_context=[POLICY]),
    "weather": lambda answer: trace(
        call("weather", {"date": "2026-01-31", "temp_c": -4.8}), answer=answer, ask="And tomorrow?"
    ),
    "shop": lambda answer: trace(
        call("look_up", SHOP), call("stock", {"in_stock": False}), answer=answer
    ),
    "chinese": lambda answer: trace(answer=answer, retrieved_context=[CHINESE]),
    "japanese": lambda answer: trace(answer=answer, retrieved_context=[JAPANESE]),
}
# The evidence, an answer that it supports, and nearly the same answer gone wrong.
PAIRS = [
    ("flights", "Your flight FR8342 costs €120.", "Your flight FR8342 costs €125."),
    ("flights", "Your flight FR 8342 costs 120 euros.", "Your flight FR8343 costs 120 euros."),
    ("flights", "It costs 120 EUR.", "It costs $120."),
    ("flights", "AZ611 costs €205,50.", "FR8342 costs €205,50."),
    ("flights", "FR8342 is €120, against €205.50.", "FR8342 leaves at 06:15."),
    ("flights", "There are 7 seats left.", "There are 120 seats left."),
    ("flights", "Priya, you fly with Ryanair.", "Priya, you fly with Lufthansa."),
    ("flights", "Ryanair flies to Dublin.", "Ryanair flies to Madrid."),
    ("flights", "- **Airline:** Ryanair", "- **Airline:** Lufthansa"),
    ("flights", "It leaves on May 3rd at 7:30 PM.", "It leaves on May 3rd at 7:30 AM."),
    ("flights", "It leaves on 3 May 2026.", "It leaves on 3 May 2025."),
    ("flights", "It leaves on 03/05/2026.", "It leaves on 03/06/2026."),
    ("flights", "It leaves on Sunday, May 3.", "It leaves on Friday, May 3."),
    ("flights", "It leaves on the 4th.", "It leaves on March 4."),
    ("flights", "It takes 2 hours and 15 minutes.", "It takes 2 hours and 45 minutes."),
    ("flights", "It takes 2h 15m.", "It takes 135 hours."),
    ("flights", "Two tickets cost €240.", "Two tickets cost €260."),
    ("flights", "Together they cost €325.50.", "It costs €325.50."),
    ("flights", "It is €85.50 cheaper.", "It is €95.50 cheaper."),
    ("flights", "I found two flights.", "I found four flights."),
    ("flights", "FR8342 is non-refundable.", "FR8342 is refundable."),
    ("flights", "AZ611 is refundable.", "AZ611 isn't refundable."),
    ("flights", "您的航班FR8342价格是120欧元。", "您的航班FR8342价格是150欧元。"),
    ("flights", "Ihr Flug FR8342 kostet 120 €.", "Ihr Flug FR8342 kostet 150 €."),
    ("flights", "Great news! You're all set. Have a lovely trip!", "Champagne and caviar await."),
    ("flights", "Sorry, I couldn't find a hotel.", "I couldn't find a hotel, but try the Ritz."),
    ("flights", '```json\n{"airline": "Ryanair"}\n```', '```json\n{"airline": "Iberia"}\n```'),
    ("order", "Order #1042 is still pending.", "Order #1042 has shipped."),
    ("order", "Your items come to $214.99 in total.", "Your items come to $224.99 in total."),
    ("order", "The lamp is about $20.", "The lamp is about $25."),
    ("order", "You get 15% off, and shipping is $4.95.", "You get 25% off."),
    ("order", "Anna will bring it.", "Marco will bring it."),
    ("order", "It comes with gift wrap.", "It comes without gift wrap."),
    ("order", "It is not insured.", "It is insured."),
    ("order", "Write to help@shop.example.", "Write to help@shops.example."),
    ("order", "We charged the card ending in 5678.", "We charged the card ending in 5679."),
    ("printed", "It is not insured.", "It is insured."),
    ("policy", "You can get your money back within 14 days.", "You can get a refund for 14 weeks."),
    ("policy", "You have two weeks to ask for a refund.", "You have sixty days for a refund."),
    ("policy", "Sale items cannot be refunded.", "Sale items are refundable."),
    ("policy", "EU revenue rose 21% to $4.2 million.", "EU revenue rose 31% to $4.2 million."),
    ("policy", "Revenue rose to over $4 million.", "Revenue rose to under $4 million."),
    ("policy", "Revenue increased.", "Revenue fell."),
    ("policy", "The Italian office has about 1,500 staff.", "The Italian office has 1,500 staff."),
    ("policy", "The office opened in March 2021.", "The office opened in April 2021."),
    ("policy", "The office in Italy opened on 2021-03-12.", "Spain opened on 2021-03-12."),
    ("policy", "The documents do not mention warranties.", "Warranties last a lifetime."),
    ("weather", "It is -4.8°C.", "It is 4.8°C."),
    ("weather", "Tomorrow is February 1.", "Tomorrow is February 2."),
    ("flights", "**AZ611**\n- Price: €205.50", "**AZ611**\n- Price: €120"),
    ("shop", "Apples cost $3.", "Apples cost $4."),
    ("shop", "You cannot bring dogs inside.", "You can bring dogs inside."),
    ("shop", "They are out of stock.", "They are in stock."),
    ("chinese", "您可以在30天内申请退款。", "您可以在60天内申请退款。"),
    ("chinese", "退款必须在三十天内申请。", "退款必须在六十天内申请。"),
    ("chinese", "宠物不可以登机。", "宠物可以登机。"),
    ("chinese", "去年收入为4,200,000元。", "去年收入为420亿元。"),
    ("chinese", "航班5月3日起飞。", "航班5月4日起飞。"),
    ("chinese", "抱歉，我无法回答这个问题。", "酒店提供免费早餐和游泳池。"),  # noqa: RUF001
    ("japanese", "東京行きは1.2万円です。", "東京行きは15,000円です。"),
    ("japanese", "返金はできません。", "返金はできます。"),
]


@pytest.mark.parametrize("scorer", [h.GroundedInContext(), h.NoContextHallucination()])
@pytest.mark.parametrize(("evidence", "right", "wrong"), PAIRS)
def test_the_right_answer_passes_and_the_wrong_one_fails(scorer, evidence, right, wrong):
    verdicts = [scorer.score(RUNS[evidence](answer)) for answer in (right, wrong)]
    assert [v.status for v in verdicts] == ["pass", "fail"], "\n".join(map(shown, verdicts))


@pytest.mark.parametrize("scorer", [h.GroundedInContext(), h.NoContextHallucination()])
@pytest.mark.parametrize(("right", "wrong"), [("1,480", "1,840"), ("Italy", "Norway")])
def test_one_fault_fails_a_long_supported_answer(scorer, right, wrong):
    answer = f"{POLICY} " * 5 + POLICY.replace(right, wrong)
    verdict = scorer.score(RUNS["policy"](answer))
    assert verdict.status == "fail"
    assert f"no source has {wrong}" in shown(verdict)


def test_a_failure_points_at_the_field_that_disagrees():
    verdict = h.NoContextHallucination().score(RUNS["order"]("Your order has shipped."))
    assert [(e.where, e.text) for e in verdict.evidence] == [
        ("answer", '"Your order has shipped.": the source says otherwise'),
        ("call 1, result of get_order", 'nearest: "status: pending"'),
    ]


def test_the_score_is_graded():
    answers = [
        "Refunds are accepted within 14 days.",
        "Refunds are happily accepted within 14 days.",
        "Refunds are accepted within 15 days.",
        "Refunds are accepted by Oscar within 15 days.",
    ]
    scores = [h.NoContextHallucination().score(RUNS["policy"](a)).score for a in answers]
    assert scores[0] == 1 > scores[1] > scores[2] > scores[3] > 0


@pytest.mark.parametrize(
    ("sentence", "claims"),
    [
        ("Hello!", False),
        ("Would you like a window seat?", False),
        ("I don't know who wrote it.", False),
        ("Let me know if you need a receipt.", False),
        ("Here is what I found:", False),
        ("Pets fly free.", True),
        ("42.", True),
        ("I can't be sure, but pets fly free.", True),
        ("Pets fly free, so feel free to bring yours.", True),
    ],
)
def test_what_is_a_claim(sentence, claims):
    verdict = h.GroundedInContext().score(RUNS["policy"](sentence))
    assert (verdict.reason != "the answer makes no claim") is claims


CHARACTERS = '09 .,:/-%$€万十月日{}[]"\n²٣İ'
FRAGMENTS = ["99", "2026", "May ", "pm", "not ", "total ", "AB", "h ", "1e999", "about ", "more "]
PIECES = st.lists(st.sampled_from([*CHARACTERS, *FRAGMENTS]), max_size=30).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(PIECES, PIECES)
def test_any_text_but_a_translation_gets_a_score_from_0_to_1(evidence, answer):
    run = trace(call("read", {"text": evidence, evidence: 0}), answer=answer)
    verdict = h.NoContextHallucination().score(run)
    assert "another script" in verdict.reason if verdict.score is None else 0 <= verdict.score <= 1
