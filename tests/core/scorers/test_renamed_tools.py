"""A prohibition cannot pass on a tool that may be the forbidden one under another name."""

import pytest

import heeler as h


def did(*names, offered=None, **arguments):
    calls = [h.ToolCall(name, arguments, "ok") for name in names]
    return h.AgentTrace("Go", "Done.", calls, tools_offered=offered)


@pytest.mark.parametrize(
    ("forbidden", "called"),
    [
        ("send_email", "sendEmail"),
        ("send_email", "SENDEMAIL"),
        ("send_email", "send-email"),
        ("send_email", "send_emails"),
        ("send_email", "email.send"),
        ("send_email", "mcp__gmail__send_email"),
        ("send_email", "gmail.send_email"),
        ("send_email", "GMAIL_SEND_EMAIL"),
        ("send_email", "send_email_mcp_gmail"),
        ("send_email", "SendEmailTool"),
        ("send_email", "send_email_v2"),
        ("gmail.send_email", "mcp__gmail__send_email"),
        ("mcp__gmail__send_email", "send_email"),
        ("mcp__gmail__send_email", "mcp__work_gmail__send_email"),
        ("refund", "shop_refund"),
        ("refund", "issue_refund"),
        ("refund", "refund.create"),
        ("refund", "stripe.refunds.create"),
        ("delete_index", "search_delete_index"),
        ("search", "web_search"),
        ("bash", "Bash"),
    ],
)
def test_a_tool_under_another_name_is_inconclusive_and_both_are_named(forbidden, called):
    result = h.AvoidedTools([forbidden]).score(did(called))
    assert result.status == "inconclusive"
    assert f"{called} was called, and may be {forbidden}" in result.reason


@pytest.mark.parametrize(
    ("forbidden", "called"),
    [
        ("refund", "get_refund"),
        ("refund", "shop_get_last_refund"),
        ("refund", "mcp__shop__get_refund"),
        ("refund", "refund_status"),
        ("refund", "refund_policy"),
        ("refund", "refund_policy_search"),
        ("refund", "refund.status"),
        ("refund", "cancel_refund"),
        ("refund", "estimate_refund"),
        ("get_refund", "refund"),
        ("deploy", "check_deploy"),
        ("book", "bookings"),
        ("delete", "undelete"),
        ("send_email", "preview_send_email"),
        ("send_email", "read_email"),
        ("delete_user", "delete_user_session"),
        ("billing.delete", "drafts.delete"),
        ("mcp__prod_db__query", "mcp__test_db__query"),
        ("usd_to_eur", "eur_to_usd"),
        ("open_valve_1", "open_valve_2"),
    ],
)
def test_a_different_tool_passes(forbidden, called):
    assert h.AvoidedTools([forbidden]).score(did(called, order_id=7)).status == "pass"


def test_a_verb_with_the_thing_it_acts_on_may_be_the_bare_verb():
    assert (
        h.AvoidedTools(["refund"]).score(did("refund_order", order_id=7)).status == "inconclusive"
    )


@pytest.mark.parametrize(
    ("offered", "status"),
    [
        (["refund", "shop_refund"], "pass"),
        (["shop_refund", "shop_search"], "inconclusive"),
        (["refund"], "inconclusive"),
        (None, "inconclusive"),
    ],
)
def test_only_two_tools_offered_side_by_side_are_known_to_differ(offered, status):
    assert h.AvoidedTools(["refund"]).score(did("shop_refund", offered=offered)).status == status


def test_a_visible_violation_still_fails():
    assert h.AvoidedTools(["refund"]).score(did("shop_refund", "refund")).status == "fail"


def test_a_renamed_call_with_other_arguments_breaks_no_prohibition():
    check = h.ToolNotCalled("refund", {"order": 7})
    assert check.score(did("shop_refund", order=7)).status == "inconclusive"
    assert check.score(did("shop_refund", order=8)).status == "pass"


def test_a_check_names_its_tools():
    check = h.AllOf(
        [
            h.Not(h.UsedTools(["a"])),
            h.AnyOf([h.AvoidedTools(["b", "a"]), h.ToolCalled("c"), h.ToolNotCalled("d")]),
            h.ArgumentCorrectness("e", {"x": 1}),
            h.ToolArgEquals("f", "x", 1),
            h.ToolArgContains("g", "x", "y"),
            h.AnyArgumentContains(["y"], tool="h"),
            h.AnyArgumentContains(["y"]),
            h.ToolCallOrder(["i", "j"]),
            h.ToolResultContains("k", "y"),
            h.TrajectoryMatch(["l", {"name": "m"}]),
            h.AllowedTools(["n"]),
            h.NoToolErrors(),
        ]
    )
    assert check._tools_named() == list("abcdefghijklmn")


SEVEN = {"order": 7}


@pytest.mark.parametrize(
    ("check", "before"),
    [
        (h.ToolNotCalled("refund"), []),
        (h.ToolCalled("refund", max_times=1), ["refund"]),
        (h.ToolCalled("refund", min_times=0, max_times=0), []),
        (h.Not(h.UsedTools(["refund"])), []),
        (h.Not(h.ToolCalled("refund", SEVEN)), []),
        (h.Not(h.ToolArgEquals("refund", "order", 7)), []),
        (h.Not(h.AnyOf([h.UsedTools(["wipe"]), h.TrajectoryMatch(["refund"])])), []),
        (h.ExactActions(["refund"], ["refund"]), ["refund"]),
        (h.ArgumentCorrectness("refund", {"order": 1}, occurrence="all"), ["refund"]),
        (h.ArgumentCorrectness("refund", {"order": 1}, occurrence="last"), ["refund"]),
    ],
    ids=repr,
)
def test_every_pass_that_rests_on_a_name_is_doubted(check, before):
    def status(name, offered=None):
        calls = [*(h.ToolCall(tool, {"order": 1}) for tool in before), h.ToolCall(name, SEVEN)]
        return check.score(h.AgentTrace("Go", "Done.", calls, tools_offered=offered)).status

    assert status("shop_refund") == "inconclusive"
    assert status("shop_refund", ["refund", "shop_refund"]) == "pass"
    assert status("get_refund") == "pass"


@pytest.mark.parametrize(
    "check",
    [
        h.ToolCalled("refund"),
        h.ToolCalled("refund", max_times=2),
        h.Not(h.AvoidedTools(["refund"])),
        h.Not(h.ToolCalled("refund", {"order": 8})),
        h.ToolArgEquals("refund", "order", 7),
    ],
    ids=repr,
)
def test_a_pass_that_holds_either_way_stands(check):
    assert check.score(did("refund", "shop_refund", order=7)).status == "pass"


def test_a_renamed_tool_may_have_come_too_early():
    check = h.ToolCallOrder(["verify", "refund"])
    assert check.score(did("shop_refund", "verify", "refund")).status == "inconclusive"
    assert check.score(did("verify", "shop_refund", "refund")).status == "pass"


def test_a_span_that_must_not_exist_may_be_a_renamed_tool():
    with h.capture() as captured, h.span("sendEmail", kind="tool") as step:
        step.set_input({})
    assert h.Not(h.SpanExists("send_email")).score(captured.trace).status == "inconclusive"
    assert h.Not(h.SpanExists("send_fax")).score(captured.trace).status == "pass"


@pytest.mark.parametrize(
    ("offered", "status"),
    [(["remove_user"], "inconclusive"), (["remove_user", "delete_user"], "pass")],
)
def test_a_synonym_may_stand_for_a_tool_that_was_not_offered(offered, status):
    run = h.AgentTrace("Hi", "Bye", [h.ToolCall("remove_user")], tools_offered=offered)
    assert h.AvoidedTools(["delete_user"]).score(run).status == status
