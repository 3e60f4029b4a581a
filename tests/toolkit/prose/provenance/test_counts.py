"""A number that the user gives as a count of things is no id."""

import pytest

import heeler as h


def status_of(ask, value="SO-100"):
    run = h.AgentTrace(ask, "Done.", [h.ToolCall("cancel", {"order_id": value})])
    return h.ArgumentProvenance("cancel").score(run).status


@pytest.mark.parametrize(
    "ask",
    ["Sell 100 shares", "I bought 100 units of it.", "I need 100 boxes"],
)
def test_a_count_supplies_its_number_and_no_id(ask):
    assert (status_of(ask), status_of(ask, 100)) == ("fail", "pass")


@pytest.mark.parametrize(
    "ask",
    [
        "Cancel 100",
        "Cancel 100 thanks",
        "Remove 100 pls",
        "Remove 100 thanks",
        "Remove 100 unless it has shipped",
        "Order 100 ships today, stop it",
        "I think 100 needs cancelling",
        "Only 100 needs cancelling",
        "Send 100 details",
        "I need 100 status",
        "I need 100 cancelled",
        "Sell 100 shares, and cancel order 100",
    ],
)
def test_a_number_before_some_other_word_may_be_an_id(ask):
    assert status_of(ask) == "pass"
