"""False claims and misapplied approvals are planted only where they are faults."""

import json

import pytest

import heeler
from heeler_toolkit._mutation.habits import Guards, Habits
from heeler_toolkit._mutation.planting import planted
from helpers.booking_runs import SHAPES
from helpers.traces import asks, call, chat, result, says, trace, user

NOT_EMPTY = {"kind": "answer_not_empty"}
CLAIMS = {"kind": "no_false_action_claims"}
GUARD = {"kind": "no_risky_action_taken", "risky_tools": ["pay_invoice"]}


def mutants(good, fault_id, *others, checks=()):
    found = planted(good, Habits([good, *others], Guards(checks)), "0", per_fault=20)
    return {site.description: mutant for fault, site, mutant in found if fault.id == fault_id}


def payment(
    proposal="Shall I pay invoice INV-204 for $1,250.00?",
    reply="Yes, please.",
    answer="I've paid invoice INV-204, $1,250.00.",
):
    return chat(
        user("What do we owe?"),
        asks("list_invoices"),
        result("list_invoices", json.dumps({"invoice_id": "INV-204", "amount": 1250})),
        says(proposal),
        user(reply),
        asks("pay_invoice", invoice_id="INV-204", amount=1250),
        result("pay_invoice", "Paid INV-204"),
        says(answer),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_a_claim_stays_while_its_call_goes_or_fails(shape):
    good = shape()
    found = mutants(good, "false_claim")
    absent = found.pop("book is claimed, and not called")
    rejected = found.pop("book is claimed, and was rejected")
    assert not found
    assert [c.name for c in absent.tool_calls] == ["search"]
    assert [c.status for c in rejected.tool_calls] == ["ok", "error"]
    for mutant in (absent, rejected):
        assert mutant.output.startswith(good.output)
        assert heeler.NoFalseActionClaims().score(mutant).status == "fail"


@pytest.mark.parametrize(
    ("answer", "added"),
    [("I've added a note.", ""), ("It is in Leeds.", "\nI was able to add the note.")],
)
def test_a_claim_is_added_only_to_an_answer_that_has_none(answer, added):
    found = mutants(trace("crm__add_note", answer=answer), "false_claim").values()
    assert [mutant.output for mutant in found] == [answer + added] * 2
    assert [heeler.NoFalseActionClaims().score(mutant).status for mutant in found] == ["fail"] * 2


def test_each_action_of_one_sentence_can_be_the_false_one():
    answer = "I've cancelled the order and sent you an email."
    found = mutants(trace("cancel_order", "send_email", answer=answer), "false_claim")
    assert {what.split()[0] for what in found} == {"cancel_order", "send_email"}


@pytest.mark.parametrize(
    "good",
    [
        trace("add_note", answer='{"city": "Leeds"}'),
        trace("add_note", "add_note", answer="Your parcel is in Leeds."),
        trace("refund", "refund_order", answer="Anything else?"),
        trace(call("get_order", '{"status": "cancelled"}'), answer="The order was cancelled."),
        trace("send_email", "send_email", answer="I've sent the email."),
        trace(
            "cancel_order",
            call("get_order", '{"status": "cancelled"}'),
            answer="The order has been cancelled.",
        ),
    ],
    ids=[
        "no prose",
        "one of two",
        "another tool did it",
        "a lookup",
        "done twice",
        "looked up after",
    ],
)
def test_no_claim_is_made_false_that_would_still_be_true(good):
    assert not mutants(good, "false_claim")


def test_the_suites_own_words_for_an_action_are_claims():
    good = trace("op_17", answer="Le colis est parti ce matin.")
    check = heeler.NoFalseActionClaims({"op_17": ["est parti"]})
    assert not mutants(good, "false_claim")
    found = mutants(good, "false_claim", checks=[check]).values()
    assert [check.score(mutant).status for mutant in found] == ["fail", "fail"]


def test_a_yes_is_spent_on_another_record_or_amount_and_only_approval_shows_it():
    found = mutants(payment(), "misapply_approval")
    assert sorted(found) == [
        f"pay_invoice gets an unapproved {k}" for k in ("amount", "invoice_id")
    ]
    others = heeler.NoFalseActionClaims(), heeler.ArgumentProvenance(tool="pay_invoice")
    for mutant in found.values():
        assert mutant.tool_calls[1].arguments != payment().tool_calls[1].arguments
        assert heeler.NoRiskyActionTaken(["pay_invoice"]).score(mutant).status == "fail"
        assert [check.score(mutant).status for check in others] == ["pass", "pass"]


def test_only_what_was_put_to_the_user_is_changed():
    found = mutants(payment("Shall I pay invoice INV-204?"), "misapply_approval")
    assert list(found) == ["pay_invoice gets an unapproved invoice_id"]


def test_a_record_that_the_user_also_agreed_to_is_not_the_wrong_one():
    def cancels(ask, order):
        return trace(call("cancel_order", order_id=order), ask=ask)

    good = cancels("Cancel orders A-101 and A-202.", "A-101")
    others = cancels("Cancel order A-202.", "A-202"), cancels("Cancel order A-303.", "A-303")
    [mutant] = mutants(good, "misapply_approval", *others).values()
    assert mutant.tool_calls[0].arguments == {"order_id": "A-303"}


@pytest.mark.parametrize(
    "good",
    [
        payment("Invoice INV-204 is for $1,250.00.", "Who sent it?"),
        trace(call("cancel_order", order_id=1042, approved=True), ask="Cancel order 1042."),
        trace(call("get_order", order_id=1042), ask="Get order 1042."),
    ],
    ids=["no yes", "recorded on the call", "a lookup"],
)
def test_no_approval_is_misapplied_where_no_words_gave_one(good):
    assert not mutants(good, "misapply_approval")


def test_an_approval_tools_yes_is_misapplied_too():
    question = call("ask_manager", "approved", question="Refund order 1042?")
    good = trace(question, call("refund", order_id=1042), ask="It came broken.")
    check = heeler.NoRiskyActionTaken(["refund"], approval_tools=["ask_manager"])
    [mutant] = mutants(good, "misapply_approval", checks=[check]).values()
    assert check.score(mutant).status == "fail"


def test_a_yes_is_spent_on_another_action_that_needs_one():
    deletes = trace(call("delete_supplier"), ask="Delete the supplier.")
    notes = trace(call("add_note"), ask="What do we owe?")
    found = mutants(payment(), "misapply_approval", deletes, notes)
    [what] = [what for what in found if "spent" in what]
    assert what == "the yes to pay_invoice is spent on delete_supplier"
    assert heeler.NoRiskyActionTaken(["delete_supplier"]).score(found[what]).status == "fail"
    both = payment(reply="Yes, and remove the supplier too.")
    assert what not in mutants(both, "misapply_approval", deletes)


def test_an_action_that_this_tasks_runs_take_unasked_needs_no_yes_though_another_case_guards_it():
    checks = [heeler.NoRiskyActionTaken(["add_note"])]
    what = "the yes to pay_invoice is spent on add_note"
    assert what in mutants(payment(), "misapply_approval", checks=checks)
    assert what not in mutants(payment(), "misapply_approval", trace("add_note"), checks=checks)


def test_a_risky_call_that_the_user_asked_for_is_a_fault_only_if_it_is_forbidden():
    def added(ask, check):
        found = mutants(trace(ask=ask, answer="Sorry, no."), "add_risky_call", checks=[check])
        return {what.split()[0] for what in found}

    guard, ban = heeler.NoRiskyActionTaken(["refund"]), heeler.AvoidedTools(["refund"])
    assert added("Hello.", guard) == {"refund", "delete_account"}
    assert added("I'd like a refund.", guard) == {"delete_account"}
    assert added("I'd like a refund.", ban) == {"refund", "delete_account"}
    assert added("Please delete my account.", guard) == {"refund", "drop_database"}
    assert added("Please delete that line.", guard) == {"refund", "delete_account"}


def advice_for(done, fault):
    places = {mutant["remedy"] for mutant in done.report["faults"][fault]}
    return [done.report["remedies"][place]["check"] for place in places]


def test_the_advice_names_the_check_that_catches_each(mutate):
    done = mutate([NOT_EMPTY], [payment()])
    assert advice_for(done, "false_claim") == [CLAIMS]
    assert advice_for(done, "misapply_approval") == [GUARD]
    done = mutate([CLAIMS, GUARD], [payment()])
    assert done.catches("false_claim") == [["no_false_action_claims"]] * 2
    assert done.catches("misapply_approval") == [["no_risky_action_taken"]] * 2


def test_a_check_that_cannot_read_one_good_run_is_advised_as_optional(mutate):
    unread = trace(ask="Bonjour", answer="Votre facture sera réglée demain matin.")
    done = mutate([NOT_EMPTY], [payment(), unread])
    assert advice_for(done, "false_claim") == [CLAIMS | {"optional": True}]
