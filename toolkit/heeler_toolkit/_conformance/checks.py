"""The checks. Each takes a driver, and raises AssertionError if the hook falls short."""

import asyncio
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from heeler._capture.capture import Capture, capture
from heeler._schema.spans import Span
from heeler._schema.trace import AgentTrace
from heeler_toolkit._conformance.expectations import check_trace
from heeler_toolkit._conformance.playing import Driver, drive, is_async, task_for
from heeler_toolkit._conformance.scenarios import PROMPT, SCENARIOS, Scenario, Task
from heeler_toolkit._conformance.server import ScriptedOpenAI


def check_scenario(driver: Driver, scenario: Scenario) -> AgentTrace:
    """Capture one scenario, check its trace, and return it."""
    __tracebackhide__ = True
    with ScriptedOpenAI() as server:
        task = task_for(scenario, driver, server)
        expected_errors = [Exception] if scenario.status == "error" else []
        with suppress(*expected_errors), capture() as captured:
            drive(driver, task)
    check_trace(captured.trace, scenario)
    return captured.trace


def check_concurrency(driver: Driver, runs: int = 32) -> None:
    """Captures that run at once stay apart: as tasks if the driver is async, else on threads."""
    scenario = SCENARIOS["standard"]

    def on_thread(task: Task) -> Capture:
        with capture() as captured:
            driver(task)
        return captured

    async def as_task(task: Task) -> Capture:
        with capture() as captured:
            await driver(task)
        return captured

    async def gather() -> list[Capture]:
        return await asyncio.gather(*map(as_task, tasks))

    with ScriptedOpenAI() as server, ThreadPoolExecutor(runs) as pool:
        tasks = [
            replace(task_for(scenario, driver, server), prompt=f"{PROMPT} ({number})")
            for number in range(runs)
        ]
        captures = asyncio.run(gather()) if is_async(driver) else list(pool.map(on_thread, tasks))
    for task, captured in zip(tasks, captures, strict=True):
        check_trace(captured.trace, scenario, prompt=task.prompt)


def check_harmless(driver: Driver) -> None:
    """Capturing changes neither the answer nor the requests, and outside it nothing is kept."""
    scenario = SCENARIOS["standard"]

    def play() -> tuple[Any, list[Any]]:
        with ScriptedOpenAI() as server:
            answer = drive(driver, task_for(scenario, driver, server))
        return answer, [
            (sorted(request), request.get("stream_options")) for request in server.requests
        ]

    with capture():
        captured = play()
    before = _spans_alive()
    uncaptured = play()
    _require(captured == uncaptured, f"with a capture: {captured}; without: {uncaptured}")
    _require(_settles_at(before), "a hook kept spans outside any capture")
    with capture():
        play()
    _require(_settles_at(before), "a hook kept the spans of a capture that has ended")


def check_cancellation(driver: Driver) -> None:
    """An async agent that is cancelled inside a tool leaves a failed run, with what it had done."""

    async def cancel_in_mid_run(task: Task) -> None:
        reached = asyncio.Event()

        async def get_time() -> str:
            """Return the current time."""
            reached.set()
            await asyncio.Event().wait()
            return "never"

        async def run() -> None:
            with captured:
                await driver(replace(task, tools=[get_time]))

        running = asyncio.create_task(run())
        await asyncio.wait_for(reached.wait(), 60)
        running.cancel()
        await asyncio.wait([running], timeout=60)
        _require(running.cancelled(), "the cancellation did not reach the caller")

    captured = capture()
    with ScriptedOpenAI() as server:
        asyncio.run(cancel_in_mid_run(task_for(SCENARIOS["standard"], driver, server)))
    trace = captured.trace
    calls = [(call.name, call.status == "ok") for call in trace.tool_calls]
    found = (trace.status, trace.output, calls, trace.input_tokens)
    _require(found == ("error", None, [("get_time", False)], 211), f"after cancelling: {found}")


def _settles_at(limit: int) -> bool:
    """A worker thread holds the context that it was started in until it has exited."""
    for _ in range(20):
        if _spans_alive() <= limit:
            return True
        time.sleep(0.05)
    return False


def _spans_alive() -> int:
    """Leave out each capture's own span, which a client keeps if it keeps a copy of the context."""
    gc.collect()
    return sum(type(item) is Span and item.name != "capture" for item in gc.get_objects())


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
