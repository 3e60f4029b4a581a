"""The conformance checks. Each takes a driver, and raises AssertionError if the hook falls short.

A driver is a function that runs a `Task` on one framework, and returns the agent's answer.
`check_trace` reduces a trace and its scenario to the same table of facts, so that a failure lists
every difference at once.
"""

import asyncio
import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

from heeler._capture.capture import Capture, capture
from heeler._json import loads, parse_json
from heeler._schema.spans import STAND_IN, Span
from heeler._schema.stored import from_stored, to_line
from heeler._schema.trace import AgentTrace
from heeler_toolkit._conformance.scenarios import (
    POLICY,
    PROMPT,
    SCENARIOS,
    SYSTEM,
    Driver,
    Scenario,
    Task,
    drive,
    is_async,
    task_for,
)
from heeler_toolkit._conformance.server import ScriptedOpenAI

_NEVER_MISSING = {"steps", "input", "arguments", "model_calls", "usage", "timing"}
"""The gaps that no scenario's trace may have."""
_CALL_FACTS = attrgetter("name", "arguments", "status", "iteration", "approved")
_PAUSES = (0.01, 0.05, 0.2, 0.75)
"""The seconds between counts of the live spans. Each count is a full garbage collection."""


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
        requests = [(sorted(body), body.get("stream_options")) for body in server.requests]
        return answer, requests

    with capture():
        captured = play()
    before = _spans_alive()
    uncaptured = play()
    require(captured == uncaptured, f"with a capture: {captured}; without: {uncaptured}")
    require(_spans_fall_to(before), "a hook kept spans outside any capture")
    with capture():
        play()
    require(_spans_fall_to(before), "a hook kept the spans of a capture that has ended")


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
        require(running.cancelled(), "the cancellation did not reach the caller")

    captured = capture()
    with ScriptedOpenAI() as server:
        asyncio.run(cancel_in_mid_run(task_for(SCENARIOS["standard"], driver, server)))
    trace = captured.trace
    calls = [(call.name, call.status == "ok") for call in trace.tool_calls]
    found = (trace.status, trace.output, calls, trace.input_tokens)
    expected = ("error", None, [("get_time", False)], 211)  # the tokens of the first model call
    require(found == expected, f"after cancelling: {found}")


def check_trace(trace: AgentTrace, scenario: Scenario, *, prompt: str = PROMPT) -> None:
    """Raise AssertionError, listing each difference, unless the trace is the scenario's."""
    __tracebackhide__ = True
    found = _facts_of_trace(trace)
    expected = _facts_of_scenario(scenario, prompt)
    if scenario.name == "manual_span":
        spans = {span.id: span for span in trace.spans}
        parents = [
            spans[span.parent_id].kind
            for span in trace.spans
            if span.kind == "retrieval" and span.parent_id
        ]
        has_tool_span = any(span.kind == "tool" for span in trace.spans)
        found["the manual span's parent"] = parents
        expected["the manual span's parent"] = ["tool"] if has_tool_span else parents
    if any(span.name == "converse" for span in trace.spans):  # Bedrock does not count them
        del expected["reasoning tokens"]
    wrong = [
        f"  {key}: expected {value!r}, got {found[key]!r}"
        for key, value in expected.items()
        if found[key] != value
    ]
    if wrong:
        raise AssertionError("\n".join([f"the trace of {scenario.name} is wrong:", *wrong]))


def _facts_of_trace(trace: AgentTrace) -> dict[str, Any]:
    model_calls = [span for span in trace.spans if span.kind == "llm"]
    usages = [span.usage for span in model_calls if span.usage]
    ids = {span.id for span in trace.spans}
    is_replay = any(span.attributes.get(STAND_IN) == "replayed" for span in trace.spans)
    needed = _NEVER_MISSING - {"timing"} if is_replay else _NEVER_MISSING
    return {
        "input": trace.input,
        "answer": parse_json(trace.output),
        "status": trace.status,
        "calls": list(map(_CALL_FACTS, trace.tool_calls)),
        "calls with no result": [
            call.name for call in trace.tool_calls if call.status == "ok" and not call.output
        ],
        "earlier calls": trace.history,
        "model calls": len(model_calls),
        "models": {span.model for span in model_calls},
        "tokens": (trace.input_tokens, trace.output_tokens),
        "cached tokens": sum(usage.cache_read_tokens or 0 for usage in usages),
        "reasoning tokens": sum(usage.reasoning_tokens or 0 for usage in usages),
        "retries": trace.num_retries,
        "opening messages": [(m.role, m.content) for m in trace.messages[:2]],
        "user messages": sum(message.role == "user" for message in trace.messages),
        "documents": [(d.id, d.content, d.metadata) for d in trace.documents],
        "gaps": {gap: why for gap, why in trace.gaps.items() if gap in needed},
        "top spans": sum(span.parent_id not in ids for span in trace.spans),
        "survives saving": from_stored(loads(to_line(trace))) == trace,
    }


def _facts_of_scenario(scenario: Scenario, prompt: str) -> dict[str, Any]:
    replies = [*scenario.replies, *scenario.specialist_replies]
    tokens = [reply.tokens for reply in replies if reply.tokens]
    policy = (POLICY["id"], POLICY["content"], POLICY["metadata"])
    return {
        "input": prompt,
        "answer": parse_json(scenario.answer),
        "status": scenario.status,
        "calls": list(map(_CALL_FACTS, scenario.calls)),
        "calls with no result": [],
        "earlier calls": [],
        "model calls": len(replies),
        "models": {"gpt-4o-mini"},
        "tokens": (sum(used.input for used in tokens), sum(used.output for used in tokens)),
        "cached tokens": sum(used.cached for used in tokens),
        "reasoning tokens": sum(used.reasoning for used in tokens),
        "retries": scenario.retries,
        "opening messages": [("system", SYSTEM), ("user", prompt)],
        "user messages": 1,
        "documents": [policy] if scenario.name == "manual_span" else [],
        "gaps": {},
        "top spans": 1,
        "survives saving": True,
    }


def _spans_fall_to(limit: int) -> bool:
    """Say whether the count of live spans falls to ``limit`` within about a second.

    The wait is needed because a worker thread holds its context until it has exited.
    """
    for pause in _PAUSES:
        if _spans_alive() <= limit:
            return True
        time.sleep(pause)
    return _spans_alive() <= limit


def _spans_alive() -> int:
    """Count spans, but not a capture's own, which stays alive in any copy of the context."""
    gc.collect()
    return sum(type(item) is Span and item.name != "capture" for item in gc.get_objects())


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
