"""The conformance checks for cassettes and mocks. Each takes a driver, as those in ``checks`` do.

Every run gets a new server and new tools, which count what really reaches them.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from heeler._capture.capture import capture
from heeler._errors import HeelerError
from heeler._schema.spans import STAND_IN, TOOL_KINDS
from heeler._schema.trace import AgentTrace
from heeler_toolkit._cassettes.cassette import cassette
from heeler_toolkit._cassettes.mocks import mock, mock_model
from heeler_toolkit._conformance.checks import check_trace, require
from heeler_toolkit._conformance.scenarios import (
    ANSWER,
    SCENARIOS,
    SYSTEM,
    Driver,
    Scenario,
    drive,
    task_for,
)
from heeler_toolkit._conformance.server import ScriptedOpenAI
from heeler_toolkit._conformance.wire import Call, Reply


@dataclass
class _Played:
    trace: AgentTrace
    refusal: str | None
    """What the block raised."""
    requests: int
    tools_run: list[str]

    def require_real(self, what: str, requests: int, tools_run: list[str]) -> None:
        __tracebackhide__ = True
        found = self.requests, sorted(self.tools_run)
        require(found == (requests, sorted(tools_run)), f"{what} really made {found}")

    def require_refusal(self, what: str, words: str) -> None:
        __tracebackhide__ = True
        require(words in (self.refusal or ""), f"{what} raised {self.refusal!r}, not {words!r}")

    def require_trace(self, what: str, scenario: Scenario) -> None:
        __tracebackhide__ = True
        require(self.refusal is None, f"{what} raised: {self.refusal}")
        check_trace(self.trace, scenario)


def check_replay(driver: Driver, scenario: Scenario) -> AgentTrace:
    """Record a scenario, and run it in the other two modes. Return the replay's trace."""
    __tracebackhide__ = True
    with _new_path() as path:
        recorded = _play(driver, scenario, cassette(path, "record"))
        recorded.require_trace("recording", scenario)

        replayed = _play(driver, scenario, cassette(path))
        replayed.require_trace("the replay", scenario)
        replayed.require_real("the replay", 0, [])
        _require_same_results(replayed.trace, recorded.trace)
        _require_marks(replayed.trace)

        live = _play(driver, scenario, cassette(path, "live-model"))
        live.require_trace("the live model", scenario)
        live.require_real("the live model", len(scenario.replies), [])

        if scenario.specialist_replies:
            delegated = _play(driver, scenario, cassette(path, live_tools=["ask_specialist"]))
            delegated.require_trace("the replay of a sub-agent", scenario)
            delegated.require_real("the replay of a sub-agent", 0, ["ask_specialist"])
    return replayed.trace


def check_misses(driver: Driver) -> None:
    """A changed prompt or tool call is raised from the block, and nothing really runs."""
    __tracebackhide__ = True
    scenario = _booking("FR8342")
    with _new_path() as path:
        _play(driver, scenario, cassette(path, "record"))

        changed = _play(driver, scenario, cassette(path), system=f"{SYSTEM} Never book.")
        changed.require_refusal("a changed prompt", "Never book.")
        changed.require_real("a changed prompt", 0, [])

        other = _play(driver, _booking("TP1357"), cassette(path, "live-model"))
        other.require_refusal("a call with other arguments", "TP1357")
        other.require_real("a call with other arguments", 1, [])

        narrowed = cassette(path, "live-model", match={"book": []})
        _play(driver, _booking("TP1357"), narrowed).require_real("a narrowed match", 2, [])

        allowed = _play(driver, scenario, cassette(path, live_tools=["book"]))
        allowed.require_real("a replay with a live tool", 0, ["book"])


def check_mocks(driver: Driver) -> None:
    """A mock gives a tool's result or error, makes a model call fail, and is never misspelt."""
    __tracebackhide__ = True
    scenario = _booking("FR8342")

    declined = _play(driver, scenario, mock("book", returns={"success": False, "why": "Full"}))
    declined.require_real("a mocked tool", 2, [])
    [call] = declined.trace.tool_calls
    require(call.status == "error" and "Full" in str(call.output), f"a mock gave {call}")
    marks = [span.attributes.get(STAND_IN) for span in declined.trace.spans]
    require("mocked" in marks, "no span is marked as mocked")

    failed = _play(driver, scenario, mock("book", raises=TimeoutError("No reply")))
    failed.require_real("a mocked error", 2, [])
    [call] = failed.trace.tool_calls
    require(call.status == "error" and "No reply" in str(call.error), f"a mock gave {call}")

    unmatched = _play(driver, scenario, mock("book", when={"flight": "TP1357"}, returns="Full"))
    unmatched.require_real("a mock for other arguments", 2, ["book"])

    misspelt = _play(driver, scenario, mock("boook", returns="Full"))
    misspelt.require_refusal("a misspelt mock", "did you mean 'book'?")
    require(not misspelt.tools_run, "a misspelt mock let the tool run")

    limited = _play(driver, scenario, mock_model(status=429, call=2))
    limited.require_real("a rate limit", 1, ["book"])
    require(limited.trace.status == "error", f"a rate limit gave {limited.trace.status}")

    cut = _play(driver, scenario, mock_model(cut_off=True, call=2))
    require(cut.trace.status != "ok" and cut.trace.output != ANSWER, "a cut reply passed as whole")


def _booking(flight: str) -> Scenario:
    replies = [Reply(calls=[Call("book", {"flight": flight})]), Reply(ANSWER)]
    return replace(SCENARIOS["answer"], replies=replies)


@contextmanager
def _new_path() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder, "cassette.json")


def _play(
    driver: Driver, scenario: Scenario, block: AbstractContextManager[Any], system: str = SYSTEM
) -> _Played:
    """Run a scenario in a block, as an app that swallows every error."""
    tools_run: list[str] = []
    refusal = None
    with ScriptedOpenAI() as server:
        task = task_for(scenario, driver, server)
        task = replace(task, system=system, tools=[_counted(t, tools_run) for t in task.tools])
        try:
            with block, suppress(Exception), capture() as captured:
                drive(driver, task)
        except HeelerError as error:
            refusal = str(error)
    return _Played(captured.trace, refusal, len(server.requests), tools_run)


def _counted(tool: Callable[..., Any], names: list[str]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        names.append(tool.__name__)
        return tool(*args, **kwargs)

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await run(*args, **kwargs)

    chosen: Callable[..., Any] = run_async if inspect.iscoroutinefunction(tool) else run
    return wraps(tool)(chosen)


def _require_same_results(replayed: AgentTrace, recorded: AgentTrace) -> None:
    found, expected = (
        [(call.name, call.output, call.error) for call in trace.tool_calls]
        for trace in (replayed, recorded)
    )
    require(found == expected, f"the replay's results are {found}, and were {expected}")


def _require_marks(trace: AgentTrace) -> None:
    has_run = {call.span_id for call in trace.tool_calls if call.status == "ok"}
    unmarked = [
        span.name
        for span in trace.spans
        if (span.kind == "llm" or (span.kind in TOOL_KINDS and span.id in has_run))
        and span.attributes.get(STAND_IN) != "replayed"
    ]
    require(not unmarked, f"these steps are not marked as replayed: {unmarked}")
    require(trace.total_latency_ms is None, "the replay has a latency")
