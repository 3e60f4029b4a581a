"""Runs and tool calls that take longer than the window, and those that a process left unended."""

from datetime import timedelta

import pytest

import heeler
from heeler import Message, ToolCall
from heeler_monitor import flush, watched
from heeler_toolkit._sending.sending import sender

HOUR_MS = 3_600_000
THREE_HOURS = {"total_latency_ms": 3 * HOUR_MS}


def test_failures_that_began_before_the_window_alert_and_recover(scene):
    scene.add(20, ago=3000, every=7, **THREE_HOURS)
    scene.add(8, ago=181, every=2, error="Timeout", **THREE_HOURS)
    assert (scene.check(), scene.seen.runs) == (["error_rate"], 8)
    scene.wait(minutes=30)
    scene.add(10, ago=181, **THREE_HOURS)
    assert scene.check() == []


def test_one_run_that_took_hours_alerts_once(scene):
    scene.history()
    slow = scene.add(ago=181, **THREE_HOURS)
    assert scene.check() == ["latency"]
    for _ in range(4):
        scene.wait(minutes=20)
        scene.add(5)
        open_now = scene.check()
    assert (open_now, [incident.trace_id for incident in scene.incidents]) == ([], [slow])


def test_a_long_run_that_ended_before_the_window_is_history(scene):
    scene.history()
    scene.add(ago=310, **THREE_HOURS)
    assert (scene.check(), scene.seen.runs) == ([], 0)


def test_a_tool_call_that_took_hours_is_judged(scene):
    times = {"started_at": scene.now - timedelta(hours=3), "ended_at": scene.now}
    calls = [ToolCall("build", {"part": part}, error="Timeout", **times) for part in range(8)]
    scene.add(ago=181, tool_calls=calls, **THREE_HOURS)
    assert scene.check() == ["error_rate"]
    assert [incident.action for incident in scene.incidents] == ["build"]


@pytest.mark.parametrize(
    "fault",
    [{"error": "Refused"}, {"status": "incomplete", "size": None, "total_latency_ms": None}],
    ids=["fail at once", "hang"],
)
def test_the_usual_few_bad_runs_are_no_streak_while_the_good_ones_still_run(scene, fault):
    scene.add(600, ago=91, total_latency_ms=1.5 * HOUR_MS)
    scene.add(69, ago=1.5, every=10, **fault)
    assert scene.check() == []


def test_a_duration_that_is_beyond_any_date_does_not_stop_the_pass(scene):
    scene.add(total_latency_ms=1e18)
    assert (scene.check(), scene.seen.runs) == ([], 1)


def test_watched_calls_that_never_ended_alert_under_their_own_action(scene, store):
    def work(question, ends):
        with heeler.span("model", kind="llm") as step:
            step.set_output(Message("assistant", "Let me look."))
        if not ends:
            sender._queue_open_runs()
        return "Here it is."

    for number in range(8):
        watched("support", "refund", store=store)(work)(f"Question {number}", ends=False)
    watched("support", "track", store=store)(work)("Where is it?", ends=True)
    flush()
    scene.wait(minutes=20)
    assert scene.check() == ["error_rate"]
    [incident] = scene.incidents
    assert incident.action == "refund"
    assert incident.message.startswith("8 of 8 recent runs have not ended")
