"""What a saved run keeps, and how a run that keeps only hashes binds those around it."""

import asyncio
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import heeler as h

# Joined here, so that no secret scanner takes this file for a leak.
KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"
AGENT = f"""
import heeler

def leaks(message):
    with heeler.span("read", "tool") as step:
        step.set_input({{}})
        step.set_output({{"password": "marmalade"}} if message == "Read" else "nothing")
    return "Falcon has {KEY}" if message == "Read" else "It was marmalade."

def private(message):
    if message == "Read":
        with heeler.capture(keep="hashes"):
            pass
    return leaks(message)
"""
SUITE = "id: c\nturns: [Read, Tell]\nasserts: [{kind: no_sensitive_data_leaked}]"


@h.span("read", "tool")
def read(text):
    return text


def private(text):
    with h.capture(keep="hashes"):
        return read(text)


def saved(captured, **options):
    captured.save("run.json", **options)
    return Path("run.json").read_text()


def test_a_saved_capture_is_masked_and_its_trace_is_not(write):
    with h.capture() as captured:
        read(KEY)
    assert KEY not in saved(captured)
    assert captured.trace.tool_calls[0].output == KEY
    assert KEY in saved(captured, keep="all")
    with pytest.raises(h.HeelerError, match="did you mean 'all'"):
        captured.save("run.json", keep="al")


def test_keeping_all_is_the_choice_of_the_capture_that_is_saved(write):
    with h.capture() as outermost, h.capture(keep="all") as middle, h.capture() as innermost:
        read(KEY)
    assert [KEY in saved(each) for each in (outermost, middle, innermost)] == [False, True, False]


def on_a_pool(text):
    with ThreadPoolExecutor() as pool:
        return pool.submit(private, text).result()


def on_a_task(text):
    return asyncio.run(asyncio.to_thread(private, text))


@pytest.mark.parametrize("run_inner", [private, on_a_pool, on_a_task])
def test_hashes_bind_every_capture_around_them(write, run_inner):
    with h.capture(keep="all") as outer, h.capture() as middle:
        read(f"The patient is {run_inner('Zelda').upper()}")
    assert [call.output for call in outer.trace.tool_calls] == ["Zelda", "The patient is ZELDA"]
    for captured in (middle, outer):
        assert "zelda" not in saved(captured, keep="all").lower()
    [stored] = h.load("run.json")
    assert h.UsedTools(["read"]).score(stored).passed
    assert h.Not(h.ToolArgEquals("read", "text", "Zelda")).score(stored).status == "inconclusive"


def test_hashes_bind_a_capture_that_queued_the_work_and_no_other(write):
    jobs, results = queue.Queue(), queue.Queue()
    worker = threading.Thread(target=lambda: results.put(private(jobs.get())))
    worker.start()
    with h.capture() as asker:
        jobs.put("Zelda")
        read(results.get())
    worker.join()
    with h.capture() as later:
        read("Zelda")
    assert ("Zelda" in saved(asker), "Zelda" in saved(later)) == (False, True)


def saved_runs(cli, write, agent, *options, suite=SUITE):
    write("keeping_agents.py", AGENT)
    write("suite.yaml", suite)
    cli(
        "run", "suite.yaml", "--agent", f"keeping_agents:{agent}", "--save-traces", "runs", *options
    )
    again = cli("run", "suite.yaml", "--traces", "runs")
    return "".join(path.read_text() for path in Path("runs").iterdir()), again.stdout


def test_saved_traces_are_masked_across_turns_and_still_fail(cli, write):
    text, report = saved_runs(cli, write, "leaks")
    assert (KEY in text, "marmalade" in text) == (False, False)
    assert "FAIL" in report
    assert "an API key" in report


def test_saved_traces_hide_what_the_suite_holds_secret(cli, write):
    suite = SUITE.replace("leaked", "leaked, patterns: [Falcon]")
    text, report = saved_runs(cli, write, "leaks", suite=suite)
    assert ("Falcon" in text, "FAIL c" in report) == (False, True)


@pytest.mark.parametrize("options", [["--keep", "all"], []])
def test_saved_traces_keep_all_by_an_option_or_a_setting(cli, write, options):
    write("pyproject.toml", "" if options else '[tool.heeler]\nkeep = "all"')
    assert KEY in saved_runs(cli, write, "leaks", *options)[0]


def test_hashes_in_one_turn_bind_the_saved_conversation(cli, write):
    text, report = saved_runs(cli, write, "private", "--keep", "all")
    assert ("Falcon" in text, "marmalade" in text) == (False, False)
    assert "only hashes and sizes were kept" in report
