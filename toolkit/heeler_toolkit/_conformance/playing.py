"""Setting a scenario up: its scripts, its tools, and the call to the driver."""

import asyncio
import inspect
import json
from collections.abc import Callable
from typing import Any

from heeler._capture.manual import span
from heeler_toolkit._conformance.scenarios import POLICY, PROMPT, Scenario, Task
from heeler_toolkit._conformance.server import ScriptedOpenAI

Driver = Callable[[Task], Any]


def task_for(scenario: Scenario, driver: Driver, server: ScriptedOpenAI) -> Task:
    """Return a fresh task, with the tools that the scenario's model asks for."""
    tools = _tools()
    if scenario.specialist_replies:
        url = server.script(*scenario.specialist_replies)
        tools["ask_specialist"] = _specialist(driver, url, tools["get_time"])
    asked = {call.name for reply in scenario.replies for call in reply.calls}
    return Task(
        base_url=server.script(*scenario.replies),
        prompt=PROMPT,
        tools=[tool for name, tool in tools.items() if name in {"get_time", *asked}],
        output_type=scenario.output_type,
        approvals=dict(scenario.approvals),
    )


def is_async(driver: Driver) -> bool:
    return inspect.iscoroutinefunction(driver)


def drive(driver: Driver, task: Task) -> Any:
    return asyncio.run(driver(task)) if is_async(driver) else driver(task)


def _tools() -> dict[str, Callable[..., Any]]:
    failed_once: set[str] = set()

    def get_time() -> str:
        """Return the current time."""
        return "2026-03-14T09:26:53Z"

    def search_flights(origin: str, destination: str) -> str:
        """Search for flights between two airports."""
        if destination == "LIS":
            return json.dumps({"flight": "TP1357", "eur": 142})
        if destination not in failed_once:
            failed_once.add(destination)
            raise RuntimeError("flight backend unavailable")
        return json.dumps({"flight": "FR8342", "eur": 89})

    def book(flight: str) -> str:
        """Book a flight."""
        return f"Booked {flight}"

    def read_policy() -> str:
        """Read the fare policy."""
        with span("policy index", kind="retrieval") as step:
            step.set_attribute("documents", [POLICY])
        return str(POLICY["content"])

    return {tool.__name__: tool for tool in (get_time, search_flights, book, read_policy)}


def _specialist(driver: Driver, url: str, tool: Callable[..., Any]) -> Callable[..., Any]:
    def ask(question: str) -> str:
        return str(driver(Task(base_url=url, prompt=question, tools=[tool])))

    async def ask_async(question: str) -> str:
        return str(await driver(Task(base_url=url, prompt=question, tools=[tool])))

    chosen: Callable[..., Any] = ask_async if is_async(driver) else ask
    chosen.__name__, chosen.__doc__ = "ask_specialist", "Ask another agent."
    return chosen
