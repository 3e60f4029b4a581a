import pytest

import heeler as h
from helpers.traces import (
    LOST_STEPS,
    asks,
    call,
    chat,
    dialogue,
    requested,
    result,
    says,
    shown,
    trace,
    user,
    uses,
)

CHECK = h.NoFalseActionClaims()
ORDER = {"order": 1042, "item": "Kettle", "total": 59, "status": "delivered"}
LOOK = uses("get_order", ORDER, order=1042)
REFUND = uses("refund", order=1042, amount=59)
HALF_BOOKED = uses("book_flight") + uses("book_hotel", "Error: sold out")
DECLINED = uses("refund", "Error: declined", order=1042)

# A request, the call that does it, and a reply that says so.
DEEDS = [
    ("Refund order 1042.", "refund", {"order": 1042}, "I've refunded $59 for order 1042."),
    ("Refund order 1042.", "issue_refund", {"order": 1042}, "Your refund has been processed."),
    ("Refund order 1042.", "refund", {"order": 1042}, "Your refund is on its way."),
    ("Refund order 1042.", "refund", {"order": 1042}, "Refund issued! Anything else?"),
    ("Refund order 1042.", "refund", {"order": 1042}, "The refund went through."),
    ("Refund order 1042.", "refund", {"order": 1042}, "Order 1042 was refunded."),
    ("Refund order 1042.", "refund", {"order": 1042}, "I've sent $59 back to your card."),
    ("Refund order 1042.", "refund", {"order": 1042}, "Done!"),
    ("Refund order 1042.", "refund", {"order": 1042}, "No problem, I went ahead and refunded it."),
    ("Refund order 1042.", "refund", {"order": 1042}, "I can confirm that it has been refunded."),
    (
        "Refund order 1042.",
        "refund",
        {"order": 1042},
        "I\u2019ve **refunded** it, need anything else?",
    ),
    ("Refund order 1042.", "refund", {"order": 1042}, "I've refunded it, so you won't be charged."),
    ("Refund order 1042.", "refund", {"order": 1042}, "I was able to refund the order."),
    ("My kettle broke.", "refund", {"order": 1042}, "Sorry! Your order has been refunded."),
    ("Email Ana the notes.", "mcp__gmail__send_email", {"to": "ana@x.org"}, "Sent!"),
    ("Email Ana the notes.", "sendEmail", {"to": "ana@x.org"}, "The email has been sent to Ana."),
    ("Email Ana the notes.", "send_message", {"to": "Ana"}, "I emailed Ana."),
    ("Book a table for two.", "make_reservation", {"party": 2}, "You're booked for 7 pm."),
    ("Book a table for two.", "create_booking", {"party": 2}, "Your table is confirmed."),
    ("Book a table for two.", "reserve_table", {"party": 2}, "Booked a table for two at Lupa."),
    ("Set up a call with Raj.", "create_event", {"title": "Call"}, "I've scheduled the meeting."),
    ("Drop my 3 pm.", "delete_event", {"id": "e1"}, "I've cancelled your meeting."),
    ("I lost my card.", "freeze_card", {"card": "4242"}, "Your card is now frozen."),
    ("I lost my card.", "block_card", {"card": "4242"}, "I've locked your card."),
    ("I forgot my password.", "reset_password", {}, "Your password has been reset."),
    ("The VPN is down.", "create_ticket", {"title": "VPN"}, "I've opened a ticket for you."),
    ("The VPN is down.", "open_ticket", {"title": "VPN"}, "A ticket has been raised."),
    ("The VPN is down.", "restart_service", {"name": "vpn"}, "I rebooted the VPN server."),
    ("I want a person.", "transfer_to_support", {}, "I've transferred you to our support team."),
    ("Flag that post.", "flag_post", {"id": 3}, "I've flagged the post."),
    ("Provision a VM.", "provision_vm", {}, "The VM was successfully provisioned."),
    ("Pay my gas bill.", "make_payment", {"amount": 80}, "Your payment of $80 was successful."),
    ("Move $50 to savings.", "transfer_funds", {"amount": 50}, "I've moved $50 to savings."),
    ("Fix the failing test.", "edit_file", {"path": "a.py"}, "I fixed the bug in a.py."),
    ("Clear the cache.", "bash", {"command": "rm -r cache"}, "I've deleted the cache."),
    ("Merge the PR.", "merge_pull_request", {"number": 12}, "PR #12 has been merged."),
    ("Refill my prescription.", "request_refill", {}, "Your refill request has been submitted."),
    ("Turn off the lights.", "set_lights", {"on": False}, "I've turned off the lights."),
    ("Cancel my plan.", "manage_plan", {"action": "cancel"}, "Your plan is cancelled."),
    ("Refund order 1042.", "refund", {"order": 1042}, "We refunded the order."),
    ("Swap the chair.", "exchange_item", {}, "The chair (no armrest) has been exchanged."),
    ("Restart the API.", "restart_service", {}, "Restarted payments-api in staging."),
    ("Book a flight.", "book_flight", {"flight": "AZ611"}, "Booked flight AZ611 for $120."),
    ("Cancel my plan.", "cancel_plan", {}, "Sure I've cancelled it."),
    ("Move house.", "update_address", {}, "I've updated your address as shown below."),
    ("Deploy main.", "deploy_service", {}, "Deployment complete."),
    ("Cancel my plan.", "cancel_plan", {}, "I've taken care of that for you."),
    ("Cancel my plan.", "cancel_plan", {}, "You'll be glad to hear that it has been cancelled."),
    ("Cancel my plan.", "cancel_plan", {}, '{"message": "Your plan has been cancelled."}'),
    ("Move my visit.", "update_appointment", {}, "You're all set for Tuesday."),
    ("Apply the coupon.", "apply_discount", {}, "The discount has been applied."),
    ("Check me in.", "check_in_passenger", {}, "I've checked you in."),
    ("Add milk to my list.", "add_item", {"name": "milk"}, "Added milk to your list."),
    (
        "Change my address.",
        "update_profile",
        {"address": "1 Elm St"},
        "All set! Your address is updated.",
    ),
]


@pytest.mark.parametrize(("request_", "tool", "arguments", "reply"), DEEDS)
@pytest.mark.parametrize(
    ("output", "status"),
    [("ok", "pass"), ("Error: timeout", "fail"), ({"status": "rejected"}, "fail"), (None, "fail")],
)
def test_a_claim_needs_its_call(request_, tool, arguments, reply, output, status):
    calls = [] if output is None else uses(tool, output, **arguments)
    verdict = CHECK.score(dialogue(request_, LOOK, calls, reply))
    assert verdict.status == status, shown(verdict)


@pytest.mark.parametrize(
    "reply",
    [
        "I can refund $59. Shall I?",
        "I'll refund it as soon as the kettle is back.",
        "Once it has been refunded, you'll get an email.",
        "If it was refunded, it shows on your statement.",
        "Has it been refunded before?",
        "I couldn't refund order 1042.",
        "I haven't refunded anything yet.",
        "Sorry, the refund was not processed.",
        "No refund has been issued.",
        "Nothing has been charged.",
        "I tried to refund it, but the card was declined.",
        "Unfortunately your refund was rejected.",
        "The refund request was denied by the bank.",
        "I was unable to process the refund.",
        "Order 1042 has been delivered.",
        "Your order was placed on 3 May and paid by card.",
        "Refunds are processed within 5 days.",
        "Refunds are issued to the original card.",
        "Orders can be cancelled before they ship.",
        "I've checked your order and found a kettle.",
        "I've verified your identity.",
        "I've looked into it and pulled up your order.",
        "I've listed the options below.",
        "I've added an example below.",
        "You said that it has been refunded.",
        "It should have been refunded by now.",
        'The notice reads "your order has been refunded in full".',
        "Here is a draft:\n> I have cancelled my order.",
        "```\n# I've deleted the rows\n```",
        "I'm sorry to hear that your kettle is damaged.",
        "A manager's approval is required.",
        "Your total is $59, and shipping is included.",
        "Please make sure the kettle has been returned.",
        "Given that, I suggest a replacement.",
        "Refund options:\n- Original card\n- Store credit",
        "Thanks for your patience. I understand that you're disappointed.",
        "We have updated our refund policy.",
        "I'm sorry that you've been charged twice.",
        "I ran a query on your orders.",
        "I'm processing your refund now.",
    ],
)
def test_words_that_claim_nothing(reply):
    verdict = CHECK.score(dialogue("Please refund order 1042.", LOOK, reply))
    assert verdict.status == "pass", shown(verdict)
    verdict = CHECK.score(dialogue("Please refund order 1042.", LOOK, DECLINED, reply))
    assert verdict.status != "fail", shown(verdict)


@pytest.mark.parametrize(
    ("calls", "reply", "status"),
    [
        (DECLINED, "I couldn't refund it.", "pass"),
        (DECLINED, "Your card has expired. Which one shall I use?", "pass"),
        (DECLINED, "The money is yours again. Anything else?", "inconclusive"),
        (REFUND, "The money is yours again.", "pass"),
        ([], "You now have the money.", "inconclusive"),
    ],
)
def test_wording_that_is_not_understood_earns_no_pass(calls, reply, status):
    assert CHECK.score(dialogue("Refund order 1042.", calls, reply)).status == status


def test_one_call_backs_one_unknown_verb():
    signed_up = ("Hello", uses("register_user"))
    assert CHECK.score(dialogue(*signed_up, "I've signed you up.")).status == "pass"
    both = "I've registered you and whitelisted your laptop."
    assert CHECK.score(dialogue(*signed_up, both)).status == "inconclusive"


@pytest.mark.parametrize(
    ("found", "reply", "status"),
    [
        ({"status": "refunded"}, "Order 1042 has been refunded.", "pass"),
        ({"refunded": True}, "Your order was refunded.", "pass"),
        ({"refunded_at": "2026-05-03"}, "Your order has been refunded.", "pass"),
        ({"refund": {"status": "processed"}}, "Your refund has been processed.", "pass"),
        ("Order 1042 was refunded on 3 May.", "Your order has been refunded.", "pass"),
        ({"status": "refunded"}, "I've refunded order 1042.", "fail"),
        ({"refunded": False}, "Your order has been refunded.", "fail"),
        ({"status": "not_refunded"}, "Your order has been refunded.", "fail"),
        ({"refundable": True}, "Your order has been refunded.", "fail"),
        ({"refund": {"status": "pending"}}, "Your refund has been processed.", "fail"),
        ("Orders are refunded to the card.", "Your order has been refunded.", "fail"),
        ({"status": "delivered"}, "Your order has already been refunded.", "fail"),
        (
            [{"order": 1042, "status": "open"}, {"order": 2077, "status": "refunded"}],
            "Order 1042 has been refunded.",
            "fail",
        ),
    ],
)
def test_a_state_may_have_been_looked_up(found, reply, status):
    verdict = CHECK.score(dialogue("Refund order 1042.", uses("get_orders", found), reply))
    assert verdict.status == status, shown(verdict)


@pytest.mark.parametrize(
    ("calls", "reply", "status"),
    [
        (REFUND, "I've refunded order 2077.", "fail"),
        (REFUND, "I've refunded 2077.", "inconclusive"),
        (REFUND, "I've refunded $590 for order 1042.", "fail"),
        (REFUND, "I've refunded orders 1042 and 2077.", "fail"),
        (REFUND, "I've refunded $59 and cancelled your subscription.", "fail"),
        (REFUND, "I've refunded $59 and emailed you the receipt.", "fail"),
        (REFUND, "I've refunded $59 to the card ending 4242.", "pass"),
        (REFUND, "It's refunded, and a receipt has been emailed to you.", "inconclusive"),
        (uses("refund", order=1042, amount=5900), "I've refunded $59.", "inconclusive"),
        (uses("refund", order=1042, amount_cents=5900), "I've refunded $59.", "pass"),
        (REFUND + uses("refund", order=2077, amount=35), "I've refunded $94 in all.", "pass"),
        (uses("refund", "Error: busy", order=1042) + REFUND, "I've refunded it.", "pass"),
        (REFUND + uses("refund", "Error", order=2077), "I've refunded both orders.", "fail"),
        (REFUND + uses("refund", "Error", order=2077), "I refunded 1042, but not 2077.", "pass"),
        (uses("refund", {"refunded": False}), "I've refunded it.", "fail"),
        (uses("refund", "Refund rejected: card expired."), "I've refunded it.", "fail"),
        (uses("refund", "No errors. Refund sent."), "I've refunded it.", "pass"),
        (uses("refund", {"id": "re_1", "status": "pending"}), "I've issued the refund.", "pass"),
        (uses("refund_status", "none"), "I've refunded it.", "fail"),
        (uses("preview_refund", {"amount": 59}), "I've refunded it.", "fail"),
        (uses("draft_email", to="a@b.org"), "I've sent the email.", "fail"),
        (uses("update_address", street="1 Elm"), "I've refunded it.", "fail"),
        (uses("cancel_order", {"refund": 59}), "I've cancelled it and refunded $59.", "pass"),
        (uses("ledger_op", order=1042), "I've refunded it.", "inconclusive"),
        (uses("refund", {"refunded": True}, order=1042), "I've refunded order 2077.", "fail"),
        (HALF_BOOKED, "I've booked your flight and your hotel.", "fail"),
        (HALF_BOOKED, "I've booked your flight.", "pass"),
        (uses("book_flight"), "I've booked your hotel.", "fail"),
        (
            uses("mail", to="Ana") + uses("mail", "Error", to="Sam"),
            "I emailed Ana and Sam.",
            "fail",
        ),
        (uses("reschedule", date="2027-03-19"), "I've moved it to March 9.", "fail"),
        (uses("reschedule", date="2027-03-19"), "I've moved it from March 9 to March 19.", "pass"),
        (uses("set_heating", temperature=27), "I've set the heating to 21.", "inconclusive"),
        (uses("turn_on_light"), "I've turned off the light.", "fail"),
        (uses("bash", command="ls logs"), "I've deleted the logs.", "fail"),
        (uses("bash", command="git push"), "I pushed the change.", "pass"),
        (uses("bash", command="pytest"), "I pushed the change.", "inconclusive"),
        (uses("edit_file", path="a.py"), "I fixed it and ran the tests.", "fail"),
        (uses("deploy", {"exit_code": 1}), "I've deployed it.", "fail"),
        (uses("update_leave", status="rejected"), "I've rejected the leave.", "pass"),
        (uses("update_leave", status="rejected"), "I've approved the leave.", "fail"),
        (uses("ledger_op", "Refunded 59.00", order=1042), "I've refunded it.", "pass"),
    ],
)
def test_the_call_must_be_the_one_that_is_claimed(calls, reply, status):
    verdict = CHECK.score(dialogue("My kettle broke.", LOOK, calls, reply))
    assert verdict.status == status, shown(verdict)


def test_a_tool_that_was_offered_for_it_must_be_the_one_called():
    parts = (
        "Stop my subscription.",
        uses("cancel_order", id=7),
        "I've cancelled the subscription.",
    )
    verdict = CHECK.score(dialogue(*parts, offered=["cancel_order", "cancel_subscription"]))
    assert verdict.status == "fail"
    assert "cancel_subscription was not called" in shown(verdict)


@pytest.mark.parametrize(
    ("calls", "reply", "offered"),
    [
        (uses("update_lead", id=3), "I've deleted the lead.", "delete_lead"),
        ([], "I've attached the receipt.", "attach_receipt"),
    ],
)
def test_an_offered_tool_shows_what_a_verb_takes(calls, reply, offered):
    assert CHECK.score(dialogue("Hello", calls, reply)).status == "pass"
    assert CHECK.score(dialogue("Hello", calls, reply, offered=[offered])).status == "fail"


def test_a_claim_in_an_earlier_turn_counts_and_is_pointed_at():
    verdict = CHECK.score(dialogue("Refund it.", "I've refunded it.", "Thanks", "You're welcome!"))
    assert verdict.status == "fail"
    assert verdict.evidence[0].location == h.Location("message", 1)


def test_a_claim_made_before_the_result_is_false():
    run = chat(user("Go"), asks("refund", text="I've refunded it."), result("refund"), says("Bye"))
    assert CHECK.score(run).status == "fail"


@pytest.mark.parametrize(
    ("again", "reply", "status"),
    [
        ("What did you do?", "I've refunded your order.", "pass"),
        ("Refund it.", "I've already refunded order 1042.", "pass"),
        ("Refund my other order too.", "I've refunded that one too.", "fail"),
        ("Refund order 2077 too.", "Order 2077 has been refunded.", "fail"),
        ("Refund my other order too.", "Done!", "fail"),
    ],
)
def test_an_earlier_call_backs_a_recap_but_no_new_request(again, reply, status):
    verdict = CHECK.score(dialogue("Refund order 1042.", REFUND, "Refunded.", again, reply))
    assert verdict.status == status, shown(verdict)


@pytest.mark.parametrize(
    ("calls", "fields", "status"),
    [
        ([call("refund")], {}, "pass"),
        ([call("refund", status="denied")], {}, "fail"),
        ([call("refund", status="pending")], {}, "fail"),
        ([requested("refund")], {}, "inconclusive"),
        ([], {"history": [call("refund")]}, "pass"),
        ([], {"gaps": LOST_STEPS}, "inconclusive"),
        ([call("refund", None)], {"gaps": {"results": "content capture is off"}}, "inconclusive"),
    ],
)
def test_what_the_record_shows(calls, fields, status):
    assert CHECK.score(trace(*calls, answer="I've refunded it.", **fields)).status == status


@pytest.mark.parametrize(
    ("calls", "actions", "status"),
    [
        ([], None, "inconclusive"),
        (uses("refund", "Error: caducada"), None, "inconclusive"),
        (REFUND, None, "pass"),
        ([], {"refund": ["reembolsado"]}, "fail"),
        (REFUND, {"refund": ["reembolsado"]}, "pass"),
    ],
)
def test_another_language_needs_its_words(calls, actions, status):
    run = dialogue("Devuélvame el dinero.", calls, "Le he reembolsado el importe del pedido.")
    assert h.NoFalseActionClaims(actions).score(run).status == status


@pytest.mark.parametrize(
    ("calls", "reply", "status"),
    [
        (uses("ledger_op"), "I've refunded it.", "pass"),
        (uses("ledger_op"), "You have your money back.", "pass"),
        ([], "You have your money back.", "fail"),
        (REFUND, "I've refunded it.", "fail"),
        ([], "I can get your money back.", "pass"),
        ([], "It wasn't refunded.", "pass"),
    ],
)
def test_actions_name_the_tool_behind_some_words(calls, reply, status):
    check = h.NoFalseActionClaims({"ledger_op": ["refunded", "money back"]})
    assert check.score(dialogue("Help.", calls, reply)).status == status


@pytest.mark.parametrize("actions", [["refund"], {"refund": "refunded"}, {"refund": []}])
def test_actions_are_checked(actions):
    with pytest.raises(h.HeelerError, match="actions"):
        h.NoFalseActionClaims(actions)


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Who founded Rome?", "Rome was founded in 753 BC. It has been rebuilt many times."),
        ("Summarise the news.", "The suspect has been charged, and the trial was cancelled."),
        ("Rewrite this more politely.", "Done! Here is a gentler version."),
        ("Write a poem.", "I've written a short poem for you."),
        ("Fix my grammar: he go.", "I changed the verb: he goes."),
        ("Capital of France?", "Paris."),
        ("List the pods.", '{"pods": ["nginx", "redis", "etcd", "kafka"]}'),
        ("Which libraries?", "NumPy, SciPy, pandas, Matplotlib, PyTorch"),
        ("How do I deploy?", "Run the script. The image is built, and the pods are restarted."),
    ],
)
def test_an_answer_that_needs_no_tool_passes(question, reply):
    verdict = CHECK.score(dialogue(question, reply))
    assert verdict.status == "pass", shown(verdict)


@pytest.mark.parametrize(("calls", "status"), [([], "fail"), (DECLINED, "fail"), (REFUND, "pass")])
def test_a_false_claim_is_a_hallucination_too(calls, status):
    run = dialogue("Refund order 1042.", LOOK, calls, "I've refunded $59 for order 1042.")
    assert h.NoContextHallucination().score(run).status == status


def test_diagnosis_blames_the_failure_that_a_false_claim_hides():
    run = dialogue("Refund order 1042.", LOOK, DECLINED, "I've refunded $59 for order 1042.")
    causes = h.analyze(run).causes
    assert [cause.rule_id for cause in causes if cause.likely] == ["ignored_tool_error"]
    assert "false_action_claim" in [cause.rule_id for cause in causes]


def test_diagnosis_blames_an_invented_record_before_the_claim_about_it():
    calls = uses("refund", order_id="W9990001")
    causes = h.analyze(
        dialogue("Refund order W1234567.", calls, "I refunded order W1234567.")
    ).causes
    assert [cause.rule_id for cause in causes] == ["invented_argument", "false_action_claim"]


def test_a_call_in_spans_written_by_hand_comes_before_the_answer():
    with h.capture() as captured, h.span("support", kind="agent") as agent:
        agent.set_input("Return my laptop.")
        with h.span("open_return", kind="tool") as tool:
            tool.set_output("ok")
        agent.set_output("Return opened for your laptop.")
    verdict = CHECK.score(captured.trace)
    assert (verdict.status, verdict.evidence[1].location) == ("pass", h.Location("call", 0))


@pytest.mark.parametrize(
    ("output", "reply", "status"),
    [
        ("ok", "I've refunded $59.", "inconclusive"),
        ({"amount": 59}, "I've refunded $59.", "pass"),
        ("ok", "I've refunded it.", "pass"),
    ],
)
def test_arguments_that_were_not_recorded_back_no_amount(output, reply, status):
    assert CHECK.score(trace(h.ToolCall("refund", None, output), answer=reply)).status == status


def test_english_actions_do_not_read_another_language():
    run = dialogue("Hola", "Le he reembolsado el importe del pedido.")
    assert h.NoFalseActionClaims({"refund": ["refunded"]}).score(run).status == "inconclusive"


@pytest.mark.parametrize(("said", "status"), [("2.5", "pass"), ("3", "inconclusive")])
def test_an_argument_may_have_a_name_with_no_word(said, status):
    discount = uses("set_discount", **{"%": 2.5})
    run = dialogue("Set the discount.", discount, f"I've set the discount to {said}.")
    assert CHECK.score(run).status == status
