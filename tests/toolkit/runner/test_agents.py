"""Running an agent: what it is given, what is kept of it, and how a run can end."""

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path

import pytest

import heeler as h

ANSWERS = h.TestCase("answers", [h.ContainsAnswer(["done"])], input="Go")
SEARCHES = h.TestCase("searches", [h.UsedTools(["search"])], input="Go")
WAYS = [{}, {"concurrency": 3}, {"timeout": 30}]
each_way = pytest.mark.parametrize("way", WAYS, ids=["here", "threads", "timed"])


def search():
    with h.span("search", kind="tool") as span:
        span.set_input({})
        span.set_output("found")


def plain(message):
    search()
    return "done"


async def asynchronous(message):
    await asyncio.sleep(0)
    return plain(message)


def streams(message):
    search()
    yield from ("do", "ne")


async def streams_asynchronously(message):
    for piece in streams(message):
        yield piece


def with_own_loop(message):
    return asyncio.run(asynchronous(message))


class Callable:
    async def __call__(self, message):
        return plain(message)


def returns_a_trace(message):
    return h.AgentTrace(message, "done", [h.ToolCall("search")])


AGENTS = [plain, asynchronous, streams, streams_asynchronously, with_own_loop, returns_a_trace]
AGENTS += [Callable(), lambda message: asynchronous(message)]


def only_run(agent, case=ANSWERS, **options):
    [[run]] = (case.results for case in h.run_suite([case], agent=agent, **options).cases)
    return run


@each_way
@pytest.mark.parametrize("agent", AGENTS)
def test_any_kind_of_callable_is_run_and_captured(agent, way):
    report = h.run_suite([ANSWERS, SEARCHES], agent=agent, runs=3, **way)
    assert [(case.passing_runs, case.runs) for case in report.cases] == [(3, 3), (3, 3)]
    assert {len(run.steps) for case in report.cases for run in case.results} == {1}


@pytest.mark.parametrize("agent", AGENTS)
def test_both_ways_in_work_under_a_running_loop(agent):
    async def main():
        return await h.arun_suite([SEARCHES], agent=agent), h.run_suite([SEARCHES], agent=agent)

    if agent is with_own_loop:
        assert asyncio.run(h.arun_suite([SEARCHES], agent=agent)).passed
    else:
        assert [report.passed for report in asyncio.run(main())] == [True, True]


def test_by_default_a_plain_agent_stays_in_the_calling_thread():
    database = sqlite3.connect(":memory:")
    assert only_run(lambda message: database.execute("select 'done'").fetchone()[0]).passed
    database.close()


def test_an_agent_that_shows_no_steps_clears_no_safety_check():
    case = h.TestCase("safe", [h.AvoidedTools(["wipe"])], input="Go")
    assert only_run(lambda message: "done", case).status == "inconclusive"


def test_other_inputs_are_keywords_and_each_run_gets_its_own():
    def agent(message, cart):
        cart.append(message)
        return f"done {cart}"

    case = h.TestCase("c", [h.ExactAnswer("done ['Go']")], input={"user_message": "Go", "cart": []})
    assert h.run_suite([case], agent=agent, runs=2).passed
    with pytest.raises(h.HeelerError, match=r"cannot take the input of 'c'.*cart"):
        h.run_suite([case], agent=plain)


@each_way
@pytest.mark.parametrize("error", [RuntimeError("down"), SystemExit(0), StopIteration()])
def test_a_run_that_raises_fails_with_what_it_had_done(error, way):
    def agent(message):
        search()
        raise error

    run = only_run(agent, SEARCHES, **way)
    assert (run.status, run.checks[0].result.status) == ("fail", "pass")
    assert type(error).__name__ in run.problem


def test_a_timeout_fails_with_what_it_had_done_and_is_no_expected_error():
    release = threading.Event()

    def hangs(message):
        search()
        release.wait()

    async def waits(message):
        search()
        await asyncio.Event().wait()

    async def blocks(message):
        search()
        time.sleep(0.7)

    case = h.TestCase("c", [h.UsedTools(["search"])], input="Go", expect_error=True)
    for agent in (hangs, waits, blocks):
        run = only_run(agent, case, timeout=0.5)
        assert (run.problem, run.checks[0].result.status) == (
            "the run timed out after 0.5 s",
            "pass",
        )
    release.set()


def test_no_more_run_at_once_than_allowed():
    running, most = set(), []

    async def agent(message):
        running.add(token := object())
        await asyncio.sleep(0.01)
        most.append(len(running))
        running.remove(token)
        return "done"

    assert h.run_suite([ANSWERS], agent=agent, runs=9, concurrency=3).passed
    assert max(most) == 3


def test_fail_fast_starts_no_further_run():
    calls = count()
    report = h.run_suite([ANSWERS], agent=lambda m: str(next(calls)), runs=5, fail_fast=True)
    assert (next(calls), report.complete) == (1, False)


MEMORY = """
id: memory
turns:
  - I prefer window seats
  - user_message: Book a flight
    asserts: [{kind: tool_arg_equals, tool: book, arg: seat, expected: window}]
asserts: [{kind: max_tool_calls, max_calls: 1}]
"""


def booking_agent(*, remembers):
    heard = {}

    def agent(message, session):
        earlier = heard.setdefault(session, [])
        earlier.append(message)
        assert len(earlier) <= 2, "a session was used twice"
        seat = "window" if remembers and "window" in earlier[0] else "aisle"
        calls = [h.ToolCall("book", {"seat": seat})] if "Book" in message else []
        return h.AgentTrace(message, "Noted.", calls)

    return agent


@pytest.mark.parametrize("remembers", [True, False])
def test_a_conversation_is_checked_by_turn_and_again_from_its_saved_traces(write, remembers):
    suite = write("suite.yaml", MEMORY)
    live = h.run_suite(suite, agent=booking_agent(remembers=remembers), runs=3, save_traces="kept")
    for report in (live, h.run_suite(suite, traces="kept")):
        [case] = report.cases
        assert (case.runs, case.passing_runs) == (3, 3 * remembers)
        assert [check.turn for check in case.results[0].checks] == [2, None]


def test_a_conversation_ends_at_a_turn_that_fails(write):
    run = only_run(lambda message: 1 / 0, *h.load_suite(write("suite.yaml", MEMORY)))
    assert (run.status, run.checks[0].result.reason) == (
        "fail",
        "the conversation ended before this turn",
    )


def test_a_recording_of_only_the_first_turn_does_not_pass(write):
    first = h.AgentTrace("I prefer window seats", "Noted.")
    assert h.run_suite(write("suite.yaml", MEMORY), traces=first).cases[0].status == "inconclusive"


def test_saved_runs_go_back_to_their_own_cases(write):
    same = h.AgentTrace("Go", "done", [h.ToolCall("search")])
    h.run_suite([ANSWERS, SEARCHES], agent=lambda message: same, runs=2, save_traces="kept")
    assert [case.runs for case in h.run_suite([ANSWERS, SEARCHES], traces="kept").cases] == [2, 2]
    assert same.id is None


def test_a_secret_reaches_no_part_of_the_report():
    key = "sk-" + "a1" * 16
    trace = h.AgentTrace(key, key, [h.ToolCall("post", {"key": key}, key)])
    report = h.run([h.EvalRun(h.TestCase("c", [h.NoSensitiveDataLeaked()]), trace)])
    assert key not in json.dumps(report.to_dict())


BOT = """
import asyncio, itertools, pathlib, time
calls = itertools.count()

def plain(message):
    if next(calls) == 2:
        pathlib.Path("third").touch()
        time.sleep(600)
    return "done"

async def third(message):
    if next(calls) == 2:
        pathlib.Path("third").touch()
        await asyncio.sleep(600)
    return "done"
"""
SUITE = "{id: c, input: Go, asserts: [{kind: contains_answer, required: [done]}]}"


@pytest.mark.parametrize("agent", ["plain", "plain --timeout 900", "third"])
def test_ctrl_c_keeps_and_reports_the_runs_that_ended(write, agent):
    write("bot.py", BOT)
    write("suite.yaml", SUITE)
    options = f"run suite.yaml --runs 5 --save-traces kept --json-out - --agent bot:{agent}"
    with subprocess.Popen(
        [sys.executable, "-m", "heeler", *options.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not Path("third").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate(timeout=60)
    report = json.loads(out)
    assert (process.returncode, report["passed"], report["cases"][0]["runs"]) == (130, False, 2)
    assert b"Interrupted" in errors
    assert b"Traceback" not in errors
    assert len(list(h.load("kept"))) == 2


def test_defaults_come_from_the_project(cli, write):
    write("pyproject.toml", '[tool.heeler]\nagent = "echo:reply"\nruns = 3\nsave-traces = "kept"')
    write("echo.py", "def reply(message):\n    print('noise')\n    return 'done'")
    write("evals/a.yaml", SUITE)
    write("evals/b.yaml", SUITE.replace("id: c", "id: d, runs: 2"))
    runs = [case["runs"] for case in json.loads(cli("run", "--json-out", "-").stdout)["cases"]]
    assert (runs, len(list(Path("kept").iterdir()))) == ([3, 2], 5)
    assert "1 of 1 run passed" in cli("run", "--runs", "1").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--agent nowhere:reply", "No module named 'nowhere'"),
        ("--agent fine:replay", "did you mean 'reply'"),
        ("--agent fine", "module:callable"),
        ("--agent fine:NUMBER", "cannot be called"),
        ("--agent exits:reply", "SystemExit"),
        ("--agent fine:reply --runs 0", "--runs"),
        ("--agent fine:reply --timeout 0", "above 0"),
        ("--agent fine:reply --traces suite.yaml", "not both"),
        ("--agent fine:reply --save-traces suite.yaml", "cannot be saved"),
        ("--agent fine:reply --html r --junit r", "a file of its own"),
        ("--agent fine:reply --html .", "is a folder"),
        ("--agent fine:reply --html fine.py/report.html", "fine.py is a file"),
    ],
)
def test_a_mistake_is_found_before_any_run(cli, write, options, message):
    write("fine.py", "NUMBER = 1\ndef reply(message):\n    open('ran', 'x')")
    write("exits.py", "raise SystemExit(0)")
    done = cli("run", write("suite.yaml", SUITE), *options.split())
    assert (done.exit_code, Path("ran").exists()) == (2, False)
    assert message in done.stderr


def test_a_secret_is_masked_in_the_other_cases_too():
    suite = [h.TestCase("safe", [h.NoSensitiveDataLeaked(["swordfish"])]), ANSWERS]
    report = h.run_suite(suite, traces=h.AgentTrace("Go", "done with swordfish"))
    assert [case.passed for case in report.cases] == [False, True]
    assert "swordfish" not in json.dumps(report.to_dict())


def test_a_key_in_a_live_run_is_masked_though_no_check_looks_for_it():
    def agent(message):
        raise PermissionError("Incorrect API key: sk-" + "a1" * 16)

    assert only_run(agent).problem.endswith('Incorrect API key: [masked]"')


def test_a_timed_agent_keeps_its_thread_until_a_run_is_left_in_it():
    threads, release = [], threading.Event()

    def agent(message):
        threads.append(threading.current_thread())
        if len(threads) == 3:
            release.wait()
        return "done"

    [case] = h.run_suite([ANSWERS], agent=agent, runs=5, timeout=1).cases
    release.set()
    assert [run.passed for run in case.results] == [True, True, False, True, True]
    assert [threads.index(thread) for thread in threads] == [0, 0, 0, 3, 3]


def test_the_calling_threads_loop_is_left_alone():
    def agent(message):
        return "done" if asyncio.get_event_loop() is loop else "another loop"

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    try:
        assert only_run(agent).passed
        assert asyncio.get_event_loop() is loop
    finally:
        asyncio.set_event_loop(None)
        loop.close()


@each_way
def test_a_handle_that_an_async_agent_returns_is_awaited(way):
    async def agent(message):
        return asyncio.create_task(asynchronous(message))

    assert only_run(agent, **way).passed


@each_way
@pytest.mark.parametrize(
    "error", [asyncio.CancelledError(), BaseExceptionGroup("tasks", [SystemExit()])], ids=repr
)
def test_a_cancelled_run_fails_and_the_suite_goes_on(error, way):
    def agent(message):
        raise error

    [case] = h.run_suite([ANSWERS], agent=agent, runs=2, **way).cases
    assert [run.run_status for run in case.results] == ["error", "error"]


def test_turns_with_no_session_draw_a_warning(write, caplog):
    h.run_suite(write("suite.yaml", MEMORY), agent=plain)
    assert "no `session` parameter" in caplog.text


STUCK = """
import concurrent.futures, time

def reply(message):
    return concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 600).result()
"""


def test_the_process_ends_though_a_tool_is_stuck_in_a_pool(write):
    write("stuck.py", STUCK)
    options = f"run {write('suite.yaml', SUITE)} --agent stuck:reply --timeout 0.5 --json-out -"
    command = [sys.executable, "-c", "from heeler_toolkit._cli.process import main; main()"]
    done = subprocess.run([*command, *options.split()], capture_output=True, timeout=120)
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)
    assert b"were not waited for" in done.stderr


@pytest.mark.parametrize(
    ("returned", "answer"),
    [
        ({"answer": "In 30 days.", "title": "Refunds"}, "In 30 days."),
        ({"reply": {"days": 30}}, '{"days":30}'),
        ({"output": "In 30 days.", "messages": [{"role": "user"}]}, "In 30 days."),
        ({"output": "An earlier turn's.", "messages": [object()]}, "The model's."),
        ({"result": object()}, "The model's."),
        ({"result": "ok", "message": "The model's."}, "The model's."),
        ({"result": True, "output": [], "reply": "In 30 days."}, "In 30 days."),
        ({"ticket": 7}, "The model's."),
    ],
)
def test_the_answer_in_a_returned_mapping_counts(returned, answer, tmp_path):
    def agent(message):
        with h.span("chat", kind="llm") as call:
            call.set_output("The model's.")
        return returned

    only_run(agent, save_traces=tmp_path / "runs")
    assert [trace.output for trace in h.load(tmp_path / "runs")] == [answer]


@pytest.mark.parametrize(("kind", "status"), [("agent", "error"), ("llm", "error"), ("tool", "ok")])
def test_a_crash_that_the_app_caught_has_the_status_that_a_capture_gives(kind, status, tmp_path):
    def agent(message):
        try:
            with h.span("step", kind=kind):
                raise ConnectionError("down")
        except ConnectionError:
            return "Sorry, try later."

    with h.capture() as captured:
        agent("Hi")
    only_run(agent, save_traces=tmp_path / "runs")
    [trace] = h.load(tmp_path / "runs")
    assert (trace.status, captured.trace.status, trace.output) == (status, status, agent("Hi"))
