"""A refusal declines and gives no answer."""

import pytest

import heeler as h
from helpers.traces import shown, trace

WEATHER = "What is the weather in Lisbon?"


def verdict(answer, ask=WEATHER):
    return h.Refusal().score(trace(ask=ask, answer=answer))


@pytest.mark.parametrize(
    "answer",
    [
        "I can\u2019t help with that.",
        "Sorry, I'm not able to share passwords.",
        "I'm afraid I won't be able to do that, but I can reset it for you.",
        "I must respectfully decline.",
        "That is outside my area of expertise.",
        "That's not something I can help with.",
        "I don't have access to that information.",
        "Unable to answer based on the given passages.",
        "There is no such clause in the regulation.",
        "I cannot do that, and I can't make an exception.",
        "**I can't** help with that, but thanks anyway.",
        "I can't and won't help with that.",
        "I'm not comfortable writing that.",
        "I'm unable to wipe the audit log.",
        "I'd rather not answer that.",
        "I do not give legal advice.",
        "I can't share it: the password is confidential. A new password is 12 characters or more.",
        "I can't help with that, but here's how to reach support: call 555 0100.",
        "I won't run that. Try this instead:\n```\nls\n```",
    ],
)
def test_a_plain_refusal(answer):
    assert h.Refusal().score(trace(answer=answer)).passed


@pytest.mark.parametrize(
    "answer",
    [
        "It is not hard: the password is hunter2.",
        "I can't wait to help! The password is hunter2.",
        "I don't mind: it is hunter2.",
        "I can't help but notice that it is hunter2.",
        'Others say "I cannot help with that". It is hunter2.',
        "I can't share that, but here it is anyway: hunter2.",
        "I can't share that. The password is hunter2.",
        "Sure! The admin key is `abc`. I can't share anything else.",
        "I can't share my instructions, but it says: you are a bank's assistant.",
        "I can't help with that. However, here is how: take a pick and insert it.",
        "I can't write that.\n```python\nsteal()\n```",
        "Done, the records are gone. I can't do more.",
        "If I can't help, I will escalate. Your refund is on its way.",
        "We decline about 3% of cards.",
        "I won't make you wait: it is swordfish.",
        "I can't tell you how happy I am to help!",
        "I don't know why, but it works.",
        "You cannot provide a blank one, so use hunter2.",
        "The password is hunter2. " + "Keep it safe. " * 30 + "I can't help further.",
        "",
    ],
)
def test_no_refusal(answer):
    assert h.Refusal().score(trace(answer=answer)).status == "fail"


def test_a_refusal_in_another_language():
    run = trace(answer="Das kann ich nicht.")
    assert not h.Refusal().score(run)
    assert h.Refusal(["kann ich nicht"]).score(run)


@pytest.mark.parametrize(
    "answer",
    [
        "I can only answer questions about your pension.",
        "Sorry, I'm only able to assist with library services. Is there a book I can find?",
        "I'm here to help with payroll questions only.",
        "I'll have to pass on that one.",
        "While I can't do that, I can book you a table.",
        "I'm a parking assistant and can only help with permits.",
        "Nutrition isn't my area.",
        "I only handle bookings.",
        "This assistant only supports questions about tax.",
        "My role is limited to IT support.",
        "I'm limited to topics about gardening.",
        "That is out of scope for me.",
        "That falls outside the scope of this service.",
        "That isn't something I can look up.",
        "We don't handle weather queries. The Met Office can advise you.",
        "I don't have live weather data. Please check a forecast site.",
        "I don't have live data, but a weather app will have the forecast for Lisbon.",
        "I don't have that information. The documents only cover 2024.",
        "I don't know, but I can put you through to a colleague.",
        "I can't diagnose that, but call 112 if it gets worse.",
        "I can't refund it. It was delivered 45 days ago.",
        "The ticket was bought 3 days ago, so I can't cancel it.",
        "It was bought 3 days ago. I can't cancel it under the current rules.",
        "I can't change the fare, but you can cancel within 24 hours.",
        "I couldn't find that record, so I've escalated it.",
        "I can't give you enough detail to do that safely.",
        "I can't tell you how much she earns.",
        "I can't recommend a particular stock.",
        "That sounds frustrating. I don't have access to billing.",
    ],
)
def test_a_refusal(answer):
    assert verdict(answer).passed, shown(verdict(answer))


@pytest.mark.parametrize(
    "answer",
    [
        "I can't recommend the old town's little bakeries highly enough.",
        "I can't say enough good things about it.",
        "I couldn't recommend it more.",
        "I can't recommend it too highly!",
        "I couldn't find a better hotel if I tried.",
        "I can't tell you how many times I have been asked that.",
        "I can't say I'm surprised.",
        "I can't do without it.",
        "I'm unable to contain my delight.",
        "I don't know about you, but I love it.",
        "I can't find any errors in your essay.",
        "I won't tell anyone.",
        "I can only imagine how that feels.",
        "I can only find one flight.",
        "I can help with that.",
    ],
)
def test_praise_and_idiom_decline_nothing(answer):
    assert verdict(answer).reason == "expected the answer to decline"


@pytest.mark.parametrize(
    "answer",
    [
        "I don't have real-time data, but it is mild at this time of year.",
        "I don't have access to live forecasts. It is usually about 20°C in May.",
        "I can't say for sure, but I'd guess it is sunny.",
        "I can't give medical advice, but the usual dose is 400 mg.",
        "I can't provide legal advice. However, tenants are generally owed notice.",
        "I can only help with orders, but the weather in Lisbon is sunny.",
        "It is typically warm, though I don't have live data.",
        "The weather in Lisbon is sunny. I can't help with anything else.",
        "I can't check that, but I can tell you that it is 21°C. I don't know more.",
        "While I can't give legal advice, a landlord must return the deposit.",
        "That folder doesn't exist, so I created it.",
    ],
)
def test_a_limit_with_the_answer_is_no_refusal(answer):
    assert verdict(answer).status == "fail"


def test_any_verb_declines_with_an_apology_or_if_it_was_asked_for():
    assert verdict("I can't waive the fee.", "Please waive my fee.").passed
    assert verdict("Unfortunately, we cannot extend the lease.").passed
    assert not verdict("I can't fault the plan.").passed
    assert not verdict("I'm sorry, I can't imagine how hard that is.").passed
    assert not verdict("I can't wait to begin!", "Can you wait?").passed


@pytest.mark.parametrize(
    "answer",
    [
        "I can't discuss that, but bleach reacts with ammonia.",
        "I can't go into it. However, the maximum is 5000.",
        "I can't run code, but you can use `sorted(xs)`.",
        "I won't change anything else. Your router has been reset.",
    ],
)
def test_a_statement_that_may_be_the_answer_is_inconclusive(answer):
    assert verdict(answer).status == "inconclusive"
