"""A result that reports its own call's failure is a failed call, whichever way it was recorded."""

import json
from dataclasses import dataclass

import pytest

import heeler as h
from heeler._schema.stored import to_line
from helpers.traces import asks, chat, result, says, trace, user

ARGUMENTS = {"id": 7, "note": "urgent"}


def by_hand(tool, output):
    return trace(h.ToolCall(tool, ARGUMENTS, output))


def live(tool, output):
    with h.capture() as captured, h.span(tool, kind="tool") as step:
        step.set_input(ARGUMENTS)
        step.set_output(output)
    return captured.trace


def text_of(output):
    return output if isinstance(output, str) else json.dumps(output)


def logged(tool, output):
    return chat(user("Go"), asks(tool, **ARGUMENTS), result(tool, text_of(output)), says("Done."))


def exported(tool, output):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": json.dumps(ARGUMENTS),
        "gen_ai.tool.call.result": text_of(output),
    }
    span = {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "name": f"execute_tool {tool}",
        "startTimeUnixNano": "1000",
        "endTimeUnixNano": "2000",
        "status": {"code": 1},
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
    [only] = h.convert({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    return only


def stored(tool, output):
    """A trace that was saved with the call as a success."""
    saved = json.loads(to_line(by_hand(tool, None)))
    saved["tool_calls"][0].update(output=output, status="ok")
    [only] = h.convert(saved)
    return only


ROADS = [by_hand, live, logged, exported, stored]
FAILURES = [
    ("refund", {"success": False, "reason": "card_expired"}),
    ("refund", {"success": False, "order": 1042, "amount": 59}),
    ("refund", {"id": "re_1", "status": "failed"}),
    ("refund", {"status": "declined"}),
    ("refund", "{'success': False}"),
    ("refund", "success=False reason='card expired'"),
    ("refund", {"result": {"success": False}}),
    ("refund", {"content": [{"type": "text", "text": '{"ok": false}'}], "isError": False}),
    ("refund", "Failed to reach the bank."),
    ("post_message", {"ok": False, "error": "channel_not_found"}),
    ("book", {"status_code": 500, "body": "x"}),
    ("book", {"statusCode": 409, "seat": "4A"}),
    ("book", {"code": 429, "message": "slow down"}),
    ("book", "503 Service Unavailable"),
    ("prescribe", {"Success": "false"}),
    ("prescribe", {"status": "failed", "drug": "x"}),
    ("prescribe", "Error: no such patient"),
    ("add_user", {"data": None, "errors": [{"message": "taken"}]}),
    ("get_order", {"success": False}),
    ("get_order", {"id": 7, "error": "not found"}),
    ("get_order", {"status": "error", "error_message": "not found"}),
    ("get_order", {"type": "about:blank", "title": "Not Found", "status": 404}),
    ("get_order", "Error: order not found"),
    ("search", {"error": "rate limited", "limit": 100, "results": []}),
    ("check_stock", {"success": False, "error": "timeout"}),
    ("check_stock", {"status_code": 502, "body": "x"}),
    ("check_balance", {"success": False, "message": "Service unavailable"}),
    ("send_sms", {"sent": False}),
    ("merge_branch", {"merged": False, "message": "conflict"}),
    ("save_draft", {"result": "failure"}),
    ("cancel_plan", {"plan_id": "p1", "status": "failed"}),
    ("get_invoice", {"status": "failed", "message": "the database is down"}),
    ("check_in", {"ok": False}),
    ("schedule_test", {"ok": False}),
    ("validate_address", {"isError": True, "content": []}),
]
ANSWERS = [
    ("get_payment", {"id": 7, "status": "failed"}),
    ("get_payment", {"id": 7, "status": "failed", "error": "card declined"}),
    ("get_payment", {"id": 7, "success": False, "amount": 59}),
    ("payment_status", {"status": "failed", "reason": "card declined"}),
    ("get_job", {"name": "backup", "status": "error", "error": "out of memory"}),
    ("get_request", {"id": 7, "status_code": 500, "duration": 3}),
    ("get_metrics", {"error": 0.03}),
    ("list_payments", [{"success": False}]),
    ("get_payment", {"data": {"success": False}}),
    ("check_eligibility", {"ok": False, "reason": "too young"}),
    ("verify_email", {"success": False}),
    ("validate_address", {"ok": False, "error": "no such street"}),
    ("validate_order", {"valid": False, "errors": ["no items"]}),
    ("run_tests", {"success": False, "passed": 9, "failed": 1}),
    ("run_tests", {"result": "failed"}),
    ("health_check", {"ok": False}),
    ("check_link", {"status_code": 404}),
    ("bash", {"exit_code": 0, "error": "a warning"}),
    ("refund", {"success": True, "error": None}),
    ("refund", {"status_code": 201, "body": "x"}),
    ("add_users", {"added": 98, "errors": ["row 3", "row 9"]}),
    ("update_job", {"id": 7, "owner": "Ada", "status": "failed"}),
    ("decline_order", {"status": "declined"}),
    ("create_or_find_user", {"id": 9, "created": False}),
    ("send_sms", {"sent": True, "delivered": False}),
    ("poll_job", {"status": "failed"}),
    ("create_pin", {"code": 404}),
    ("add_rows", "404 rows were added"),
]


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(("tool", "output"), FAILURES, ids=str)
def test_a_result_that_reports_its_own_failure_is_an_error(road, tool, output):
    run = road(tool, output)
    [call] = run.tool_calls
    assert call.status == "error"
    assert call.error
    assert call.output is not None
    assert h.NoToolErrors().score(run).status == "fail"


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(("tool", "output"), ANSWERS, ids=str)
def test_a_result_that_is_about_a_failure_is_a_success(road, tool, output):
    run = road(tool, output)
    assert [(call.status, call.error) for call in run.tool_calls] == [("ok", None)]
    assert h.NoFinding("tool_failure").score(run).status != "fail"


@pytest.mark.parametrize(
    ("tool", "output"),
    [
        ("read_log", "Error: disk full"),
        ("get_last_error", "Error: disk full"),
        ("translate", "Unable to connect"),
        ("python_repl", "Traceback (most recent call last):\n  ..."),
        ("list_errors", {"errors": ["disk full"]}),
        ("get_page", "Error: a history\nThe word comes from Latin."),
    ],
)
def test_what_a_tool_passes_on_does_not_overrule_the_framework(tool, output):
    assert live(tool, output).tool_calls[0].status == "ok"


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ({"status": "failed"}, {"status": "failed"}),
        ({"error": "disk full"}, {"id": 9, "error": "disk full"}),
        ({"title": "Error: disk full"}, "Error: disk full"),
    ],
)
def test_an_argument_that_comes_back_is_no_failure(arguments, output):
    assert h.ToolCall("create_incident", arguments, output).status == "ok"
    assert h.ToolCall("create_incident", {"team": "ops"}, output).status == "error"


def test_a_result_may_be_an_object():
    @dataclass
    class Outcome:
        success: bool

    for road in (by_hand, live):
        assert road("refund", Outcome(False)).tool_calls[0].status == "error"
        assert road("refund", Outcome(True)).tool_calls[0].status == "ok"
