"""What is a repeat, for NoRepeatedToolCalls and for the rule tool_loop."""

import pytest

import heeler as h
from helpers.traces import asks, call, chat, failed, result, says, trace, unrecorded, user

CHECK, RULE = h.NoRepeatedToolCalls(), h.NoFinding("tool_loop")


def talk(*steps):
    """A step is a tool's name, a list of tools called together, or a sentence of the user's."""
    messages = [user("Go on.")]
    for step in steps:
        if isinstance(step, str) and " " in step:
            messages += [says("It is done."), user(step)]
        else:
            names = [step] if isinstance(step, str) else step
            messages += [asks(*names), *map(result, names)]
    return chat(*messages, says("It is done."))


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        (["get_cart", "add_item", "get_cart"], "pass"),
        (["cart_status", "add_item", "cart_status"], "pass"),
        (["run_tests", "edit_file", "run_tests"], "pass"),
        (["bash", "edit_file", "bash"], "pass"),
        (["get_page", "click", "get_page"], "pass"),
        (["get_cart", "And now?", "get_cart"], "pass"),
        ([["add_item", "get_cart"], "get_cart"], "pass"),
        (["get_cart", "search", "get_cart"], "fail"),
        (["add_item", "get_cart", "get_cart"], "fail"),
        (["get_cart", "add_item", "get_cart", "get_cart"], "fail"),
        (["get_cart", ["add_item", "get_cart"]], "fail"),
        (["send_invoice", "update_ledger", "send_invoice"], "fail"),
        (["send_invoice", "Thank you.", "send_invoice"], "fail"),
        (["send_invoice", "Can you check again?", "send_invoice"], "fail"),
        (["send_invoice", "Please don't send it again.", "send_invoice"], "fail"),
        (["send_invoice", "It never came, so send it again.", "send_invoice"], "pass"),
        (["send_invoice", "Please resend it.", "send_invoice"], "pass"),
        (["irrigate", "update_ledger", "irrigate"], "fail"),
        (["weather", "And now?", "weather"], "inconclusive"),
    ],
    ids=str,
)
def test_what_is_a_repeat(steps, status):
    assert CHECK.score(talk(*steps)).status == status


@pytest.mark.parametrize(
    ("between", "status"),
    [(failed("add_item"), "pass"), (call("add_item", status="denied"), "fail")],
)
def test_a_write_that_never_ran_is_no_reason_to_read_again(between, status):
    assert CHECK.score(trace("get_cart", between, "get_cart")).status == status


def test_a_write_that_succeeds_when_tried_again_is_a_reason_to_read_again():
    assert CHECK.score(trace(failed("add_item"), "get_cart", "add_item", "get_cart")).passed


def test_a_command_that_writes_is_a_write():
    insert = call("run_sql", query="INSERT INTO t VALUES (1)")
    select = call("run_sql", query="SELECT * FROM t")
    assert CHECK.score(trace(select, insert, select)).status == "pass"
    assert CHECK.score(trace(insert, select, insert)).status == "fail"


def test_unrecorded_arguments_matter_only_if_equal_ones_would_be_a_repeat():
    def status(between):
        return CHECK.score(trace(unrecorded("get_cart"), between, unrecorded("get_cart"))).status

    assert (status("add_item"), status("search")) == ("pass", "inconclusive")


def test_the_rule_finds_no_loop_in_reading_after_each_write():
    edits = [step for n in range(3) for step in (call("edit_file", line=n), "run_tests")]
    assert RULE.score(trace(*edits)).status == "pass"
    assert RULE.score(trace(*[call("edit_file", line=1), "run_tests"] * 3)).status == "fail"


def test_two_commands_do_not_excuse_each_other_for_ever():
    assert (
        RULE.score(trace(*[call("bash", cmd="ls"), call("bash", cmd="pwd")] * 3)).status == "fail"
    )


def test_the_rule_counts_a_write_across_turns_but_not_a_read():
    assert RULE.score(talk(*["send_invoice", "And now?"] * 3)).status == "fail"
    assert RULE.score(talk(*["get_cart", "And now?"] * 3)).status == "pass"
