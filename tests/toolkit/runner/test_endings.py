"""A run that was cut off does not pass. One that pauses or just ends is judged by its checks."""

import pytest

import heeler as h
from heeler._assembly.assemble import assemble
from heeler._assembly.cut_offs import UNANSWERED
from heeler._schema.stored import to_line
from heeler.plugin import Message, Run, Span
from helpers.traces import asks, chat, result, says, trace, user

ANY = [h.MaxToolCalls(9)]


def run_of(traces, checks=ANY, **settings):
    [run] = h.run_suite([h.TestCase("a", checks, **settings)], traces=traces).cases[0].results
    return run


def ended(reason, ask="Go", **fields):
    found = chat(user(ask), says("You can") | {"finish_reason": reason})
    for name, value in fields.items():
        setattr(found, name, value)
    return found


def model_call(id="call", parent_id="agent", reason="stop"):
    said = [Message("assistant", "Done.")]
    return Span(
        id=id,
        parent_id=parent_id,
        kind="llm",
        name="chat",
        output_messages=said,
        finish_reason=reason,
    )


@pytest.mark.parametrize(
    ("reason", "status", "words"),
    [
        ("length", "fail", 'it reached a limit (the finish reason is "length")'),
        ("FinishReason.MAX_TOKENS", "fail", "it reached a limit"),
        ("<FinishReason.SAFETY: 3>", "fail", "a content filter"),
        ("('length',)", "fail", "it reached a limit"),
        ("pause_turn", "inconclusive", "was not asked to go on"),
    ],
)
def test_the_report_says_what_cut_it_off(reason, status, words):
    run = run_of(ended(reason))
    assert (run.status, run.problem_status, run.run_status) == (status, status, "incomplete")
    assert words in run.problem


def test_allowing_inconclusive_runs_does_not_allow_a_limit():
    assert not h.run_suite([h.TestCase("a", ANY)], traces=ended("length"), allow_inconclusive=True)


def test_a_stored_run_is_judged_alike(tmp_path):
    (path := tmp_path / "runs.jsonl").write_bytes(to_line(ended("length")))
    assert run_of(path).problem == run_of(ended("length")).problem is not None


@pytest.mark.parametrize(
    "unfinished",
    [
        chat(user("Go"), asks("look"), result("look")),
        chat(user("Go"), asks("look")),
        trace("look", answer=None, status="paused"),
    ],
)
def test_its_checks_judge_a_run_that_pauses_or_just_ends(unfinished):
    assert run_of(unfinished).passed
    assert not run_of(unfinished, [h.UsedTools(["book"])]).passed


def test_a_trace_written_by_hand_is_taken_at_its_word():
    assert run_of(trace(status="incomplete")).status == "fail"
    assert run_of(trace(answer="Agent stopped due to max iterations.")).status == "fail"
    assert run_of(trace(answer="Your agent stopped due to max iterations.")).passed


def test_a_lost_root_is_inconclusive_unless_a_check_fails():
    lost = assemble(Run(id="run", spans=[model_call(), model_call("second")]))
    run = run_of(lost, [h.ContainsAnswer(["Done"])])
    assert (run.status, run.checks[0].result.status) == ("inconclusive", "pass")
    assert run_of(lost, [h.ContainsAnswer(["Booked"])]).status == "fail"


@pytest.mark.parametrize(("attributes", "status"), [({}, "fail"), ({UNANSWERED: True}, "pass")])
def test_an_agent_that_never_ended(attributes, status):
    agent = Span(id="agent", kind="agent", name="desk", status="incomplete", attributes=attributes)
    assert run_of(assemble(Run(id="run", spans=[agent, model_call()]))).status == status


def test_a_sub_agent_that_was_cut_off_does_not_cut_off_its_caller():
    spans = [
        Span(id="agent", kind="agent", name="desk"),
        Span(id="tool", parent_id="agent", kind="tool", name="ask", output="Partly"),
        model_call("inner", "tool", "length"),
        model_call(),
    ]
    assert run_of(assemble(Run(id="run", spans=spans))).passed


@pytest.mark.parametrize(("second", "status"), [("And then?", "fail"), ("Go", "pass")])
def test_an_earlier_turn_counts_unless_it_was_tried_again(second, status):
    turns = [ended("length", session_id="s"), ended("stop", second, session_id="s")]
    assert run_of(turns, scope="session").status == status


@pytest.mark.parametrize(("reason", "passes"), [("content_filter", True), ("length", False)])
def test_a_case_that_expects_an_error_accepts_a_filter(reason, passes):
    assert run_of(ended(reason), expect_error=True).passed == passes


@pytest.mark.parametrize(("status", "passes"), [(None, True), ("cancelled", False)])
def test_a_mapped_log_may_just_have_no_answer(write, status, passes):
    log = write("log.json", {"status": status, "calls": [{"tool": "look", "result": "seen"}]})
    run = {"status": "status", "output": "answer"}
    calls = {"each": "calls", "name": "tool", "result": "result"}
    [found] = h.load(log, mapping=write("map.yaml", {"run": run, "tool_call": calls}))
    assert (found.status, run_of(found).passed) == ("incomplete", passes)
